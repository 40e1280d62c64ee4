//! `check` beside crane, and on a large archive.

use std::io::Write;
use std::time::Duration;

use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Act, Registry};
use crate::{in_turns, report, seconds};

const NAMES: [&str; 2] = ["imgcompat", "crane"];

fn far_away(count: usize) -> Vec<String> {
    let registry = Registry::start();
    registry.always(Act::Delay(Duration::from_millis(50)));
    let index =
        |serial| Image::index_of(&["linux/amd64", &format!("10.0.17763.{serial}"), &format!("10.0.20348.{serial}")]);
    (0..count).map(|serial| registry.put(&format!("app{serial}:v1"), &index(2000 + serial))).collect()
}

fn crane_config(sandbox: &Sandbox, name: &str) {
    sandbox.run("crane", &["config", "--platform", "windows/amd64", name]).succeeds();
}

fn check(sandbox: &Sandbox, names: &[String]) {
    sandbox
        .imgcompat(
            &["check", "--host", "ltsc2019"].into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>(),
        )
        .succeeds();
}

pub fn one_index() {
    let (sandbox, names) = (Sandbox::new(), far_away(1));
    let results = in_turns(2, |place| {
        [1000.0 * seconds(|| if place == 0 { check(&sandbox, &names) } else { crane_config(&sandbox, &names[0]) })]
    });
    report("check of a three-variant index, 50 ms away: ms", &NAMES, &results, 0);
}

pub fn many_images() {
    let (sandbox, names) = (Sandbox::new(), far_away(200));
    // The loop is an average over 200 runs already, so each round takes a fifth of it.
    let mut fifths = names.chunks(names.len() / crate::ROUNDS);
    let results = in_turns(2, |place| match place {
        0 => [names.len() as f64 / seconds(|| check(&sandbox, &names))],
        _ => {
            let fifth = fifths.next().unwrap();
            [fifth.len() as f64 / seconds(|| fifth.iter().for_each(|name| crane_config(&sandbox, name)))]
        }
    });
    report("check of 200 images, 50 ms away: images a second", &NAMES, &results, 0);
}

pub fn large_archive() {
    const SIZE: u64 = 4 << 30;
    let sandbox = Sandbox::new();
    let mut header = tar::Header::new_gnu();
    header.set_path("large/layer.tar").unwrap();
    header.set_size(SIZE);
    header.set_cksum();
    let config = Image::of(LTSC2019).blobs[0].bytes.clone();
    let listing = br#"[{"Config": "config.json", "Layers": ["large/layer.tar"]}]"#;
    let mut file = std::fs::File::options().create(true).append(true).open(sandbox.path("large.tar")).unwrap();
    file.write_all(header.as_bytes()).unwrap();
    file.set_len(512 + SIZE).unwrap();
    file.write_all(&tar(&[("config.json", Item::File(&config)), ("manifest.json", Item::File(listing))])).unwrap();

    println!("check of a 4 GiB archive: seconds, and peak resident memory");
    for (how, before, input) in
        [("file", "", "large.tar"), ("pipe", "cat large.tar |", "-"), ("gzipped pipe", "gzip -1 < large.tar |", "-")]
    {
        let run = sandbox.run(
            "sh",
            &[
                "-c",
                &format!("{before} /usr/bin/time -f '%e s, %M KiB' {BINARY} check {input} --host ltsc2019 --no-deep"),
            ],
        );
        println!("  {how:<16} {}", run.succeeds().stderr.trim());
    }
}
