//! imgcompat beside its peers, in one run. Start it with `benches/run.sh`.

#![allow(clippy::unwrap_used, unreachable_pub)]

mod checks;
mod contenders;
mod pulls;
mod scale;
#[allow(dead_code)]
#[path = "../../tests/it/support/mod.rs"]
mod support;

const ROUNDS: usize = 5;

fn main() {
    let parts: [(&str, fn()); 9] = [
        ("tags", pulls::warm_tags),
        ("layers", pulls::warm_layer),
        ("herd", pulls::cold_herd),
        ("cold", pulls::cold_single),
        ("check", checks::one_index),
        ("many-checks", checks::many_images),
        ("memory", pulls::hundred_clients),
        ("archive", checks::large_archive),
        ("scale", scale::run),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for name in &wanted {
        assert!(parts.iter().any(|(known, _)| known == name), "there is no part called {name}");
    }
    parts
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
        .for_each(|(_, run)| run());
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of each figure for each contender. They take turns, so that a slow minute hits all alike.
fn in_turns<const FIGURES: usize>(
    contenders: usize,
    mut measure: impl FnMut(usize) -> [f64; FIGURES],
) -> Vec<[f64; FIGURES]> {
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(|_| (0..contenders).map(&mut measure).collect()).collect();
    let medians = |contender: usize| {
        std::array::from_fn(|figure| median(rounds.iter().map(|round| round[contender][figure]).collect()))
    };
    (0..contenders).map(medians).collect()
}

/// Prints one figure, and the ratio of the first contender's to each other's.
fn report<const FIGURES: usize>(title: &str, names: &[&str], results: &[[f64; FIGURES]], figure: usize) {
    println!("{title}");
    for (place, (name, result)) in names.iter().zip(results).enumerate() {
        let ratio = if place == 0 {
            String::new()
        } else {
            format!("{} is {:.3} x this", names[0], results[0][figure] / result[figure])
        };
        println!("  {name:<16} {:>10.3}  {ratio}", result[figure]);
    }
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = std::time::Instant::now();
    let result = work();
    let elapsed = started.elapsed().as_secs_f64();
    drop(result);
    elapsed
}
