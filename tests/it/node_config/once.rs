//! `node-config` run once.

use serde_json::json;

use super::files::{PROVIDERS, hosts_in, tree, write_mergeable};
use crate::support::binary::{NOWHERE, Run, Sandbox};

fn in_certs_d(sandbox: &Sandbox, flags: &[&str]) -> Run {
    sandbox.imgcompat(&[&["node-config", "--out-dir", "certs.d"], flags].concat())
}

#[test]
fn it_writes_what_every_containerd_parses() {
    let sandbox = Sandbox::new();
    let arguments = [
        "node-config",
        "--mirror",
        "192.0.2.1:5000",
        "--host",
        "ltsc2022",
        "--ca",
        r"C:\certs\ca.crt",
        "--upstream",
        "reg.test:5000,*.azurecr.io",
    ];
    sandbox.imgcompat(&arguments).succeeds().says(&[
        r"C:\ProgramData\containerd\certs.d\reg.test_5000_\hosts.toml",
        "_default",
        "registry-mirrors",
    ]);
    // With no host, the node is taken to be of this machine's kind.
    let folder = if cfg!(windows) { r"containerd\certs.d\docker.io" } else { "/etc/containerd/certs.d/docker.io" };
    sandbox
        .imgcompat(&["node-config", "--mirror", "http://192.0.2.1"])
        .says(&[folder, r#"location = "192.0.2.1/quay.io""#]);

    let written = |flags: &[&str]| {
        sandbox.imgcompat(&[&arguments[..], &["--out-dir", "certs.d"], flags].concat()).succeeds();
        toml::from_str::<serde_json::Value>(&sandbox.read("certs.d/reg.test_5000_/hosts.toml")).unwrap()
    };
    let entry = json!({"capabilities": ["pull", "resolve"], "dial_timeout": "2s", "ca": r"C:\certs\ca.crt", "header": {"X-Imgcompat-Host": "windows/amd64:10.0.20348"}});
    assert_eq!(written(&[]), json!({"host": {"https://192.0.2.1:5000": entry}}));
    let sole = written(&["--no-fallback"]);
    assert_eq!((&sole["server"], &sole["host"]), (&json!("https://192.0.2.1:5000"), &json!({})));
}

#[test]
fn a_second_run_replaces_the_first_and_remove_undoes_both() {
    let sandbox = Sandbox::new();
    let registries = write_mergeable(&sandbox) + ",quay.io";
    let before = tree(sandbox.path("certs.d"));
    sandbox.write("ca.pem", "-----BEGIN CERTIFICATE-----\n");
    in_certs_d(&sandbox, &["--mirror", "192.0.2.1", "--upstream", &registries, "--copy-ca", "ca.pem"]).succeeds();
    in_certs_d(&sandbox, &["--mirror", "192.0.2.2", "--upstream", &registries]).succeeds();
    assert_eq!(hosts_in(&sandbox.read("certs.d/docker.io/hosts.toml")), ["https://192.0.2.2", "https://hub.test"]);

    in_certs_d(&sandbox, &["--remove", "--upstream", "docker.io"]).succeeds().says(&["docker.io"]);
    assert_eq!(sandbox.read("certs.d/docker.io/hosts.toml"), PROVIDERS);
    assert_eq!(hosts_in(&sandbox.read("certs.d/quay.io/hosts.toml")), ["https://192.0.2.2"]);
    in_certs_d(&sandbox, &["--remove"]).succeeds();
    assert_eq!(tree(sandbox.path("certs.d")), before);
    in_certs_d(&sandbox, &["--remove"]).succeeds().says(&["nothing to take out"]);
}

#[test]
fn no_file_is_written_if_one_cannot_be_merged() {
    let sandbox = Sandbox::new();
    sandbox.write("certs.d/docker.io/hosts.toml", PROVIDERS);
    sandbox.write("certs.d/ghcr.io/hosts.toml", "[host.");
    let before = tree(sandbox.path("certs.d"));
    let run = |flags: &[&str]| in_certs_d(&sandbox, &[&["--mirror", "192.0.2.1"], flags].concat());

    run(&["--upstream", "quay.io,ghcr.io"]).exits(2).says(&["line 1 is not valid TOML", "--force"]);
    run(&["--upstream", "quay.io,docker.io", "--no-fallback"]).exits(2).says(&["--no-fallback", "--force"]);
    run(&["--watch", "--no-fallback"]).exits(2).says(&["cannot be used with"]);
    run(&["--node", "two words"]).exits(2).says(&["kubectl get nodes"]);
    run(&["--host", "ltsc2019,ltsc2022"]).exits(2).says(&["one kind of node at a time"]);
    sandbox.write("ca.der", b"\x30\x82\x03");
    run(&["--upstream", "quay.io", "--copy-ca", "ca.der"]).exits(2).says(&["ca.der holds no PEM certificate"]);
    assert_eq!(tree(sandbox.path("certs.d")), before);

    run(&["--no-fallback", "--force"]).succeeds();
    assert!(!sandbox.read("certs.d/docker.io/hosts.toml").contains("hub.test"));
    run(&["--remove"]).succeeds();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

#[test]
fn a_file_that_our_table_would_spoil_or_that_could_not_be_given_back_is_left_alone() {
    let sandbox = Sandbox::new();
    let run = || in_certs_d(&sandbox, &["--mirror", "192.0.2.1", "--upstream", "docker.io"]);
    for (content, why) in [
        ("[[host]]\n".into(), "clashes"),
        ("[host.'https://192.0.2.1']\n[host.'https://192.0.2.1/v2']\n".into(), "clashes"),
        ("#".repeat(1 << 20), "would be over the limit of 1 MiB"),
        ("#".repeat(2 << 20), "is over the limit of 1 MiB"),
    ] {
        sandbox.write("certs.d/docker.io/hosts.toml", &content);
        run().exits(2).says(&[why]);
        assert!(sandbox.read("certs.d/docker.io/hosts.toml") == content, "{why}");
    }

    #[cfg(unix)]
    {
        std::fs::remove_file(sandbox.path("certs.d/docker.io/hosts.toml")).unwrap();
        sandbox.run("mkfifo", &["certs.d/docker.io/hosts.toml"]).succeeds();
        run().exits(2).says(&["not a regular file"]);
    }
}

#[test]
#[cfg(unix)]
fn a_private_file_stays_private_and_a_link_comes_back_as_a_link() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let sandbox = Sandbox::new();
    let private = sandbox.write("certs.d/docker.io/hosts.toml", PROVIDERS);
    std::fs::set_permissions(&private, std::fs::Permissions::from_mode(0o600)).unwrap();
    let link = sandbox.path("certs.d/quay.io/hosts.toml");
    std::fs::create_dir(sandbox.path("certs.d/quay.io")).unwrap();
    symlink(sandbox.write("shared.toml", PROVIDERS), &link).unwrap();
    let modified = || std::fs::metadata(&private).unwrap().modified().unwrap();
    let before = modified();

    in_certs_d(&sandbox, &["--mirror", "192.0.2.1"]).succeeds();
    assert_eq!(std::fs::metadata(&private).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(sandbox.read("shared.toml"), PROVIDERS);
    in_certs_d(&sandbox, &["--remove"]).succeeds();
    assert!(std::path::Path::new(&link).is_symlink());
    assert_eq!(modified(), before);
}

#[test]
fn check_says_why_pulls_go_around_the_mirror() {
    let sandbox = Sandbox::new();
    let mirror = sandbox.serve(&["--upstream", NOWHERE]);
    sandbox.imgcompat(&["node-config", "--check", "--mirror", NOWHERE]).exits(1).says(&["pulls go around"]);
    sandbox.imgcompat(&["node-config", "--check", "--mirror", &mirror.url()]).succeeds().says(&["is ready"]);

    in_certs_d(&sandbox, &["--mirror", &mirror.url(), "--check"]).exits(1).says(&["hosts.toml is not up to date"]);
    in_certs_d(&sandbox, &["--mirror", &mirror.url()]).succeeds();
    in_certs_d(&sandbox, &["--mirror", &mirror.url(), "--check"]).succeeds();
}
