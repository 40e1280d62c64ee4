use serde_json::Value;

use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::Registry;

const HOSTS: &str = "
[pools]
prod = ['ltsc2022', 'linux/amd64']
[check]
hosts = ['prod']
[[check.images]]
match = '*:*-ltsc2019'
hosts = ['ltsc2019']
[[check.images]]
match = '*:v1-*'
hosts = ['ltsc2025']
";

fn exception(image: &str, until: &str) -> String {
    format!(
        "[[check.allow]]\ncode = 'image-older-than-host'\nimage = '{image}'\nreason = 'Moves soon'\nuntil = {until}\n"
    )
}

fn hosts_of(sandbox: &Sandbox, arguments: &[&str]) -> Vec<Value> {
    let output = sandbox.imgcompat(&[arguments, &["--format", "json"]].concat()).json();
    let name = |result: &Value| result["host"]["osVersion"].as_str().unwrap_or("linux").into();
    output["results"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn the_first_match_gives_an_image_its_hosts_and_flags_and_variables_beat_it() {
    let (mut sandbox, registry) = (Sandbox::new(), Registry::start());
    sandbox.write("imgcompat.toml", HOSTS);
    let old = registry.put("web:v1-ltsc2019", &Image::of(LTSC2019));
    let all = registry.put("web:v1", &Image::five_variants());
    assert_eq!(hosts_of(&sandbox, &["check", &old, &all]), ["10.0.17763", "10.0.20348", "linux"]);
    assert_eq!(hosts_of(&sandbox, &["push", &all, &registry.name("prod:v2-ltsc2019")]), ["10.0.17763"]);
    assert_eq!(hosts_of(&sandbox, &["assemble", &old, "--to", "oci:out:v2"]), ["10.0.20348", "linux"]);
    sandbox.write("pod.json", crate::support::kubernetes::pod("web", &[&all], serde_json::json!({})).to_string());
    assert_eq!(hosts_of(&sandbox, &["check", "-f", "pod.json"]).len(), 2);

    assert_eq!(hosts_of(&sandbox, &["check", &old, "--host", "linux/amd64"]), ["linux"]);
    sandbox.set("IMGCOMPAT_HOST", "1903");
    assert_eq!(hosts_of(&sandbox, &["check", &old]), ["10.0.18362"]);
}

#[test]
fn the_table_can_make_warnings_fail_and_a_flag_can_undo_that() {
    let sandbox = Sandbox::new();
    sandbox.write("imgcompat.toml", "check = {hosts = ['ltsc2019'], strict = true}");
    let image = sandbox.layout("v1", &Image::without_entry_versions(&[LTSC2019]));
    sandbox.imgcompat(&["check", &image]).exits(1);
    sandbox.imgcompat(&["check", &image, "--no-strict"]).succeeds();
}

#[test]
fn an_exception_covers_its_own_images_until_its_day_is_over() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let legacy = registry.put("legacy:v1", &Image::of(LTSC2019));
    let other = registry.put("other:v1", &Image::of(LTSC2019));
    let run = |arguments: &[&str]| sandbox.imgcompat(&[arguments, &["--host", "ltsc2022"]].concat());

    for until in ["'2999-03-31'", "2999-03-31"] {
        sandbox.write("imgcompat.toml", exception("*/legacy:*", until));
        run(&["check", &legacy]).succeeds().says(&["(allowed)", "Moves soon (until 2999-03-31)"]);
    }
    run(&["check", &legacy, &other]).exits(1).says(&["0 passed, 1 failed, 1 allowed"]);
    run(&["check", &other]).exits(1).says(&["in */legacy:* matched no finding"]);
    run(&["push", &other, &registry.name("legacy:v2")]).succeeds();

    sandbox.write("imgcompat.toml", exception("*/legacy:*", "2020-01-31"));
    run(&["check", &legacy, "--quiet"]).exits(1).says(&["expired on 2020-01-31"]);
}

#[test]
fn a_mistake_in_the_config_file_is_named() {
    let sandbox = Sandbox::new();
    let good = exception("*", "2999-03-31");
    for (text, words) in [
        (good.replace("reason = 'Moves soon'\n", ""), "missing field `reason`"),
        (good.replace("Moves soon", " "), "imgcompat.toml:4:10: an exception needs a reason"),
        (good.replace("until = 2999-03-31\n", ""), "missing field `until`"),
        (exception("*", "'31.3.2999'"), "imgcompat.toml:5:9: write the date"),
        (good.replace("older", "odler"), "did you mean `image-older-than-host`"),
        (HOSTS.replace("ltsc2025", "ltsc2052"), "imgcompat.toml:11:10"),
        (r#"serve.cache-dir = "C:\temp""#.into(), "single quotes"),
        (r#"serve.cache-dir = "C:\Users""#.into(), "single quotes"),
    ] {
        sandbox.write("imgcompat.toml", text);
        sandbox.imgcompat(&["check", "oci:layout"]).exits(2).says(&[words]);
    }
}
