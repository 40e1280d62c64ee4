//! The chart, the audit and the node watch, against a real kube-apiserver.

mod guides;
mod moves;
mod operator;
mod placement;

use serde_json::{Value, json};

use super::rig::*;
use crate::logins::credentials::docker_config;
use crate::support::binary::{Run, Sandbox, codes};
use crate::support::eventually;
use crate::support::images::*;
use crate::support::kubernetes::{node, pod};
use crate::support::programs::{Daemon, certificate, free_address};
use crate::support::registry::Registry;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/imgcompat");

struct ApiServer {
    _daemons: [Daemon; 2],
    sandbox: Sandbox,
    address: String,
}

impl ApiServer {
    fn start() -> Self {
        let (sandbox, address, [clients, peers]) = (Sandbox::new(), free_address(), [free_address(), free_address()]);
        certificate(&sandbox, "ca", None);
        certificate(&sandbox, "server", Some("ca"));
        sandbox.write("tokens.csv", "admin-token,admin,1,system:masters\n");
        let start = |program: &str, flags: String, address: &str| {
            Daemon::listening_at(sandbox.command(program, &flags.split_whitespace().collect::<Vec<_>>()), address)
        };
        let etcd = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls=http://{clients} --advertise-client-urls=http://{clients} \
             --listen-peer-urls=http://{peers} --initial-advertise-peer-urls=http://{peers} --initial-cluster=default=http://{peers}"
        );
        let api = format!(
            "--etcd-servers=http://{clients} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} --endpoint-reconciler-type=none \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged \
             --service-account-key-file=server.key --service-account-signing-key-file=server.key --service-account-issuer=https://issuer.test \
             --service-cluster-ip-range=192.0.2.0/24 --disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            address.split(':').nth(1).unwrap()
        );
        let server = Self {
            _daemons: [start("etcd", etcd, &clients), start("kube-apiserver", api, &address)],
            sandbox,
            address,
        };
        server.write_kubeconfig(&server.sandbox, "admin-token");
        eventually("the API server is ready", || server.kubectl(&["get", "--raw", "/readyz"]).code == Some(0));
        server
    }

    fn write_kubeconfig(&self, sandbox: &Sandbox, token: &str) {
        let cluster = json!({"server": format!("https://{}", self.address), "certificate-authority": self.sandbox.path("ca.crt")});
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "test", "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}], "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]});
        sandbox.write(".kube/config", config.to_string());
    }

    fn kubectl(&self, arguments: &[&str]) -> Run {
        self.sandbox.run("kubectl", arguments)
    }

    fn create(&self, objects: &[Value]) {
        self.sandbox
            .feed(
                "kubectl",
                &["create", "--validate=false", "--filename", "-"],
                crate::support::kubernetes::node_list(objects).as_bytes(),
            )
            .succeeds();
    }

    fn install_chart(&self, values: &Value) {
        let values = self.sandbox.write("values.json", values.to_string());
        self.sandbox.run("helm", &["lint", "--strict", CHART, "--values", &values]).succeeds();
        self.sandbox
            .run(
                "helm",
                &[
                    "upgrade",
                    "--install",
                    "imgcompat",
                    CHART,
                    "--namespace",
                    "mirror",
                    "--create-namespace",
                    // No kubelet runs here.
                    "--no-hooks",
                    "--values",
                    &values,
                ],
            )
            .succeeds();
    }

    /// A sandbox whose kubeconfig has the chart's service account and nothing more.
    fn as_the_chart(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        self.write_kubeconfig(
            &sandbox,
            self.kubectl(&["create", "token", "imgcompat", "--namespace", "mirror"]).succeeds().stdout.trim(),
        );
        sandbox
    }
}

fn node_at(name: &str, kernel: &str, address: &str) -> Value {
    let mut node = node(name, kernel);
    node["status"]["addresses"] = json!([{"type": "InternalIP", "address": address}]);
    node
}

