//! Other programs and people change the same files.

use super::files::{PROVIDERS, hosts_in, parsed, tree};
use crate::support::binary::Sandbox;

const MIRROR: &str = "https://192.0.2.1";
const FILE: &str = "certs.d/docker.io/hosts.toml";

fn put_in(sandbox: &Sandbox, flags: &[&str]) {
    let common = ["node-config", "--out-dir=certs.d", "--mirror", MIRROR, "--upstream=docker.io", "--node=a"];
    sandbox.imgcompat(&[&common, flags].concat()).succeeds();
}

fn take_out(sandbox: &Sandbox) {
    sandbox.imgcompat(&["node-config", "--out-dir=certs.d", "--remove"]).succeeds();
}

#[test]
fn a_comment_after_our_lines_costs_no_original_certificate_or_host() {
    let append = |sandbox: &Sandbox| sandbox.write(FILE, sandbox.read(FILE) + "# Checked\n");
    let sandbox = Sandbox::new();
    sandbox.write(FILE, PROVIDERS);
    put_in(&sandbox, &["--force"]);
    append(&sandbox);
    put_in(&sandbox, &["--force"]);
    take_out(&sandbox);
    assert_eq!(sandbox.read(FILE), format!("{PROVIDERS}# Checked\n"));

    for (other, content, kept) in
        [("docker.io/ca.crt", "PEM", "ca.crt"), ("_default/hosts.toml", PROVIDERS, "hub.test")]
    {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("certs.d/{other}"), content);
        put_in(&sandbox, &[]);
        append(&sandbox);
        put_in(&sandbox, &[]);
        crate::support::assert_has(&sandbox.read(FILE), &[MIRROR, kept, "# Checked"]);
    }
}

#[test]
fn our_entry_is_known_without_its_comments() {
    for original in [Some(PROVIDERS), None] {
        for is_run_again in [false, true] {
            let sandbox = Sandbox::new();
            original.map(|text| sandbox.write(FILE, text));
            put_in(&sandbox, &[]);
            let written = sandbox.read(FILE);
            let lines = written.lines().filter(|line| !line.starts_with('#'));
            sandbox.write(FILE, String::from_iter(lines.map(|line| format!("  {}\n", line.replace('"', "'")))));
            if is_run_again {
                put_in(&sandbox, &[]);
                assert_eq!(hosts_in(&sandbox.read(FILE)), hosts_in(&written));
            }
            take_out(&sandbox);
            match original {
                Some(text) => assert_eq!(parsed(&sandbox.read(FILE)), parsed(text)),
                None => assert_eq!(tree(sandbox.path("certs.d")), [].into()),
            }
        }
    }
}

#[test]
fn an_entry_that_has_lost_its_last_comment_is_mended() {
    let sandbox = Sandbox::new();
    sandbox.write(FILE, PROVIDERS);
    put_in(&sandbox, &[]);
    sandbox.write(FILE, sandbox.read(FILE).replace("# END imgcompat\n", ""));
    put_in(&sandbox, &[]);
    assert_eq!(hosts_in(&sandbox.read(FILE)), [MIRROR, "https://hub.test"]);
    take_out(&sandbox);
    assert_eq!(parsed(&sandbox.read(FILE)), parsed(PROVIDERS));
}

#[test]
#[cfg(unix)]
fn every_copy_of_a_password_is_as_private_as_its_source() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    let source =
        sandbox.write("certs.d/_default/hosts.toml", "[host.'https://a.test'.header]\nAuthorization = 'hunter2'");
    std::fs::set_permissions(source, std::fs::Permissions::from_mode(0o600)).unwrap();
    put_in(&sandbox, &["--upstream=quay.io,*.azurecr.io"]);
    let mut copies = crate::support::binary::files_in(sandbox.path("certs.d"));
    copies.retain(|file| std::fs::read_to_string(file).unwrap().contains("hunter2"));
    assert!(copies.len() >= 3);
    for copy in copies {
        assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{}", copy.display());
    }
}
