//! Who must act, and how.

use super::*;
use crate::operator::rig::{BUILD, affinity, namespace};
use crate::support::assert_has;
use crate::support::kubernetes::{ApiServer, child_of};

fn three_windows_pools() -> Vec<Value> {
    vec![pool("system", "linux/amd64"), pool("win19", LTSC2019), pool("win22", LTSC2022), pool("win25", LTSC2025)]
}

fn with_labels(mut object: Value, labels: Value) -> Value {
    object["metadata"]["labels"] = labels;
    object
}

#[test]
fn workloads_with_one_cure_share_one_block_that_leads_with_the_selector() {
    let shop = Shop::with(&three_windows_pools());
    let linux = shop.registry.name("linux:v1");
    let arm = shop.registry.put("two:v1", &Image::index_of(&["linux/amd64", "linux/arm64"]));
    let objects = Vec::from_iter((0..9).map(|n| {
        workload(
            "DaemonSet",
            &format!("agent-{n}"),
            &[&linux, &arm][..=n % 2].iter().map(|it| it.as_str()).collect::<Vec<_>>(),
            json!({}),
        )
    }));
    for (format, help) in
        [("text", "help: set in the pod spec: `nodeSelector"), ("markdown", "  - set in the pod spec: `nodeSelector")]
    {
        let said =
            shop.check(&objects, &format!("--format {format}")).exits(1).never_says("add a windows variant").stdout;
        assert_has(&said, &["9 workloads do not run on pools win19, win22, win25", help, "agent-0", "agent-8"]);
        assert_eq!(said.matches("nodeSelector").count(), 1, "{said}");
    }
    // Without names, and for one workload, the headline is short too.
    let shop = Shop::with(&[node("a", "linux/amd64"), node("b", LTSC2019), node("c", LTSC2022), node("d", LTSC2025)]);
    let said = shop.check(&[shop.deployment("web", "linux", json!({}))], "").stdout;
    assert!(said.lines().next().unwrap().len() < 160, "{said}");
}

#[test]
fn patches_are_for_the_workloads_that_fail_and_for_no_other() {
    let shop = Shop::new();
    let mut objects = Vec::new();
    for n in 0..4 {
        objects.push(shop.deployment(&format!("bad-{n}"), "linux", json!({})));
        objects.push(shop.deployment(&format!("by-os-{n}"), "linux", json!({"nodeSelector": {OS: "linux"}})));
        objects.push(shop.deployment(
            &format!("by-pool-{n}"),
            "windows",
            json!({"nodeSelector": {"agentpool": "win19"}}),
        ));
    }
    let names = |run: &Run| Vec::from_iter(patches(run).iter().map(|patch| patch["metadata"]["name"].to_string()));
    let of_files = shop.check(&objects, "--patch").succeeds();
    assert_eq!(names(&of_files), ["\"bad-0\"", "\"bad-1\"", "\"bad-2\"", "\"bad-3\""]);
    shop.check(&shop.patched(&objects, ""), "").succeeds();

    // A live workload's pods and ReplicaSets get none of their own, and a pod cannot be changed.
    let replicas = child_of(&objects[0], "ReplicaSet", "bad-0-5d");
    let mut bare = child_of(&objects[0], "Pod", "bare");
    bare["metadata"]["ownerReferences"] = json!([]);
    objects.extend([
        child_of(&replicas, "Pod", "bad-0-5d-a"),
        replicas,
        bare,
        pool("system", "linux/amd64"),
        pool("win19", LTSC2019),
    ]);
    let live = ApiServer::with(&objects).sandbox().imgcompat(&["check", "--cluster", "--patch"]);
    assert_eq!(live.succeeds().says(&["Pod shop/bare: it cannot be changed"]).stdout, of_files.stdout);
}

#[test]
fn a_saved_patch_that_the_image_has_outgrown_is_what_the_advice_changes() {
    let shop = Shop::with(&three_windows_pools());
    let saved = shop.patched(&[shop.deployment("web", "old", json!({}))], "");
    shop.registry.put("old:v1", &Image::index_of(&[LTSC2022]));
    let output = shop.check(&saved, "--format json").exits(1).json();
    assert!(
        output["results"][0]["findings"][0]["help"].as_str().unwrap().starts_with("set in the pod spec"),
        "{output:#}"
    );
    let renewed = shop.patched(&saved, "");
    let expected =
        affinity(json!([{"matchExpressions": [{"key": BUILD, "operator": "NotIn", "values": ["10.0.17763"]}]}]));
    assert_ne!(renewed, saved);
    shop.check(&renewed, "").succeeds();
    assert!(renewed[0]["spec"]["template"]["spec"]["affinity"] == expected, "{:#}", renewed[0]);

    let moved = shop.patched(&[shop.deployment("web", "new", in_pool("win19"))], "");
    assert_eq!(moved[0]["spec"]["template"]["spec"]["nodeSelector"]["agentpool"], "win22");
}

