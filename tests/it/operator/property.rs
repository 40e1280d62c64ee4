//! Random pods, images and fleets through the webhook, on every node. `real::cluster::placement` has the real scheduler.

use super::generator::World;
use super::rig::*;
use crate::support::kubernetes::ApiServer;
use crate::support::registry::Registry;

const FLEETS: u64 = 12;
const PODS: usize = 60;

#[test]
fn a_patch_adds_no_excluded_node_leaves_no_unfit_one_and_removes_no_fit_one() {
    let (registry, mut narrowed) = (Registry::start(), 0);
    for seed in 0..FLEETS {
        let mut world = World::new(seed, &registry);
        let server = ApiServer::with(&Vec::from_iter(world.nodes.iter().map(|node| node.object.clone())));
        let operator = server.operator(&registry, &[&["--mode", "deny"], &world.flags()[..]].concat());
        let nodes = [&world.nodes[..], &world.sleeping].concat();
        for _ in 0..PODS {
            world.move_a_tag(&registry);
            let case = world.case("web", &registry);
            let admitted = operator.webhook.create(&case.pod);
            let (before, after) = (&case.pod["spec"], &admitted.object["spec"]);
            assert!(!case.is_readable() || !admitted.warning.contains("check-failed"), "{}", admitted.warning);
            narrowed += usize::from(before != after);

            let must_run = case.is_readable() && case.has_good_node(&nodes);
            for node in &nodes {
                let told = || format!("seed {seed}, {}\n{}", admitted.warning, case.describe(after, Some(node)));
                let could_run = admits(before, &node.object) && case.runs_on(before, node);
                let can_land = admitted.is_allowed && admits(after, &node.object);
                let taint = &node.object["spec"]["taints"][0];
                let is_fenced = taint["value"] != "Windows" && !tolerates(before, &node.object);

                assert!(!can_land || (selects(before, &node.object) && !is_fenced), "a node was added: {}", told());
                assert!(!can_land || !must_run || case.runs_on(after, node), "an unfit node was left: {}", told());
                assert!(can_land || !could_run, "a fit node was removed: {}", told());
            }
            let has_node = |spec| nodes.iter().any(|node| admits(spec, &node.object));
            let told = || format!("seed {seed}, {}", case.describe(after, None));
            let is_left_none = case.is_pulled_anywhere() && has_node(before) && !has_node(after);
            // A declared pool may have the labels that the pod asks for.
            assert!(!is_left_none || !world.sleeping.is_empty(), "no node was left: {}", told());
            assert_eq!(operator.webhook.create(&admitted.object).object, admitted.object, "{}", told());
        }
    }
    assert!(narrowed > FLEETS as usize * PODS / 5, "only {narrowed} pods were narrowed");
}
