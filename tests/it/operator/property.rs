//! Random pods, images and fleets through the webhook, against a scheduler and a table of what runs where.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::Random;
use crate::support::images::*;
use crate::support::kubernetes::{node, pod};

const FLEETS: u64 = 9;
const IMAGES: usize = 16;
const PODS: usize = 60;
/// The last is a release that the product does not know.
const PLATFORMS: [&str; 8] =
    ["linux/amd64", "linux/arm64", "linux/s390x", LTSC2019, V1903, LTSC2022, LTSC2025, "10.0.29000.1"];

fn one_of<T: Clone>(random: &mut Random, all: &[T]) -> T {
    all[random.below(all.len())].clone()
}

fn some_of<T: Clone>(random: &mut Random, all: &[T]) -> Vec<T> {
    let first = random.below(all.len());
    (0..all.len()).filter(|index| *index == first || random.below(3) == 0).map(|index| all[index].clone()).collect()
}

fn runs(variant: &str, node: &str) -> bool {
    // From Server 2022 on, a host runs any release from that one up to its own.
    variant == node || (node.starts_with("10.") && (LTSC2022..=node).contains(&variant))
}

fn random_node(random: &mut Random, number: usize, is_eks: bool) -> (&'static str, Value) {
    let platform = one_of(random, &PLATFORMS);
    let mut node = node(&format!("n{number}"), platform);
    node["metadata"]["labels"]["zone"] = one_of(random, &["a", "b"]).into();
    if is_eks {
        node["status"]["nodeInfo"]["kubeletVersion"] = "v1.33.0-eks-1".into();
    }
    let node = match random.below(6) {
        0 => tainted(node, "gpu", "yes"),
        1 | 2 if platform.starts_with("10.") => {
            tainted(node, one_of(random, &["os", "node.kubernetes.io/os"]), "Windows")
        }
        _ => node,
    };
    (platform, node)
}

fn random_rule(random: &mut Random) -> Value {
    let labels: [(&str, &[&str]); 4] = [
        (OS, &["linux", "windows"]),
        (ARCH, &["amd64", "arm64", "s390x", "ppc64le"]),
        (BUILD, &["10.0.17763", "10.0.20348", "10.0.26100", "10.0.29000"]),
        ("zone", &["a", "b"]),
    ];
    let (key, values) = one_of(random, &labels);
    match one_of(random, &["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"]) {
        operator @ ("In" | "NotIn") => json!({"key": key, "operator": operator, "values": some_of(random, values)}),
        operator => json!({"key": key, "operator": operator}),
    }
}

fn random_constraints(random: &mut Random) -> Value {
    let mut spec = json!({});
    let rule = random_rule(random);
    if random.below(3) == 0 && rule["values"].is_array() {
        spec["nodeSelector"] = json!({rule["key"].as_str().unwrap(): rule["values"][0]});
    }
    let mut terms = Vec::new();
    for _ in 0..random.below(4) {
        terms.push(match random.below(8) {
            0 => json!({}),
            1 => json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n0"]}]}),
            _ => json!({"matchExpressions": Vec::from_iter((0..=random.below(2)).map(|_| random_rule(random)))}),
        });
    }
    if !terms.is_empty() {
        spec["affinity"] = affinity(terms.into());
    }
    if random.below(4) == 0 {
        spec["tolerations"] = json!([{"key": "gpu", "operator": "Exists"}]);
    }
    spec
}

#[test]
fn a_patch_adds_no_excluded_node_leaves_no_unfit_one_and_removes_no_fit_one() {
    let mut narrowed = 0;
    for seed in 0..FLEETS {
        let random = &mut Random(seed);
        let is_eks = seed % 4 == 0;
        let nodes = Vec::from_iter((0..4 + random.below(20)).map(|number| random_node(random, number, is_eks)));
        let rig = Rig::with(&Vec::from_iter(nodes.iter().map(|(_, node)| node.clone())), &["--mode", "deny"]);
        let image = |number| {
            let platforms = some_of(random, &PLATFORMS);
            (rig.image(&format!("app{number}"), &platforms), platforms)
        };
        let images = Vec::from_iter((0..IMAGES).map(image));

        for _ in 0..PODS {
            let own = Vec::from_iter((0..=random.below(2)).map(|_| one_of(random, &images)));
            let names = Vec::from_iter(own.iter().map(|(name, _)| name.as_str()));
            let original = pod("web", &names, random_constraints(random));
            let admitted = rig.operator.webhook.create(&original);
            let (before, after) = (&original["spec"], &admitted.object["spec"]);
            assert!(!admitted.warning.contains("check-failed"), "{}", admitted.warning);
            narrowed += usize::from(before != after);

            for (platform, node) in &nodes {
                let case = || format!("seed {seed}, images {own:?}\nnode {node}\nbefore {before}\nafter {after}");
                let is_fit = own.iter().all(|(_, variants)| variants.iter().any(|variant| runs(variant, platform)));
                let could_land = selects(before, node) && tolerates(before, node);
                let can_land = admitted.is_allowed && selects(after, node) && tolerates(after, node);
                let is_fenced = node["spec"]["taints"][0]["key"] == "gpu" && !tolerates(before, node);
                let is_left_to_linux = is_eks && platform.starts_with("10.") && after["nodeSelector"][OS] == "linux";

                assert!(!can_land || (selects(before, node) && !is_fenced), "a node was added: {}", case());
                assert!(!can_land || is_fit, "an unfit node was left: {}", case());
                assert!(can_land || !could_land || !is_fit || is_left_to_linux, "a fit node was removed: {}", case());
            }
            assert_eq!(rig.operator.webhook.create(&admitted.object).object, admitted.object, "seed {seed}");
        }
    }
    assert!(narrowed > FLEETS as usize * PODS / 3, "only {narrowed} pods were narrowed");
}
