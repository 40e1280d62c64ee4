//! Small bases, and the answer for an image on one of them.

use serde_json::Value;

use crate::support::assert_has;
use crate::support::binary::Sandbox;
use crate::support::executables::*;
use crate::support::images::Item::{File, Symlink, WithMode};
use crate::support::images::{Image, LTSC2022, Layer};

pub const LIBC: &str = "usr/lib/x86_64-linux-gnu/libc.so.6";

/// With glibc 2.31.
pub fn debian() -> Layer {
    let shell = Elf::with_glibc(&["libc.so.6"]).bytes();
    Layer::of(&[
        ("bin", Symlink("usr/bin")),
        ("lib", Symlink("usr/lib")),
        ("usr/bin/dash", File(&shell)),
        ("usr/bin/sh", Symlink("dash")),
        ("usr/bin/env", File(&shell)),
        ("usr/bin/tini", File(&shell)),
        (&GLIBC_LOADER[1..], File(&Elf::library("ld-linux-x86-64.so.2").bytes())),
        (
            LIBC,
            File(&Elf { versions: &["GLIBC_2.2.5", "GLIBC_2.31", "GLIBC_2.4"], ..Elf::library("libc.so.6") }.bytes()),
        ),
        ("etc/passwd", WithMode(b"root:x:0:0::/:/bin/sh\napp:x:1000:0::/:/bin/sh\nguest:x:1001:1001::/:\n", 0o644)),
    ])
}

pub fn alpine() -> Layer {
    let busybox = Elf { interpreter: MUSL_LOADER, needed: &["libc.musl-x86_64.so.1"], ..Elf::default() };
    Layer::of(&[
        ("bin/busybox", File(&busybox.bytes())),
        ("bin/sh", Symlink("/bin/busybox")),
        (&MUSL_LOADER[1..], File(&Elf::library("libc.musl-x86_64.so.1").bytes())),
    ])
}

/// Its kernel32.dll is a forwarder, and its utility VM has more than its drive.
pub fn nano_server() -> Layer {
    let plain = Pe::importing(&[]).bytes();
    let forwarder = Pe { exports: &["Beep=absent.Beep", "ExitProcess=ntdll.RtlExit"], ..Pe::importing(&[]) };
    Layer::of(&[
        ("UtilityVM/Files/Windows/System32/ntdll.dll", File(&plain)),
        ("UtilityVM/Files/Windows/System32/guest.dll", File(&plain)),
        ("Files/Windows/System32/ntdll.dll", File(&plain)),
        ("Files/Windows/System32/forwarders/kernel32.dll", File(&forwarder.bytes())),
        (
            "Files/Windows/System32/cmd.exe",
            File(&Pe::importing(&["ntdll.dll", "api-ms-win-core-file-l1-1-0.dll"]).bytes()),
        ),
    ])
}

/// The findings about the start, each as `severity[code]: message. help` on a line.
pub struct Answer(pub String);

impl Answer {
    pub fn of(result: &Value) -> Self {
        let is_routine = |finding: &&Value| {
            ["revision-not-checked", "layers-not-opened", "end-of-servicing"]
                .contains(&finding["code"].as_str().unwrap())
        };
        let line = |finding: &Value| {
            let [severity, code, message, help] =
                ["severity", "code", "message", "help"].map(|key| finding[key].as_str().unwrap());
            format!("{severity}[{code}]: {message}. {help}\n")
        };
        Self(result["findings"].as_array().unwrap().iter().filter(|finding| !is_routine(finding)).map(line).collect())
    }

    #[track_caller]
    pub fn starts(&self) {
        assert_eq!(self.0, "");
    }

    /// There is one finding, which begins with `start` and has `parts`.
    #[track_caller]
    pub fn is(&self, start: &str, parts: &[&str]) {
        assert!(self.0.starts_with(start) && self.0.lines().count() == 1, "expected {start}, and got:\n{}", self.0);
        assert_has(&self.0, parts);
    }

    #[track_caller]
    pub fn is_not_known(&self, why: &str) {
        self.is("note[entrypoint-not-checked]", &[why]);
    }
}

pub fn on_host(host: &str, image: &Image) -> Answer {
    let sandbox = Sandbox::new();
    Answer::of(&sandbox.check(&sandbox.layout("v1", image), host, &[]))
}

pub fn on_linux(layers: &[Layer], process: Value) -> Answer {
    on_host("linux/amd64", &Image::build("linux/amd64", layers, process))
}

pub fn on_windows(layers: &[Layer], process: Value) -> Answer {
    on_host("ltsc2022", &Image::build(LTSC2022, layers, process))
}
