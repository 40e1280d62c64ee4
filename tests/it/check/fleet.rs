//! Workloads against a fleet, from files.

use serde_json::{Value, json};

use crate::support::binary::{BINARY, Run, Sandbox, codes};
use crate::support::images::*;
use crate::support::kubernetes::{node, node_list, pod};
use crate::support::registry::Registry;
use crate::support::{as_powershell_saves, assert_has};

const BUILD: &str = "node.kubernetes.io/windows-build";

struct Cluster {
    sandbox: Sandbox,
    registry: Registry,
}

impl Cluster {
    fn new() -> Self {
        let mut gpu = node("gpu", LTSC2025);
        gpu["spec"] = json!({"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]});
        let mut busy = node("win22", LTSC2022);
        busy["spec"] = json!({"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]});
        let sandbox = Sandbox::new();
        sandbox
            .write("nodes.json", node_list(&[node("linux", "5.15.0-1064-azure"), node("win19", LTSC2019), busy, gpu]));
        Self { sandbox, registry: Registry::start() }
    }

    fn image(&self, name: &str, platforms: &[&str]) -> String {
        self.registry.put(&format!("{name}:v1"), &Image::index_of(platforms))
    }

    fn check(&self, objects: &[Value], flags: &[&str]) -> Run {
        let documents: Vec<String> = objects.iter().map(|object| format!("{object:#}\n")).collect();
        self.sandbox.feed(BINARY, &[&["check", "-f", "-"], flags].concat(), documents.join("---\n").as_bytes())
    }

    /// The first node of each pool that the pod is judged on.
    fn landing(&self, spec: Value, others: &[Value]) -> Vec<String> {
        let pod = pod("p", &[&self.image("any", &["linux/amd64"])], spec);
        let output = self.check(&[&[pod], others].concat(), &["--nodes", "nodes.json", "--format", "json"]).json();
        output["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| result["host"]["nodes"][0].as_str().unwrap().to_owned())
            .collect()
    }
}

#[test]
fn a_sidecar_for_an_older_release_fails_the_pod_and_is_named() {
    let cluster = Cluster::new();
    let (app, sidecar) =
        (cluster.image("app", &["10.0.20348.1"]), cluster.image("sidecar", &["linux/amd64", "10.0.17763.1"]));
    let run = cluster.check(&[pod("web", &[&app, &sidecar], json!({}))], &["--host", "10.0.20348"]);
    run.exits(1)
        .says(&[
            &format!("Pod web, container c1: {sidecar} does not run on Windows Server 2022"),
            "1 workload: 0 passed, 1 failed",
        ])
        .never_says("container c0");
}

#[test]
fn the_pause_image_can_be_the_mismatch() {
    let cluster = Cluster::new();
    let (app, pause) = (
        cluster.registry.put("app:v1", &Image::of("10.0.17763.316")),
        cluster.registry.put("pause:v1", &Image::of("10.0.14393.1")),
    );
    let pods = [pod("web", &[&app], json!({}))];
    cluster.check(&pods, &["--host", "10.0.17763.316"]).succeeds();
    cluster
        .check(&pods, &["--host", "10.0.17763.316", "--pause-image", &pause])
        .exits(1)
        .says(&[&format!("(pause): {pause} does not run")]);
}

#[test]
fn two_images_that_each_pass_can_fail_in_one_virtual_machine() {
    let cluster = Cluster::new();
    let (pause, app) = (
        cluster.image("pause", &["10.0.17763.1", "10.0.20348.1"]),
        cluster.image("app", &["10.0.20348.1", "10.0.26100.1"]),
    );
    let host = ["--host", "10.0.26100; isolation=hyperv"];
    cluster.sandbox.imgcompat(&[&["check", &pause, &app], &host[..]].concat()).succeeds();
    let check = |pause: &str| {
        cluster.check(&[pod("web", &[&app], json!({}))], &[&host[..], &["--pause-image", pause]].concat())
    };
    check(&pause).exits(1).says(&["guest-mismatch", "3.10.2", "pin Windows Server 2022"]);
    check(&cluster.image("newer-pause", &["10.0.20348.1", "10.0.26100.1"])).succeeds();

    let class = json!({"kind": "RuntimeClass", "metadata": {"name": "isolated"}, "handler": "runhcs-wcow-hypervisor"});
    let isolated = pod("web", &[&app], json!({"runtimeClassName": "isolated"}));
    cluster
        .check(&[isolated, class], &["--host", "ltsc2025", "--pause-image", &pause])
        .exits(1)
        .says(&["guest-mismatch"]);
}

#[test]
fn a_host_process_pod_needs_no_version_and_an_ordinary_one_does() {
    let cluster = Cluster::new();
    let (image, hosts) = (cluster.image("agent", &["linux/amd64", "windows"]), ["--host", "17763,20348,26100"]);
    cluster
        .check(
            &[pod("agent", &[&image], json!({"securityContext": {"windowsOptions": {"hostProcess": true}}}))],
            &hosts,
        )
        .succeeds();
    cluster.check(&[pod("agent", &[&image], json!({}))], &hosts).exits(1).says(&["may not run", "missing-os-version"]);
}

#[test]
fn a_pod_is_judged_only_where_it_can_land() {
    let cluster = Cluster::new();
    let required = |terms: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    let class = json!({"kind": "RuntimeClass", "metadata": {"name": "gpu"}, "handler": "runhcs-wcow-process",
        "scheduling": {"nodeSelector": {BUILD: "10.0.26100"}, "tolerations": [{"key": "gpu", "value": "yes"}]}});
    for (spec, expected) in [
        (json!({}), &["linux", "win19", "win22"][..]),
        (json!({"tolerations": [{"operator": "Exists"}]}), &["linux", "win19", "win22", "gpu"]),
        (
            json!({"tolerations": [{"key": "gpu", "value": "no"}], "nodeSelector": {"beta.kubernetes.io/os": "windows"}}),
            &["win19", "win22"],
        ),
        (json!({"nodeSelector": {"kubernetes.io/hostname": "win22"}}), &["win22"]),
        (json!({"nodeName": "gpu"}), &["gpu"]),
        (json!({"runtimeClassName": "gpu"}), &["gpu"]),
        (
            required(json!([{"matchExpressions": [{"key": BUILD, "operator": "NotIn", "values": ["10.0.17763"]}]}])),
            &["linux", "win22"],
        ),
        (
            required(json!([
                {"matchExpressions": [{"key": BUILD, "operator": "DoesNotExist"}]},
                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["win19"]}]},
            ])),
            &["linux", "win19"],
        ),
        (json!({"nodeSelector": {"team": "absent"}}), &[]),
    ] {
        assert_eq!(cluster.landing(spec.clone(), std::slice::from_ref(&class)), expected, "{spec}");
    }
}

#[test]
fn the_selector_that_is_suggested_cures_the_pod() {
    let cluster = Cluster::new();
    for platforms in [&["linux/amd64"][..], &[LTSC2019, LTSC2022], &[LTSC2022]] {
        let image = cluster.image("app", platforms);
        let check = |flags: &[&str]| {
            cluster.check(&[pod("p", &[&image], json!({}))], &[&["--nodes", "nodes.json"], flags].concat())
        };
        let patch = check(&["--patch"]).succeeds().json()["spec"].take();
        let help = check(&[]).exits(1).stdout;
        // The help is YAML on one line, which is JSON but for its quotes and spaces.
        let bare = |text: &str| text.replace(['"', ' '], "");
        for field in patch.as_object().unwrap().keys() {
            assert_has(&bare(&help), &[&bare(&format!("`{field}:{}`", patch[field]))]);
        }
        cluster.check(&[pod("p", &[&image], patch)], &["--nodes", "nodes.json"]).succeeds();
    }
    let everywhere = cluster.image("everywhere", &["linux/amd64", LTSC2019, LTSC2022]);
    cluster
        .check(&[pod("p", &[&everywhere], json!({"os": {"name": "linux"}}))], &["--nodes", "nodes.json"])
        .exits(1)
        .says(&["pod-os-mismatch"]);
}

#[test]
fn one_missing_selector_is_advised_once_however_many_pools_and_containers_it_fails() {
    let cluster = Cluster::new();
    let image = cluster.image("app", &["linux/amd64"]);
    let everywhere = json!([{"operator": "Exists"}]);
    let wrong_os = pod("p", &[&image, &image], json!({"os": {"name": "linux"}, "tolerations": everywhere}));
    // Each of these fails on another pool.
    let (one, other) =
        (cluster.image("one", &[LTSC2019, LTSC2022]), cluster.image("other", &["linux/amd64", LTSC2022]));
    let mixed = pod("p", &[&one, &other], json!({"tolerations": everywhere}));
    for (pod, format) in [(&wrong_os, "text"), (&wrong_os, "markdown"), (&mixed, "text")] {
        let output =
            cluster.check(std::slice::from_ref(pod), &["--nodes", "nodes.json", "--format", format]).exits(1).stdout;
        assert_eq!(output.matches("nodeSelector:").count(), 1, "{output}");
    }
}

#[test]
fn an_upgrade_shows_what_would_break() {
    let cluster = Cluster::new();
    let on_windows = json!({"nodeSelector": {"kubernetes.io/hostname": "win19"}});
    let (old, ready) = (cluster.image("old", &[LTSC2019]), cluster.image("ready", &[LTSC2019, LTSC2022]));
    let pods = [
        pod("old", &[&old], on_windows.clone()),
        pod("ready", &[&ready], on_windows),
        pod("pinned", &[&ready], json!({"nodeSelector": {BUILD: "10.0.17763"}})),
    ];
    cluster.check(&pods, &["--nodes", "nodes.json"]).succeeds();
    let output = cluster
        .check(&pods, &["--nodes", "nodes.json", "--upgrade", "ltsc2019=ltsc2025", "--format", "json"])
        .exits(1)
        .json();
    let results = output["results"].as_array().unwrap();
    assert_eq!(
        results.iter().map(|result| codes(result, "error")).collect::<Vec<_>>(),
        [&["image-older-than-host"][..], &[], &["pod-unschedulable"]]
    );
    assert!(codes(&results[0], "note").contains(&"breaks-on-upgrade"));
    cluster.check(&pods, &["--nodes", "nodes.json", "--upgrade", "1903=ltsc2025"]).exits(2).says(&["no node runs"]);
}

#[test]
fn every_kind_of_workload_is_found_and_sarif_points_at_its_line() {
    let cluster = Cluster::new();
    let image = cluster.image("app", &[LTSC2019]);
    let spec = pod("", &[&image], json!({}))["spec"].take();
    let template = json!({"template": {"spec": spec}});
    let mut kinds: Vec<Value> =
        ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"]
            .map(|kind| json!({"kind": kind, "metadata": {"name": "w"}, "spec": template}))
            .into();
    kinds.push(json!({"kind": "CronJob", "metadata": {"name": "w"}, "spec": {"jobTemplate": {"spec": template}}}));
    kinds.push(json!({"kind": "PodTemplate", "metadata": {"name": "w"}, "template": {"spec": spec}}));
    kinds.push(json!({"kind": "Service", "metadata": {"name": "w"}, "spec": {"ports": [80]}}));
    cluster.sandbox.write("k8s/nested/all.json", node_list(&kinds));
    cluster.sandbox.write("k8s/README.md", "not: [yaml");
    cluster.sandbox.write("k8s/web.yaml", format!("# Source: web\n---\nkind: Pod\nmetadata: {{name: web}}\nspec:\n  initContainers:\n  - name: init\n    image: {image}\n"));

    let sarif =
        cluster.sandbox.imgcompat(&["check", "-f", "k8s", "--host", "ltsc2022", "--format", "sarif"]).exits(1).json();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let lines: std::collections::BTreeSet<_> = results[..8]
        .iter()
        .map(|result| result["locations"][0]["physicalLocation"]["region"]["startLine"].as_u64().unwrap())
        .collect();
    let file = cluster.sandbox.read("k8s/nested/all.json");
    assert!(
        lines.len() == 8
            && lines.iter().all(|line| file.lines().nth(*line as usize - 1).unwrap().contains("\"image\""))
    );
    assert_eq!(
        results[8]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "k8s/web.yaml"}, "region": {"startLine": 8}})
    );
}

