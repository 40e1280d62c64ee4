//! All that a build needs, and advice that fits it.

use serde_json::json;

use super::{BY_RELEASE, Repository};
use crate::support::images::*;

#[test]
fn every_image_that_a_build_needs_is_looked_up() {
    let repository = Repository::new();
    let with =
        |first: &str, from: &str| format!("FROM {first} AS build\nFROM REGISTRY/tools\nCOPY --from={from} /a /a\n");
    let passes = "Dockerfile:2 tools arm64 compatible";
    for (text, other) in [
        (with("REGISTRY/absent", "build"), Some("Dockerfile:1 absent arm64 unknown")),
        (with("REGISTRY/absent", "REGISTRY/tools:gone"), Some("Dockerfile:3 tools:gone arm64 unknown")),
        (with("REGISTRY/tools:amd64", "0"), Some("Dockerfile:1 tools:amd64 arm64 incompatible")),
        (with("--platform=$BUILDPLATFORM REGISTRY/tools:amd64", "build"), None),
        (with("scratch", "build"), None),
    ] {
        let results = repository.write("Dockerfile", &text).results("-f Dockerfile --host linux/arm64");
        assert_eq!(results, Vec::from_iter([passes].into_iter().chain(other)), "{text}");
    }
    repository.write("Dockerfile", &with("base", "files"));
    repository.check("-f Dockerfile --host linux/arm64 --build-context files=../a --strict").succeeds();
    repository.write("Dockerfile", "FROM base\n");
    repository.check("-f Dockerfile --host linux/arm64 --build-context base=docker-image://REGISTRY/tools").succeeds();

    repository.write("Dockerfile", "FROM REGISTRY/base:ltsc2022\nFROM REGISTRY/base:ltsc2019\nCOPY --from=0 a a\n");
    repository
        .check("-f Dockerfile --host ltsc2019 --builder ltsc2019")
        .exits(1)
        .says(&["cannot pull", "Dockerfile:1"]);
    repository.check("-f Dockerfile --host ltsc2019 --strict").exits(1).says(&["depends-on-builder"]);
    repository.check("-f Dockerfile --host ltsc2019 --builder ltsc2022 --strict").succeeds();
}

#[test]
fn what_depends_on_the_builder_is_said() {
    let repository = Repository::new();
    let check = |text: &str, flags: &str| {
        repository.write("Dockerfile", text).check(&format!("-f Dockerfile --strict {flags}"))
    };
    check("FROM --platform=$BUILDPLATFORM REGISTRY/tools\n", "--host linux/arm64")
        .exits(1)
        .says(&["builder's platform"]);

    let cross =
        "FROM --platform=$BUILDPLATFORM REGISTRY/tools\nRUN make\nFROM REGISTRY/base:ltsc2022\nCOPY --from=0 a a\n";
    check(cross, "--host ltsc2022").succeeds().says(&["a Linux stage"]);
    check(cross, "--host ltsc2022 --builder linux/amd64").succeeds().says(&["a Linux stage"]);
    check(cross, "--host ltsc2022 --builder ltsc2022").exits(1);

    let on_linux = "--host ltsc2019 --builder linux/amd64";
    check("FROM REGISTRY/both\n", on_linux).exits(1).says(&["--platform 'windows(10.0.17763)/amd64'"]);
    check("FROM REGISTRY/both\n", &format!("{on_linux} --platform windows(10.0.17763)/amd64")).succeeds();
}

#[test]
fn each_cure_is_one_that_passes() {
    let repository = Repository::new();
    repository.registry.put("aspnet:8.0-nanoserver-1809", &Image::of(LTSC2019));
    repository.registry.put("aspnet:10.0-nanoserver-ltsc2022", &Image::of(LTSC2022));
    repository.registry.put("dotnet/framework/runtime:4.8.1-ltsc2022", &Image::of(LTSC2022));
    repository.registry.put("dotnet/framework/runtime:4.8-ltsc2019", &Image::of(LTSC2019));
    repository.registry.put("host-process:v1", &Image::of("windows"));
    let nested = "ARG OS=ltsc2019\nARG TAG=8.0-nanoserver-${OS}\nFROM REGISTRY/aspnet:$TAG\n";
    for (text, says, cure) in [
        (BY_RELEASE, "`--build-arg RELEASE=ltsc2019`", Some("--build-arg RELEASE=ltsc2019")),
        (nested, "`--build-arg OS=1809`", Some("--build-arg OS=1809")),
        ("FROM REGISTRY/base\n", "base:ltsc2019`", None),
        ("FROM REGISTRY/host-process:v1\n", "--host-process", Some("--host-process")),
        ("FROM scratch\n", "--allow not-judged", Some("--allow not-judged")),
        ("ARG END\nFROM REGISTRY/base:ltsc2019$END\n", "--build-arg END= ", Some("--build-arg END=")),
        ("FROM REGISTRY/dotnet/framework/runtime:4.8.1-ltsc2022\n", "That tag has another version", None),
        ("FROM REGISTRY/aspnet:10.0-nanoserver-ltsc2022\n", "No tag of this version", None),
    ] {
        let flags = "-f Dockerfile --host ltsc2019 --strict";
        repository.write("Dockerfile", text).check(flags).fails().says(&[says]);
        if let Some(cure) = cure {
            repository.check(&format!("{flags} {cure}")).succeeds();
        }
    }
    repository.write("Dockerfile", "FROM scratch\n");
    repository.check("-f Dockerfile --platform linux/amd64,linux/arm64 --strict").succeeds().says(&["1 passed"]);
}

#[test]
fn the_targets_of_bake_are_a_matrix() {
    let repository = Repository::new();
    repository.write("web/Dockerfile", BY_RELEASE).write("Dockerfile", "FROM tools\n");
    let windows =
        |release: &str| json!({"context": "web", "args": {"RELEASE": release}, "platforms": ["windows/amd64"]});
    let bake = |old: &str| {
        let linux =
            json!({"context": ".", "contexts": {"tools": "target:tools"}, "platforms": ["linux/amd64", "linux/arm64"]});
        let tools = json!({"context": ".", "dockerfile-inline": "FROM REGISTRY/tools\n", "platforms": ["linux/amd64"]});
        json!({"target": {"old": windows(old), "new": windows("ltsc2022"), "linux": linux, "tools": tools}}).to_string()
    };
    let flags = "-f bake.json --host ltsc2019,ltsc2022";
    assert_eq!(
        repository.write("bake.json", &bake("ltsc2019")).results(flags)[..4],
        [
            "web/Dockerfile:2 base:ltsc2019 17763 compatible",
            "web/Dockerfile:2 base:ltsc2022 20348 compatible",
            "bake.json:null tools amd64 compatible",
            "bake.json:null tools arm64 compatible"
        ]
    );
    repository.check(flags).succeeds();
    repository.write("bake.json", &bake("ltsc2022")).check(flags).exits(1).says(&["RELEASE=ltsc2019"]);
}
