//! What the webhook does to pods and workloads.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::images::*;
use crate::support::kubernetes::{node, pod, workload};
use crate::support::registry::{Act, Gate};
use crate::support::{assert_has, eventually};

fn add_sidecar(spec: &mut Value, image: &str) {
    spec["initContainers"] = json!([{"name": "sidecar", "image": image, "restartPolicy": "Always"}]);
}

#[test]
fn a_pod_is_narrowed_to_every_pool_that_runs_its_image() {
    let rig = Rig::new(&[]);
    for (index, (platforms, landing)) in [
        (&["linux/amd64", "linux/arm64"][..], "amd arm"),
        (&[LTSC2019], "w19"),
        (&[LTSC2022], "w22 w25"),
        (&["linux/arm64", LTSC2025], "arm w25"),
        (&["linux/amd64", "linux/arm64", LTSC2019, LTSC2022], "amd arm w19 w22 w25"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(rig.placed(&pod("web", &[&rig.image(&format!("app{index}"), platforms)], json!({}))), landing);
    }

    let original = pod("web", &[&rig.image("windows", &[LTSC2022])], json!({}));
    let spec = rig.operator.webhook.create(&original).object["spec"].take();
    assert_eq!(spec["nodeSelector"], json!({OS: "windows"}));
    assert_eq!((&spec["containers"], &spec["os"]), (&original["spec"]["containers"], &Value::Null));
    // An autoscaler does not know the build of an empty pool.
    let mut empty_pool = node("template", LTSC2022);
    empty_pool["metadata"]["labels"].as_object_mut().unwrap().remove(BUILD);
    assert!(selects(&spec, &empty_pool));
}

#[test]
fn init_containers_volumes_host_processes_and_hyper_v_all_count() {
    let class = json!({"kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "runhcs-wcow-hypervisor",
        "scheduling": {"nodeSelector": {OS: "windows"}}});
    let rig = Rig::with(&[mixed_nodes(), vec![class]].concat(), &[]);
    let all = rig.image("all", &["linux/amd64", "linux/arm64", LTSC2019, LTSC2022]);
    let arm = rig.image("arm", &["linux/arm64"]);
    let old = rig.registry.put("old:v1", &Image::of(LTSC2019));
    let with_volume =
        |image: &str| pod("web", &[&all], json!({"volumes": [{"name": "v", "image": {"reference": image}}]}));

    assert_eq!(rig.placed(&pod("web", &[&all], json!({"initContainers": [{"name": "i", "image": arm}]}))), "arm");
    assert_eq!(rig.placed(&with_volume(&arm)), "arm");
    // A lone manifest is pulled anywhere, and a volume is never run.
    assert_eq!(rig.placed(&with_volume(&old)), "amd arm w19 w22 w25");
    assert_eq!(rig.placed(&with_volume(&rig.registry.put("chart:v1", &Image::helm_chart()))), "amd arm w19 w22 w25");
    assert_eq!(rig.placed(&pod("web", &[&all], json!({"os": {"name": "windows"}}))), "w19 w22 w25");

    assert_eq!(rig.placed(&pod("web", &[&old], json!({}))), "w19");
    let host_process = json!({"securityContext": {"windowsOptions": {"hostProcess": true}}});
    assert_eq!(rig.placed(&pod("web", &[&old], host_process)), "w19 w22 w25");
    let in_vm = json!({"runtimeClassName": "vm", "nodeSelector": {OS: "windows"}});
    assert_eq!(rig.placed(&pod("web", &[&old], in_vm)), "w19 w22 w25");
}

#[test]
fn a_second_call_changes_nothing_unless_a_sidecar_has_come() {
    let rig = Rig::new(&[]);
    let webhook = &rig.operator.webhook;
    let not_on = |name: &str| json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [name]}]});
    let own = json!({"affinity": affinity(json!([not_on("w22")]))});
    let original = pod("web", &[&rig.image("app", &["linux/amd64", "linux/arm64", LTSC2022])], own);
    let first = webhook.create(&original).object;
    assert_eq!(rig.landing(&first), "amd arm w25");
    assert_eq!(webhook.create(&first).object, first);

    let with_sidecar = |object: &Value, image: &str| {
        let mut object = object.clone();
        add_sidecar(&mut object["spec"], image);
        webhook.create(&object)
    };
    let proxy = rig.image("proxy", &["linux/amd64"]);
    let second = with_sidecar(&first, &proxy).object;
    assert_eq!(rig.landing(&second), "amd");
    assert_eq!(second, with_sidecar(&original, &proxy).object);

    // What the first image needs still holds beside a sidecar that cannot be read.
    assert_eq!(rig.landing(&with_sidecar(&first, &rig.registry.name("missing:v1")).object), "amd arm w25");
    let hopeless = with_sidecar(&first, &rig.image("old", &[LTSC2019]));
    assert_eq!(hopeless.object["spec"]["affinity"], original["spec"]["affinity"]);
    assert_has(&hopeless.warning, &["runs on no node that", "Fix: use an image for Windows Server 2019"]);
}