const TABLE: &str = "\
NAME    STATUS   ROLES    AGE   VERSION   INTERNAL-IP   EXTERNAL-IP   OS-IMAGE                         KERNEL-VERSION      CONTAINER-RUNTIME
linux   Ready    <none>   9d    v1.30.3   192.0.2.4     <none>        Ubuntu 22.04.4 LTS               5.15.0-1064-azure   containerd://1.7.27
win19   Ready    <none>   9d    v1.30.3   192.0.2.5     <none>        Windows Server 2019 Datacenter   10.0.17763.5458     containerd://1.7.27+azure
";
const YAML: &str = "\
kind: List
items:
- kind: Node
  metadata: {name: linux}
  status:
    nodeInfo: {operatingSystem: linux, architecture: amd64, containerRuntimeVersion: 'containerd://1.7.27'}
- kind: Node
  metadata:
    name: win19
  status:
    nodeInfo:
      kernelVersion: |
        10.0.17763.5458
      containerRuntimeVersion: containerd://1.7.27
";

fn as_people_save(clean: &str) -> [Vec<u8>; 7] {
    [
        format!("```text\n{clean}\n```\n").into(),
        as_powershell_saves(clean),
        format!("\x1b[1;37m{clean}\x1b[0m").into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("\n\n{clean}\n  \n").into(),
        format!("PS C:\\Users\\me> kubectl get nodes -o wide\n{clean}\nPS C:\\Users\\me> ").into(),
        format!("me@box:~$ kubectl get all\n{clean}").into(),
    ]
}

