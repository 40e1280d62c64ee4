//! Other tags that would run.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Act, Registry, Reply, Seen};

const LTSC2016: &str = "10.0.14393.8000";
const CURRENT: &str = "2026-08-11T10:00:00Z";
const FROZEN: &str = "2025-05-13T10:00:00Z";

/// `content` makes it differ from others of its platform and date.
fn built(platform: &str, created: &str, content: &str) -> Image {
    Image::with_config(platform, &[Layer::opaque(content.to_owned())], json!({"created": created}))
}

fn suggested(result: &Value) -> Vec<&str> {
    let suggestions = result["suggestions"].as_array().unwrap_or_else(|| panic!("no suggestions in {result}"));
    suggestions.iter().map(|one| one["image"].as_str().unwrap().rsplit(':').next().unwrap()).collect()
}

/// What a tag holds if its name is true.
fn platform_named_in(tag: &str) -> &str {
    let releases = [
        ("2016", LTSC2016),
        ("ltsc2019", LTSC2019),
        ("1809", LTSC2019),
        ("ltsc2022", LTSC2022),
        ("ltsc2025", LTSC2025),
    ];
    match releases.into_iter().find(|(word, _)| tag.contains(word)) {
        Some((_, version)) => version,
        None if tag.starts_with("10.0.") && tag.len() > 10 && !tag.contains("server") => tag,
        None => "linux/amd64",
    }
}

/// A repository, and its tags. `{a,b}` repeats a tag, `=` lists an index's releases, and `!` marks a frozen one.
const REPOSITORIES: &[(&str, &str)] = &[
    (
        "dotnet/framework/samples",
        "{aspnetapp,dotnetapp}=ltsc2022 {aspnetapp,dotnetapp,wcfservice}-windowsservercore-{ltsc2016!,ltsc2019!,ltsc2022}",
    ),
    (
        "dotnet/framework/{sdk,aspnet,runtime,wcf}",
        "{4.8,latest}=ltsc2019,ltsc2016 4.8.1=ltsc2025,ltsc2022 {3.5,4.7.2,4.8,4.8-20260609,4.8-20260714,4.8-20260811}-windowsservercore-{ltsc2016,ltsc2019} {4.8,4.8-20250408,4.8-20250513}-windowsservercore-ltsc2022! {4.8.1,4.8.1-20260811}-windowsservercore-{ltsc2022,ltsc2025}",
    ),
    (
        "dotnet/{aspnet,sdk}",
        "{8.0,9.0,10.0}{,-alpine} {8.0,8.0.29,9.0}-{nanoserver-1809,windowsservercore-ltsc2019} {8.0,8.0.29,9.0,10.0}-{nanoserver,windowsservercore}-{ltsc2022,ltsc2025}",
    ),
    (
        "windows/servercore",
        "{ltsc2019,1809,ltsc2022,ltsc2025}{,-amd64,-KB5000001} 10.0.20348.{5499,5386!} 10.0.26100.33296",
    ),
    ("windows/nanoserver", "{ltsc2019,1809,ltsc2022,ltsc2025}{,-amd64}"),
    (
        "windows/servercore/iis",
        "windowsservercore-{ltsc2016,ltsc2019,ltsc2022,ltsc2025} windowsservercore=ltsc2022,ltsc2019",
    ),
    ("powershell", "{,lts-,7.4-}{nanoserver,windowsservercore}-{1809!,ltsc2022!}"),
    (
        "library/python",
        "{3.13,3.14}=linux,ltsc2025,ltsc2022 3.14-slim {3,3.12,3.13,3.13.2,3.13.3}-windowsservercore-1809! {3.13,3.14,3.14.7}-windowsservercore-{ltsc2022,ltsc2025}",
    ),
    (
        "library/golang",
        "1.24-nanoserver=ltsc2025,ltsc2022 {1.23,1.24,1.24.3}-{nanoserver,windowsservercore}-1809! {1.24,1.26}-{nanoserver,windowsservercore}-{ltsc2022,ltsc2025}",
    ),
    ("library/mongo", "{7.0,8.0,8.0.9}-{nanoserver-ltsc2022,windowsservercore-ltsc2022,windowsservercore-ltsc2025}"),
    ("library/eclipse-temurin", "{17,21}{,-jdk,-jre}-{nanoserver,windowsservercore}-{ltsc2022,ltsc2025}"),
    ("library/traefik", "{v3.6,v3.7,v3.7.1}{,-nanoserver-ltsc2022,-windowsservercore-ltsc2022}"),
    (
        "jenkins/agent",
        "{jdk17,jdk21,latest-jdk21}{,-nanoserver-1809,-nanoserver-ltsc2019,-nanoserver-ltsc2022,-windowsservercore-ltsc2019,-windowsservercore-ltsc2022}",
    ),
];

