//! ECR and ACR logins, against stand-ins written from each cloud's documents.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::support::binary::{NOWHERE, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Registry, Reply, basic};
use crate::support::tls::TlsFront;

const AUDIENCE: &str = "https://containerregistry.azure.net";

fn in_seconds(seconds: i64) -> i64 {
    jiff::Timestamp::now().as_second() + seconds
}

/// Assigns `registry` to a cloud, and has the mirror lend that identity to loopback clients.
pub fn assign(sandbox: &Sandbox, registry: &Registry, cloud: &str) {
    let registries = format!("[registries.'{}']\ncloud = '{cloud}'\nregion = 'eu-west-1'\n", registry.address);
    let upstream = format!("[[serve.upstreams]]\nurl = '{}'\nown-identity = ['app']\n", registry.url());
    sandbox.write(
        "imgcompat.toml",
        format!("{registries}[serve]\ntag-ttl = '0'\nclients.allow = ['127.0.0.1']\n{upstream}"),
    );
}

fn exit_of_check(sandbox: &Sandbox, registry: &Registry) -> serde_json::Value {
    sandbox.check(&registry.name("app:v1"), "ltsc2019", &[])["exit"].take()
}

/// A registry that trades the Entra token `entra-token` for a refresh token, and beside it Entra and instance metadata.
fn azure() -> (Sandbox, Registry, Registry) {
    let (mut sandbox, acr, entra) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)), Registry::start());
    acr.state().auth = Auth::Bearer;
    acr.make_private("app", "identity", "not yet issued");
    let (issuer, serial) = (acr.clone(), AtomicUsize::new(0));
    acr.script(move |seen| {
        if !seen.is("POST", "/oauth2/exchange") {
            return Act::Normally;
        }
        if [seen.field("grant_type"), seen.field("service"), seen.field("access_token")]
            != ["access_token", &issuer.address, "entra-token"]
        {
            return Act::status(401);
        }
        let claims = json!({"exp": in_seconds(3 * 3600), "jti": serial.fetch_add(1, SeqCst)});
        let token = format!("e30.{}.signature", URL_SAFE_NO_PAD.encode(claims.to_string()));
        issuer.make_private("app", "identity", &token);
        Act::json(json!({"refresh_token": token}))
    });
    entra.script(|seen| {
        let is_client = seen.is("POST", "/tenant/oauth2/v2.0/token")
            && [seen.field("grant_type"), seen.field("client_id"), seen.field("scope")]
                == ["client_credentials", "client", &format!("{AUDIENCE}/.default")];
        let is_asserted = seen.field("client_assertion") == "federated"
            && seen.field("client_assertion_type").ends_with(":jwt-bearer");
        let is_instance = seen.is("GET", "/metadata/identity/oauth2/token") && seen.header("metadata") == "true";
        let is_managed =
            (is_instance || seen.header("x-identity-header") == "app-service") && seen.field("resource") == AUDIENCE;
        if (is_client && (is_asserted || seen.field("client_secret") == "client-secret")) || is_managed {
            return Act::json(json!({"access_token": "entra-token", "expires_in": 3599}));
        }
        Act::Reply(Reply(
            400,
            Vec::new(),
            json!({"error": "invalid_client", "error_description": seen.field("client_secret")}).to_string().into(),
        ))
    });
    assign(&sandbox, &acr, "acr");
    sandbox.set("AZURE_AUTHORITY_HOST", &entra.url());
    (sandbox, acr, entra)
}

#[test]
fn acr_takes_each_kind_of_azure_identity() {
    let client = [("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_ID", "client")];
    for variables in [
        [&client[..], &[("AZURE_FEDERATED_TOKEN_FILE", "federated-token")]].concat(),
        [&client[..], &[("AZURE_CLIENT_SECRET", "client-secret")]].concat(),
        vec![("AZURE_POD_IDENTITY_AUTHORITY_HOST", "ENTRA")],
        vec![("IDENTITY_ENDPOINT", "ENTRA"), ("IDENTITY_HEADER", "app-service")],
    ] {
        let (mut sandbox, acr, entra) = azure();
        sandbox.write("federated-token", "federated\n");
        variables.iter().for_each(|(name, value)| sandbox.set(name, &value.replace("ENTRA", &entra.url())));
        assert_eq!(exit_of_check(&sandbox, &acr), 0, "{variables:?}");
    }
}

