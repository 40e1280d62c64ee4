//! Input that never ends or multiplies gets a refusal that names the limit, within a cap on memory and CPU time.

#![cfg(unix)]

use std::io::{Read, Write};

use serde_json::json;

use crate::support::assert_has;
use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::Item::File;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

/// 512 MiB of data, and 60 s of CPU for an unoptimised build. Going past either kills the process, which fails the test.
const CAPPED: &str = r#"ulimit -d 524288 2>/dev/null; ulimit -t 60; exec "$0" "$@""#;

#[track_caller]
fn assert_refused(sandbox: &Sandbox, input: &[&str], says: &str) {
    sandbox
        .run("sh", &[&["-c", CAPPED, BINARY, "check", "--host", "linux/amd64"], input].concat())
        .exits(2)
        .says(&[says]);
}

/// An index that lists `child` so many times, without holding so many copies of it.
fn repeated(child: Image, times: usize) -> Image {
    let json = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": vec![&child.entry; times]});
    Image::document(&json, vec![child], Vec::new())
}

#[test]
fn a_registry_cannot_make_a_check_endless() {
    let (sandbox, registry, leaf) = (Sandbox::new(), Registry::start(), Image::of("linux/amd64"));
    let mut huge_config = Layer::new(CONFIG, "{}");
    huge_config.descriptor["size"] = (1u64 << 40).into();
    registry.script(|seen| match seen.path.split('/').nth(2) {
        Some("endless") => Act::Endless,
        Some("loop") => Act::with_header(307, "location", &seen.path),
        _ => Act::Normally,
    });
    for (name, says) in [
        (registry.name("endless:v1"), "the manifest is over the limit of 4 MiB"),
        (registry.name("loop:v1"), "the limit of 10 times"),
        (registry.put("config:v1", &Image::manifest(huge_config, &[])), "over the limit of 16 MiB"),
        (registry.put("wide:v1", &repeated(leaf.clone(), 1025)), "over the limit of 1024"),
        (
            registry.put("deep:v1", &(0..9).fold(leaf.clone(), |child, _| repeated(child, 1))),
            "deeper than the limit of 8",
        ),
        (
            registry.put("fan:v1", &(0..7).fold(leaf.clone(), |child, _| repeated(child, 1000))),
            "the limit of 4096 entries",
        ),
    ] {
        assert_refused(&sandbox, &[&name], says);
    }
    assert_eq!(
        sandbox.check(&registry.put("eight:v1", &(0..8).fold(leaf, |child, _| repeated(child, 1))), "linux", &[])["exit"],
        0
    );
}

#[test]
fn an_archive_cannot_escape_or_explode() {
    let sandbox = Sandbox::new();
    let header = |kind: tar::EntryType, size: u64| {
        let mut header = tar::Header::new_gnu();
        header.set_path("big").unwrap();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        zstd::encode_all(&header.as_bytes()[..], 1).unwrap()
    };
    let zeros = zstd::encode_all(std::io::repeat(0).take(64 << 20), 1).unwrap().repeat(1024);
    let listing = json!([{"Config": "../../etc/passwd", "Layers": []}]).to_string();
    for (content, says) in [
        (tar(&[("../outside", File(b"x"))]), "leads outside the archive"),
        (tar(&[("manifest.json", File(listing.as_bytes()))]), "leads outside the archive"),
        (
            [header(tar::EntryType::GNULongName, 60 << 30), zeros.clone()].concat(),
            "a tar header is over the limit of 1 MiB",
        ),
        ([header(tar::EntryType::Regular, 60 << 30), zeros].concat(), "compression bomb"),
    ] {
        assert_refused(&sandbox, &[&sandbox.write("input.tar", content)], says);
    }
}

#[test]
fn a_workload_file_cannot_multiply_or_go_on_for_ever() {
    let sandbox = Sandbox::new();
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", ")));
    let aliases = sandbox.write("aliases.yaml", format!("a0: &a0 [x]\n{}", levels.collect::<String>()));
    let nested = sandbox.write("nested.yaml", "[".repeat(100_000));
    for file in [aliases, nested] {
        assert_refused(&sandbox, &["-f", &file], "the limit of 1,000,000 repeated nodes or 64 levels");
    }
    // Under 1 MiB each, and 20 GB written out: as a value, as a key, and through a merge.
    let long = "x".repeat(500_000);
    for (anchor, alias) in [(&*long, "*a"), (&long, "{*a : 1}"), (&format!("{{k: {long}}}"), "{<<: *a}")] {
        let repeats =
            sandbox.write("repeats.yaml", format!("a: &a {anchor}\nb: [{}]\n", vec![alias; 40_000].join(",")));
        for flag in ["-f", "--nodes"] {
            let input = if flag == "-f" { &[flag, &repeats][..] } else { &["oci:none", flag, &repeats] };
            assert_refused(&sandbox, input, "the limit of 32 MiB of repeated text");
        }
    }
    assert_refused(&sandbox, &["-f", "/dev/zero"], "over the limit of 256 MiB");
}

#[test]
fn a_file_of_data_cannot_fill_the_memory_with_small_values() {
    let sandbox = Sandbox::new();
    // Objects in a row are read by the JSON parser, which is the quick one in an unoptimised build.
    let zeros = "0,".repeat(1_000_000);
    for text in [format!("{{}}{{\"points\": [{zeros}0]}}"), format!("{{}}[{zeros}0]"), "[]".repeat(1_000_001)] {
        assert_refused(&sandbox, &["-f", &sandbox.write("data.json", text)], "the limit of 1,000,000 objects");
    }
}

