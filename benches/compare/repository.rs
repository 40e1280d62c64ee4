//! The search of a large repository beside `git ls-files`.

use crate::support::binary::Sandbox;
use crate::support::images::Image;
use crate::support::registry::Registry;
use crate::{in_turns, report, seconds};

const FILES: usize = 100_000;
const FOLDERS: usize = 5_000;
const DOCKERFILES: usize = 200;
const IMAGES: usize = 10;

pub fn run() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let folder = |number: usize| format!("src/part{}/module{}", number % FOLDERS / 50, number % 50);
    for number in 0..FILES {
        sandbox.write(&format!("{}/file{number}.cs", folder(number)), "");
    }
    for number in 0..DOCKERFILES {
        let base = registry.put(&format!("base{}:v1", number % IMAGES), &Image::of("linux/amd64"));
        sandbox.write(&format!("{}/Dockerfile", folder(number)), format!("FROM {base}\n"));
    }
    sandbox.write(".gitignore", "bin/\nobj/\n*.user\n");
    sandbox.run("sh", &["-ec", "git init -q; git add ."]).succeeds();

    let check = || sandbox.imgcompat(&["check", "--host=linux/amd64"]).succeeds().says(&["200 passed"]);
    let list = |flags: &[&str]| sandbox.run("git", &[&["ls-files"], flags].concat()).succeeds();
    let results = in_turns(3, |place| {
        [seconds(|| match place {
            0 => check(),
            1 => list(&["--cached", "--others", "--exclude-standard"]),
            _ => list(&[]),
        })]
    });
    let names = ["imgcompat", "git ls-files -co", "git ls-files"];
    report("A repository of 100,000 files with 200 Dockerfiles: seconds", &names, &results, 0);
    registry.state().seen.clear();
    check();
    let requests = registry.count("GET", "/manifests/") + registry.count("HEAD", "/manifests/");
    println!("  {requests} requests for the manifests of {IMAGES} images");
}
