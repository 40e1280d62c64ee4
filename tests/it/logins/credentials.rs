//! Logging in to a registry.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::binary::{BINARY, Run, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Registry, Reply, basic};
use crate::support::{as_powershell_saves, eventually};

const PASSWORD: &str = "pass:w0rd-of-a";

fn private(auth: Auth) -> Registry {
    let registry = Registry::with(&Image::five_variants());
    registry.state().auth = auth;
    registry.make_private("app", "a", PASSWORD);
    registry
}

pub fn docker_config(registry: &Registry, user: &str, password: &str) -> Value {
    json!({"auths": {&registry.address: {"auth": &basic(user, password)[6..]}}})
}

fn check(sandbox: &Sandbox, registry: &Registry) -> Run {
    sandbox.imgcompat(&["check", &registry.name("app:v1"), "--host", "ltsc2019"]).never_says(PASSWORD)
}

#[test]
fn each_place_that_holds_a_login_works_with_basic_and_bearer() {
    for registry in [private(Auth::Basic), private(Auth::Bearer)] {
        let config = docker_config(&registry, "a", PASSWORD).to_string();
        check(&Sandbox::new(), &registry)
            .exits(2)
            .says(&["without credentials", &format!("docker login {}", registry.address)]);
        for file in [".docker/config.json", "containers/auth.json", ".config/containers/auth.json"] {
            let sandbox = Sandbox::new();
            sandbox.write(file, as_powershell_saves(&config));
            check(&sandbox, &registry).succeeds();
        }
        let mut sandbox = Sandbox::new();
        let arguments = ["check", &registry.name("app:v1"), "--host", "ltsc2019"];
        sandbox.imgcompat(&[&arguments[..], &["--auth-file", &sandbox.write("secret", &config)]].concat()).succeeds();
        sandbox
            .feed(
                BINARY,
                &[&arguments[..], &["--username", "a", "--password-stdin"]].concat(),
                format!("{PASSWORD}\r\n").as_bytes(),
            )
            .succeeds();
        sandbox.set("DOCKER_AUTH_CONFIG", &config);
        check(&sandbox, &registry).succeeds();
    }
}

#[test]
#[cfg(unix)]
fn a_helper_comes_first_and_may_give_an_identity_token() {
    let (sandbox, registry) = (Sandbox::new(), private(Auth::Bearer));
    sandbox.install(
        "docker-credential-own",
        &format!(r#"cat >> asked; echo '{{"Username": "<token>", "Secret": "{PASSWORD}"}}'"#),
    );
    sandbox.install("docker-credential-store", "touch store-was-asked; exit 1");
    let mut config = docker_config(&registry, "a", "stale");
    (config["credHelpers"], config["credsStore"]) = (json!({&registry.address: "own"}), json!("store"));
    sandbox.write(".docker/config.json", config.to_string());

    check(&sandbox, &registry).succeeds();
    assert_eq!(sandbox.read("asked"), registry.address);
    assert!(!std::path::Path::new(&sandbox.path("store-was-asked")).exists());
    assert_eq!((registry.count("POST", "/token"), registry.count("GET", "/token")), (1, 0));
}

#[test]
fn a_failure_names_each_source_and_no_secret() {
    let (sandbox, registry) = (Sandbox::new(), private(Auth::Basic));
    let mut config = docker_config(&registry, "a", "wrong-secret");
    config["credsStore"] = "absent".into();
    sandbox.write(".docker/config.json", config.to_string());
    registry.script(|seen| match seen.header("authorization") {
        "" => Act::Normally,
        sent => Act::Reply(Reply(
            401,
            Vec::new(),
            json!({"errors": [{"message": format!("{sent} wrong-secret")}]}).to_string().into(),
        )),
    });
    let run = check(&sandbox, &registry).exits(2).says(&[
        "docker-credential-absent",
        &sandbox.path(".docker/config.json"),
        "docker login",
    ]);
    run.never_says("wrong-secret").never_says(&basic("a", "wrong-secret")[6..]);
    // A wrong password is tried once, since registries lock accounts.
    assert_eq!(registry.state().seen.iter().filter(|seen| !seen.header("authorization").is_empty()).count(), 1);
}

#[test]
fn one_token_serves_all_waiters_and_is_replaced_once_when_refused() {
    let (sandbox, registry) = (Sandbox::new(), private(Auth::Bearer));
    sandbox.write(".docker/config.json", docker_config(&registry, "a", PASSWORD).to_string());
    let name = registry.name("app:v1");
    sandbox.imgcompat(&[&["check", "--host", "ltsc2019"], &[name.as_str(); 20][..]].concat()).succeeds();
    assert_eq!(registry.count("GET", "/token"), 1);

    let (revoker, children) = (registry.clone(), AtomicUsize::new(0));
    registry.script(move |seen| {
        if seen.is("GET", "manifests/sha256") && children.fetch_add(1, SeqCst) == 0 {
            revoker.state().tokens.clear();
        }
        Act::Normally
    });
    check(&sandbox, &registry).succeeds();
    assert_eq!(registry.count("GET", "/token"), 3);
}

#[test]
fn a_token_is_renewed_before_it_is_refused() {
    let (sandbox, registry) = (Sandbox::new(), private(Auth::Bearer));
    registry.state().token_seconds = Some(1);
    let mirror = sandbox.mirror(&registry, &["--tag-ttl", "0"]);
    eventually("a second token is fetched", || {
        assert_eq!(mirror.get("app/manifests/v1").by_user("a", PASSWORD).status(), 200);
        registry.count("GET", "/token") == 2
    });
}

#[test]
fn credentials_and_presigned_urls_stay_where_they_belong() {
    let (sandbox, registry, storage) = (Sandbox::new(), private(Auth::Basic), Registry::with(&Image::five_variants()));
    sandbox.write(".docker/config.json", docker_config(&registry, "a", PASSWORD).to_string());
    let storage_url = storage.url();
    registry.script(move |seen| match seen.is("GET", "/blobs/") {
        true => Act::with_header(307, "location", format!("{storage_url}{}?X-Amz-Signature=presigned", seen.path)),
        false => Act::Normally,
    });
    check(&sandbox, &registry).succeeds();

    // Nor does a challenge from the other host get an answer.
    storage.always(Act::with_header(401, "www-authenticate", format!(r#"Bearer realm="{}/token""#, storage.url())));
    check(&sandbox, &registry).exits(2).never_says("presigned");
    assert!(storage.count("GET", "/blobs/") > 0 && storage.count("GET", "/token") == 0);
    assert!(storage.state().seen.iter().all(|seen| seen.header("authorization").is_empty()));

    let two_registries =
        ["check", &registry.name("app:v1"), &storage.name("app:v1"), "--host", "1809", "-u", "a", "--password-stdin"];
    sandbox.feed(BINARY, &two_registries, b"secret").exits(2).says(&["could be meant for any of"]);
}

#[test]
fn passing_failures_are_retried_and_a_long_retry_after_is_not_waited_out() {
    let (sandbox, registry, requests) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)), AtomicUsize::new(0));
    registry.script(move |_| match requests.fetch_add(1, SeqCst) {
        0 => Act::with_header(429, "retry-after", "1"),
        1 | 3 => Act::status(503),
        4 => Act::CutAfter(10),
        _ => Act::Normally,
    });
    check(&sandbox, &registry).succeeds();

    registry.always(Act::with_header(429, "retry-after", "3600"));
    registry.state().seen.clear();
    check(&sandbox, &registry).exits(2).says(&["429", "higher limit"]);
    assert_eq!(registry.count("GET", ""), 1);
}