fn plant_faults(server: &ApiServer, registry: &Registry) {
    let image = |name: &str, platforms: &[&str]| registry.put(&format!("{name}:v1"), &Image::index_of(platforms));
    let (linux, old, both) =
        (image("linux", &["linux/amd64"]), image("old", &[LTSC2019]), image("both", &[LTSC2019, LTSC2022]));
    let (private, agent) = (image("private", &["linux/amd64"]), image("agent", &["windows"]));
    registry.make_private("private", USER, PASSWORD);
    let on = |os: &str| json!({"nodeSelector": {"kubernetes.io/os": os}});
    let host_process = json!({"nodeSelector": {"kubernetes.io/os": "windows"}, "hostNetwork": true, "securityContext": {"windowsOptions": {"hostProcess": true}}});
    let replica = |name: &str| {
        let mut replica = pod(name, &[&linux], json!({"nodeName": "linux"}));
        replica["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "bad-no-selector", "uid": "1", "controller": true}]);
        replica
    };
    server.create(&[
        node_at("linux", "5.15.0-1064-azure", "127.0.1.1"),
        node_at("win19", LTSC2019, "127.0.1.2"),
        node_at("win22", LTSC2022, "127.0.1.3"),
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "ltsc2019"}, "handler": "runhcs-wcow-process",
            "scheduling": {"nodeSelector": {"node.kubernetes.io/windows-build": "10.0.17763"}}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": docker_config(registry, USER, PASSWORD).to_string()}}),
        pod("good-linux", &[&linux], on("linux")),
        pod("good-windows", &[&both], on("windows")),
        pod("good-class", &[&old], json!({"runtimeClassName": "ltsc2019"})),
        pod("good-agent", &[&agent], host_process),
        pod("good-private", &[&private], json!({"nodeName": "linux", "imagePullSecrets": [{"name": "login"}]})),
        pod("bad-sidecar", &[&both, &old], on("windows")),
        replica("replica-1"),
        replica("replica-2"),
    ]);
}

/// Each failing result as `WORKLOAD CONTAINER NODE CODE`.
fn failures(output: &Value) -> Vec<String> {
    let failing = output["results"].as_array().unwrap().iter().filter(|result| result["passed"] == false);
    let line = |result: &Value| {
        let parts = [&result["workload"]["name"], &result["workload"]["container"], &result["host"]["nodes"][0]]
            .map(|part| part.as_str().unwrap());
        format!("{} {}", parts.join(" "), codes(result, "error")[0])
    };
    failing.map(line).collect()
}

#[test]
#[ignore = "needs real programs"]
fn controllers_with_no_pod_are_audited_with_their_accounts_pull_secrets() {
    let (server, registry) = (ApiServer::start(), Registry::with(&Image::index_of(&[LTSC2019])));
    registry.make_private("app", USER, PASSWORD);
    let template = |restart: &str| {
        let spec = json!({"serviceAccountName": "puller", "restartPolicy": restart});
        json!({"metadata": {"labels": {"app": "a"}}, "spec": pod("", &[&registry.name("app:v1")], spec)["spec"]})
    };
    let at_zero = |kind: &str, name: &str| {
        let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "a"}}, "template": template("Always")});
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    };
    let mut revision = at_zero("ReplicaSet", "web-5d");
    revision["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1", "controller": true}]);
    let mut running = pod("web-5d-x", &[&registry.name("app:v1")], json!({"imagePullSecrets": [{"name": "login"}]}));
    running["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d", "uid": "2", "controller": true}]);
    let nightly = json!({"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": template("Never")}}});
    server.create(&[
        node("win19", LTSC2019),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": docker_config(&registry, USER, PASSWORD).to_string()}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "puller"}, "imagePullSecrets": [{"name": "login"}]}),
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": nightly}),
        at_zero("Deployment", "idle"),
        at_zero("Deployment", "web"),
        revision,
        running,
    ]);

    let check = |flags: &[&str]| server.sandbox.imgcompat(&[&["check", "--cluster", "--strict"], flags].concat());
    check(&[]).succeeds().says(&["3 workloads: 3 passed"]);
    let upgrade = check(&["--upgrade", "ltsc2019=ltsc2022", "--format", "json"]).exits(1).never_says("ReplicaSet");
    assert_eq!(
        failures(&upgrade.json()),
        ["web", "idle", "nightly"].map(|name| format!("{name} c0 win19 image-older-than-host"))
    );
    check(&["-f", &server.sandbox.write("new.json", at_zero("Deployment", "new").to_string())]).succeeds();
}