#[test]
fn a_forged_record_takes_away_no_other_constraint() {
    let rig = Rig::new(&[]);
    let fence = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["arm"]});
    let own = json!({"affinity": affinity(json!([{"matchExpressions": [fence]}]))});
    let mut forged = pod("web", &[&rig.image("app", &["linux/amd64", "linux/arm64"])], own);
    forged["metadata"]["annotations"] = json!({"imgcompat/placement": json!({"terms": [[fence]]}).to_string()});
    assert_eq!(rig.placed(&forged), "arm");
}

#[test]
fn only_a_no_schedule_taint_that_names_windows_is_tolerated_and_that_can_be_turned_off() {
    let mut evicting = tainted(node("evicting", LTSC2022), "os", "windows");
    evicting["spec"]["taints"][0]["effect"] = "NoExecute".into();
    let nodes = [
        node("amd", "linux/amd64"),
        evicting,
        tainted(node("gke", LTSC2022), "node.kubernetes.io/os", "windows"),
        tainted(node("gpu", LTSC2022), "gpu", "yes"),
        tainted(node("linux", "linux/amd64"), "os", "linux"),
        tainted(node("old", LTSC2019), "os", "Win2022"),
        tainted(node("own", LTSC2022), "os", "Win2022"),
        tainted(node("patched", LTSC2022), "os", "patching"),
    ];
    let rig = Rig::with(&nodes, &[]);
    let own = json!({"tolerations": [{"key": "other", "operator": "Exists", "tolerationSeconds": 5}]});
    let original = pod("web", &[&rig.image("windows", &[LTSC2022])], own.clone());
    let windows = rig.operator.webhook.create(&original).object;
    assert_eq!(rig.landing(&windows), "gke own");
    assert_eq!(windows["spec"]["tolerations"][0], own["tolerations"][0]);
    assert!(!windows["spec"].to_string().contains("NoExecute"));
    assert_eq!(rig.placed(&pod("web", &[&rig.image("both", &["linux/amd64", LTSC2022])], json!({}))), "amd");
    assert_eq!(rig.placed(&pod("web", &[&rig.image("linux", &["linux/amd64"])], json!({}))), "amd");

    let admitted = rig.server.operator(&rig.registry, &["--no-tolerations"]).webhook.create(&original);
    assert_eq!(admitted.object["spec"]["tolerations"], own["tolerations"]);
    assert_has(&admitted.warning, &["Fix: tolerate os=windows:NoExecute"]);
}

#[test]
fn a_namespaces_label_sets_its_mode() {
    let modes = ["warn", "place", "deny", "enforce"].map(|mode| namespace(mode, json!({"imgcompat/mode": mode})));
    for default in ["warn", "deny"] {
        let rig = Rig::with(&[mixed_nodes(), modes.to_vec()].concat(), &["--mode", default]);
        let image = rig.image("app", &["linux/amd64", "linux/arm64"]);
        for (namespace, mode) in
            [("warn", "warn"), ("place", "place"), ("deny", "deny"), ("enforce", default), ("shop", default)]
        {
            let create = |spec| {
                let mut pod = pod("web", &[&image], spec);
                pod["metadata"]["namespace"] = namespace.into();
                rig.operator.webhook.create(&pod)
            };
            assert_eq!(create(json!({})).object["spec"]["nodeSelector"].is_null(), mode == "warn", "{namespace}");
            assert_eq!(create(json!({"nodeSelector": {OS: "windows"}})).is_allowed, mode != "deny", "{namespace}");
            let warning = create(json!({"nodeSelector": {OS: "linux"}})).warning;
            assert_eq!(warning.contains("imgcompat/mode is ignored (expected warn"), namespace == "enforce");
        }
    }
}