#[test]
fn node_lists_read_the_same_in_every_form_and_however_saved() {
    let cluster = Cluster::new();
    let image = cluster.image("app", &[LTSC2019]);
    let check = |nodes: &[u8]| {
        cluster.sandbox.imgcompat(&[
            "check",
            &image,
            "--nodes",
            &cluster.sandbox.write("saved", nodes),
            "--format",
            "json",
        ])
    };
    let json = node_list(&[node("linux", "5.15.0-1064-azure"), node("win19", LTSC2019)]);
    // Only the table leaves the architecture open, and says so.
    let without_assumptions = |run: &Run| {
        let mut output = run.json();
        for result in output["results"].as_array_mut().unwrap() {
            result["findings"].as_array_mut().unwrap().retain(|finding| finding["code"] != "assumed");
        }
        output
    };
    let expected = without_assumptions(&check(json.as_bytes()).exits(1));
    let tabbed = TABLE
        .lines()
        .map(|line| line.split("  ").filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join("\t") + "\n\n")
        .collect::<String>();
    for clean in [&json, &json.replace("  ", "\t"), TABLE, &tabbed, YAML, &format!("---\n---\n{YAML}---\n")] {
        for saved in as_people_save(clean).into_iter().chain([clean.into()]) {
            let run = check(&saved);
            assert_eq!(without_assumptions(&run), expected, "{}\n{}", String::from_utf8_lossy(&saved), run.stderr);
        }
    }
    check(b"NAME STATUS ROLES AGE VERSION\na Ready <none> 1d v1.30.3\n").exits(2).says(&["-o wide"]);
    check(&TABLE.as_bytes()[..TABLE.len() - 30]).exits(2).says(&["line 3 is cut short"]);
    check(b"No resources found").exits(2).says(&["lists no nodes"]);
}

