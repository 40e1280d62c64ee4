//! Pods that are alike are judged once, and long lists are read an item at a time. Neither may show in the results.

use serde_json::{Value, json};

use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::kubernetes::{node, node_list, pod};
use crate::support::registry::Registry;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let nodes = [
        node("linux", "5.15.0-1064-azure"),
        node("win19", LTSC2019),
        node("win22", LTSC2022),
        node("other22", LTSC2022),
    ];
    sandbox.write("nodes.json", node_list(&nodes));
    sandbox
}

fn results(sandbox: &Sandbox, text: &str, flags: &[&str]) -> Vec<Value> {
    sandbox.write("pods.yaml", text);
    let check = ["check", "-f", "pods.yaml", "--nodes", "nodes.json", "--format", "json"];
    sandbox.imgcompat(&[&check, flags].concat()).json()["results"].as_array().unwrap().clone()
}

#[test]
fn each_pod_among_many_gets_the_results_that_it_gets_alone() {
    let (sandbox, registry) = (sandbox(), Registry::start());
    let old = registry.put("old:v1", &Image::of(LTSC2019));
    let new = registry.put("new:v1", &Image::of(LTSC2022));
    let pause = registry.put("pause:v1", &Image::five_variants());
    let kinds: [(&[&str], Value); 12] = [
        (&[&old], json!({})),
        (&[&new], json!({})),
        (&[&old, &new], json!({})),
        (&[&old], json!({"volumes": [{"name": "data", "image": {"reference": new}}]})),
        (&[&old], json!({"nodeName": "win19"})),
        (&[&old], json!({"nodeName": "win22"})),
        (&[&old], json!({"nodeName": "other22"})),
        (&[&old], json!({"nodeSelector": {"kubernetes.io/arch": "amd64"}})),
        (&[&old], json!({"nodeSelector": {"kubernetes.io/os": "windows"}})),
        (&[&old], json!({"os": {"name": "linux"}})),
        (&[&old], json!({"runtimeClassName": "hyperv"})),
        (&[&old], json!({"securityContext": {"windowsOptions": {"hostProcess": true}}})),
    ];
    let flags = ["--pause-image", &pause, "--upgrade", "ltsc2019=ltsc2025"];
    let mut together = String::new();
    let mut alone = Vec::new();
    for (serial, (images, spec)) in kinds.iter().chain(&kinds).enumerate() {
        let mut pod = pod(&format!("pod{serial}"), images, spec.clone());
        pod["spec"]["containers"][0]["name"] = format!("main{serial}").into();
        let document = format!("---\n{pod:#}\n");
        let on_its_own_lines = "\n".repeat(together.lines().count()) + &document;
        alone.extend(results(&sandbox, &on_its_own_lines, &flags));
        together += &document;
    }
    assert!(alone.len() > 2 * kinds.len());
    assert_eq!(results(&sandbox, &together, &flags), alone);
}

#[test]
fn a_thousand_pods_ask_the_registry_no_more_than_one_does() {
    let (sandbox, registry) = (sandbox(), Registry::with(&Image::five_variants()));
    let requests_for = |count: usize| {
        let pod = |serial: usize| {
            let mut pod = pod(
                &format!("pod{serial}"),
                &[&registry.name("app:v1")],
                json!({"imagePullSecrets": [{"name": "login"}]}),
            );
            pod["metadata"]["namespace"] = format!("team{}", serial % 50).into();
            pod
        };
        let list = json!({"items": Vec::from_iter((0..count).map(pod)), "kind": "List"});
        assert_eq!(results(&sandbox, &list.to_string(), &[]).len(), 3 * count);
        std::mem::take(&mut registry.state().seen).len()
    };
    assert_eq!(requests_for(1000), requests_for(1));
}

#[test]
fn items_are_opened_only_in_a_list_wherever_its_kind_stands() {
    let (sandbox, registry) = (sandbox(), Registry::with(&Image::five_variants()));
    let spec = json!({"nodeName": "linux", "containers": [{"name": "app", "image": registry.name("app:v1")}]});
    let item = json!({"metadata": {"name": "inner"}, "spec": spec});
    let typed = json!({"items": [item], "kind": "PodList"});
    let custom = json!({"items": [item], "kind": "Bundle", "metadata": {"name": "outer"}});
    let nested = json!({"items": [typed, custom], "kind": "List"});
    for text in [format!("{typed}\n---\n{custom}"), format!("{typed}{custom}"), nested.to_string()] {
        let name = |result: &Value| json!([result["workload"]["kind"], result["workload"]["name"]]);
        let names: Value = results(&sandbox, &text, &[]).iter().map(name).collect();
        assert_eq!(names, json!([["Pod", "inner"], ["Bundle", "outer"]]), "{text}");
    }
}
