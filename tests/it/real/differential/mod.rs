//! No pull that works directly fails through the mirror. Real containerd pulls seeded scenarios both ways:
//! 1.6, and 2 by each of its ways to pull, in turn by the seed.
//!
//! `IMGCOMPAT_TEST_SCENARIOS=0..1000` runs other seeds than the few that CI does.

mod oddities;
mod scenario;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use scenario::Scenario;
use trial::{Node, Route, Trial};

use super::rig::{Containerd, Puller};
use crate::support::binary::Sandbox;
use crate::support::programs::certificate;

const USUAL_SEEDS: &str = "0..48";
/// Late 408s, wrong bytes on a failing disk, a stall in the sample of a cached layer, and ranges that are cut off,
/// passed through with wrong bytes, or slow to be confirmed.
const RARE_SEEDS: [u64; 7] = [109, 113, 420, 291, 571, 299, 623];
/// They mostly wait.
const NODES: usize = 8;
/// After this many a node starts afresh, so that its content store stays small.
const SCENARIOS_PER_NODE: usize = 25;

#[derive(Default)]
struct Tally {
    counts: BTreeMap<&'static str, usize>,
    violations: Vec<String>,
}

#[test]
#[ignore = "needs real programs"]
fn no_pull_that_works_directly_fails_through_the_mirror() {
    let seeds = std::env::var("IMGCOMPAT_TEST_SCENARIOS").unwrap_or(USUAL_SEEDS.into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = Mutex::new(BTreeSet::from_iter((first.parse().unwrap()..end.parse().unwrap()).chain(RARE_SEEDS)));
    let total = seeds.lock().unwrap().len();
    let tally = Mutex::new(Tally::default());
    std::thread::scope(|scope| {
        for _ in 0..NODES {
            scope.spawn(|| {
                while !seeds.lock().unwrap().is_empty() {
                    let next_seed = || seeds.lock().unwrap().pop_last();
                    run_on_a_new_node(std::iter::from_fn(next_seed).take(SCENARIOS_PER_NODE), &tally);
                }
            });
        }
    });
    let Tally { counts, violations } = tally.into_inner().unwrap();
    println!("{total} scenarios: {counts:#?}");
    assert!(violations.is_empty(), "{} violations:\n\n{}", violations.len(), violations.join("\n\n"));
    assert!(counts["worked directly"] * 2 > total, "too few scenarios work at all to prove anything");
}

fn run_on_a_new_node(seeds: impl Iterator<Item = u64>, tally: &Mutex<Tally>) {
    let sandbox = Sandbox::new();
    certificate(&sandbox, "ca", None);
    certificate(&sandbox, "server", Some("ca"));
    let nodes =
        Puller::ALL.map(|puller| Node { sandbox: &sandbox, containerd: Containerd::start_as(&sandbox, puller) });
    for scenario in seeds.map(Scenario::generate) {
        let node = &nodes[scenario.seed as usize % nodes.len()];
        let mut count = |what| *tally.lock().unwrap().counts.entry(what).or_default() += 1;
        if let Err((route, said)) = compare(&scenario, node, &mut count) {
            let violation = format!("{route:?} failed for {:?} in {scenario:?}\n{said}", node.containerd.puller);
            eprintln!("{violation}");
            tally.lock().unwrap().violations.push(violation);
        }
    }
}

fn compare(scenario: &Scenario, node: &Node<'_>, count: &mut impl FnMut(&'static str)) -> Result<(), (Route, String)> {
    let pull = |route| Trial::set_up(scenario, route, node).pull().map_err(|said| (route, said));
    if pull(Route::Direct).is_err() {
        count("failed directly");
        return Ok(());
    }
    count("worked directly");
    let is_in_ranges = matches!(node.containerd.puller, Puller::Ranges(_));
    if is_in_ranges {
        count("worked directly in ranges");
    }
    if scenario.is_tls {
        count("worked directly over TLS");
    }

    let mut trial = Trial::set_up(scenario, Route::WithFallback, node);
    let mut outcome = trial.pull();
    if outcome.is_err() && scenario.can_damage_a_transfer(is_in_ranges) {
        count("needed a second pull after damage in transit");
        node.wait_for_clean_up();
        outcome = trial.pull();
    }
    outcome.map_err(|said| (Route::WithFallback, said))?;
    drop(trial);

    let without_fallback = pull(Route::WithoutFallback);
    if !scenario.is_only_odd() {
        count(if without_fallback.is_ok() {
            "faulty, and worked without fallback"
        } else {
            "faulty, and needed the fallback"
        });
        return Ok(());
    }
    without_fallback?;
    count("only odd, and worked without fallback");
    if scenario.is_tls {
        pull(Route::OverHttp2)?;
        count("only odd, and worked over HTTP/2");
    }
    Ok(())
}
