//! The audit, on images that are made up from their names: `linux.amd64_10.0.20348.1` is an index of those two.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::kube::nodes::labels::BUILD_LABEL;
use crate::kube::nodes::placement::Placement;
use crate::kube::*;
use crate::report::{Code, Outcome, Remedy, Severity};
use crate::rules::{Options, fixtures};

const LINUX: &str = "linux.amd64";
const V2019: &str = "10.0.17763.1";
const V2022: &str = "10.0.20348.1";
const V2025: &str = "10.0.26100.1";

/// A node named after its platform, which is spelled as in an image's name.
fn node(platform: &str) -> Value {
    let (os, architecture) = platform.strip_prefix("linux.").map_or(("windows", "amd64"), |cpu| ("linux", cpu));
    let info = json!({"operatingSystem": os, "architecture": architecture, "kernelVersion": platform});
    json!({"kind": "Node", "metadata": {"name": platform, "labels": {"zone": "a"}}, "status": {"nodeInfo": info}})
}

fn fleet(nodes: &[Value]) -> Fleet {
    Fleet::new(NodeList::parse(json!(nodes).to_string().as_bytes()).unwrap().nodes)
}

fn spec(image: &str) -> Value {
    json!({"containers": [{"name": "app", "image": image}]})
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let spec = if kind == "Pod" { spec } else { json!({"template": {"spec": spec}}) };
    json!({"kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn owned(mut object: Value, kind: &str, name: &str) -> Value {
    object["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": name, "controller": true}]);
    object
}

fn workloads(objects: &[Value]) -> Workloads {
    let mut workloads = Workloads::default();
    workloads.add_file("input.json", json!(objects).to_string().as_bytes()).unwrap();
    workloads
}

fn images(keys: impl IntoIterator<Item = ImageKey>) -> Images {
    let read = |key: ImageKey| {
        let platforms: Vec<String> = key.image.split('_').map(|name| name.replace("linux.", "linux/")).collect();
        let image = match key.image.strip_prefix("lone-") {
            Some(platform) => fixtures::single(&platform.replace("linux.", "linux/")),
            None => fixtures::index(&platforms.iter().map(String::as_str).collect::<Vec<_>>()),
        };
        (key, Ok(image))
    };
    keys.into_iter().map(read).collect()
}

fn run(audit: &Audit<'_>) -> Vec<Outcome> {
    audit.run(&images(audit.images()), &Options::default())
}

fn is_fault(result: &Outcome) -> bool {
    result.report().first_error().is_some()
}

/// Each result as `KIND/NAME CONTAINER NODE CODES`, without the notes.
fn lines(results: &[Outcome]) -> Vec<String> {
    let line = |result: &Outcome| {
        let (workload, container) = (result.workload().unwrap(), result.container().unwrap());
        let mut words = vec![format!("{}/{}", workload.kind, workload.name), container.name.clone()];
        words.extend(result.nodes().first().cloned());
        let serious = result.report().findings.iter().filter(|finding| finding.severity > Severity::Note);
        words.extend(serious.map(|finding| finding.code.to_string()));
        words.retain(|word| !word.is_empty());
        words.join(" ")
    };
    results.iter().map(line).collect()
}

fn audit(objects: &[Value], nodes: &[Value]) -> Vec<String> {
    lines(&run(&Audit::new(&workloads(objects), &fleet(nodes))))
}

#[test]
fn pods_are_found_at_any_depth_of_any_kind() {
    let ray = json!({"headGroupSpec": {"template": {"spec": spec(V2022)}}, "workerGroupSpecs": [{"template": {"spec": spec(V2019)}}]});
    let objects = [
        json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "r"}, "spec": ray, "status": spec(LINUX)}),
        json!({"apiVersion": "batch.volcano.sh/v1", "kind": "Job", "metadata": {"name": "v"}, "spec": {"tasks": [{"template": {"spec": spec(V2019)}}]}}),
        json!({"kind": "Template", "metadata": {"name": "t"}, "objects": [object("Deployment", "inner", spec(V2022))]}),
    ];
    assert_eq!(
        audit(&objects, &[node(V2022)]),
        [
            "RayCluster/r app 10.0.20348.1",
            "RayCluster/r app 10.0.20348.1 image-older-than-host",
            "Job/v app 10.0.20348.1 image-older-than-host",
            "Template/t app 10.0.20348.1",
        ]
    );
}

