//! The cluster of `tests/cluster`: its node, its registries and its pods. Nothing here knows the chart.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::real::rig::{PASSWORD, USER};
use crate::support::binary::{Run, Sandbox};
use crate::support::images::{Image, Item, Layer, tar};
use crate::support::kubernetes::{node, pod};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/cluster.sh");

/// The one node that has a kubelet.
pub const NODE: &str = "linux";
pub const PUBLIC_REGISTRY: &str = "10.20.0.1";
/// It wants [`USER`] and [`PASSWORD`].
pub const PRIVATE_REGISTRY: &str = "10.20.0.2";
/// The same, with a certificate from `pki/company-ca.crt`, which nothing trusts until it is told to.
pub const COMPANY_REGISTRY: &str = "10.20.0.3";
/// `pki/mirror.crt` names it, and is from that CA too.
pub const LOAD_BALANCER: &str = "10.30.0.1";

/// Two clusters at once would starve each other on a small machine.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Cluster {
    script: Child,
    pub sandbox: Sandbox,
    _turn: MutexGuard<'static, ()>,
}

/// As `eventually`, for questions that start a program, and things that take a kubelet a while.
#[track_caller]
pub fn in_time(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(240);
    while !has_happened() {
        assert!(Instant::now() < deadline, "this never happened: {what}");
        std::thread::sleep(Duration::from_millis(400));
    }
}

impl Cluster {
    /// `containerd` is `1.6` or `1.7`.
    pub fn start(containerd: &str) -> Self {
        let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let sandbox = Sandbox::new();
        // The script ends with its input, so the cluster cannot outlive this process.
        let mut command = Command::new(SCRIPT);
        command.args(["run", &sandbox.path("cluster"), containerd]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = command.spawn().unwrap();
        let first_line = BufReader::new(script.stdout.take().unwrap()).lines().next();
        assert!(matches!(&first_line, Some(Ok(line)) if line == "ready"), "the cluster did not start");

        let cluster = Self { script, sandbox, _turn: turn };
        let runtime = &cluster.get(&format!("node {NODE}"))["status"]["nodeInfo"]["containerRuntimeVersion"];
        assert!(runtime.as_str().unwrap().contains(&format!("//{containerd}.")), "{runtime}");
        cluster.push_app(PUBLIC_REGISTRY, "pause:1");
        cluster
    }

    /// Runs a program on the node.
    pub fn run(&self, command: &[&str]) -> Run {
        self.sandbox.run(SCRIPT, &[&["exec", "cluster"], command].concat())
    }

    /// The same, for a program that the test starts itself.
    pub fn command(&self, command: &[&str]) -> Command {
        self.sandbox.command(SCRIPT, &[&["exec", "cluster"], command].concat())
    }

    /// `line` is split at spaces.
    pub fn run_line(&self, line: &str) -> Run {
        self.run(&line.split_whitespace().collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.run_line(&format!("kubectl {line}")).succeeds().stdout
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.run_line(&format!("kubectl get {what} --output json")).succeeds().json()
    }

    pub fn create(&self, object: &Value) {
        let file = self.sandbox.write("object.json", object.to_string());
        self.kubectl(&format!("create --validate=false --filename {file}"));
    }

    /// Where the test finds `path` of the node's own file system.
    pub fn on_node(&self, path: &str) -> String {
        format!("/proc/{}/root{path}", self.file("first.pid").trim())
    }

    /// A file in the cluster's folder, such as `logs/containerd.log`.
    pub fn file(&self, name: &str) -> String {
        self.sandbox.read(&format!("cluster/{name}"))
    }

    /// Adds a node with no kubelet. Pods are scheduled to it, and stay pending there.
    pub fn add_node(&self, name: &str, kernel: &str) {
        let mut node = node(name, kernel);
        let room = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
        node["status"]["capacity"] = room.clone();
        node["status"]["allocatable"] = room;
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        self.create(&node);
    }

    /// Does a cloud's part for a Service of type LoadBalancer. kube-proxy then serves the address.
    pub fn give_load_balancer(&self, namespace: &str, service: &str) {
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": LOAD_BALANCER}]}}});
        self.kubectl(&format!("patch service {service} -n {namespace} --subresource status --patch {status}"));
    }

    /// Returns the image's whole name.
    pub fn push(&self, registry: &str, name: &str, image: &Image) -> String {
        let layout = tempfile::tempdir().unwrap();
        image.write_layout(layout.path(), "image");
        self.run_line(&format!(
            "skopeo --insecure-policy copy --quiet --all --preserve-digests --dest-tls-verify=false \
             --dest-creds {USER}:{PASSWORD} oci:{}:image docker://{registry}/{name}",
            layout.path().display()
        ))
        .succeeds();
        format!("{registry}/{name}")
    }

    /// Pushes an image that the node does not have yet.
    pub fn push_app(&self, registry: &str, name: &str) -> String {
        self.push(registry, name, &app(format!("{registry}/{name}").as_bytes()))
    }

    /// A pull secret for both registries that want a login.
    pub fn create_pull_secret(&self, namespace: &str, name: &str) {
        let login = json!({"username": USER, "password": PASSWORD});
        let config = json!({"auths": {PRIVATE_REGISTRY: login, COMPANY_REGISTRY: login}});
        self.create(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": config.to_string()},
        }));
    }