#[test]
fn a_list_of_nodes_cannot_fill_the_memory() {
    let sandbox = Sandbox::new();
    let table = format!("NAME STATUS OS-IMAGE CONTAINER-RUNTIME\n{}", "a Ready Debian cri-o://1\n".repeat(2_000_000));
    let objects = r#"{"kind":"Node"}"#.repeat(200_001);
    for text in [table, objects] {
        assert_refused(&sandbox, &["oci:none", "--nodes", &sandbox.write("nodes", text)], "the limit of 200000 nodes");
    }
}

#[test]
fn a_definition_that_is_too_large_is_refused_whatever_its_name() {
    let sandbox = Sandbox::new();
    let task = r#"{"containerDefinitions": [{"name": "web", "image": "localhost/web:v1"}]}"#;
    for start in ["FROM localhost/web:v1", "services:\n  web: {image: localhost/web:v1}", task] {
        let file = sandbox.write("input", format!("{start}{}", "\n".repeat(4 << 20)));
        assert_refused(&sandbox, &["-f", &file], "over the limit of 4 MiB");
    }
}

#[test]
fn a_dockerfile_or_a_compose_file_cannot_multiply() {
    let sandbox = Sandbox::new();
    let numbered = |count, line: &str| String::from_iter((0..count).map(|n: u32| line.replace('#', &n.to_string())));
    let built = "services: {web: {build: .}}";
    for (name, text, says) in [
        ("Dockerfile", numbered(1001, "FROM scratch\n"), "the limit of 1000 stages"),
        ("Dockerfile", numbered(1001, "ARG A#=$A\n") + "FROM scratch", "the limit of 1000 uses of variables"),
        ("Dockerfile", "\n".repeat(5 << 20), "over the limit of 4 MiB"),
        ("compose.yaml", built.to_owned(), "Dockerfile is over the limit of 4 MiB"),
        ("compose.yaml", "\n".repeat(5 << 20), "over the limit of 4 MiB"),
        ("compose.yaml", format!("services:\n{}", numbered(1001, "  s#: {}\n")), "the limit of 1000 services"),
        ("task.json", json!({"containerDefinitions": vec![json!({}); 1001]}).to_string(), "1000 containers"),
    ] {
        assert_refused(&sandbox, &["-f", &sandbox.write(name, text)], says);
    }
    sandbox.write(".env", numbered(10_001, "A#=$A\n"));
    assert_refused(&sandbox, &["-f", &sandbox.write("compose.yaml", built)], "10000 variables in its .env");
}

#[test]
fn a_tag_list_cannot_hold_up_a_verdict() {
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&Image::of(LTSC2022)));
    let cure = registry.put("app:v1-ltsc2019", &Image::of(LTSC2019));
    // The tag that cures is past the limit, and is found by its name, as in any list that is not whole.
    let mut tags = vec!["a-".repeat(1 << 20)];
    tags.extend((0..60_000).map(|number| format!("x{number}")));
    registry.script(Act::json(json!({"tags": tags})).on("GET", "/tags/list"));
    let check = ["-c", CAPPED, BINARY, "check", &registry.name("app:v1"), "--host", "ltsc2019"];
    sandbox.run("sh", &check).exits(1).says(&[&cure]);
}

#[test]
fn a_node_list_or_a_certificate_cannot_go_on_for_ever() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    assert_refused(&sandbox, &[&registry.name("app:v1"), "--ca-file", "/dev/zero"], "over the limit of 256 MiB");
    sandbox
        .run("sh", &["-c", CAPPED, BINARY, "serve", "--upstream", &registry.url(), "--nodes", "/dev/zero"])
        .exits(2)
        .says(&["/dev/zero is over the limit of 256 MiB"]);
}

#[test]
fn an_upstream_cannot_make_the_mirror_read_for_ever() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    upstream.always(Act::Endless);
    let mirror =
        sandbox.start_mirror(sandbox.command("sh", &["-c", CAPPED, BINARY, "serve", "--upstream", &upstream.url()]));
    for (path, says) in
        [("app/tags/list", "the tag list is over the limit of 16 MiB"), ("app/manifests/v1", "over the limit of 4 MiB")]
    {
        let answer = mirror.get(path).send();
        assert_eq!(answer.status, 502);
        assert_has(&answer.text(), &[says]);
    }
}

#[test]
fn clients_are_bounded_in_header_size_and_idleness() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let read_all = |mut socket: std::net::TcpStream| {
        let mut answer = Vec::new();
        socket.read_to_end(&mut answer).ok();
        String::from_utf8_lossy(&answer).into_owned()
    };
    sandbox.write("imgcompat.toml", "[serve]\nidle-timeout = '2s'\n");
    let mirror = sandbox.mirror(&upstream, &[]);
    let mut dripping = std::net::TcpStream::connect(&mirror.address).unwrap();
    dripping.write_all(b"GET /v2/ HTTP/1.1\r\nhost: x\r\n").unwrap();
    // A client is not idle while it waits for a slow upstream.
    upstream.always(Act::Delay(std::time::Duration::from_secs(3)));
    assert_eq!(mirror.get("app/manifests/v1").status(), 200);
    assert_eq!(read_all(dripping), "");
    // Exactly the limit and no end, so that the mirror has read it all when it answers, and resets nothing.
    let mut endless_header = std::net::TcpStream::connect(&mirror.address).unwrap();
    endless_header.write_all(format!("{:x<65535}x", "GET /v2/ HTTP/1.1\r\nx-long: ").as_bytes()).unwrap();
    assert_has(&read_all(endless_header), &["HTTP/1.1 431"]);
}
