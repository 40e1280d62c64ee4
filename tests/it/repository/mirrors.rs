//! Registries that are reached through a company's own.

use super::Repository;
use crate::support::images::*;
use crate::support::registry::{Auth, Registry, basic};

#[test]
fn every_reader_tries_the_mirrors_first_and_a_login_goes_only_to_its_own_host() {
    let (repository, company, empty) = (Repository::new(), Registry::start(), Registry::start());
    company.state().auth = Auth::Basic;
    company.put("mcr/windows/core:ltsc2022", &Image::of(LTSC2022));
    company.put("mcr/windows/core:ltsc2019", &Image::of(LTSC2019));
    company.make_private("mcr/windows/core", "staff", "password");
    let mirrors = format!("mirrors = ['{}', '{}/mcr']\n", empty.address, company.address);
    repository.write("imgcompat.toml", &format!("[registries.'REGISTRY']\n{mirrors}"));
    let login = |user| serde_json::json!({"auth": basic(user, "password").trim_start_matches("Basic ")});
    let logins =
        serde_json::json!({"auths": {&company.address: login("staff"), &repository.registry.address: login("own")}});
    repository.write(".docker/config.json", &logins.to_string());

    let name = repository.registry.name("windows/core:ltsc2022");
    let cure = repository.registry.name("windows/core:ltsc2019");
    repository.check(&format!("{name} --host ltsc2019")).exits(1).says(&[&name, &cure]).never_says(&company.address);
    repository.check(&format!("{name} --host ltsc2022 --deep")).succeeds();
    repository.sandbox.imgcompat(&["inspect", &name]).succeeds();
    repository.sandbox.imgcompat(&["push", &name, "oci:out:v1", "--host", "ltsc2022"]).succeeds();
    assert_eq!(repository.registry.count("GET", ""), 0);
    assert!(empty.state().seen.iter().all(|seen| seen.header("authorization").is_empty()));
    assert!(company.state().seen.iter().all(|seen| seen.header("authorization") != basic("own", "password")));

    // What no mirror has comes from the registry itself. So does what is to be written there.
    repository.check("REGISTRY/tools --host linux/amd64").succeeds();
    company.put("mcr/tools:latest", &Image::of(LTSC2019));
    repository
        .sandbox
        .imgcompat(&[
            "push",
            &repository.registry.name("tools"),
            &repository.registry.name("copy:v1"),
            "--host",
            "linux/amd64",
        ])
        .succeeds();
    assert_eq!((repository.registry.tags("copy").len(), company.count("PUT", "")), (1, 0));
    repository.check("REGISTRY/absent --host ltsc2022").exits(2).says(&[&company.address]);
}

#[test]
fn a_baseline_is_missing_only_if_the_registry_itself_says_so() {
    let (repository, company) = (Repository::new(), Registry::start());
    company.put("web:v2", &Image::of(LTSC2022));
    repository.write("imgcompat.toml", &format!("[registries.'REGISTRY']\nmirrors = ['{}']", company.address));
    let check =
        || repository.check("REGISTRY/web:v2 --host ltsc2022 --baseline REGISTRY/web:v1 --allow-missing-baseline");
    check().succeeds();
    repository.registry.stop();
    check().exits(2).says(&["gave no answer"]);
}

#[test]
fn an_upstream_keeps_the_prefix_after_its_api_path() {
    let (repository, image) = (Repository::new(), Image::of(LTSC2022));
    repository.registry.state().auth = Auth::Bearer;
    repository.registry.put("cache/mcr/windows:v1", &image);
    let mirror =
        repository.sandbox.serve(&["--upstream", &format!("mcr.test={}/v2/cache/mcr", repository.registry.url())]);
    mirror.get("windows/manifests/v1?ns=mcr.test").send().assert_is(&image.bytes);
    mirror
        .get(&format!("windows/blobs/{}?ns=mcr.test", image.blobs[1].digest()))
        .send()
        .assert_is(&image.blobs[1].bytes);
    assert_eq!(mirror.get("windows/tags/list").send().json(), serde_json::json!({"name": "windows", "tags": ["v1"]}));
}