    /// `spec` has the pod's other fields. Each start of the pod asks the registry.
    pub fn create_pod(&self, name: &str, image: &str, mut spec: Value) {
        spec["nodeSelector"] = json!({"kubernetes.io/hostname": NODE});
        spec["automountServiceAccountToken"] = false.into();
        let mut pod = pod(name, &[image], spec);
        pod["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
        self.create(&pod);
    }

    /// Waits until the pod runs, which it must do with no failed pull on the way.
    #[track_caller]
    pub fn wait_until_running(&self, name: &str) {
        in_time(&format!("{name} runs"), || {
            let is_running = self.get(&format!("pod {name}"))["status"]["phase"] == "Running";
            assert_eq!(self.failures(&format!("involvedObject.name={name}")), [""; 0]);
            is_running
        });
    }

    /// The kubelet's words for a pull that failed.
    pub fn wait_for_pull_failure(&self, name: &str) -> String {
        let find = || {
            let failures = self.failures(&format!("involvedObject.name={name}"));
            failures.into_iter().find(|message| message.starts_with("Failed to pull"))
        };
        in_time(&format!("{name} fails to pull"), || find().is_some());
        find().unwrap()
    }

    /// The messages of the events, among those that `selector` picks, about a container that could not be run.
    pub fn failures(&self, selector: &str) -> Vec<String> {
        let events = self.get(&format!("events --all-namespaces --field-selector type=Warning,{selector}"));
        let is_failure = |event: &&Value| event["reason"] == "Failed" || event["reason"] == "BackOff";
        let failures = events["items"].as_array().unwrap().iter().filter(is_failure);
        failures.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for line in [
                "kubectl get pods --all-namespaces",
                "kubectl get events --all-namespaces --field-selector type=Warning",
                "kubectl logs -n mirror --selector app.kubernetes.io/name --prefix --tail 15",
            ] {
                eprintln!("{line}\n{}", self.run_line(line).output());
            }
        }
        // Waiting closes the script's input.
        self.script.wait().ok();
    }
}

/// An image that runs until it is stopped. Its last layer holds `content`.
pub fn app(content: &[u8]) -> Image {
    let busybox = std::fs::read("/bin/busybox").unwrap();
    let layers = [("busybox", &busybox[..]), ("content", content)]
        .map(|(path, bytes)| Layer::opaque(tar(&[(path, Item::File(bytes))])));
    let command = ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep 100000 & wait"];
    Image::build("linux/amd64", &layers, json!({"Cmd": command}))
}
