//! An image's name comes from any tenant. Each address here is a stand-in on loopback.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::rig::*;
use crate::logins::credentials::docker_config;
use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, admission_review, pod, workload};
use crate::support::registry::{Act, Registry, Reply};
use crate::support::{assert_has, eventually};

#[test]
fn a_name_is_never_a_path_and_never_leads_to_this_machine() {
    let inner = Registry::with(&Image::index_of(&["linux/amd64"]));
    let port = inner.address.rsplit(':').next().unwrap();
    let rig = Rig::new(&["--allow-registry", "*"]);
    let layout = rig.operator.sandbox.layout("v1", &Image::of("linux/amd64"));
    let is_unplaced = |image: &str| {
        let original = pod("web", &[image], json!({}));
        let admitted = rig.operator.webhook.create(&original);
        assert!(admitted.is_allowed && admitted.object["spec"] == original["spec"], "{image}");
        admitted.warning
    };
    for path in [&layout, &rig.operator.sandbox.path("layout"), "./layout"] {
        assert_has(&is_unplaced(path), &["malformed"]);
    }
    for host in ["127.0.0.1", "localhost", "127.1"] {
        assert_has(&is_unplaced(&format!("{host}:{port}/app:v1")), &["may not ask"]);
    }

    let redirect = Act::with_header(307, "location", format!("{}/v2/app/manifests/v1", inner.url()));
    let realm = Act::with_header(401, "www-authenticate", format!("Bearer realm=\"http://localhost:{port}/token\""));
    for (name, act) in [("redirect", redirect), ("realm", realm)] {
        rig.registry.always(act);
        is_unplaced(&rig.registry.name(&format!("{name}:v1")));
        assert!(rig.registry.count("GET", name) > 0);
    }
    assert!(inner.state().seen.is_empty());
}

#[test]
fn only_the_listed_registries_are_asked_and_their_words_are_not_passed_on() {
    let rig = Rig::new(&[]);
    let warning = |image: &str| rig.operator.webhook.create(&pod("web", &[image], json!({}))).warning;
    assert_has(&warning("registry.test/app:v1"), &["may not ask"]);
    let said = json!({"errors": [{"code": "DENIED", "message": "for insiders"}]});
    rig.registry.always(Act::Reply(Reply(400, Vec::new(), said.to_string().into())));
    let told = warning(&rig.registry.name("app:v1"));
    assert!(told.contains("check-failed") && !told.contains("insiders"), "{told}");
}

#[test]
fn what_one_tenants_secret_shows_is_told_to_nobody_else() {
    let registry = Registry::with(&Image::index_of(&["linux/arm64"]));
    registry.make_private("app", "team", "password");
    let config = STANDARD.encode(docker_config(&registry, "team", "password").to_string());
    let secret = json!({"kind": "Secret", "metadata": {"namespace": "shop", "name": "login"}, "data": {".dockerconfigjson": config}});
    let account = json!({"kind": "ServiceAccount", "metadata": {"namespace": "shop", "name": "default"}, "imagePullSecrets": [{"name": "login"}]});
    let server = ApiServer::with(&[mixed_nodes(), vec![secret, account]].concat());
    let image = registry.name("app:v1");
    let in_namespace = |namespace: &str| {
        let mut pod = pod("web", &[&image], json!({"imagePullSecrets": [{"name": "login"}]}));
        pod["metadata"]["namespace"] = namespace.into();
        pod
    };
    let reveals = |object: &Value| object.to_string().contains("NotIn");

    let not_opted_in = server.operator(&registry, &[]);
    assert_has(&not_opted_in.webhook.create(&in_namespace("shop")).warning, &["no access"]);
    let operator = server.operator(&registry, &["--read-pull-secrets"]);
    let webhook = &operator.webhook;
    assert!(reveals(&webhook.create(&in_namespace("shop")).object));
    assert_has(&webhook.create(&workload("DaemonSet", "agent", &[&image], json!({}))).warning, &["does not run on"]);
    let other = webhook.create(&in_namespace("other"));
    assert!(!reveals(&other.object) && other.warning.contains("no access"), "{other:?}");
}

