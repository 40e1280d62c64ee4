//! Runs the commands of the README and the guides, and holds each page to what they print.
//!
//! After a change that is meant, `IMGCOMPAT_TEST_REWRITE=1 cargo test --test it guides -- --include-ignored` writes the
//! new output into the pages. The guides that need a cluster are run by `real::cluster::guides`.

pub mod page;
pub mod terminal;

use std::collections::BTreeSet;
use std::path::Path;

use page::{Page, ROOT, is_rewriting};
use terminal::{SAMPLES, SETUP, Terminal};

use crate::support::binary::{Sandbox, files_in};
use crate::support::images::{Image, LTSC2019, LTSC2022, LTSC2025};

/// The commands that the guides show and no test of theirs runs, by how they start.
const NOT_RUN: [&str; 3] = [
    // The tests start from the built binary, in a copy of this folder.
    "cargo install --locked --path .",
    "cd testdata/shop",
    // The scripted registry stands in for it.
    "docker run --detach --rm --name samples --publish 127.0.0.1:5001:5000 registry:2",
];

fn all_pages() -> Vec<Page> {
    let names = files_in(Path::new(ROOT).join("docs/guides")).into_iter();
    names.map(|file| Page::read(&format!("docs/guides/{}", file.file_name().unwrap().display()))).collect()
}

/// Those that need a cluster, and then the others.
pub fn guides() -> (Vec<Page>, Vec<Page>) {
    let needs_cluster = |page: &Page| page.steps.iter().any(|step| step.runs("kubectl") || step.runs("helm"));
    all_pages().into_iter().filter(|page| page.name != SETUP).partition(needs_cluster)
}

#[test]
fn each_guide_shows_what_its_commands_print() {
    let (_, offline) = guides();
    assert!(offline.len() >= 3);
    std::thread::scope(|scope| {
        for page in &offline {
            scope.spawn(|| {
                let sandbox = Sandbox::new();
                let mut terminal = Terminal::open(&sandbox);
                page.follow(|step| terminal.run(&step.command));
            });
        }
    });
}

#[test]
fn the_readme_shows_what_its_commands_print() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox);
    terminal.registry_name = "registry.example.com";
    Page::read("README.md").follow(|step| terminal.run(&step.command));
}

#[test]
fn a_command_outside_a_console_block_is_run_as_setup_or_known_not_to_be() {
    for page in all_pages() {
        for language in page.languages() {
            assert!(["console", "sh", "text", "yaml", "toml", "dockerfile"].contains(&language), "{}", page.name);
        }
        for command in page.lines_in("sh") {
            let is_setup = page.name == SETUP && command.starts_with("imgcompat ");
            assert!(is_setup || NOT_RUN.iter().any(|start| command.starts_with(start)), "{}: {command}", page.name);
        }
        assert!(page.name != SETUP || page.steps.is_empty(), "nothing follows the console blocks of {SETUP}");
    }
}

#[test]
fn the_sample_builds_are_the_test_supports_images() {
    let (sandbox, bundled) = (Sandbox::new(), Path::new(ROOT).join(SAMPLES).join("builds"));
    let write = |folder: &Path| {
        for (tag, platform) in
            [("linux", "linux/amd64"), ("ltsc2019", LTSC2019), ("ltsc2022", LTSC2022), ("ltsc2025", LTSC2025)]
        {
            Image::of(platform).write_layout(folder, tag);
        }
    };
    let contents =
        |folder: &Path| BTreeSet::from_iter(files_in(folder).iter().map(|file| std::fs::read(file).unwrap()));
    let made = sandbox.path("builds");
    write(Path::new(&made));
    if is_rewriting() && contents(&bundled) != contents(Path::new(&made)) {
        std::fs::remove_dir_all(&bundled).ok();
        write(&bundled);
    }
    assert!(contents(&bundled) == contents(Path::new(&made)), "testdata/shop/README.md says how to write them again");
}
