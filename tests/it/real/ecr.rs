//! The ECR login against moto, an independent implementation of AWS, which here also verifies signatures.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::logins::clouds::assign;
use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::programs::{Daemon, free_address};
use crate::support::registry::{Act, Registry, basic};

/// What moto puts in every token.
const PASSWORD: &str = "123456789012-auth-token";

/// moto checks the signature and the policy of each request after the first `unchecked`.
fn moto(sandbox: &mut Sandbox, unchecked: &str) -> (Daemon, String) {
    let address = free_address();
    let mut command =
        sandbox.command("moto_server", &["--host", "127.0.0.1", "--port", address.split(':').nth(1).unwrap()]);
    command.env("INITIAL_NO_AUTH_ACTION_COUNT", unchecked);
    sandbox.set("AWS_ENDPOINT_URL", &format!("http://{address}"));
    (Daemon::listening_at(command, &address), format!("http://{address}"))
}

fn ecr(sandbox: &Sandbox) -> Registry {
    let registry = Registry::with(&Image::of(LTSC2019));
    registry.make_private("app", "AWS", PASSWORD);
    assign(sandbox, &registry, "ecr");
    registry
}

#[test]
#[ignore = "needs real programs"]
fn the_request_for_a_token_is_signed_rightly() {
    let mut sandbox = Sandbox::new();
    let ((_moto, url), registry) = (moto(&mut sandbox, "3"), ecr(&sandbox));
    let iam = |action: &str, more: &[(&str, &str)]| {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("UserName", "ci")])
            .extend_pairs(more)
            .finish();
        let scope =
            "AWS4-HMAC-SHA256 Credential=any/20260101/us-east-1/iam/aws4_request, SignedHeaders=host, Signature=0";
        get(&url)
            .method("POST")
            .header("authorization", scope)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form)
            .send()
            .text()
    };
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "ecr:GetAuthorizationToken", "Resource": "*"}]});
    iam("CreateUser", &[]);
    iam("PutUserPolicy", &[("PolicyName", "pull"), ("PolicyDocument", &policy.to_string())]);
    let keys = iam("CreateAccessKey", &[]);
    let element = |name: &str| keys.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap();

    sandbox.set("AWS_ACCESS_KEY_ID", element("AccessKeyId"));
    for (secret, exit) in [("wrong", 2), (element("SecretAccessKey"), 0)] {
        sandbox.set("AWS_SECRET_ACCESS_KEY", secret);
        sandbox.imgcompat(&["check", &registry.name("app:v1"), "--host", "1809"]).exits(exit);
    }
}

#[test]
#[ignore = "needs real programs"]
fn a_token_from_a_web_identity_expires_and_no_pull_fails() {
    let mut sandbox = Sandbox::new();
    let ((moto, _), registry) = (moto(&mut sandbox, "inf"), ecr(&sandbox));
    sandbox.set("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/mirror");
    sandbox.set("AWS_WEB_IDENTITY_TOKEN_FILE", &sandbox.write("token", "a.service-account.token"));
    let exchanges = move || moto.log().matches("POST / HTTP").count();

    // moto's token never changes, so the registry takes it as expired until moto has been asked again.
    let (exchanges, expired_at) = (Arc::new(exchanges), Arc::new(Mutex::new(0)));
    let (count, limit) = (Arc::clone(&exchanges), Arc::clone(&expired_at));
    registry.script(move |seen| {
        let is_expired = seen.header("authorization") == basic("AWS", PASSWORD) && count() <= *limit.lock().unwrap();
        if is_expired { Act::with_header(401, "www-authenticate", "Basic realm=\"ecr\"") } else { Act::Normally }
    });
    let mirror = sandbox.serve(&[]);
    for _ in 0..3 {
        for _ in 0..3 {
            assert_eq!(mirror.get("app/manifests/v1").status(), 200);
        }
        assert!(exchanges() > *expired_at.lock().unwrap());
        *expired_at.lock().unwrap() = exchanges();
    }
    assert_eq!(mirror.metric(r#"cache_lookups_total{outcome="stale"}"#), 0);
    // The script owns moto's process, and the registry outlives the test.
    registry.always(Act::Normally);
}
