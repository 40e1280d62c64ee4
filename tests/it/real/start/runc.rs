//! Damaged images of real programs, with runc and the real loaders as the judge.
//!
//! A preloaded library ends the program with a known code once the loader has done its work, so no program runs.

use serde_json::json;

use super::damage::{Corpus, STARTED};
use crate::start::rig::on_host;
use crate::support::images::Image;

#[test]
#[ignore = "needs real programs"]
fn no_error_is_false_and_nearly_every_failure_is_caught() {
    let corpus = Corpus::gather();
    let (mut failures, mut not_known, mut missed, mut false_errors) = (0, 0, Vec::new(), Vec::new());
    let seeds = super::seeds("0..120");
    for seed in seeds.clone() {
        let case = corpus.case(seed);
        let process = json!({"Cmd": case.command, "Env": case.variables, "User": format!("{0}:{0}", case.user)});
        let answer = on_host("linux/amd64", &Image::build("linux/amd64", &[super::layer(&case.sandbox)], process)).0;

        let process = json!({"args": case.command, "env": case.variables, "cwd": "/", "user": {"uid": case.user, "gid": case.user}});
        let config = json!({
            "ociVersion": "1.0.2",
            "process": process,
            "root": {"path": "root"},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}],
            "linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "network"}]},
        });
        case.sandbox.write("config.json", config.to_string());
        let name = format!("imgcompat-test-{}-{seed}", std::process::id());
        let run = case.sandbox.run("runc", &["--root", &case.sandbox.path("state"), "run", &name]);

        let story = format!(
            "seed {seed}: {:?} as {}, {:?}\n{answer}runc: {:?} {}",
            case.command,
            case.user,
            case.story,
            run.code,
            run.output()
        );
        let (has_started, is_error) = (run.code == Some(STARTED), answer.starts_with("error"));
        failures += usize::from(!has_started);
        not_known += usize::from(answer.contains("entrypoint-not-checked"));
        match (has_started, is_error) {
            (true, true) => false_errors.push(story),
            (false, false) => missed.push(story),
            _ => {}
        }
    }
    println!(
        "{} images, {failures} do not start, {} missed, {not_known} not known\n{}",
        seeds.end - seeds.start,
        missed.len(),
        missed.join("\n")
    );
    assert!(false_errors.is_empty(), "{}", false_errors.join("\n"));
    assert!(missed.len() <= failures.div_ceil(100) && (1..seeds.count()).contains(&failures));
}
