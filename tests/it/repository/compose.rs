//! Compose projects of several files. `real::compose` holds the merging itself to Compose's.

use super::{BY_RELEASE, Repository};

fn web(fields: &str) -> String {
    format!("services:\n  web:\n    {}\n", fields.replace('\n', "\n    "))
}

#[test]
fn a_finding_is_at_the_file_and_the_line_that_set_the_value() {
    let repository = Repository::new();
    repository.write("compose.yaml", &web("image: REGISTRY/tools"));
    repository.write("compose.override.yaml", &web("ports: ['80:80']\nimage: REGISTRY/base:ltsc2022"));
    for files in ["", "-f .", "-f compose.yaml", "-f compose.yaml -f compose.override.yaml"] {
        let results = repository.results(&format!("{files} --host ltsc2019"));
        assert_eq!(results, ["compose.override.yaml:4 base:ltsc2022 17763 incompatible"], "{files}");
    }
    let reversed = repository.results("-f compose.override.yaml -f compose.yaml --host linux/amd64");
    assert_eq!(reversed, ["compose.yaml:3 tools amd64 compatible"]);

    repository.write("compose.prod.yaml", &web("platform: linux/arm64"));
    let results = repository.results("-f compose.yaml -f compose.prod.yaml --host linux/amd64");
    assert_eq!(results, ["compose.prod.yaml:3 tools amd64 incompatible"]);
    assert_eq!(repository.results("--host ltsc2022,linux/arm64")[0], "compose.yaml:3 tools arm64 compatible");

    repository.write("other/compose.yaml", &web("extends: {file: ../common.yaml, service: web}"));
    repository.write("common.yaml", &format!("x-a: &a\n  image: REGISTRY/both\n{}", web("<<: *a")));
    let results = repository.results("-f compose.yaml -f other/compose.yaml --host ltsc2022");
    assert_eq!(results[1], "common.yaml:2 both 20348 compatible");
}

#[test]
fn only_active_profiles_count() {
    let repository = Repository::new();
    let debug = "  debug:\n    image: REGISTRY/tools\n    profiles: [debug]\n";
    repository.write("compose.yaml", &(web("image: REGISTRY/both") + debug));
    repository.check("--host ltsc2022 --strict").succeeds().says(&["left out: debug"]);
    repository.check("--host ltsc2022 --profile debug").exits(1);
    repository.write("ci.env", "COMPOSE_PROFILES=a,debug\n").check("--host ltsc2022 --env-file ci.env").exits(1);
    repository.check("--host ltsc2022 --env-file absent.env").exits(2).says(&["absent.env"]);
}

#[test]
fn what_a_sibling_builds_is_followed() {
    let repository = Repository::new();
    let services = "services:\n  base:\n    image: shop-base\n    build: {context: base, args: [RELEASE]}\n  \
                    web:\n    build: web\n  job:\n    image: shop-base:latest\n  \
                    api:\n    build: {context: api, additional_contexts: {parent: 'service:base'}}\n";
    repository.write("compose.yaml", services).write("base/Dockerfile", BY_RELEASE);
    repository.write("web/Dockerfile", "FROM shop-base\n").write("api/Dockerfile", "FROM parent\n");
    repository.check("--host ltsc2022 --strict").succeeds();
    repository.check("--host ltsc2019").exits(1).says(&["set `RELEASE=ltsc2019` in .env"]).never_says("docker.io");
    repository.write(".env", "RELEASE=ltsc2019\n").check("--host ltsc2019 --strict").succeeds();

    repository.write("compose.yaml", &web("build: {context: web, platforms: [linux/amd64, linux/arm64]}"));
    repository.write("web/Dockerfile", "FROM REGISTRY/tools:amd64\n");
    let results = repository.results("-f compose.yaml");
    assert_eq!(
        results,
        ["web/Dockerfile:1 tools:amd64 amd64 compatible", "web/Dockerfile:1 tools:amd64 arm64 incompatible"]
    );
}

#[test]
fn one_wrong_variable_is_told_once() {
    let repository = Repository::new();
    let mut services = "services:\n".to_owned();
    for number in 0..10 {
        for (tag, version) in [("ltsc2019", "10.0.17763"), ("ltsc2022", "10.0.20348")] {
            let image = crate::support::images::Image::of(&format!("{version}.{}", 2000 + number));
            repository.registry.put(&format!("app{number}:v1-{tag}"), &image);
        }
        services += &format!("  app{number}:\n    image: REGISTRY/app{number}:v1-${{OS}}\n");
    }
    repository.write("compose.yaml", &services);
    for variables in ["", "OS=ltsc2022\n"] {
        let run = repository.write(".env", variables).check("-f compose.yaml --host ltsc2019").exits(1);
        assert_eq!((run.stdout.matches("error[").count(), run.stdout.matches("compose.yaml:").count()), (1, 10));
        assert!(run.stdout.lines().count() < 25, "{}", run.stdout);
    }
    repository.check("--host ltsc2019").says(&["set `OS=ltsc2019` in .env"]);
}

#[test]
fn a_circle_or_a_project_that_multiplies_is_refused() {
    let repository = Repository::new();
    let check = |text: &str| repository.write("compose.yaml", text).check("-f compose.yaml --host ltsc2019").exits(2);
    check(&web("extends: web")).says(&["the service web", "circle"]);
    check(&web("extends: absent")).says(&["absent, which is not there"]);
    check("include: [compose.yaml]\n").says(&["circle"]);
    let heirs: String = (0..900).map(|number| format!("  s{number}: {{extends: web}}\n")).collect();
    check(&(web(&format!("ports: [{}]", "1,".repeat(5000))) + &heirs)).says(&["limit of 1000000"]);
    repository.write("a/Dockerfile", "FROM b\n").write("b/Dockerfile", "FROM a\n");
    check("services:\n  a: {image: a, build: a}\n  b: {image: b, build: b}\n").says(&["circle"]);
}

#[test]
fn a_search_pairs_each_override_file_with_its_own_and_judges_a_complete_file_alone() {
    let repository = Repository::new();
    repository.write("compose.yaml", &web("build: .")).write("Dockerfile", "FROM REGISTRY/both\n");
    repository.write("compose.images.yaml", &web("image: REGISTRY/base:ltsc2019"));
    repository.write("compose.old.yaml", &web("image: REGISTRY/absent"));
    repository.write("compose.old.override.yaml", &web("image: REGISTRY/base:ltsc2022"));
    repository.write("parts/compose.override.yaml", &(web("ports: ['80:80']") + "  job: {image: $UNSET}\n"));
    assert_eq!(
        repository.results("--host ltsc2022"),
        [
            "compose.images.yaml:3 base:ltsc2019 20348 incompatible",
            "compose.old.override.yaml:3 base:ltsc2022 20348 compatible",
            "Dockerfile:1 both 20348 compatible"
        ]
    );
    repository.check("--host ltsc2022").says(&["parts/compose.override.yaml was not judged"]);
}
