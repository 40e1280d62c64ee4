//! The operator with the chart's rights. No kubelet runs here, so the tests start what the chart installs.

use serde_json::{Value, json};

use super::{ApiServer, CHART};
use crate::support::binary::{BINARY, Sandbox};
use crate::support::http::get;
use crate::support::images::{Image, LTSC2022};
use crate::support::kubernetes::node;
use crate::support::programs::{Daemon, free_address};
use crate::support::registry::Registry;
use crate::support::{assert_has, eventually};

const NAMESPACE: &str = "--namespace=imgcompat";
const WEBHOOK: &str = "mutatingwebhookconfiguration/imgcompat-operator.imgcompat.imgcompat";

impl ApiServer {
    /// Runs it with its Deployment's arguments and its account's rights.
    fn spawn_operator(&self, home: &Sandbox, flags: &[String]) -> Daemon {
        let token = self.kubectl(&["create", "token", "imgcompat-operator", NAMESPACE]).succeeds().stdout;
        self.write_kubeconfig(home, token.trim());
        home.run("kubectl", &["config", "set-context", "--current", NAMESPACE]).succeeds();

        let deployment = self.kubectl(&["get", "deployment/imgcompat-operator", NAMESPACE, "--output=json"]).json();
        let mut arguments: Vec<String> =
            serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone()).unwrap();
        arguments
            .retain(|flag| !["--listen=", "--admin-listen=", "--config="].iter().any(|start| flag.starts_with(start)));
        Daemon::start(home.command(BINARY, &[&arguments, flags].concat()))
    }

    /// Also has the API server call it on loopback. `registry` has `api:v1` for Linux, and there is a Windows node.
    pub(super) fn start_operator(&self, registry: &Registry, home: &Sandbox) -> Daemon {
        let address = free_address();
        let to_loopback = json!([{"op": "replace", "path": "/webhooks/0/clientConfig", "value": {"url": format!("https://{address}/")}}]);
        self.kubectl(&["patch", WEBHOOK, "--type=json", "--patch", &to_loopback.to_string()]).succeeds();
        let flags = [format!("--listen={address}"), format!("--allow-registry={}", registry.address)];
        let mut operator = self.spawn_operator(home, &flags);

        let probe = ["run", "probe", "--image", &registry.name("api:v1"), "--dry-run=server", "--output=json"];
        operator.wait_until(|_| self.kubectl(&probe).stdout.contains("kubernetes.io/os"));
        operator
    }

    /// Returns the notes.
    #[track_caller]
    fn install_operator(&self, flags: &[&str]) -> String {
        let values = "--set=image.repository=registry.test/imgcompat,operator.enabled=true,mirror.enabled=false";
        let install = ["upgrade", "--install", "imgcompat", CHART, NAMESPACE, "--create-namespace", values];
        self.sandbox.run("helm", &[&install[..], flags].concat()).succeeds().stdout
    }
}

fn wait_until_ready(admin: &str, operator: &mut Daemon) {
    operator.wait_until(|operator| operator.log().contains("\"listening\""));
    eventually("the operator is ready", || get(format!("http://{admin}/readyz")).status() == 200);
}

#[test]
#[ignore = "needs real programs"]
fn an_upgrade_works_after_aks_and_the_operator_have_edited_the_webhook() {
    let (server, home, admin) = (ApiServer::start(), Sandbox::new(), free_address());
    assert_has(&server.install_operator(&["--server-side=true"]), &["has no login", "rbac.readPullSecrets"]);
    let mut operator =
        server.spawn_operator(&home, &["--listen=127.0.0.1:0".into(), format!("--admin-listen={admin}")]);
    wait_until_ready(&admin, &mut operator);

    let webhook = || server.kubectl(&["get", WEBHOOK, "--output=json"]).json()["webhooks"][0].take();
    let mut terms = webhook()["namespaceSelector"]["matchExpressions"].as_array().unwrap().clone();
    for (key, value) in [("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")] {
        let term = json!({"key": key, "operator": "NotIn", "values": [value]});
        if !terms.contains(&term) {
            terms.push(term);
        }
    }
    let edit = json!([{"op": "replace", "path": "/webhooks/0/namespaceSelector/matchExpressions", "value": Value::from(terms)}]);
    let patch = ["patch", WEBHOOK, "--field-manager=admissionsenforcer", "--type=json", "--patch", &edit.to_string()];
    server.kubectl(&patch).succeeds();

    let before = webhook();
    assert_has(before["clientConfig"]["service"]["path"].as_str().unwrap(), &["/review/"]);
    let notes = server.install_operator(&["--server-side=true", "--set=rbac.readPullSecrets=true"]);
    assert!(!notes.contains("has no login"), "{notes}");
    assert_eq!(webhook(), before);
}

#[test]
#[ignore = "needs real programs"]
fn a_replica_whose_secret_is_gone_says_how_to_mend_it_and_then_recovers() {
    let (server, home, admin) = (ApiServer::start(), Sandbox::new(), free_address());
    let registry = Registry::start();
    registry.put("api:v1", &Image::index_of(&["linux/amd64"]));
    server.create(&[node("amd", "linux/amd64"), node("w22", LTSC2022)]);
    server.install_operator(&[]);
    let _serving = server.start_operator(&registry, &home);
    server.kubectl(&["delete", "secret", "imgcompat-operator", NAMESPACE]).succeeds();

    let mut new = server.spawn_operator(&home, &["--listen=127.0.0.1:0".into(), format!("--admin-listen={admin}")]);
    new.wait_until(|new| new.log().contains("is gone"));
    let mut answer = String::new();
    eventually("the probe tells", || {
        answer = get(format!("http://{admin}/readyz")).send().text();
        answer.contains("is gone")
    });
    let command = answer.split('`').nth(1).unwrap().strip_prefix("kubectl ").unwrap();
    server.kubectl(&Vec::from_iter(command.split(' '))).succeeds();
    wait_until_ready(&admin, &mut new);
    let probe = ["run", "probe", "--image", &registry.name("api:v1"), "--dry-run=server", "--output=json"];
    eventually("pods are still placed", || server.kubectl(&probe).stdout.contains("kubernetes.io/os"));
}