/// What is asked for, the host, and the best suggestion.
const PAIRS: &str = "
    dotnet/framework/samples:aspnetapp 2019 aspnetapp-windowsservercore-ltsc2019
    dotnet/framework/samples:aspnetapp 2016 aspnetapp-windowsservercore-ltsc2016
    dotnet/framework/samples:dotnetapp 2019 dotnetapp-windowsservercore-ltsc2019
    dotnet/framework/sdk:4.8 2022 4.8.1-windowsservercore-ltsc2022
    dotnet/framework/aspnet:4.8 2025 4.8.1-windowsservercore-ltsc2025
    dotnet/framework/runtime:4.8.1 2019 4.8-windowsservercore-ltsc2019
    dotnet/framework/wcf:latest 2022 4.8.1-windowsservercore-ltsc2022
    dotnet/framework/aspnet:4.8-20260714-windowsservercore-ltsc2016 2019 4.8-20260714-windowsservercore-ltsc2019
    dotnet/aspnet:8.0 2022 8.0-nanoserver-ltsc2022
    dotnet/aspnet:9.0-nanoserver-ltsc2022 2019 9.0-nanoserver-1809
    dotnet/aspnet:8.0-windowsservercore-ltsc2022 2019 8.0-windowsservercore-ltsc2019
    dotnet/sdk:8.0-nanoserver-1809 2022 8.0-nanoserver-ltsc2022
    dotnet/aspnet:10.0-nanoserver-ltsc2022 2019 nothing
    windows/servercore:ltsc2022 2019 ltsc2019
    windows/servercore:ltsc2025 2022 ltsc2022
    windows/nanoserver:ltsc2022 2019 1809
    windows/servercore:10.0.26100.33296 2022 10.0.20348.5499
    windows/servercore/iis:windowsservercore-ltsc2019 2022 windowsservercore-ltsc2022
    powershell:lts-nanoserver-1809 2022 lts-nanoserver-ltsc2022
    library/python:3.13 2019 3.13-windowsservercore-1809
    library/python:3.14-windowsservercore-ltsc2025 2022 3.14-windowsservercore-ltsc2022
    library/python:3.14-slim 2022 3.14-windowsservercore-ltsc2022
    library/golang:1.24-nanoserver 2019 1.24-nanoserver-1809
    library/golang:1.26-nanoserver-ltsc2025 2022 1.26-nanoserver-ltsc2022
    library/mongo:8.0-windowsservercore-ltsc2025 2022 8.0-windowsservercore-ltsc2022
    library/mongo:8.0-nanoserver-ltsc2022 2025 passes
    library/eclipse-temurin:21-jre-nanoserver-ltsc2025 2022 21-jre-nanoserver-ltsc2022
    library/traefik:v3.7 2022 v3.7-nanoserver-ltsc2022
    jenkins/agent:jdk21-nanoserver-1809 2022 jdk21-nanoserver-ltsc2022
    jenkins/agent:jdk21 2019 jdk21-windowsservercore-ltsc2019";

