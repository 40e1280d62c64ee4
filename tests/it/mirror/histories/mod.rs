//! The mirror gives each caller what the upstream would. Seeded histories mix pushes, deletions, closed repositories,
//! revoked logins, bad weather and restarts, and direct access at the same moment judges each answer.
//!
//! `IMGCOMPAT_TEST_HISTORIES=0..2000` plays other seeds than the few that CI does, and `IMGCOMPAT_TEST_MIRROR=PATH`
//! puts another build to the test.

#![cfg(unix)]

mod client;
mod play;
mod story;
mod upstream;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use play::Play;
pub use play::{Login, Programs};
pub use story::Name;
use story::Story;

/// They mostly wait.
const PLAYERS: usize = 6;

#[derive(Default)]
struct Tally {
    counts: BTreeMap<&'static str, usize>,
    violations: Vec<String>,
}

#[test]
fn each_caller_gets_what_the_upstream_would_give() {
    let counts = play_all(0..60, |play| play(None));
    // Refusing everybody, or passing everything on, would prove nothing.
    for what in [
        "answers as the upstream's",
        "refusals as the upstream's",
        "public answers in an outage",
        "steered answers",
        "pushes that arrived",
    ] {
        assert!(counts.contains_key(what), "there were no {what}");
    }
}

/// Plays the `usual` seeds, or those that are asked for, and gives how often what was seen.
///
/// `with_programs` is called on each player's thread, and runs what it is given with that player's programs.
pub fn play_all(
    usual: Range<u64>,
    with_programs: impl Fn(&dyn Fn(Option<&dyn Programs>)) + Sync,
) -> BTreeMap<&'static str, usize> {
    let seeds = std::env::var("IMGCOMPAT_TEST_HISTORIES").map_or(usual, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    let total = seeds.clone().count();
    let (seeds, tally) = (Mutex::new(seeds), Mutex::new(Tally::default()));
    let play_the_rest = |programs: Option<&dyn Programs>| {
        for seed in std::iter::from_fn(|| seeds.lock().unwrap().next()) {
            play_one(seed, programs, &tally);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..PLAYERS {
            scope.spawn(|| with_programs(&play_the_rest));
        }
    });

    let Tally { counts, violations } = tally.into_inner().unwrap();
    println!("{total} histories: {counts:#?}");
    assert!(violations.is_empty(), "{} violations:\n\n{}", violations.len(), violations.join("\n\n"));
    counts
}

fn play_one(seed: u64, programs: Option<&dyn Programs>, tally: &Mutex<Tally>) {
    let story = Story::generate(seed);
    let mut play = Play::new(&story, programs);
    for (number, step) in story.steps.iter().enumerate() {
        match play.step(*step) {
            Ok(seen) => *tally.lock().unwrap().counts.entry(seen).or_default() += 1,
            Err(violation) => {
                let steps = String::from_iter(story.steps[..=number].iter().map(|step| format!("\n  {step:?}")));
                let setting = format!("{:?}{}", story.dialect, if story.is_gateway { ", gateway" } else { "" });
                return tally.lock().unwrap().violations.push(format!("seed {seed} ({setting}): {violation}{steps}"));
            }
        }
    }
}
