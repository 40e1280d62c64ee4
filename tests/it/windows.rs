//! What is particular to Windows: its paths, its programs and its folders.

use serde_json::json;

use crate::logins::certificates::{check, registry_over_tls};
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Auth, Registry};

#[test]
fn a_release_runs_with_windows_paths_and_a_cmd_helper() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    registry.state().auth = Auth::Bearer;
    registry.make_private("web", "a", "secret");
    sandbox.install_printing("docker-credential-own", r#"{"Username": "a", "Secret": "secret"}"#);
    sandbox.write(".docker/config.json", json!({"credHelpers": {&registry.address: "own"}}).to_string());
    for (name, platform) in [("2019", LTSC2019), ("2022", LTSC2022)] {
        Image::of(platform).write_layout(sandbox.path(&format!("my builds/{name}")).as_ref(), "v1");
    }
    let absolute = format!("oci:{}:v1", sandbox.path("my builds/2019"));
    assert!(absolute.contains(r":\"), "{absolute}");
    let run =
        |arguments: &[&str]| sandbox.imgcompat(&[arguments, &["--host", "ltsc2019,ltsc2022", "--strict"]].concat());

    run(&["check", &absolute]).exits(1);
    run(&["assemble", &absolute, r"oci:my builds\2022:v1", "--to", r"oci:out\web:v1"]).succeeds();
    let report = format!("junit={}", sandbox.path("reports/push.xml"));
    run(&["push", r"oci:.\out\web:v1", &registry.name("web:v1"), "--digest-file", r"out\digest", "--report", &report])
        .succeeds();
    assert_eq!(registry.digest_of("web", "v1"), Some(sandbox.read("out/digest")));
    assert!(sandbox.read("reports/push.xml").contains("Pushed"));
    run(&["assemble", r"my builds\20*", "--to", &registry.name("web:v2")]).succeeds();
    assert_eq!(registry.digest_of("web", "v2"), registry.digest_of("web", "v1"));
    run(&["check", &registry.name("web:v2"), "--deep"]).succeeds();
}

#[test]
fn a_verbatim_path_is_not_split_at_its_drive() {
    let sandbox = Sandbox::new();
    let source = sandbox.layout("v1", &Image::of(LTSC2019));
    let destination = format!(r"oci:\\?\{}:v1", sandbox.path("new"));
    sandbox.imgcompat(&["push", &source, &destination, "--host", "ltsc2019"]).succeeds();
    for name in [&destination, "oci:new:v1"] {
        sandbox.imgcompat(&["check", name, "--host", "ltsc2019"]).succeeds();
    }
}

#[test]
fn docker_may_be_a_cmd_file() {
    let sandbox = Sandbox::new();
    let inspected = json!([{"Id": "sha256:1", "Os": "windows", "Architecture": "amd64", "OsVersion": LTSC2019}]);
    sandbox.install_printing("docker", &inspected.to_string());
    sandbox.imgcompat(&["check", "docker-daemon:web:v1", "--host", "ltsc2019"]).succeeds();
}

#[test]
fn authorities_come_from_dockers_own_folders() {
    let front = registry_over_tls("127.0.0.1");
    for folder in ["ProgramData/docker/certs.d", ".docker/certs.d"] {
        let sandbox = Sandbox::new();
        check(&sandbox, &front, &[]).exits(2);
        sandbox.write(&format!("{folder}/{}/ca.crt", front.address.replace(':', "")), &front.authority);
        check(&sandbox, &front, &[]).succeeds();
    }
}

#[test]
fn the_folder_of_an_ipv6_upstream_has_no_colons() {
    let sandbox = Sandbox::new();
    let arguments = ["node-config", "--mirror", "192.0.2.1", "--upstream", "[fd00::1]:5000", "--out-dir", "certs.d"];
    sandbox.imgcompat(&arguments).succeeds();
    assert!(sandbox.read("certs.d/[fd001]_5000_/hosts.toml").contains("192.0.2.1"));
}
