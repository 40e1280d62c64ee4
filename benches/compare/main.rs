//! imgcompat beside its peers, in one run. Start it with `benches/run.sh`.

#![allow(clippy::unwrap_used, unreachable_pub)]

mod audits;
mod checks;
#[allow(dead_code)]
#[path = "../../tests/it/real/kubelet/rig.rs"]
mod cluster;
mod contenders;
mod images;
mod load;
mod memory;
mod objects;
mod operator;
mod pod_start;
mod pulls;
mod repository;
#[allow(dead_code)]
#[path = "../../tests/it/real/rig.rs"]
mod rig;
mod scale;
mod scans;
mod soak;
mod stalled;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod tags;
mod wire;

/// Where the rig of the cluster looks for it.
mod real {
    pub(crate) use crate::rig;
}

const ROUNDS: usize = 5;

fn main() {
    let parts: &[(&str, fn())] = &[
        ("tags", tags::one),
        ("confirmed-tags", tags::confirmed),
        ("many-tags", tags::many_private),
        ("handshakes", tags::private_on_new_connections),
        ("layers", pulls::warm_layer),
        ("ranges", pulls::warm_dropped_ranges),
        ("tls", pulls::warm_layer_over_tls),
        ("images", images::limited),
        ("ranged-herd", images::ranged_herd),
        ("redirects", images::redirects),
        ("on-nodes", pod_start::run),
        ("more-images", images::otherwise),
        ("herd", pulls::cold_herd),
        ("cold", pulls::cold_single),
        ("check", checks::one_index),
        ("many-checks", checks::many_images),
        ("memory", memory::hundred_clients),
        ("crowd", memory::many_slow_layers),
        ("stalled", stalled::run),
        ("soak", soak::run),
        ("lists", memory::long_tag_lists),
        ("archive", checks::large_archive),
        ("scans", scans::run),
        ("repository", repository::run),
        ("scale", scale::run),
        ("pod-files", audits::files),
        ("pod-formats", audits::formats),
        ("cluster", audits::cluster_of_deployments),
        ("bare-pods", audits::cluster_of_bare_pods),
        ("plan", audits::plan),
        ("reviews", operator::reviews),
        ("operator-memory", operator::memory),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<&str> = parts.iter().map(|(name, _)| *name).collect();
    for name in &wanted {
        assert!(names.contains(&name.as_str()), "there is no part called {name}; the parts are {}", names.join(" "));
    }
    for (name, run) in parts {
        // The soak takes half an hour.
        if (wanted.is_empty() && *name != "soak") || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// For each round, each contender's figures.
type Rounds<const FIGURES: usize> = Vec<Vec<[f64; FIGURES]>>;

fn in_turns<const FIGURES: usize>(contenders: usize, measure: impl FnMut(usize) -> [f64; FIGURES]) -> Rounds<FIGURES> {
    in_rounds(ROUNDS, contenders, measure)
}

/// The contenders take turns, so that a slow minute hits all alike. The first two change places each round, so that
/// neither always runs in the wake of the same program.
fn in_rounds<const FIGURES: usize>(
    count: usize,
    contenders: usize,
    mut measure: impl FnMut(usize) -> [f64; FIGURES],
) -> Rounds<FIGURES> {
    let round = |number: usize| {
        let mut order = Vec::from_iter(0..contenders);
        order.swap(0, number % 2);
        let mut figures: Vec<_> = order.into_iter().map(&mut measure).collect();
        figures.swap(0, number % 2);
        figures
    };
    (0..count).map(round).collect()
}

/// Prints one figure's medians, the ratio of the first contender's to each other's, and that ratio's range over the rounds.
fn report<const FIGURES: usize>(title: &str, names: &[&str], rounds: &Rounds<FIGURES>, figure: usize) {
    let median_of = |place: usize| median(rounds.iter().map(|round| round[place][figure]).collect());
    println!("{title}\n  {:<16} {:>10.3}", names[0], median_of(0));
    for (place, name) in names.iter().enumerate().take(rounds[0].len()).skip(1) {
        let ratios = || rounds.iter().map(|round| round[0][figure] / round[place][figure]);
        let (lowest, highest) = (ratios().fold(f64::MAX, f64::min), ratios().fold(0.0, f64::max));
        let (own, ratio) = (median_of(place), median_of(0) / median_of(place));
        println!("  {name:<16} {own:>10.3}  {} is {ratio:.3} x this ({lowest:.3} to {highest:.3})", names[0]);
    }
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = std::time::Instant::now();
    let result = work();
    let elapsed = started.elapsed().as_secs_f64();
    drop(result);
    elapsed
}

/// Runs `work` on `count` threads, each with its number.
fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
