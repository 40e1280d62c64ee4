//! The chart, installed on the cluster as `imgcompat` in the namespace `mirror`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rig::{Cluster, NODE, PUBLIC_REGISTRY, in_time};
use crate::node_config::files::tree;
use crate::support::binary::Run;

pub const CERTS_D: &str = "/etc/containerd/certs.d";

pub struct Release<'a>(pub &'a Cluster);

impl Release<'_> {
    /// Installs or upgrades, keeping the values of the last time.
    pub fn helm(&self, chart: &str, mut values: Value) -> Run {
        values["image"]["repository"] = format!("{PUBLIC_REGISTRY}/imgcompat").into();
        let file = self.0.sandbox.write("values.json", values.to_string());
        let upgrade = "helm upgrade --install imgcompat --namespace mirror --create-namespace";
        self.0
            .run(&upgrade.split(' ').chain(["--reset-then-reuse-values", "--values", &file, chart]).collect::<Vec<_>>())
    }

    pub fn wait_for_mirror(&self) {
        self.0.kubectl("rollout status statefulset/imgcompat -n mirror --timeout 240s");
    }

    /// Waits until the mirror and the Linux agent are up to date and ready, and the node is pointed at the mirror.
    pub fn wait_until_in_use(&self) {
        self.wait_for_mirror();
        self.0.kubectl("rollout status daemonset/imgcompat-linux-nodes -n mirror --timeout 240s");
        // The pod's status trails the truth by a few seconds, so its probe is run now.
        let agents = self.0.get("daemonset imgcompat-linux-nodes -n mirror");
        let probe = &agents["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["exec"]["command"];
        let probe: Vec<&str> = probe.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
        let line = format!("kubectl exec -n mirror daemonset/imgcompat-linux-nodes -- {}", probe.join(" "));
        in_time("the node is pointed at the mirror", || self.0.run_line(&line).code == Some(0));
    }

    pub fn ready_agents(&self) -> Value {
        self.0.get("daemonset imgcompat-linux-nodes -n mirror")["status"]["numberReady"].take()
    }

    pub fn agent_log(&self) -> String {
        self.0.run_line("kubectl logs -n mirror daemonset/imgcompat-linux-nodes").stdout
    }

    pub fn mirror_log(&self) -> String {
        self.0.run_line("kubectl logs -n mirror imgcompat-0").stdout
    }

    /// It changes when the pod is replaced.
    pub fn mirror_uid(&self) -> String {
        self.0.kubectl("get pod imgcompat-0 -n mirror --ignore-not-found --output jsonpath={.metadata.uid}")
    }

    /// As a port-forward asks for it: from inside the mirror's pod. Other pods are refused.
    pub fn status_page(&self) -> String {
        self.0.run_line("kubectl get --raw /api/v1/namespaces/mirror/pods/imgcompat-0:9090/proxy/").exits(1);
        let forward = "kubectl port-forward -n mirror imgcompat-0 19090:9090 >/dev/null &";
        let fetch = "curl --silent --fail --retry 20 --retry-delay 1 --retry-all-errors http://127.0.0.1:19090/";
        self.0.run(&["sh", "-c", &format!("{forward} {fetch}; kill $!")]).succeeds().stdout
    }

    pub fn metric(&self, name: &str) -> u64 {
        let page = self.0.kubectl("get --raw /api/v1/namespaces/mirror/pods/imgcompat-0:9090/proxy/metrics");
        page.lines().find_map(|line| line.strip_prefix(&format!("imgcompat_{name} "))?.parse().ok()).unwrap()
    }

    pub fn node_files(&self) -> BTreeMap<String, String> {
        tree(self.0.on_node(CERTS_D))
    }

    pub fn write_on_node(&self, folder: &str, hosts_toml: &str) {
        let folder = self.0.on_node(&format!("{CERTS_D}/{folder}"));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder + "/hosts.toml", hosts_toml).unwrap();
    }

    /// The mirror's log lines about `repository`, such as `10.20.0.1/web`.
    pub fn requests_for(&self, repository: &str) -> Vec<Value> {
        let is_about = |line: &Value| line["image"].as_str().is_some_and(|image| image.starts_with(repository));
        self.mirror_log().lines().filter_map(|line| serde_json::from_str(line).ok()).filter(is_about).collect()
    }

    /// Runs a pod of a new image. A pod also starts when its pull goes around the mirror, so both logs are read.
    #[track_caller]
    pub fn pulls_through(&self, registry: &str, name: &str, spec: Value) {
        let image = self.0.push_app(registry, &format!("{name}:v1"));
        self.0.create_pod(name, &image, spec);
        self.0.wait_until_running(name);
        let is_served_blob = |line: &Value| line["kind"] == "blob" && line["status"] == 200 && line["node"] == NODE;
        in_time("the mirror logs the pull", || {
            self.requests_for(&format!("{registry}/{name}")).iter().any(is_served_blob)
        });
        assert_eq!(self.direct_downloads(name), 0);
    }

    /// Starts one pod after another until `is_over`, each with a pull of its own, and says how many.
    pub fn keep_pulling(&self, name: &str, mut is_over: impl FnMut() -> bool) -> usize {
        let mut started = 0;
        in_time(name, || {
            let pod = format!("{name}-{started}");
            self.0.create_pod(&pod, &self.0.push_app(PUBLIC_REGISTRY, &format!("{name}:v{started}")), json!({}));
            self.0.wait_until_running(&pod);
            self.0.kubectl(&format!("delete pod {pod} --wait=false"));
            started += 1;
            is_over()
        });
        started
    }

    #[track_caller]
    pub fn pulls_around(&self, name: &str) {
        self.0.create_pod(name, &self.0.push_app(PUBLIC_REGISTRY, &format!("{name}:v1")), json!({}));
        self.0.wait_until_running(name);
        in_time("the registry logs the pull", || self.direct_downloads(name) > 0);
    }

    /// How many blobs of `repository` containerd fetched from a registry itself.
    pub fn direct_downloads(&self, repository: &str) -> usize {
        let logs =
            ["public", "private", "company"].map(|name| self.0.file(&format!("logs/registry-{name}.log"))).concat();
        let request = format!("\"GET /v2/{repository}/blobs/");
        logs.lines().filter(|line| line.contains(&request) && line.contains("\"containerd/")).count()
    }

    /// Starts a pod whose pull lasts until [`Self::speed_up`], since the mirror can send only a megabit a second.
    pub fn start_slow_pull(&self, name: &str) {
        let content = crate::support::Random(7).bytes(24 << 20);
        let image = self.0.push(PUBLIC_REGISTRY, &format!("{name}:v1"), &super::rig::app(&content));
        self.0
            .run_line("ip -all netns exec tc qdisc add dev eth0 root tbf rate 1mbit burst 64k latency 200ms")
            .succeeds();
        let served_before = self.metric("served_bytes_total");
        self.0.create_pod(name, &image, json!({}));
        in_time("the layer is on its way", || self.metric("served_bytes_total") > served_before + (100 << 10));
    }

    pub fn speed_up(&self) {
        self.0.run_line("ip -all netns exec tc qdisc delete dev eth0 root");
    }
}