#[test]
fn only_the_api_server_is_heard() {
    let rig = Rig::new(&[]);
    let review = admission_review(&Value::Null, &pod("web", &[&rig.image("app", &["linux/amd64"])], json!({})));
    for path in ["", "review/", &format!("review/{}", "0".repeat(32))] {
        let mut direct = rig.operator.webhook.clone();
        direct.url = format!("https://{}/{path}", rig.operator.address);
        // The connection may close before all of the body is sent.
        assert!(direct.post(review.clone()).ok().is_none_or(|(status, _)| status == 403));
    }
    assert_eq!(rig.operator.metric("review_seconds_count"), 0);
    assert_eq!(rig.operator.webhook.post(review).unwrap().0, 200);
}

#[test]
fn a_local_page_is_closed_to_other_addresses_and_the_metrics_are_not() {
    let rig = Rig::new(&["--local-page"]);
    let sandbox = Sandbox::new();
    sandbox.write("imgcompat.toml", "serve.local-page = true");
    let mirror = sandbox.serve(&["--upstream", &rig.registry.url()]);
    for admin in [&rig.operator.admin, &mirror.admin] {
        let status = |path: &str, from: &str| get(format!("http://{admin}{path}")).from(from).status();
        assert_eq!([status("/", "127.0.0.1"), status("/", "127.0.0.6")], [200, 403]);
        assert_eq!(["/metrics", "/healthz", "/readyz"].map(|path| status(path, "127.0.0.6")), [200; 3]);
    }
}

#[test]
fn the_clouds_identity_service_is_still_reached() {
    let registry = Registry::with(&Image::index_of(&["linux/arm64"]));
    registry.make_private("app", "AWS", "issued");
    let cloud = Registry::start();
    cloud.always(Act::json(json!({"authorizationData": [{"authorizationToken": STANDARD.encode("AWS:issued")}]})));
    let server = ApiServer::with(&mixed_nodes());
    let mut sandbox = server.sandbox();
    sandbox.write(
        "imgcompat.toml",
        format!("registries.'{}' = {{cloud = 'ecr', region = 'eu-west-1'}}", registry.address),
    );
    sandbox.set("AWS_ACCESS_KEY_ID", "id");
    sandbox.set("AWS_SECRET_ACCESS_KEY", "key");
    sandbox.set("AWS_ENDPOINT_URL", &cloud.url());
    let operator = server.operator_in(sandbox, &["--allow-registry", &registry.address]);
    let rig = Rig { server, registry, operator };
    assert_eq!(rig.placed(&pod("web", &[&rig.registry.name("app:v1")], json!({}))), "arm");
}

#[test]
fn a_pod_that_is_too_large_to_judge_is_let_in_and_costs_the_next_nothing() {
    let rig = Rig::new(&["--mode", "deny"]);
    let image = rig.image("app", &["linux/amd64"]);
    let with_secrets = |names: Vec<String>| {
        let secrets: Vec<Value> = names.iter().map(|name| json!({"name": name})).collect();
        workload("Deployment", "web", &[&image], json!({"imagePullSecrets": secrets}))
    };
    for (object, why) in [
        (workload("Deployment", "web", &[image.as_str(); 257], json!({})), "more than 256 images"),
        (with_secrets((0..65).map(|number| format!("login{number}")).collect()), "more than 64 pull secrets"),
        (with_secrets(vec!["a".repeat(254)]), "more than 253 characters"),
    ] {
        let admitted = rig.operator.webhook.create(&object);
        assert!(admitted.is_allowed);
        assert_has(&admitted.warning, &[why, "[check-failed]"]);
        rig.server.put(&object);
        eventually(why, || rig.operator.admin_page("/").contains(why));
    }
    assert_eq!(rig.registry.count("GET", "/v2/"), 0);

    // The body is small, and would be large once it is parsed. The connection may close before all of it is sent.
    let mut wordy = pod("web", &[&image], json!({}));
    wordy["spec"]["containers"][0]["args"] = vec![""; 150_000].into();
    let answer = rig.operator.webhook.post(admission_review(&Value::Null, &wordy));
    assert!(answer.ok().is_none_or(|(status, _)| status == 503));
    eventually("it is logged", || rig.operator.daemon.log().contains("does not fit in the memory"));
    assert_eq!(rig.placed(&pod("web", &[image.as_str(); 256], json!({}))), "amd");
}