#[test]
#[ignore = "needs real programs"]
fn the_charts_own_account_audits_the_cluster_and_follows_its_nodes() {
    let (server, index) = (ApiServer::start(), Image::five_variants());
    let registry = Registry::with(&index);
    // The audit reads the chart's own workloads too.
    let image = json!({"repository": registry.name("linux"), "tag": "v1"});
    server.install_chart(&json!({"image": image}));
    plant_faults(&server, &registry);
    let sandbox = server.as_the_chart();
    let audit = ["check", "--cluster", "--format", "json"];
    let planted = [
        "bad-sidecar c1 win22 image-older-than-host",
        "bad-no-selector c0 win19 os-mismatch",
        "bad-no-selector c0 win22 os-mismatch",
    ];
    let without_secrets = sandbox.imgcompat(&audit).exits(2).says(&["going on without 1 pull secret"]).json();
    assert_eq!(failures(&without_secrets), [planted[0], "good-private c0 linux check-failed", planted[1], planted[2]]);

    let everything = json!({
        "image": image, "rbac": {"readPullSecrets": true}, "replicas": 2, "tls": {"secretName": "tls"}, "ownIdentitySecret": "login",
        "upstreams": [{"url": registry.url(), "ownIdentity": ["team/*"]}, {"url": "*.azurecr.io"}], "allowedClients": ["127.0.0.0/8"],
        "workloadIdentity": {"azureClientId": "id", "awsRoleArn": "arn"}, "extraConfig": "tag-ttl = '1m'",
        "nodeConfig": {"mirrorUrl": "https://192.0.2.10:5000", "caCertificate": server.sandbox.read("ca.crt"), "linux": {"enabled": true},
            "windows": {"enabled": true, "image": registry.name("agent:v1")}},
    });
    server.install_chart(&everything);
    eventually("the new role holds", || sandbox.imgcompat(&audit).code == Some(1));
    assert_eq!(failures(&sandbox.imgcompat(&audit).json()), planted);
    for format in ["json", "yaml", "wide"] {
        let nodes = sandbox.write("nodes", server.kubectl(&["get", "nodes", "--output", format]).stdout);
        sandbox
            .imgcompat(&["check", &registry.name("app:v1"), "--nodes", &nodes])
            .succeeds()
            .says(&["3 checks", "Windows Server 2022 (10.0.20348.2322)"]);
    }

    // The chart's own config file, with the mounts moved into the sandbox.
    let installed = |kind: &str, name: &str| {
        server.kubectl(&["get", kind, name, "--namespace", "mirror", "--output", "json"]).json()
    };
    let config =
        installed("configmap", "imgcompat")["data"]["imgcompat.toml"].as_str().unwrap().replace("/etc/imgcompat/", "");
    sandbox.write(
        "imgcompat.toml",
        config.lines().filter(|line| !line.starts_with("tls.")).collect::<Vec<_>>().join("\n"),
    );
    sandbox.write("keys/secret", "0123456789abcdef");
    sandbox.write("login/.dockerconfigjson", "{}");

    // The variant then shows which release the mirror takes a node for.
    let mirror = sandbox.serve(&["--steer", "always"]);
    let kept_alive = std::collections::HashMap::from(
        ["127.0.1.2", "127.0.1.3", "127.0.1.4"].map(|address| (address, mirror.get("app/manifests/v1").from(address))),
    );
    let is_given =
        |address: &str, image: &Image| kept_alive[address].clone().by_containerd().send().digest() == image.digest;
    assert!(
        is_given("127.0.1.2", &index.children[2])
            && is_given("127.0.1.3", &index.children[4])
            && is_given("127.0.1.4", &index)
    );
    server.create(&[node_at("added", V1903, "127.0.1.4")]);
    eventually("the added node is steered", || is_given("127.0.1.4", &index.children[3]));
    let upgrade = json!({"status": {"nodeInfo": {"kernelVersion": LTSC2022}}}).to_string();
    server.kubectl(&["patch", "node", "win19", "--subresource", "status", "--patch", &upgrade]).succeeds();
    eventually("the upgraded node is steered", || is_given("127.0.1.2", &index.children[4]));
    server.kubectl(&["delete", "node", "added"]).succeeds();
    eventually("the deleted node is forgotten", || is_given("127.0.1.4", &index));
    sandbox
        .imgcompat(&["warm", &registry.name("app:v1"), "--cluster", "--mirror", &mirror.url()])
        .succeeds()
        .says(&["linux/amd64", LTSC2022]);
}
