//! The command, the user, `#!` lines, the loaders, and what wrappers start.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::executables::*;
use crate::support::images::Item::{File, Symlink, WithMode};
use crate::support::images::{Image, Item, Layer};

fn on_debian(files: &[(&str, Item<'_>)], process: Value) -> Answer {
    on_linux(&[debian(), Layer::of(files)], process)
}

fn app() -> Value {
    json!({"Cmd": ["/app"]})
}

#[test]
fn the_command_must_be_there_and_be_a_program_that_the_user_may_run() {
    let program = Elf::default().bytes();
    let files = [
        ("opt/app", File(&program)),
        ("usr/local/bin/tool", WithMode(&program, 0o644)),
        ("usr/bin/tool", File(&program)),
        ("for-group", WithMode(&program, 0o750)),
        ("text", File(b"echo hello\n")),
        ("marked", File(b"\xEF\xBB\xBF#!/bin/sh\n")),
        ("loop", Symlink("loop")),
    ];
    let run = |command: &str, user: &str| on_debian(&files, json!({"Cmd": [command], "User": user}));
    run("tool", "").starts();
    run("/for-group", "app").starts();
    run("/for-group", "4321").starts();
    run("app", "").is("error[command-not-found]", &["write /opt/app"]);
    run("tool --flag", "").is("error[command-not-found]", &["a string of its own"]);
    run("/loop", "").is("error[command-not-found]", &["circle"]);
    run("/usr/local/bin/tool", "").is("error[permission-denied]", &["0644"]);
    run("/for-group", "guest").is("error[permission-denied]", &["0750", "guest"]);
    run("/opt", "").is("error[not-executable]", &["is a folder"]);
    run("/text", "").is("error[not-executable]", &["no #! line"]);
    run("/marked", "").is("error[not-executable]", &["byte order mark"]);
    run("tool", "nobody").is("error[user-not-found]", &["nobody", "/etc/passwd"]);
    run("tool", "app:staff").is("error[user-not-found]", &["group staff"]);
    on_debian(&files, json!({"Cmd": ["tool"], "WorkingDir": "/absent"})).starts();
    on_debian(&files, json!({"Cmd": ["tool"], "WorkingDir": "/text"})).is("error[not-executable]", &["working folder"]);
    on_debian(&files, json!({})).is_not_known("no entrypoint");
}

#[test]
fn a_script_needs_its_interpreter_and_its_own_line_ends() {
    let script = |text: &str| on_debian(&[("app", File(text.as_bytes()))], app());
    for line in ["#!/bin/sh\n", "#! /bin/sh -e\n", "#!/usr/bin/env sh\n", "#!/usr/bin/env -S sh -e\r\n"] {
        script(line).starts();
    }
    for line in ["#!/bin/sh\r\n", "#!/bin/sh -e\r\n", "#!/usr/bin/env sh\r\n"] {
        script(line).is("error[crlf-script]", &["/app has Windows line endings"]);
    }
    script("#!/bin/bash\n").is("error[interpreter-missing]", &["/bin/bash of /app"]);
    script("#!/usr/bin/env python3\n").is("error[command-not-found]", &["`python3`", "/app > /usr/bin/env"]);
    on_debian(&[("app", WithMode(b"#!/bin/sh\n", 0o711))], json!({"Cmd": ["/app"], "User": "guest"}))
        .is("error[permission-denied]", &["read /app"]);
}

#[test]
fn a_program_needs_its_loader_its_libraries_and_their_versions() {
    let program = Elf::with_glibc(&["libc.so.6"]);
    let needing = |version| Elf { version_needed: version, ..program }.bytes();
    on_debian(&[("app", File(&needing("GLIBC_2.31")))], app()).starts();
    on_debian(&[("app", File(&needing("GLIBC_2.34")))], app())
        .is("error[library-too-old]", &["GLIBC_2.34", "up to GLIBC_2.31"]);

    let own = Layer::of(&[("app", File(&program.bytes()))]);
    on_linux(&[alpine(), own.clone()], app()).is("error[interpreter-missing]", &[GLIBC_LOADER, "musl"]);
    let compatibility = Layer::of(&[(&GLIBC_LOADER[1..], Symlink(MUSL_LOADER))]);
    on_linux(&[alpine(), compatibility, own], app()).is_not_known("neither glibc's nor musl's");

    let with_ssl = |path: &str, library: &[u8]| {
        on_debian(&[("app", File(&Elf::with_glibc(&["libssl.so.3"]).bytes())), (path, File(library))], app())
    };
    let library = Elf::library("libssl.so.3");
    with_ssl("usr/lib/libssl.so.3", &library.bytes()).starts();
    with_ssl("usr/lib/libssl.so.1", &library.bytes())
        .is("error[library-missing]", &["libssl.so.3, which is not in the image"]);
    with_ssl("opt/libssl.so.3", &library.bytes()).is("error[library-missing]", &["add /opt to LD_LIBRARY_PATH"]);
    with_ssl("usr/lib/libssl.so.3", &Elf { is_arm: true, ..library }.bytes())
        .is("error[library-missing]", &["for this CPU"]);
    with_ssl("usr/lib/libssl.so.3", b"libssl.so.3.0").is("error[not-executable]", &["/app > /usr/lib/libssl.so.3"]);
    with_ssl("usr/lib/glibc-hwcaps/x86-64-v3/libssl.so.3", &library.bytes()).is_not_known("only for some CPUs");
    on_debian(&[("app", File(&Elf::with_glibc(&["libcuda.so.1"]).bytes()))], app()).is_not_known("GPU");
}

#[test]
fn a_runpath_reaches_indirect_libraries_only_with_musl() {
    let direct = Elf { needed: &["libb.so"], ..Elf::library("liba.so") }.bytes();
    let run = |base: Layer, program: Elf<'_>| {
        let own = Layer::of(&[
            ("app", Symlink("opt/bin/app")),
            ("opt/bin/app", File(&program.bytes())),
            ("opt/lib/liba.so", File(&direct)),
            ("opt/lib/libb.so", File(&Elf::library("libb.so").bytes())),
        ]);
        on_linux(&[base, own], app())
    };
    let (program, folder) = (Elf::with_glibc(&["liba.so"]), "$ORIGIN/../lib");
    run(debian(), Elf { rpath: folder, ..program }).starts();
    run(debian(), Elf { runpath: folder, ..program })
        .is("error[library-missing]", &["/opt/bin/app > /opt/lib/liba.so"]);
    run(alpine(), Elf { runpath: folder, interpreter: MUSL_LOADER, ..program }).starts();
    run(debian(), Elf { rpath: "/opt/$LIB", ..program }).is_not_known("$LIB");
}

#[test]
fn a_marked_cpu_level_fails_only_on_a_host_that_states_a_lower_one() {
    let libc = Elf { cpu_level: 2, ..Elf::library("libc.so.6") }.bytes();
    let image = Image::build("linux/amd64", &[debian(), Layer::of(&[(LIBC, File(&libc))])], json!({"Cmd": ["sh"]}));
    on_host("linux/amd64/v1", &image).is("error[cpu-level]", &["libc.so.6", "x86-64-v2"]);
    on_host("linux/amd64", &image).is("note[cpu-level]", &[]);
    on_host("linux/amd64/v2", &image).starts();
}

#[test]
fn wrappers_are_looked_through_and_what_lies_behind_a_script_is_a_warning() {
    let foreign = Elf { is_arm: true, ..Elf::default() }.bytes();
    let run = |command: &[&str], script: &str| {
        let script = format!("#!/bin/sh\nset -e\n{script}\n");
        on_debian(&[("usr/bin/app", File(&foreign)), ("start", File(script.as_bytes()))], json!({"Cmd": command}))
    };
    for command in [
        &["sh", "-c", "app --port $PORT"][..],
        &["/bin/sh", "-ec", "A=1 exec 'app'"],
        &["sh", "-c", "app >/log 2>&1"],
        &["env", "A=1", "app"],
        &["tini", "-g", "--", "env", "app"],
    ] {
        run(command, "").is("error[binary-mismatch]", &["/usr/bin/app is built for linux/arm64"]);
    }
    run(&["sh", "-c", "echo app"], "").starts();
    run(&["sh", "-c", "$PROGRAM"], "").is_not_known("variable");
    run(&["sh", "-c", "app || true"], "").is_not_known("script");
    run(&["sh", "-c", "cd /srv && app"], "").is("warning[binary-mismatch]", &[]);
    run(&["sh", "/absent.sh"], "").is("error[command-not-found]", &[]);

    run(&["/start"], "exec app -- \"$@\"")
        .is("warning[binary-mismatch]", &["/start > /usr/bin/app", "unless the script"]);
    run(&["/start", "app"], "if true; then\n  \"$@\"\nfi").is("warning[binary-mismatch]", &[]);
    run(&["/start", "absent"], "exec \"$@\"").is("warning[command-not-found]", &[]);
    run(&["/start", "serve"], "[ \"$1\" = serve ] && set -- sh\nexec \"$@\"").is_not_known("script");
    run(&["/start", "serve"], "echo done").starts();
}