fn expanded(pattern: &str) -> Vec<String> {
    let Some((start, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (choices, end) = rest.split_once('}').unwrap();
    choices.split(',').flat_map(|choice| expanded(&format!("{start}{choice}{end}"))).collect()
}

fn publishers() -> Registry {
    let registry = Registry::start();
    for (repositories, tags) in REPOSITORIES {
        for line in tags.split(' ').flat_map(expanded) {
            let created = if line.ends_with('!') { FROZEN } else { CURRENT };
            let line = line.trim_end_matches('!');
            let variant = |name: &str| built(platform_named_in(name), created, line);
            let (tag, image) = match line.split_once('=') {
                Some((tag, releases)) => (tag, Image::index(releases.split(',').map(variant))),
                None => (line, Image::index([variant(line)])),
            };
            for repository in expanded(repositories) {
                registry.put(&format!("{repository}:{tag}"), &image);
            }
        }
    }
    registry
}

/// The pairs whose best suggestion is another than it should be.
fn wrong_pairs(registry: &Registry) -> Vec<String> {
    let sandbox = Sandbox::new();
    let mut wrong = Vec::new();
    for line in PAIRS.trim().lines() {
        let [name, year, expected] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{line}") };
        let result = sandbox.check(&registry.name(name), &format!("ltsc{year}"), &[]);
        let best =
            if result["exit"] == 0 { "passes" } else { suggested(&result).first().copied().unwrap_or("nothing") };
        if best != expected {
            wrong.push(format!("{name} on {year}: {best}"));
        }
    }
    wrong
}

#[test]
fn the_publishers_conventions_lead_to_the_right_tag() {
    assert_eq!(wrong_pairs(&publishers()), [""; 0]);
}

#[test]
fn without_a_tag_list_convention_alone_finds_nearly_all() {
    let registry = publishers();
    registry.script(Act::status(403).on("GET", "/tags/list"));
    let need_the_list =
        ["dotnet/framework/wcf:latest on 2022: nothing", "windows/servercore:10.0.26100.33296 on 2022: ltsc2022"];
    assert_eq!(wrong_pairs(&registry), need_the_list);
}

fn with_a_1903_sample() -> (Sandbox, Registry, String) {
    let registry = Registry::start();
    registry.put("samples:aspnetapp-windowsservercore-ltsc2019", &built(LTSC2019, FROZEN, "a"));
    let name = registry.put("samples:aspnetapp", &built(V1903, CURRENT, "a"));
    (Sandbox::new(), registry, name)
}

#[test]
fn a_suggestion_has_its_digest_and_date_in_every_format() {
    let (sandbox, registry, name) = with_a_1903_sample();
    let image = registry.name("samples:aspnetapp-windowsservercore-ltsc2019");
    let expected = json!([{"image": image, "digest": built(LTSC2019, FROZEN, "a").digest, "created": FROZEN}]);
    assert_eq!(sandbox.check(&name, "10.0.17763", &[])["suggestions"], expected);
    let pinned = format!("{name}@{}", built(V1903, CURRENT, "a").digest);
    assert_eq!(sandbox.check(&pinned, "10.0.17763", &[])["suggestions"], expected);
    for format in ["text", "markdown", "junit", "sarif"] {
        let run = sandbox.imgcompat(&["check", &name, "--host", "10.0.17763", "--format", format]);
        run.exits(1).says(&[&format!("{image} ({LTSC2019}, built 2025-05-13, no longer rebuilt)")]);
    }
}

#[test]
fn nothing_is_looked_for_on_a_pass_or_when_turned_off() {
    let (sandbox, registry, name) = with_a_1903_sample();
    assert_eq!(sandbox.check(&name, "10.0.18362", &[]).get("suggestions"), None);
    assert_eq!(sandbox.check(&name, "ltsc2019", &["--no-suggest"]).get("suggestions"), None);
    assert_eq!(registry.count("GET", "/tags/") + registry.count("GET", "ltsc2019"), 0);
}

#[test]
fn neither_a_name_nor_an_index_entry_is_taken_at_its_word() {
    let registry = Registry::with(&Image::of(LTSC2022));
    registry.put("app:v1-ltsc2019", &Image::of(LTSC2025));
    registry.put("app:v1-1809", &Image::index([Image::of(V1903).labelled(LTSC2019)]));
    registry.put("app:v1-nanoserver-1809", &Image::helm_chart());
    registry.put("app:v1-windowsservercore-ltsc2019", &Image::without_entry_versions(&[LTSC2022, LTSC2019]));
    assert_eq!(Sandbox::new().check(&registry.name("app:v1"), "ltsc2019", &[])["suggestions"], json!([]));
    assert_eq!(registry.count("GET", "manifests/v1-"), 4);
}

#[test]
fn a_maintained_neighbour_beats_a_frozen_tag_and_a_revision_keeps_its_month() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let name = registry.put("app:4.8", &built(LTSC2019, CURRENT, ""));
    registry.put("app:4.8-ltsc2022", &built(LTSC2022, FROZEN, ""));
    registry.put("app:4.8.1-ltsc2022", &built(LTSC2022, CURRENT, ""));
    assert_eq!(suggested(&sandbox.check(&name, "ltsc2022", &[])), ["4.8.1-ltsc2022", "4.8-ltsc2022"]);

    for month in 1..=12 {
        for build in [20348, 26100] {
            let version = format!("10.0.{build}.{}", month * 100);
            registry.put(&format!("base:{version}"), &built(&version, &format!("2026-{month:02}-10T00:00:00Z"), ""));
        }
    }
    let result = sandbox.check(&registry.name("base:10.0.26100.400"), "ltsc2022", &[]);
    assert_eq!(suggested(&result)[0], "10.0.20348.400");
}

/// Serves `tags` in pages of `page_size`, whatever size is asked for.
fn paged(tags: Vec<String>, page_size: usize) -> impl Fn(&Seen) -> Act {
    move |seen| {
        if !seen.is("GET", "/tags/list") {
            return Act::Normally;
        }
        let rest: Vec<&String> = tags.iter().filter(|tag| tag.as_str() > seen.field("last")).collect();
        let page = &rest[..rest.len().min(page_size)];
        let mut headers = Vec::new();
        if rest.len() > page_size {
            headers.push(("link", format!("</v2/app/tags/list?last={}>; rel=\"next\"", page[page_size - 1])));
        }
        Act::Reply(Reply(200, headers, json!({"tags": page}).to_string().into()))
    }
}

#[test]
fn five_thousand_tags_cost_at_most_25_more_requests() {
    for (page_size, has_a_cure) in [(10_000, true), (1000, true), (50, true), (1000, false), (50, false)] {
        let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2022)));
        let mut tags: Vec<String> = (0..5000).map(|number| format!("v1.{number}-ltsc2019")).collect();
        tags[0] = "v1-ltsc2019".into();
        let liar = Image::index([Image::of(LTSC2025).labelled(LTSC2019)]);
        for tag in &tags {
            registry.put(&format!("app:{tag}"), &liar);
        }
        if has_a_cure {
            registry.put("app:v1-ltsc2019", &Image::index_of(&[LTSC2022, LTSC2019]));
        }
        tags.sort();
        registry.script(paged(tags, page_size));

        sandbox.check(&registry.name("app:v1"), "ltsc2019", &["--no-suggest"]);
        let plain = std::mem::take(&mut registry.state().seen).len();
        let result = sandbox.check(&registry.name("app:v1"), "ltsc2019", &[]);
        assert_eq!(suggested(&result).len(), usize::from(has_a_cure), "{page_size}");
        let more = registry.state().seen.len() - plain;
        assert!(more <= 25, "{more} more requests with pages of {page_size}");
    }
}

