//! Which certificates a registry may have.

use crate::support::binary::{Run, Sandbox};
use crate::support::images::*;
use crate::support::registry::Registry;
use crate::support::tls::TlsFront;

pub fn registry_over_tls(name: &str) -> TlsFront {
    TlsFront::start(&Registry::with(&Image::of(LTSC2019)).address, name)
}

pub fn check(sandbox: &Sandbox, front: &TlsFront, flags: &[&str]) -> Run {
    sandbox.imgcompat(&[&["check", &format!("{}/app:v1", front.address), "--host", "ltsc2019"], flags].concat())
}

#[test]
fn a_private_ca_is_trusted_by_flag_or_by_ssl_cert_file_and_not_otherwise() {
    let (mut sandbox, front) = (Sandbox::new(), registry_over_tls("127.0.0.1"));
    let authority = sandbox.write("ca.crt", &front.authority);
    check(&sandbox, &front, &[]).exits(2);
    check(&sandbox, &front, &["--ca-file", &authority]).succeeds();
    check(&sandbox, &registry_over_tls("127.0.0.1"), &["--ca-file", &authority]).exits(2);
    sandbox.set("SSL_CERT_FILE", &authority);
    check(&sandbox, &front, &[]).succeeds();
}

#[test]
fn a_trusted_ca_does_not_excuse_the_wrong_name() {
    let (sandbox, front) = (Sandbox::new(), registry_over_tls("other.test"));
    check(&sandbox, &front, &["--ca-file", &sandbox.write("ca.crt", &front.authority)]).exits(2).says(&["other.test"]);
}
