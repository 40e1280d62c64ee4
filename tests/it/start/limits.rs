//! Layers that are odd, and layers past a limit.

use serde_json::json;

use super::rig::*;
use crate::support::binary::Sandbox;
use crate::support::executables::Elf;
use crate::support::images::Item::{File, Symlink};
use crate::support::images::*;

const ZSTD: &str = "application/vnd.oci.image.layer.v1.tar+zstd";

fn header(path: &str, kind: tar::EntryType, edit: impl FnOnce(&mut tar::OldHeader)) -> Vec<u8> {
    let mut header = tar::Header::new_ustar();
    header.set_path(path).unwrap();
    header.set_entry_type(kind);
    header.set_mode(0o755);
    edit(header.as_old_mut());
    header.set_cksum();
    header.as_bytes().to_vec()
}

/// Each has a program at `srv/app`, and is one that Go's reader takes.
pub fn odd_layers() -> Vec<(&'static str, Vec<u8>)> {
    let program = Elf::default().bytes();
    let plain = tar(&[("srv/app", File(&program))]);
    let folder = |size: &[u8; 12]| header("srv/", tar::EntryType::Directory, |header| header.size = *size);
    let extended = |kind, records: &str| {
        let size = format!("{:011o}\0", records.len());
        let mut bytes = header("extended", kind, |header| header.size.copy_from_slice(size.as_bytes()));
        bytes.extend(records.bytes());
        bytes.resize(1024, 0);
        bytes
    };
    let renamed = [extended(tar::EntryType::XHeader, "16 path=srv/app\n8 size=\n"), tar(&[("other", File(&program))])];
    vec![
        ("a folder whose numbers are all NULs", [folder(&[0; 12]), plain.clone()].concat()),
        ("a folder that states a size", [folder(b"00000010000\0"), plain.clone()].concat()),
        ("a size of spaces", [folder(b"            "), plain.clone()].concat()),
        ("a global header", [extended(tar::EntryType::XGlobalHeader, "13 comment=a\n"), plain.clone()].concat()),
        ("a path in an extended header", renamed.concat()),
        ("no padding and no end", plain[..512 + program.len()].to_vec()),
    ]
}

fn deeply(layer: Layer, command: &str) -> Answer {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::build("linux/amd64", &[layer], json!({"Cmd": [command]})));
    Answer::of(&sandbox.check(&image, "linux/amd64", &["--deep"]))
}

#[test]
fn what_go_reads_is_read() {
    for (oddity, bytes) in odd_layers() {
        assert_eq!(deeply(Layer::opaque(bytes), "/srv/app").0, "", "{oddity}");
    }
    let through_link = [("opt/x", File(b"")), ("srv", Symlink("opt")), ("srv/app", File(&Elf::default().bytes()))];
    deeply(Layer::of(&through_link), "/opt/app").starts();
}

#[test]
fn past_a_limit_the_answer_is_not_known() {
    let huge = header("huge", tar::EntryType::Regular, |header| header.size = *b"777777777777");
    deeply(Layer::opaque(huge), "/app").is_not_known("limit of 64 GiB");

    let entries = zstd::encode_all(&header("a", tar::EntryType::Directory, |_| ()).repeat(1001)[..], 1).unwrap();
    deeply(Layer::new(ZSTD, entries.repeat(1000)), "/app").is_not_known("limit of 1000000 entries");

    let endless = Layer::of(&[("start", File(b"#!/bin/sh\nexec sh /start\n"))]);
    on_linux(&[debian(), endless], json!({"Cmd": ["/start"]})).is_not_known("start one another");

    let names = Vec::from_iter((0..=50).map(|number| number.to_string()));
    let links = Vec::from_iter(names.windows(2).map(|pair| (&*pair[0], Symlink(&pair[1]))));
    deeply(Layer::of(&links), "/0").is_not_known("more than 40 links");
}
