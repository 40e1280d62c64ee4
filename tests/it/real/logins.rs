//! Passwords, tokens and certificates, with real servers and clients.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::rig::*;
use crate::support::binary::Sandbox;
use crate::support::eventually;
use crate::support::images::*;
use crate::support::programs::certificate;
use crate::support::registry::{Act, Registry, basic};

fn tls_settings(sandbox: &Sandbox, name: &str, more: &str) -> String {
    format!("tls: {{certificate: {0}.crt, key: {0}.key, {more}}}", sandbox.path(name))
}

/// docker-registry behind a token service that lets anyone pull `public/*`, and one user do anything.
fn with_token_service(sandbox: &Sandbox) -> (Upstream, Registry) {
    certificate(sandbox, "issuer", None);
    let (service, signer, key) = (Registry::start(), Sandbox::new(), sandbox.path("issuer.key"));
    let chain: String = sandbox.read("issuer.crt").lines().filter(|line| !line.starts_with('-')).collect();
    service.script(move |seen| {
        let is_user = seen.header("authorization") == basic(USER, PASSWORD) || seen.field("password") == PASSWORD;
        let is_anonymous = seen.header("authorization").is_empty() && seen.field("password").is_empty();
        if !is_user && !is_anonymous {
            return Act::status(401);
        }
        let name = seen.field("scope").split(':').nth(1).unwrap_or("");
        let actions = if is_user { json!(["pull", "push"]) } else { json!(Vec::from_iter(name.starts_with("public/").then_some("pull"))) };
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({"iss": "test", "aud": "registry", "nbf": now - 60, "exp": now + 300, "access": [{"type": "repository", "name": name, "actions": actions}]});
        let signed = [json!({"alg": "RS256", "x5c": [chain]}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = signer.feed("sh", &["-c", r#"openssl dgst -sha256 -sign "$0" | base64 -w0 | tr '+/' '-_' | tr -d ="#, &key], signed.as_bytes());
        let token = format!("{signed}.{}", signature.stdout);
        Act::json(json!({"token": token, "access_token": token}))
    });
    let auth = format!(
        "auth: {{token: {{realm: '{}/token', service: registry, issuer: test, rootcertbundle: {}}}}}",
        service.url(),
        sandbox.path("issuer.crt")
    );
    (Upstream::start(sandbox, "", &auth), service)
}

#[test]
#[ignore = "needs real programs"]
fn check_and_every_client_work_from_a_real_docker_login() {
    let (sandbox, image) = (Sandbox::new(), Image::index_of(&["linux/amd64", LTSC2019]));
    certificate(&sandbox, "registry", None);
    let by_password = Upstream::with_password(&sandbox, &tls_settings(&sandbox, "registry", ""), USER, PASSWORD);
    let (by_token, _service) = with_token_service(&sandbox);
    let login = format!("{USER}:{PASSWORD}");
    let names = [(&by_password, "private/app:v1"), (&by_token, "private/app:v1"), (&by_token, "public/app:v1")]
        .map(|(upstream, name)| upstream.put(&sandbox, name, &image, &["--dest-creds", &login]));

    sandbox.imgcompat(&["check", &names[0], "--host", "1809"]).exits(2).says(&["certificate", "--ca-file"]);
    let exits =
        || names.clone().map(|name| sandbox.check(&name, "1809", &["--ca-file", "registry.crt"])["exit"].take());
    assert_eq!(exits(), [2, 2, 0]);
    [&by_password, &by_token]
        .iter()
        .for_each(|upstream| drop(docker_login(&sandbox, &upstream.address, PASSWORD).succeeds()));
    assert_eq!(exits(), [0, 0, 0]);

    sandbox.write("imgcompat.toml", format!("registries.'{}'.ca-file = 'registry.crt'", by_password.address));
    let mirror = sandbox.serve(&[
        "--upstream",
        &format!("password.test={},token.test=http://{}", by_password.address, by_token.address),
    ]);
    let client = Sandbox::new();
    let containerd = Containerd::start(&client);
    let hosts = hosts_dir(&client, &mirror, "password.test,token.test", &["--host", "1809", "--no-fallback"]);
    let pull_with_each = |name: &str, user_flags: &[&str]| {
        let through = format!("{}/{name}", mirror.address);
        let _pulled = DockerImage(&client, through.clone());
        [
            containerd.fetch(&hosts, "windows/amd64", &[user_flags, &[name]].concat()),
            client.run("docker", &["pull", &through]),
            skopeo_copy(&client, &["--all", &format!("docker://{through}"), "oci:copied:v1"]),
            client.run("crane", &["pull", &through, "pulled.tar"]),
        ]
    };
    let private = ["password.test/private/app:v1", "token.test/private/app:v1"];
    let assert_closed = || private.iter().flat_map(|name| pull_with_each(name, &[])).for_each(|run| drop(run.fails()));
    pull_with_each("token.test/public/app:v1", &[]).into_iter().for_each(|run| drop(run.succeeds()));
    assert_closed();
    docker_login(&client, &mirror.address, PASSWORD).succeeds();
    private.iter().flat_map(|name| pull_with_each(name, &["--user", &login])).for_each(|run| drop(run.succeeds()));
    client.run("docker", &["logout", &mirror.address]).succeeds();
    assert_closed();
    assert!(!mirror.daemon.log().contains(PASSWORD));
}

#[test]
#[ignore = "needs real programs"]
fn a_client_certificate_is_shown_and_no_password_goes_from_tls_to_plain_http() {
    let (sandbox, service) = (Sandbox::new(), Registry::start());
    [("ca", None), ("registry", Some("ca")), ("client", Some("ca"))]
        .into_iter()
        .for_each(|(name, issuer)| certificate(&sandbox, name, issuer));
    let mutual = Upstream::start(
        &sandbox,
        &tls_settings(&sandbox, "registry", &format!("clientcas: [{}]", sandbox.path("ca.crt"))),
        "",
    );
    let push = [
        "push",
        &sandbox.layout("v1", &Image::of(LTSC2019)),
        &mutual.name("app:v1"),
        "--host",
        "1809",
        "--ca-file",
        "ca.crt",
    ];
    sandbox.imgcompat(&push).exits(2);
    sandbox.write(
        "imgcompat.toml",
        format!("[registries.'{}']\nclient-cert = 'client.crt'\nclient-key = 'client.key'", mutual.address),
    );
    sandbox.imgcompat(&push).succeeds();

    let auth = format!(
        "auth: {{token: {{realm: '{}/token', service: s, issuer: i, rootcertbundle: {}}}}}",
        service.url(),
        sandbox.path("ca.crt")
    );
    let downgrading = Upstream::start(&sandbox, &tls_settings(&sandbox, "registry", ""), &auth);
    let check =
        ["check", &downgrading.name("app:v1"), "--host", "1809", "--ca-file", "ca.crt", "-u", USER, "--password-stdin"];
    sandbox.feed(crate::support::binary::BINARY, &check, PASSWORD.as_bytes()).exits(2).says(&["has no TLS"]);
    assert!(service.state().seen.is_empty());
}

#[test]
#[ignore = "needs real programs"]
fn the_mirror_admits_by_certificate_and_takes_a_new_one_without_a_restart() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    [("ca", None), ("other-ca", None), ("mirror", Some("ca")), ("node", Some("ca")), ("stranger", Some("other-ca"))]
        .into_iter()
        .for_each(|(name, issuer)| certificate(&sandbox, name, issuer));
    sandbox.write("imgcompat.toml", "serve.tls = { cert = 'mirror.crt', key = 'mirror.key', client-ca = 'ca.crt' }");
    let upstream = Registry::with(&image);
    let mirror = sandbox.mirror(&upstream, &[]);
    let url = format!("https://{}/v2/app/blobs/{}", mirror.address, image.blobs[0].digest());
    let curl = |flags: &str| {
        sandbox.run("curl", &["--fail", "-sS", &url].into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
    };

    for version in ["--http1.1", "--http2"] {
        assert_eq!(
            curl(&format!("{version} --cacert ca.crt --cert node.crt --key node.key")).stdout.as_bytes(),
            image.blobs[0].bytes
        );
    }
    curl("--http2 --head --cacert ca.crt --cert node.crt --key node.key")
        .succeeds()
        .says(&[&format!("content-length: {}", image.blobs[0].bytes.len())]);
    curl("--cacert ca.crt").fails().says(&["403"]);
    curl("--cacert ca.crt --cert stranger.crt --key stranger.key").fails();
    certificate(&sandbox, "mirror", Some("other-ca"));
    eventually("the new certificate is served", || {
        curl("--cacert other-ca.crt --cert node.crt --key node.key").code == Some(0)
    });
    drop(mirror);

    for name in ["mirror.crt", "mirror.key"] {
        sandbox.write(name, crate::support::as_powershell_saves(&sandbox.read(name)));
    }
    sandbox.write("imgcompat.toml", "serve.tls = { cert = 'mirror.crt', key = 'mirror.key' }");
    let mirror = sandbox.mirror(&upstream, &[]);
    let flags = ["--mirror", &format!("https://{}", mirror.address), "--copy-ca", "other-ca.crt", "--no-fallback"];
    Containerd::start(&sandbox)
        .fetch(&hosts_dir(&sandbox, &mirror, &upstream.url(), &flags), "windows/amd64", &[&upstream.name("app:v1")])
        .succeeds();
}
