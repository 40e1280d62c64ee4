//! The command and its DLLs. No rule here has been confirmed on Windows.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::executables::*;
use crate::support::images::Item::{File, Hardlink};
use crate::support::images::{Item, Layer};

fn on_nano(files: &[(&str, Item<'_>)], process: Value) -> Answer {
    on_windows(&[nano_server(), Layer::of(files)], process)
}

fn run(program: Pe<'_>, files: Vec<(&str, Item<'_>)>) -> Answer {
    let own = Layer::of(&[("Files/App/web.exe", File(&program.bytes()))]);
    on_windows(&[nano_server(), own, Layer::of(&files)], json!({"Cmd": [r"C:\app\web.exe"]}))
}

#[test]
fn a_command_is_missing_only_if_the_whole_image_lacks_it() {
    let program = Pe::importing(&["KERNEL32.dll"]).bytes();
    let files =
        [("Files/Program Files/Python/python.exe", File(&program)), ("Files/linux", File(&Elf::default().bytes()))];
    on_nano(&files, json!({"Cmd": ["powershell", "-c", "exit"]})).is("error[command-not-found]", &["Server Core"]);
    on_nano(&files, json!({"Cmd": ["python", "app.py"]}))
        .is("note[off-search-path]", &[r"C:\program files\python\python.exe"]);
    on_nano(&files, json!({"Cmd": ["python"], "Env": [r"Path=C:\Program Files\Python"]})).starts();
    for line in [
        r#""C:\Program Files\Python\python" app.py"#,
        r"C:\Program Files\Python\python.exe app.py",
        "cmd /S /C echo hello",
    ] {
        on_nano(&files, json!({"Cmd": [line], "ArgsEscaped": true})).starts();
    }
    on_nano(&files, json!({"Cmd": [r"C:\python.exe"]})).is("error[command-not-found]", &["write C:"]);
    on_nano(&files, json!({"Cmd": ["cmd", "/S", "/C", r"C:\linux --port 80"]}))
        .is("error[binary-mismatch]", &["linux/amd64"]);
    on_nano(&files, json!({"Cmd": ["cmd /S /C absent"]})).is("error[command-not-found]", &[]);
    on_nano(&files, json!({"Cmd": ["cmd /S /C absent || exit"]})).is_not_known("more than one");
    on_nano(&files, json!({"Cmd": [r"D:\tools\run.exe"]})).is_not_known("drive C");
}

#[test]
fn an_import_must_be_on_the_drive_and_for_the_same_cpu() {
    let program = Pe::importing(&["KERNEL32.dll!ExitProcess", "VCRUNTIME140.dll", "api-ms-win-crt-runtime-l1-1-0.dll"]);
    let library = Pe::importing(&[]).bytes();
    run(program, vec![]).is("error[library-missing]", &["VCRUNTIME140.dll", "Visual C++"]);
    run(program, vec![("Files/App/vcruntime140.dll", File(&library))]).starts();
    run(program, vec![("Files/Other/vcruntime140.dll", File(&library))]).is("warning[off-search-path]", &[]);
    run(program, vec![("Files/Windows/WinSxS/x/vcruntime140.dll", File(&library))]).is("note[off-search-path]", &[]);
    let narrow = Pe { machine: X86, ..Pe::importing(&[]) }.bytes();
    run(program, vec![("Files/App/vcruntime140.dll", File(&narrow))]).is("error[library-missing]", &[]);

    let of_guest = Pe::importing(&["guest.dll"]);
    run(of_guest, vec![]).is("error[library-missing]", &["guest.dll"]);
    run(of_guest, vec![("Files/App/guest.dll", Hardlink("UtilityVM/Files/Windows/System32/guest.dll"))]).starts();
    let moved = vec![
        ("Files/App/guest.dll", Hardlink("Files/Windows/System32/cmd.exe")),
        ("Files/Windows/System32/.wh.cmd.exe", File(b"")),
    ];
    run(of_guest, moved).starts();
}

#[test]
fn a_function_that_is_not_there_or_leads_nowhere_is_a_warning() {
    for import in ["kernel32.dll!Absent", "kernel32.dll!Beep"] {
        run(Pe::importing(&[import]), vec![]).is("warning[library-too-old]", &[&import[13..], "forwarders"]);
    }
}

#[test]
fn a_32_bit_program_needs_wow64_and_an_assembly_the_framework() {
    let (narrow, library) = (Pe { machine: X86, ..Pe::importing(&["kernel32.dll"]) }, Pe::importing(&[]).bytes());
    run(narrow, vec![]).is("error[wow64-missing]", &["32-bit"]);
    let kernel = Pe { imports: &[], ..narrow }.bytes();
    run(
        narrow,
        vec![
            ("Files/Windows/System32/wow64.dll", File(&library)),
            ("Files/Windows/SysWOW64/kernel32.dll", File(&kernel)),
        ],
    )
    .starts();

    let framework = || vec![("Files/Windows/System32/mscoree.dll", File(&library))];
    run(Pe::assembly(X86, ANY_CPU), vec![]).is("error[framework-missing]", &[".NET Framework"]);
    run(Pe::assembly(X86, ANY_CPU), framework()).starts();
    run(Pe::assembly(X86, NEEDS_32_BITS), framework()).is("error[wow64-missing]", &[]);
}

#[test]
fn without_its_base_only_what_the_upper_layers_prove_is_an_error() {
    let own = Layer::of(&[("Files/web.exe", File(&Pe::importing(&["kernel32.dll"]).bytes()))]);
    on_windows(&[Layer::opaque("unreadable"), own.clone()], json!({"Cmd": ["web"]})).is_not_known("was not read");
    on_windows(&[own], json!({"Cmd": ["web"]})).is_not_known("no Windows base");
}
