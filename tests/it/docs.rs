//! Keeps the manual in step with the binary.

use std::path::Path;

use imgcompat_scanner::report::Code;

use crate::support::assert_has;
use crate::support::binary::{BINARY, Sandbox, files_in};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap().replace("\r\n", "\n")
}

pub fn blocks(text: &str, language: &str) -> Vec<String> {
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

fn in_checkout(arguments: &str) -> std::process::Output {
    Sandbox::new().command(BINARY, &arguments.split(' ').collect::<Vec<_>>()).current_dir(ROOT).output().unwrap()
}

#[test]
fn the_list_of_codes_is_the_binarys() {
    let listed: Vec<String> =
        page("docs/findings.md").lines().filter(|line| line.starts_with("| `")).map(str::to_owned).collect();
    assert_eq!(
        listed,
        Code::ALL.iter().map(|code| format!("| `{code}` | {} |", code.description())).collect::<Vec<_>>()
    );
}

/// Its sample output is checked with the guides'.
#[test]
fn the_readmes_first_command_passes_and_its_errors_are_ones_that_explain_knows() {
    let readme = page("README.md");
    let first = readme.lines().find_map(|line| line.strip_prefix("cargo run -- ")).unwrap();
    assert!(in_checkout(first).status.success());

    for error in blocks(&readme, "text")[0].lines() {
        Sandbox::new().feed(BINARY, &["explain", "-"], error.as_bytes()).succeeds();
    }
}

#[test]
fn the_example_config_is_read_and_has_every_key() {
    let (sandbox, example) = (Sandbox::new(), blocks(&page("docs/configuration.md"), "toml").remove(0));
    sandbox.write("imgcompat.toml", &example);
    sandbox.imgcompat(&["explain", "prod"]).succeeds().says(&["Windows Server 2019"]);

    for table in ["", "[serve]", "[serve.tls]", "[serve.clients]", "[[serve.upstreams]]", "[registries.any]"] {
        sandbox.write("imgcompat.toml", format!("{table}\nmisspelt = 1"));
        let complaint = sandbox.imgcompat(&["explain", "linux"]).exits(2).stderr;
        let keys: Vec<&str> = complaint.split("expected").nth(1).unwrap().split('`').skip(1).step_by(2).collect();
        assert!(keys.len() >= 3, "{complaint}");
        for key in keys {
            assert!(
                [format!("\n{key} = "), format!("{key}]"), format!("[{key}.")]
                    .iter()
                    .any(|form| example.contains(form)),
                "{key}"
            );
        }
    }
}

#[test]
fn every_command_has_an_example_and_every_metric_is_described() {
    let sandbox = Sandbox::new();
    let mut pending = vec![Vec::<String>::new()];
    let mut seen = 0;
    while let Some(command) = pending.pop() {
        let help = sandbox
            .imgcompat(&command.iter().map(String::as_str).chain(["--help"]).collect::<Vec<_>>())
            .succeeds()
            .stdout;
        assert_has(&help, &["\nExample", &format!("imgcompat {}", command.join(" "))]);
        let listed =
            help.split("Commands:\n").nth(1).unwrap_or("").lines().map_while(|line| line.split_whitespace().next());
        pending.extend(listed.filter(|name| *name != "help").map(|name| [&command[..], &[name.to_owned()]].concat()));
        seen += 1;
    }
    assert!(seen > 10);

    let mirror = sandbox.serve(&["--upstream", crate::support::binary::NOWHERE]);
    mirror.get("app/manifests/v1").send();
    let (metrics, manual) = (mirror.admin_page("/metrics"), page("docs/monitoring.md"));
    let names: Vec<_> =
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE imgcompat_")?.split(' ').next()).collect();
    assert!(!names.is_empty() && names.iter().all(|name| manual.contains(&format!("`{name}"))), "{names:?}");
}

/// The anchor that GitHub gives each heading.
fn anchors(text: &str) -> Vec<String> {
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_');
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    headings
        .map(|heading| String::from_iter(heading.chars().filter(is_kept)).to_lowercase().replace(' ', "-"))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_to_its_heading() {
    let root = Path::new(ROOT);
    let pages = files_in(root.join("docs")).into_iter().filter(|file| file.extension().is_some_and(|end| end == "md"));
    for file in pages.chain([root.join("README.md")]) {
        let text = std::fs::read_to_string(&file).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { file.clone() } else { file.parent().unwrap().join(path) };
            assert!(target.exists(), "{link} in {}", file.display());
            if !anchor.is_empty() {
                let headings = anchors(&std::fs::read_to_string(target).unwrap());
                assert!(headings.iter().any(|heading| heading == anchor), "{link} in {}", file.display());
            }
        }
    }
}