#[test]
#[cfg(unix)]
fn acr_falls_back_to_a_logged_in_az_and_says_what_failed() {
    let (mut sandbox, acr, _) = azure();
    let arguments = ["check", &acr.name("app:v1"), "--host", "ltsc2019"];
    sandbox.install("az", "exit 1");
    sandbox.imgcompat(&arguments).exits(2).says(&["managed identity", "the login of az (not logged in)", "az login"]);
    sandbox.install(
        "az",
        &format!(r#"[ "$2 $4" = "get-access-token {AUDIENCE}" ] && echo '{{"accessToken": "entra-token"}}'"#),
    );
    sandbox.imgcompat(&arguments).succeeds();

    [("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_ID", "client"), ("AZURE_CLIENT_SECRET", "mistyped")]
        .iter()
        .for_each(|(name, value)| sandbox.set(name, value));
    sandbox.imgcompat(&arguments).exits(2).says(&["service principal", "invalid_client"]).never_says("mistyped");
}

#[test]
fn az_is_tried_when_acr_refuses_the_managed_identity() {
    let (mut sandbox, acr, _) = azure();
    let metadata = Registry::start();
    metadata.always(Act::json(json!({"access_token": "of-the-machine"})));
    sandbox.set("AZURE_POD_IDENTITY_AUTHORITY_HOST", &metadata.url());
    sandbox.install_printing("az", r#"{"accessToken": "entra-token"}"#);
    assert_eq!(exit_of_check(&sandbox, &acr), 0);
    assert_eq!((metadata.count("GET", "/token"), acr.count("POST", "/exchange")), (1, 2));
}

#[test]
#[cfg(unix)]
fn what_az_says_is_passed_on() {
    let (sandbox, acr, _) = azure();
    sandbox.install("az", "echo 'WARNING: old' >&2; echo 'ERROR: AADSTS700024: the assertion has expired' >&2; exit 1");
    let run = sandbox.imgcompat(&["check", &acr.name("app:v1"), "--host", "ltsc2019"]).exits(2);
    run.says(&["the login of az (AADSTS700024: the assertion has expired)", "Repository Reader"]);
}

#[test]
fn instance_metadata_may_be_updating_or_slow() {
    let (mut sandbox, acr, _) = azure();
    let (metadata, requests) = (Registry::start(), AtomicUsize::new(0));
    metadata.script(move |_| match requests.fetch_add(1, SeqCst) {
        0 => Act::status(410),
        1 => Act::status(503),
        _ => {
            tokio::task::block_in_place(|| std::thread::sleep(std::time::Duration::from_secs(4)));
            Act::json(json!({"access_token": "entra-token"}))
        }
    });
    sandbox.set("AZURE_POD_IDENTITY_AUTHORITY_HOST", &metadata.url());
    assert_eq!(exit_of_check(&sandbox, &acr), 0);
}

#[test]
fn an_identity_binding_asks_the_clusters_proxy_under_its_own_name() {
    let (mut sandbox, acr, entra) = azure();
    let proxy = TlsFront::start(&entra.address, "binding.test");
    sandbox.set("AZURE_AUTHORITY_HOST", NOWHERE);
    sandbox.set("AZURE_TENANT_ID", "tenant");
    sandbox.set("AZURE_CLIENT_ID", "client");
    sandbox.set("AZURE_FEDERATED_TOKEN_FILE", &sandbox.write("token", "federated"));
    sandbox.set("AZURE_KUBERNETES_TOKEN_PROXY", &format!("https://{}", proxy.address));
    sandbox.set("AZURE_KUBERNETES_SNI_NAME", "binding.test");
    assert_eq!((exit_of_check(&sandbox, &acr), entra.count("POST", "")), (json!(2), 0));
    sandbox.set("AZURE_KUBERNETES_CA_FILE", &sandbox.write("ca.crt", &proxy.authority));
    assert_eq!(exit_of_check(&sandbox, &acr), 0);
    assert_eq!(entra.state().seen[0].header("host"), proxy.address);
}

#[test]
fn a_tag_list_gets_the_scope_that_acr_asks_for() {
    let (sandbox, acr) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    acr.state().auth = Auth::Bearer;
    let challenge = format!(r#"Bearer realm="{}/oauth2/token",scope="repository:app:metadata_read""#, acr.url());
    acr.script(move |seen| match seen.path.as_str() {
        "/oauth2/token" if seen.field("scope").contains("metadata_read") => Act::json(json!({"token": "may-list"})),
        "/v2/app/tags/list" if seen.header("authorization") == "Bearer may-list" => {
            Act::json(json!({"name": "app", "tags": ["v1"]}))
        }
        "/v2/app/tags/list" => Act::with_header(401, "www-authenticate", challenge.clone()),
        _ => Act::Normally,
    });
    let mirror = sandbox.mirror(&acr, &[]);
    assert_eq!(mirror.get("app/manifests/v1").status(), 200);
    assert_eq!(mirror.get("app/tags/list").send().json()["tags"], json!(["v1"]));
}

#[test]
fn an_acr_login_that_expires_fails_no_pull() {
    let (mut sandbox, acr, entra) = azure();
    sandbox.set("AZURE_POD_IDENTITY_AUTHORITY_HOST", &entra.url());
    let mirror = sandbox.serve(&[]);
    for round in 1..=3 {
        for _ in 0..3 {
            assert_eq!(mirror.get("app/manifests/v1").status(), 200);
        }
        assert_eq!(acr.count("POST", "/oauth2/exchange"), round);
        acr.make_private("app", "identity", "expired");
        acr.state().tokens.clear();
    }
    assert_eq!(mirror.metric(r#"cache_lookups_total{outcome="stale"}"#), 0);
}

#[test]
fn cloud_identity_goes_to_no_registry_that_was_not_assigned_to_it() {
    let (mut sandbox, acr, entra) = azure();
    sandbox.set("AZURE_POD_IDENTITY_AUTHORITY_HOST", &entra.url());
    sandbox.write("imgcompat.toml", "");
    assert_eq!(exit_of_check(&sandbox, &acr), 2);
    // Calling an upstream by an Azure name does not make its address Azure's.
    sandbox.write("imgcompat.toml", format!("serve.clients.allow = ['127.0.0.1']\n[[serve.upstreams]]\nname = 'team.azurecr.io'\nurl = '{}'\nown-identity = ['*']", acr.url()));
    assert_eq!(sandbox.serve(&[]).get("app/manifests/v1").status(), 401);
    assert_eq!((entra.state().seen.len(), acr.count("POST", "exchange")), (0, 0));
}

#[test]
fn ecr_takes_each_link_of_the_aws_chain() {
    let (ecr, aws) = (Registry::with(&Image::of(LTSC2019)), Registry::start());
    ecr.make_private("app", "AWS", "ecr-password");
    aws.script(|seen| {
        let keys = json!({"Code": "Success", "AccessKeyId": "AKID", "SecretAccessKey": "s", "Token": "t", "Expiration": "2099-01-01T00:00:00Z"});
        let plain = |text: &'static str| Act::Reply(Reply(200, Vec::new(), text.into()));
        let is_signed = seen.header("authorization").starts_with("AWS4-HMAC-SHA256 Credential=AKID/") && seen.header("authorization").contains("/eu-west-1/ecr/");
        match seen.path.as_str() {
            "/pod-identity" if seen.header("authorization") == "pod-token" => Act::json(keys),
            "/latest/api/token" => plain("session"),
            "/latest/meta-data/iam/security-credentials/" => plain("node-role"),
            "/latest/meta-data/iam/security-credentials/node-role" => Act::json(keys),
            "/" if is_signed && seen.header("x-amz-target").ends_with("V20150921.GetAuthorizationToken") => {
                Act::json(json!({"authorizationData": [{"authorizationToken": &basic("AWS", "ecr-password")[6..], "expiresAt": in_seconds(43200)}]}))
            }
            _ => Act::status(403),
        }
    });
    let pod_identity = format!("{}/pod-identity", aws.url());
    for (variables, exit) in [
        (vec![("AWS_ACCESS_KEY_ID", "AKID"), ("AWS_SECRET_ACCESS_KEY", "s")], 0),
        (vec![("AWS_PROFILE", "team")], 0),
        (
            vec![
                ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &pod_identity),
                ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pod-token"),
            ],
            0,
        ),
        (vec![("AWS_EC2_METADATA_SERVICE_ENDPOINT", &aws.url())], 0),
        (vec![], 2),
    ] {
        let mut sandbox = Sandbox::new();
        assign(&sandbox, &ecr, "ecr");
        sandbox.write("pod-token", "pod-token");
        sandbox.write(".aws/credentials", "[team]\naws_access_key_id = AKID\naws_secret_access_key = s\n");
        // An expired `docker login` does not stand in the way.
        sandbox.write(
            ".docker/config.json",
            crate::logins::credentials::docker_config(&ecr, "AWS", "expired").to_string(),
        );
        sandbox.set("AWS_ENDPOINT_URL_ECR", &aws.url());
        variables.iter().for_each(|(name, value)| sandbox.set(name, value));
        assert_eq!(exit_of_check(&sandbox, &ecr), exit, "{variables:?}");
    }
}