#[test]
fn an_image_outside_a_pod_is_reported_and_what_names_none_is_not() {
    let named = |kind: &str, spec: Value| json!({"apiVersion": "example.test/v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec});
    let mut patched = spec(V2022);
    patched["containers"].as_array_mut().unwrap().push(json!({"name": "injected"}));
    let objects = [
        named("Task", json!({"steps": [{"image": "builder"}]})),
        named("Database", json!({"imageName": "postgres", "imagePullPolicy": "Always"})),
        named("Release", json!({"values": {"image": {"repository": "web", "tag": 2}}})),
        named("Policy", json!({"pattern": {"spec": spec("!*:latest")}})),
        named("Service", json!({"ports": [80], "selector": {"matchLabels": {"image": "web"}}})),
        json!({"kind": "Secret", "stringData": {"image": "hunter2"}}),
        object("Deployment", "patched", patched),
    ];
    let (workloads, fleet) = (workloads(&objects), fleet(&[node(V2022)]));
    let results = run(&Audit::new(&workloads, &fleet));
    let passed_over = results.iter().filter(|result| result.report().findings[0].code == Code::NotJudged);
    assert_eq!(
        passed_over.map(|result| (&*result.workload().unwrap().kind, result.image())).collect::<Vec<_>>(),
        [
            ("Task", "builder"),
            ("Database", "postgres"),
            ("Release", "web:2"),
            ("Policy", "!*:latest"),
            ("Deployment", "")
        ]
    );
}

#[test]
fn an_image_volume_must_pull_and_need_not_run() {
    let with_volume = |image: &str| {
        let mut spec = spec("linux.arm64");
        spec["volumes"] = json!([{"name": "cache", "emptyDir": {}}, {"name": "data", "image": {"reference": image}}]);
        audit(&[object("Pod", "p", spec)], &[node("linux.arm64")]).remove(1)
    };
    assert_eq!(with_volume(LINUX), "Pod/p (volume data) linux.arm64 architecture-mismatch");
    assert_eq!(with_volume("linux.amd64_linux.arm64"), "Pod/p (volume data) linux.arm64");
    // No runtime matches a lone manifest against the node.
    assert_eq!(with_volume("lone-linux.amd64"), "Pod/p (volume data) linux.arm64");
}

#[test]
fn only_a_lasting_taint_keeps_a_pool_out() {
    let is_judged_despite = |key: &str| {
        let mut node = node(V2022);
        node["spec"] = json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
        audit(&[object("Pod", "p", spec(V2019))], &[node, self::node(V2019)])[0].contains("image-older-than-host")
    };
    for key in [
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption",
        "karpenter.sh/unregistered",
        "ToBeDeletedByClusterAutoscaler",
        "node.cilium.io/agent-not-ready",
        "node.kubernetes.io/unschedulable",
        "aws-node-termination-handler/spot-itn",
    ] {
        assert!(is_judged_despite(key), "{key}");
    }
    for key in ["node.kubernetes.io/os", "karpenter.sh/controller", "CriticalAddonsOnly", "eks.amazonaws.com/nodegroup"]
    {
        assert!(!is_judged_despite(key), "{key}");
    }
}

#[test]
fn a_beta_label_selects_a_node_that_has_only_the_current_one() {
    let beta = "beta.kubernetes.io/arch";
    let mut labelled = node(V2019);
    labelled["metadata"]["labels"][beta] = "amd64".into();
    let mut spec = spec(V2019);
    spec["nodeSelector"] = json!({beta: "amd64"});
    assert_eq!(
        audit(&[object("Pod", "p", spec)], &[labelled, node(V2022)]),
        ["Pod/p app 10.0.17763.1", "Pod/p app 10.0.20348.1 image-older-than-host pod-needs-selector"]
    );
}

#[test]
fn a_deployment_its_replica_sets_and_its_pods_are_one_workload() {
    let replica_set = |name: &str, image: &str, replicas: u32| {
        let mut set = owned(object("ReplicaSet", name, spec(image)), "Deployment", "web");
        set["spec"]["replicas"] = replicas.into();
        set
    };
    // Admission has given the running pods a selector and a sidecar.
    let mut admitted = spec(V2022);
    admitted["nodeSelector"] = json!({"kubernetes.io/os": "windows"});
    admitted["containers"].as_array_mut().unwrap().push(json!({"name": "sidecar", "image": V2019}));
    let pod = |name: &str| owned(object("Pod", name, admitted.clone()), "ReplicaSet", "web-2");
    let with_template = |image: &str| {
        let objects = [
            pod("a"),
            pod("b"),
            replica_set("web-1", V2019, 0),
            replica_set("web-2", V2022, 2),
            object("Deployment", "web", spec(image)),
        ];
        audit(&objects, &[node(LINUX), node(V2022)])
    };
    let running = ["Deployment/web app 10.0.20348.1", "Deployment/web sidecar 10.0.20348.1 image-older-than-host"];
    assert_eq!(with_template(V2022), running);
    // A rollout that has made no pod yet.
    let new = ["Deployment/web app linux.amd64 os-mismatch", "Deployment/web app 10.0.20348.1 image-newer-than-host"];
    assert_eq!(with_template(V2025), [running, new].concat());
}

#[test]
fn a_pod_names_its_deployment_without_the_replica_set_and_a_finished_job_is_left_out() {
    let mut pod = owned(object("Pod", "web-5d-x", spec(V2022)), "ReplicaSet", "web-5d");
    pod["metadata"]["labels"] = json!({"pod-template-hash": "5d"});
    let mut finished = object("Job", "once", spec(V2019));
    finished["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    let last_night = owned(finished.clone(), "CronJob", "nightly");
    assert_eq!(
        audit(&[pod, last_night, finished], &[node(V2022)]),
        ["Deployment/web app 10.0.20348.1", "Job/once not-judged"]
    );
}

#[test]
fn a_daemon_sets_pods_are_judged_where_its_template_can_land() {
    let pod = |node: &str| {
        let mut spec = spec(LINUX);
        let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        spec["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        owned(object("Pod", node, spec), "DaemonSet", "agent")
    };
    assert_eq!(
        audit(&[pod(LINUX), pod(V2022), object("DaemonSet", "agent", spec(LINUX))], &[node(LINUX), node(V2022)]),
        ["DaemonSet/agent app linux.amd64", "DaemonSet/agent app 10.0.20348.1 os-mismatch pod-needs-selector"]
    );
}

#[test]
fn a_pod_that_selects_the_old_release_by_a_clouds_label_breaks_on_the_upgrade() {
    let selecting = |name: &str, key: &str, value: &str| {
        let mut spec = spec("10.0.17763.1_10.0.20348.1");
        spec["nodeSelector"] = json!({key: value});
        object("Pod", name, spec)
    };
    let sku = "kubernetes.azure.com/os-sku";
    let workloads = workloads(&[
        selecting("old", sku, "Windows2019"),
        selecting("new", sku, "Windows2022"),
        selecting("pool", "agentpool", "win2019"),
    ]);
    let mut labelled = node(V2019);
    labelled["metadata"] = json!({"labels": {sku: "Windows2019", "agentpool": "win2019"}});

    for today in [fleet(&[labelled]), Fleet::of_hosts(["ltsc2019".parse().unwrap()])] {
        let upgraded = vec![("ltsc2019".parse().unwrap(), "ltsc2022".parse().unwrap())];
        let change = Move::new(today, &Change { upgraded, ..Change::default() }).unwrap();
        let results = run(&Audit::of_move(&workloads, &change));
        assert_eq!(lines(&results), ["Pod/old app pod-unschedulable", "Pod/new app", "Pod/pool app"]);
        assert!(is_fault(&results[0]));
    }
}

#[test]
fn only_images_that_will_be_judged_are_asked_for_and_with_the_accounts_secrets() {
    let with = |name: &str, key: &str, value: Value| {
        let mut spec = spec(name);
        spec[key] = value;
        object("Deployment", name, spec)
    };
    let account = |name: &str| json!({"kind": "ServiceAccount", "metadata": {"name": name}, "imagePullSecrets": [{"name": format!("of-{name}")}]});
    let workloads = workloads(&[
        with("a", "serviceAccountName", "web".into()),
        with("b", "imagePullSecrets", json!([{"name": "own"}])),
        with("c", "hostNetwork", true.into()),
        with("nowhere", "nodeSelector", json!({"zone": "b"})),
        account("web"),
        account("default"),
    ]);
    let fleet = fleet(&[node(LINUX)]);
    let keys = Audit::new(&workloads, &fleet).with_pause_image("pause").images();
    let keys: Vec<_> = keys.iter().map(|key| (&*key.image, &*key.pull_secrets[0].1)).collect();
    assert_eq!(keys, [("a", "of-web"), ("b", "own"), ("c", "of-default")]);
}

#[test]
fn a_table_gives_the_architecture_that_the_kernel_shows_and_says_when_it_is_a_guess() {
    for (kernel, architecture, is_assumed) in [
        ("6.8.0-1047-raspi", "arm64", true),
        ("6.6.51+rpt-rpi-v8", "arm64", true),
        ("6.6.51+rpt-rpi-2712", "arm64", true),
        ("5.10.103-v7l+", "arm", true),
        ("5.15.148-tegra", "arm64", true),
        ("5.15.0-1064-azure", "amd64", true),
        ("6.1.112-122.189.amzn2023.aarch64", "arm64", false),
        ("5.14.0-427.el9.s390x", "s390x", false),
        ("6.1.0-26-amd64", "amd64", false),
        ("6.8.0-1017-aws (arm64)", "arm64", false),
    ] {
        let table = format!(
            "NAME STATUS OS-IMAGE KERNEL-VERSION CONTAINER-RUNTIME\na Ready Ubuntu 24.04.3 LTS {kernel} containerd://1.7.17-k3s1"
        );
        let node = NodeList::parse(table.as_bytes()).unwrap().nodes.remove(0);
        assert_eq!(
            (node.host.unwrap().cpu.architecture(), !node.assumptions.is_empty()),
            (architecture, is_assumed),
            "{kernel}"
        );
    }
}

/// The pod's spec after following the advice in `results`.
fn following(results: &[Outcome], spec: &Value) -> Option<Value> {
    let mut findings = results.iter().flat_map(|result| &result.report().findings);
    let advice = findings.find(|finding| finding.code == Code::PodNeedsSelector)?;
    let [Remedy::Narrow { fields, tolerations }] = &advice.remedies[..] else { panic!("{advice:?}") };
    let mut spec = spec.clone();
    let fields: serde_json::Map<String, Value> = serde_saphyr::from_str(&fields.join("\n")).unwrap();
    spec.as_object_mut().unwrap().extend(fields);
    if !tolerations.is_empty() {
        spec["tolerations"] = tolerations.iter().map(|item| serde_saphyr::from_str::<Value>(item).unwrap()).collect();
    }
    Some(spec)
}

/// The pod's spec with its patch.
fn patched(spec: &Value, fleet: &Fleet) -> Value {
    let candidate = Candidate::new(object("Pod", "p", spec.clone()), &Workloads::default()).unwrap();
    let review = candidate.review(&images(candidate.images()), fleet, Intent::Place);
    candidate.patched(&review)["spec"].take()
}

#[test]
fn the_advice_has_the_tolerations_of_the_patch() {
    let mut tainted = node(V2025);
    tainted["spec"] = json!({"taints": [{"key": "os", "value": "windows", "effect": "NoSchedule"}]});
    let (spec, fleet) = (spec(V2022), fleet(&[node(LINUX), node(V2022), tainted]));
    let cured = following(&run(&Audit::new(&workloads(&[object("Pod", "p", spec.clone())]), &fleet)), &spec).unwrap();
    assert_eq!(cured["tolerations"][0]["key"], "os");
    assert_eq!(cured, patched(&spec, &fleet));
}

#[test]
fn the_advice_keeps_every_pool_where_the_pod_runs_and_names_no_build_that_it_needs() {
    let (spec, fleet) = (spec(V2022), fleet(&[LINUX, V2019, V2022, V2025].map(node)));
    let workloads = workloads(&[object("Pod", "p", spec.clone())]);
    let cured = following(&run(&Audit::new(&workloads, &fleet)), &spec).unwrap();
    assert_eq!(cured["nodeSelector"], json!({"kubernetes.io/os": "windows"}));
    let terms =
        &cured["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let on_builds = json!({"key": BUILD_LABEL, "operator": "NotIn", "values": ["10.0.17763"]});
    assert_eq!(terms, &json!([{"matchExpressions": [on_builds]}]));
}

fn some_platforms() -> impl Strategy<Value = Vec<&'static str>> {
    let all = vec![LINUX, "linux.arm64", "linux.s390x", V2019, "10.0.18362.1", V2022, V2025];
    proptest::sample::subsequence(all, 1..=6).prop_shuffle()
}

fn any_constraints() -> impl Strategy<Value = Value> {
    let required = |terms: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    proptest::sample::select(vec![
        json!({}),
        json!({"nodeSelector": {"zone": "a"}}),
        json!({"nodeSelector": {"kubernetes.io/os": "windows", "zone": "a"}}),
        json!({"os": {"name": "linux"}}),
        required(
            json!([{"matchExpressions": [{"key": "kubernetes.io/arch", "operator": "NotIn", "values": ["arm64"]}]}]),
        ),
        required(json!([
            {"matchExpressions": [{"key": BUILD_LABEL, "operator": "Exists"}]},
            {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [LINUX]}]},
        ])),
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 384, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_advice_is_the_patch_and_leaves_exactly_the_pools_where_the_pod_runs(
        images in proptest::collection::vec(some_platforms(), 1..3),
        nodes in some_platforms(),
        mut spec in any_constraints(),
    ) {
        spec["containers"] = images.iter().map(|platforms| json!({"name": "app", "image": platforms.join("_")})).collect();
        let fleet = fleet(&nodes.into_iter().map(node).collect::<Vec<_>>());
        let pools = |results: &[Outcome], only_faulty: bool| -> std::collections::BTreeSet<String> {
            let counted = results.iter().filter(|result| is_fault(result) || !only_faulty);
            counted.filter_map(|result| Some(result.pool()?.nodes[0].clone())).collect()
        };
        let before = workloads(&[object("Pod", "p", spec.clone())]);
        let before = run(&Audit::new(&before, &fleet));
        let bad = pools(&before, true);
        let good = &pools(&before, false) - &bad;

        let cure = following(&before, &spec);
        prop_assert_eq!(cure.is_none(), good.is_empty() || bad.is_empty());
        if let Some(cured) = cure {
            prop_assert_eq!(Placement::of(&cured), Placement::of(&patched(&spec, &fleet)));
            let after = workloads(&[object("Pod", "p", cured.clone())]);
            let after = run(&Audit::new(&after, &fleet));
            prop_assert!(pools(&after, true).is_empty(), "{}", cured);
            prop_assert_eq!(&pools(&after, false), &good, "{}", cured);
        }
    }
}