#[test]
fn a_declared_pool_counts_as_a_node() {
    let nodes = [labelled(node("amd", "linux/amd64"), "agentpool", "system")];
    let rig = Rig::with(&nodes, &["--mode", "deny", "--pool", "ltsc2019", "--pool", "ltsc2022"]);
    let webhook = &rig.operator.webhook;
    let (lone, linux) = (rig.registry.put("lone:v1", &Image::of(LTSC2022)), rig.image("linux", &["linux/amd64"]));
    let woken = [LTSC2019, LTSC2022].map(|build| labelled(tainted(node("new", build), "os", "windows"), "team", "a"));
    for spec in [json!({}), json!({"nodeSelector": {"team": "a"}})] {
        let admitted = webhook.create(&pod("web", &[&lone], spec));
        assert_eq!((&*admitted.warning, &*rig.landing(&admitted.object)), ("", ""));
        assert_eq!(woken.each_ref().map(|node| admits(&admitted.object["spec"], node)), [false, true]);
    }
    assert_eq!(webhook.create(&pod("web", &[&linux], json!({}))).object["spec"]["nodeSelector"], json!({OS: "linux"}));

    // It is not taken for a pool of another name, whether that one has nodes or not.
    assert!(!webhook.create(&pod("web", &[&lone], json!({"nodeSelector": {"agentpool": "system"}}))).is_allowed);
    let on_gpus = pod("web", &[&linux], json!({"nodeSelector": {"agentpool": "gpu"}}));
    let admitted = webhook.create(&on_gpus);
    assert!(admitted.is_allowed && admitted.object["spec"] == on_gpus["spec"]);
    rig.operator.sandbox.imgcompat(&["operator", "--pool", "ltsc2020"]).exits(2).says(&["ltsc2020"]);
}

#[test]
fn a_pool_at_zero_gets_its_pod_with_a_warning_even_in_deny_mode() {
    let rig = Rig::with(&[node("amd", "linux/amd64")], &["--mode", "deny"]);
    let admitted = rig.operator.webhook.create(&pod("web", &[&rig.image("app", &[LTSC2022])], json!({})));
    assert!(admitted.is_allowed);
    assert_has(&admitted.warning, &["today", "add a node for Windows Server 2022 or Windows Server 2025"]);
    rig.server.put(&tainted(node("woken", LTSC2022), "os", "windows"));
    assert_eq!(rig.landing(&admitted.object), "woken");
}

#[test]
fn warn_mode_changes_nothing_and_names_the_remedy_on_the_workload() {
    let rig = Rig::new(&["--mode", "warn"]);
    let linux = rig.image("linux", &["linux/amd64", "linux/arm64"]);
    for object in [pod("web", &[&linux], json!({})), workload("DaemonSet", "web", &[&linux], json!({}))] {
        let admitted = rig.operator.webhook.create(&object);
        assert_eq!(admitted.object, object);
        assert_has(&admitted.warning, &[&linux, "Fix: add `nodeSelector: {kubernetes.io/os: linux}` [os-mismatch]"]);
    }
    let warning =
        |image: &str, spec| rig.operator.webhook.create(&workload("Deployment", "web", &[image], spec)).warning;
    assert_eq!(warning(&linux, json!({"nodeSelector": {OS: "linux"}})), "");
    assert_has(&warning(&rig.image("old", &[LTSC2019]), json!({})), &["--patch"]);
}

#[test]
fn what_runs_nowhere_is_warned_of_or_in_deny_mode_refused() {
    for mode in ["place", "deny"] {
        let rig = Rig::new(&["--mode", mode]);
        let linux = rig.image("linux", &["linux/amd64"]);
        let old = rig.image(&"long".repeat(30), &[LTSC2019]);
        let on_2022 = json!({"nodeSelector": {BUILD: "10.0.20348"}});
        for (object, said) in [
            (pod("web", &[&linux, &old], json!({})), "or split the pod [os-mismatch]"),
            (pod("web", &[&linux], json!({"nodeSelector": {OS: "windows"}})), "Fix: select linux/amd64, or"),
            (pod("web", &[&linux], json!({"os": {"name": "windows"}})), "[os-mismatch]"),
            (pod("web", &[&linux], json!({"nodeName": "w19"})), "Fix: remove `nodeName`"),
            (workload("Deployment", "web", &[&old], on_2022.clone()), "[image-older-than-host]"),
        ] {
            let admitted = rig.operator.webhook.create(&object);
            assert_eq!(admitted.is_allowed, mode == "place");
            assert_eq!(admitted.object["spec"], object["spec"]);
            assert_has(&admitted.warning, &[said]);
        }
        // It can still be scaled down, and what is unknown is never refused.
        let stuck = workload("Deployment", "web", &[&old], on_2022);
        assert!(rig.operator.webhook.update(&stuck, &stuck).is_allowed);
        assert!(rig.operator.webhook.create(&pod("web", &[&rig.registry.name("missing:v1")], json!({}))).is_allowed);
        let early = rig.operator.webhook.create(&pod("web", &[&linux], json!({"nodeName": "not-joined"})));
        assert!(early.is_allowed);
        assert_has(&early.warning, &["no known node", "[not-judged]"]);
        // A tag that was repaired a moment ago is not held to its past.
        rig.image("linux", &[LTSC2019]);
        assert_eq!(rig.placed(&pod("web", &[&linux], json!({"nodeSelector": {OS: "windows"}}))), "w19");
    }
}