#[test]
fn workloads_read_the_same_however_saved_or_say_what_is_wrong() {
    let cluster = Cluster::new();
    let clean = format!(
        "---\n# empty\n---\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: app\n    image: {}\n---\n",
        cluster.image("app", &[V1903])
    );
    let check = |content: &[u8]| cluster.sandbox.feed(BINARY, &["check", "-f", "-", "--host", "ltsc2019"], content);
    for saved in as_people_save(&clean) {
        check(&saved).exits(1).says(&["Pod web, container app", "image-newer-than-host"]);
    }
    check(clean.replace("\n  name: web", "\n\tname: web").as_bytes()).exits(2).says(&["line 6", "tabs"]);
    check(clean.replace("  containers:", "containers:").as_bytes()).exits(2).says(&["Pod web has no container"]);
    check(clean.replace("name: web", "name:\u{a0}web\n  labels: {}").as_bytes()).exits(2).says(&["no-break spaces"]);
    check(b"").exits(2).says(&["hold no Pod"]);
}

#[test]
fn a_misreported_kernel_falls_back_to_the_label_and_else_is_unknown() {
    let cluster = Cluster::new();
    let (mut labelled, mut bare) = (node("labelled", "6.2.09200.192"), node("bare", "6.2.09200.192"));
    labelled["metadata"]["labels"][BUILD] = "10.0.16299".into();
    bare["status"]["nodeInfo"]["osImage"] = "Windows Server 2016 Datacenter".into();
    let nodes = cluster.sandbox.write("old.json", node_list(&[labelled, bare]));
    let output = cluster
        .sandbox
        .imgcompat(&["check", &cluster.image("app", &[V1709]), "--nodes", &nodes, "--format", "json"])
        .exits(1)
        .never_says("2012")
        .json();
    assert_eq!([&output["results"][0]["verdict"], &output["results"][1]["verdict"]], ["compatible", "unknown"]);
    assert_has(&output["results"][1].to_string(), &["unknown-host", "6.2.09200.192"]);
}