#[test]
fn a_search_that_fails_changes_nothing_else() {
    let (sandbox, registry, name) = with_a_1903_sample();
    let plain = sandbox.check(&name, "ltsc2019", &["--no-suggest"]);
    let odd_list = Act::json(json!({"tags": ["../../other/manifests/aspnetapp-1809", "aspnetapp-1809?\u{1b}", 7]}));
    for act in [Act::status(500), Act::status(429), Act::status(401), Act::Corrupt, Act::Endless, odd_list] {
        let is_extra = |seen: &Seen| seen.path.contains("/tags/") || seen.path.contains("aspnetapp-");
        registry.script(move |seen| if is_extra(seen) { act.clone() } else { Act::Normally });
        let mut result = sandbox.check(&name, "ltsc2019", &[]);
        assert_eq!(result.as_object_mut().unwrap().shift_remove("suggestions"), Some(json!([])));
        assert_eq!(result, plain);
    }
}

#[test]
fn push_the_audit_and_an_upgrade_suggest_too() {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let (name, cure) = (registry.name("app:v1"), registry.put("app:v1-ltsc2022", &Image::of(LTSC2022)));
    sandbox.imgcompat(&["push", &name, &registry.name("prod:v1"), "--host", "ltsc2022"]).exits(1).says(&[&cure]);

    let pod = |pod: &str| json!({"kind": "Pod", "metadata": {"name": pod}, "spec": {"containers": [{"image": name}]}});
    sandbox.write("pods.json", json!([pod("a"), pod("b")]).to_string());
    for hosts in [&["--host", "ltsc2022"][..], &["--host", "ltsc2019", "--upgrade", "ltsc2019=ltsc2022"]] {
        registry.state().seen.clear();
        let output = sandbox.imgcompat(&[&["check", "-f", "pods.json", "--format", "json"], hosts].concat()).json();
        assert_eq!([0, 1].map(|index| suggested(&output["results"][index])), [["v1-ltsc2022"]; 2]);
        assert_eq!(registry.count("GET", "/tags/list"), 1);
    }
}

#[test]
fn a_rebuild_names_the_base_where_the_image_tells() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let help = |tag: &str, image: &Image| {
        sandbox.check(&sandbox.layout(tag, image), "ltsc2019", &[])["findings"][0]["help"].to_string()
    };
    let foreign = Layer::opaque("base").foreign("https://mcr.example/v2/windows/nanoserver/blobs/sha256:1");
    let on_nano = Image::build(LTSC2022, std::slice::from_ref(&foreign), json!({}));
    assert_has(&help("nano", &on_nano), &["`FROM mcr.microsoft.com/windows/nanoserver:1809`"]);

    let cure = registry.put("aspnet:8.0-nanoserver-1809", &Image::of(LTSC2019));
    let labels = json!({"org.opencontainers.image.base.name": registry.name("aspnet:8.0-nanoserver-ltsc2022")});
    let labelled = help("labelled", &Image::build(LTSC2022, &[foreign], json!({"Labels": labels})));
    assert!(labelled.contains(&format!("`FROM {cure}`")) && !labelled.contains("mcr."), "{labelled}");
}