#[test]
fn a_fault_that_no_label_can_avoid_is_a_warning() {
    let rig = Rig::new(&[]);
    // containerd 1.7, which these nodes have, takes the first entry that has no version. Later releases do not.
    let index = Image::index([Image::of(LTSC2019).labelled("windows"), Image::of(LTSC2022)]);
    let admitted = rig.operator.webhook.create(&pod("web", &[&rig.registry.put("app:v1", &index)], json!({})));
    assert_has(&admitted.warning, &["does not run on Windows Server 2022", "[wrong-variant-picked]"]);
}

#[test]
fn a_label_on_the_pod_or_its_namespace_opts_out() {
    let skip = json!({"imgcompat/skip": "true"});
    let rig = Rig::with(
        &[mixed_nodes(), vec![namespace("free", skip.clone())]].concat(),
        &["--exclude-namespace", "kube-system"],
    );
    for (key, value) in [("labels", skip), ("namespace", json!("free")), ("namespace", json!("kube-system"))] {
        let mut object = pod("web", &[&rig.image("app", &["linux/amd64"])], json!({}));
        object["metadata"][key] = value;
        assert_eq!(rig.operator.webhook.create(&object).object, object);
    }
    assert_eq!(rig.registry.count("GET", "/v2/"), 0);
}

#[test]
fn a_hung_registry_stops_no_pod_and_its_answer_serves_the_next() {
    let rig = Rig::new(&[]);
    let slow = pod("web", &[&rig.image("slow", &["linux/arm64"])], json!({}));
    let gate = Gate::closed();
    rig.registry.script(Act::PauseAfter(1, gate.clone()).on("GET", "/slow/manifests/v1"));
    for _ in 0..3 {
        let admitted = rig.operator.webhook.create(&slow);
        assert!(admitted.is_allowed && admitted.object["spec"] == slow["spec"]);
        assert_has(&admitted.warning, &["[check-failed]"]);
    }
    assert_eq!(rig.operator.metric(r#"reviews_total{outcome="unknown"}"#), 3);
    assert_eq!(rig.placed(&pod("web", &[&rig.image("quick", &["linux/amd64"])], json!({}))), "amd");

    gate.open();
    eventually("the look-up goes on by itself", || rig.registry.count("GET", "/slow/blobs/") == 1);
    eventually("it is placed", || rig.landing(&rig.operator.webhook.create(&slow).object) == "arm");
    assert_eq!(rig.registry.count("GET", "/slow/manifests/v1"), 1);
}

#[test]
fn what_is_no_review_is_refused_and_an_odd_object_is_let_in() {
    let rig = Rig::new(&[]);
    let webhook = &rig.operator.webhook;
    for body in ["", "{", "[]", r#"{"request": 1}"#] {
        assert_eq!(webhook.post(body.into()).unwrap().0, 400);
    }
    let image = rig.image("app", &["linux/amd64"]);
    let odd = json!({"nodeSelector": 1, "affinity": [], "tolerations": "x"});
    let odd_term = json!({"affinity": affinity(json!([1, "x", {"matchExpressions": 2}]))});
    for object in
        [json!(null), json!({"kind": "Pod", "metadata": {}}), pod("a", &[&image], odd), pod("b", &[&image], odd_term)]
    {
        assert!(webhook.create(&object).is_allowed);
    }
    let many = Vec::from_iter((0..5000).map(|number| format!("cpu{number}")));
    let varied = affinity(json!([{"matchExpressions": [{"key": ARCH, "operator": "NotIn", "values": many}]}]));
    assert_eq!(rig.placed(&pod("c", &[&image], json!({"affinity": varied}))), "amd");
    let large = rig.image("large", &[LTSC2019; 17]);
    assert_has(&webhook.create(&pod("d", &[large.as_str(); 256], json!({}))).warning, &["too many platforms"]);
}
