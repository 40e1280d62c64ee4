//! Clients that stall hold no more than the budget, and keep nobody else out. The benchmark measures the memory.

#![cfg(target_os = "linux")]

use std::net::TcpStream;

use crate::mirror::cache::{MIB, stocked};
use crate::support::binary::{BINARY, Mirror};
use crate::support::eventually;
use crate::support::http::get;
use crate::support::registry::{Act, Gate};
use crate::support::stalling::{Client, Protocol, STREAMS, Stalling};
use crate::support::tls::mirror_settings;

const PATIENT: &str = "serve.idle-timeout = '1h'\n";

fn stall(mirror: &Mirror, protocol: Protocol, path: &str, count: usize) -> Vec<Client> {
    Stalling { address: &mirror.address, certificate: None, protocol, method: "GET", paths: &[path.to_owned()] }
        .start(count)
}

fn answered(mirror: &Mirror, status: u16) -> u64 {
    mirror.metric(&format!(r#"requests_total{{kind="blob",status="{status}"}}"#))
}

#[test]
fn streams_count_against_the_open_files_and_the_stalled_make_room() {
    let (sandbox, upstream, layer, path) = stocked(8 * MIB);
    sandbox.write("imgcompat.toml", PATIENT);
    let limited = ["-c", r#"ulimit -n 256; exec "$0" "$@""#, BINARY, "serve", "--upstream", &upstream.url()];
    let mirror = sandbox.start_mirror(sandbox.command("sh", &limited));
    mirror.get(&path).send();

    let _stalled = stall(&mirror, Protocol::Http2(STREAMS), &path, 20);
    eventually("some are served", || answered(&mirror, 200) > u64::from(STREAMS));
    assert_eq!(get(mirror.url() + "/readyz").status(), 200);
    eventually("a client that reads is served", || mirror.get(&path).send().body == layer.bytes);
    assert!(!mirror.daemon.log().contains("Too many open files"));
}

#[test]
fn layers_that_are_passed_through_are_bounded_and_the_stalled_make_room() {
    let (sandbox, upstream, layer, path) = stocked(16 * MIB);
    sandbox.write("imgcompat.toml", PATIENT);
    let mirror = sandbox.mirror(&upstream, &["--cache-size", "1MiB"]);
    // Clients that wait for the upstream have not stalled, so none is hung up on, and the rest are refused.
    let gate = Gate::closed();
    upstream.script(Act::PauseAfter(1000, gate.clone()).on("GET", &path));
    let _stalled = stall(&mirror, Protocol::Http2(STREAMS), &path, 32);
    eventually("the budget is spent", || answered(&mirror, 503) > 0);
    assert!(answered(&mirror, 200) < 400, "{}", answered(&mirror, 200));

    gate.open();
    eventually("a client that reads is served", || mirror.get(&path).send().body == layer.bytes);
}

#[test]
fn at_the_limit_of_connections_a_stalled_client_makes_room_and_one_that_waits_for_us_does_not() {
    let (sandbox, upstream, layer, path) = stocked(8 * MIB);
    sandbox.write("imgcompat.toml", format!("{PATIENT}serve.max-connections = 1\nserve.stall-timeout = '1h'"));
    let (mirror, gate) = (sandbox.mirror(&upstream, &[]), Gate::closed());
    upstream.script(Act::PauseAfter(1000, gate.clone()).on("GET", &path));
    let _seated = stall(&mirror, Protocol::Http1, &path, 1);
    eventually("it waits for the upstream", || answered(&mirror, 200) == 1);
    assert_eq!(get(mirror.url() + "/readyz").status(), 503);

    gate.open();
    eventually("the mirror is ready", || get(mirror.url() + "/readyz").status() == 200);
    eventually("a client that reads is served", || mirror.get(&path).send().body == layer.bytes);
}

#[test]
fn a_stopping_mirror_does_not_wait_for_a_handshake() {
    let (sandbox, upstream, ..) = stocked(1);
    sandbox.write("imgcompat.toml", format!("{PATIENT}{}serve.drain-timeout = '1h'", mirror_settings(&sandbox)));
    let mut mirror = sandbox.mirror(&upstream, &[]);
    let [_silent, mut halfway] = [(); 2].map(|()| TcpStream::connect(&mirror.address).unwrap());
    std::io::Write::write_all(&mut halfway, b"\x16\x03\x01").unwrap();
    eventually("both are accepted", || mirror.metric("connections") == 3);
    mirror.daemon.terminate();
    eventually("the mirror ends", || TcpStream::connect(&mirror.admin).is_err());
    assert!(mirror.daemon.wait().success());
}