#[test]
fn nobody_is_told_to_push_to_a_vendor_or_to_rebuild_its_image() {
    let shop = Shop::new();
    shop.registry.put("sdk:v1", &Image::index_of(&[LTSC2022, LTSC2025]));
    shop.sandbox
        .write("imgcompat.toml", format!("[registries.'mcr.microsoft.com']\nmirrors = ['{}']", shop.registry.address));
    let check = |image: &str, host| shop.sandbox.imgcompat(&["check", image, "--host", host]);
    check("mcr.microsoft.com/sdk:v1", "ltsc2025")
        .says(&["help: on this host pin mcr.microsoft.com/sdk@sha256:", "--to YOUR-IMAGE"])
        .never_says("--to mcr");
    check("mcr.microsoft.com/old:v1", "ltsc2025").exits(1).says(&["help: use a tag of it that is built on ltsc2025"]);
    // Any other image may be a vendor's too.
    check(&shop.registry.name("sdk:v1"), "ltsc2025").says(&["imgcompat fix", "pin", "a repository of your own"]);
}

#[test]
fn what_is_down_comes_first_and_results_name_their_owners_and_pools() {
    let shop = Shop::new();
    let careless = with_labels(shop.deployment("a-careless", "linux", json!({})), json!({"team": "search"}));
    let mut down = with_labels(shop.deployment("z-down", "linux", json!({})), json!({"team": "billing"}));
    down["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "pay", "argocd.argoproj.io/tracking-id": "prod:apps/Deployment:shop/z"});
    let bound = |owner: &Value, name: &str, node: &str| {
        let mut pod = child_of(owner, "Pod", name);
        pod["spec"]["nodeName"] = node.into();
        pod
    };
    let pods = [
        bound(&careless, "a-0", "aks-system-0"),
        bound(&down, "z-0", "aks-win19-0"),
        bound(&down, "z-1", "aks-win19-0"),
    ];
    let nodes = [pool("system", "linux/amd64"), pool("win19", LTSC2019), pool("spare", LTSC2019)];
    let sandbox = ApiServer::with(&[&pods[..], &nodes, &[careless, down]].concat()).sandbox();
    for format in ["text", "markdown"] {
        let said = sandbox.imgcompat(&["check", "--cluster", "--format", format]).exits(1).stdout;
        let places =
            ["Down now", "z-down", "team billing, release pay, application prod", "no pod in trouble", "a-careless"]
                .map(|part| said.find(part));
        assert!(places[0].is_some() && places.is_sorted(), "{said}");
    }
    let output = sandbox.imgcompat(&["check", "--cluster", "--format", "json"]).json();
    let down = Vec::from_iter(output["results"].as_array().unwrap().iter().filter(|result| result["down"] == true));
    assert_eq!(
        (down.len(), &down[0]["workload"]["release"], &down[0]["host"]["pools"]),
        (1, &json!("pay"), &json!(["spare", "win19"]))
    );
}

#[test]
fn a_result_names_only_the_pools_and_nodes_that_the_pod_can_reach() {
    let shop = Shop::with(&[pool("a", LTSC2022), pool("b", LTSC2022)]);
    let host =
        shop.check(&[shop.deployment("web", "old", in_pool("b"))], "--format json").json()["results"][0]["host"].take();
    assert_eq!((&host["pools"], &host["nodes"], &host["nodeCount"]), (&json!(["b"]), &json!(["aks-b-0"]), &json!(1)));
}

#[test]
fn a_selector_picks_workloads_and_a_label_splits_the_result() {
    let shop = Shop::new();
    let mut inherits = shop.deployment("inherits", "old", on_windows());
    inherits["metadata"]["namespace"] = "ops".into();
    let objects = [
        with_labels(
            shop.deployment("fine", "windows", on_windows()),
            json!({"team": "a<b>", "app.kubernetes.io/instance": "one"}),
        ),
        with_labels(shop.deployment("stuck", "old", on_windows()), json!({"team": "billing"})),
        shop.deployment("stray", "old", on_windows()),
        inherits,
        namespace("ops", json!({"team": "ops"})),
    ];
    let picked = |selector: &str| {
        shop.failures(&objects, &format!("{MOVE} -l {selector}")).join(",").replace(" image-older-than-host", "")
    };
    for (selector, expected) in [
        ("team=billing", "stuck"),
        ("team=ops", "inherits"),
        ("!team", "stray"),
        ("app=stray", "stray"),
        ("team,team!=ops", "stuck"),
        ("release=one", ""),
    ] {
        assert_eq!(picked(selector), expected, "{selector}");
    }
    shop.check(&objects, "-l team=biling").succeeds().says(&["no workload has these labels"]);
    shop.check(&objects, "-l team:billing").exits(2).says(&["no label selector"]);

    let grouped = |format: &str| shop.check(&objects, &format!("{MOVE} --group-by team --format {format}")).exits(1);
    for (format, last) in [("text", "team a<b>"), ("markdown", "team a&lt;b&gt;")] {
        let said = grouped(format).stdout;
        let places =
            ["team billing", "stuck", "team ops", "inherits", "no team", "stray", last].map(|part| said.find(part));
        assert!(places[0].is_some() && places.is_sorted(), "{said}");
    }
    let output = grouped("json").json();
    assert_eq!(
        output["groups"][0],
        json!({"name": "billing", "passed": false, "workloads": 1, "failing": ["Deployment shop/stuck"]})
    );
    assert_eq!(output["results"][3]["workload"]["group"], "ops");
}
