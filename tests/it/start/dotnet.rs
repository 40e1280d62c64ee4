//! .NET applications: what they are built for, and the frameworks that they ask for.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::executables::*;
use crate::support::images::Item::{File, Symlink};
use crate::support::images::{Image, LTSC2022, Layer};

const RUNTIME: &str = "Microsoft.NETCore.App";
const ASP_NET: &str = "Microsoft.AspNetCore.App";
const PRECOMPILED_FOR_LINUX: u16 = 0x7B79;

fn framework(root: &str, name: &str, version: &str) -> Layer {
    Layer::of(&[(&format!("{root}/shared/{name}/{version}/{name}.deps.json"), File(b"{}"))])
}

fn application(folder: &str, assembly: Pe<'_>, identifier: &str, options: &Value) -> Layer {
    let dependencies = json!({"runtimeTarget": {"name": format!(".NETCoreApp,Version=v8.0{identifier}")}});
    Layer::of(&[
        (&format!("{folder}/Web.dll"), File(&assembly.bytes())),
        (&format!("{folder}/Web.deps.json"), File(format!("{dependencies:#}").as_bytes())),
        (
            &format!("{folder}/Web.runtimeconfig.json"),
            File(format!("\u{feff}{}", json!({"runtimeOptions": options})).as_bytes()),
        ),
    ])
}

fn asking(name: &str, version: &str) -> Value {
    json!({"framework": {"name": name, "version": version}})
}

fn by_dotnet() -> Value {
    json!({"Entrypoint": ["dotnet", "Web.dll"], "WorkingDir": "/app"})
}

fn on_runtime_8(options: &Value, more: &[Layer], process: Value) -> Answer {
    let host = Elf::with_glibc(&["libc.so.6"]).bytes();
    let programs = [
        ("usr/share/dotnet/dotnet", File(&host)),
        ("usr/bin/dotnet", Symlink("/usr/share/dotnet/dotnet")),
        ("app/Web", File(&host)),
    ];
    let own = application("app", Pe::assembly(X86, ANY_CPU), "", options);
    on_linux(
        &[&[debian(), framework("usr/share/dotnet", RUNTIME, "8.0.11"), Layer::of(&programs), own], more].concat(),
        process,
    )
}

#[test]
fn a_framework_must_be_there_in_a_version_that_the_policy_takes() {
    let with_asp_net = [framework("usr/share/dotnet", ASP_NET, "8.0.11")];
    for process in [by_dotnet(), json!({"Cmd": ["/app/Web"]}), json!({"Cmd": ["sh", "-c", "exec dotnet /app/Web.dll"]})]
    {
        on_runtime_8(&asking(ASP_NET, "8.0.0"), &[], process.clone())
            .is("error[framework-missing]", &[ASP_NET, "dotnet/aspnet:8.0"]);
        on_runtime_8(&asking(ASP_NET, "8.0.0"), &with_asp_net, process).starts();
    }
    let older = asking(RUNTIME, "6.0.0");
    on_runtime_8(&older, &[], by_dotnet()).is("error[framework-missing]", &["6.0.0", "only 8.0.11"]);
    on_runtime_8(&older, &[], json!({"Cmd": ["/app/Web"], "Env": ["DOTNET_ROLL_FORWARD=Major"]})).starts();
    on_runtime_8(&json!({"includedFrameworks": [older["framework"]]}), &[], json!({"Cmd": ["/app/Web"]})).starts();
    on_runtime_8(&older, &[], json!({"Cmd": ["dotnet", "Web.dll"]}))
        .is("error[command-not-found]", &["write /app/Web.dll"]);
}

#[test]
fn the_runtimes_own_library_is_loaded_too() {
    let path = format!("usr/share/dotnet/shared/{RUNTIME}/8.0.11/libcoreclr.so");
    let library = Layer::of(&[(&path, File(&Elf { needed: &["libstdc++.so.6"], ..Elf::default() }.bytes()))]);
    on_runtime_8(&asking(RUNTIME, "8.0.0"), &[library], by_dotnet())
        .is("error[library-missing]", &["libcoreclr.so needs libstdc++"]);
}

#[test]
fn on_windows_dotnet_is_found_where_only_the_registry_names_it() {
    let root = "Files/Program Files/dotnet";
    let host = Layer::of(&[(&format!("{root}/dotnet.exe"), File(&Pe::importing(&["kernel32.dll"]).bytes()))]);
    let run = |name: &str| {
        let own = application("Files/app", Pe::assembly(X86, ANY_CPU), "/win-x64", &asking(name, "8.0.0"));
        on_windows(&[nano_server(), host.clone(), framework(root, RUNTIME, "8.0.11"), own], by_dotnet())
    };
    run(RUNTIME).is("note[off-search-path]", &["dotnet.exe"]);
    assert!(run(ASP_NET).0.starts_with("error[framework-missing]"));
}

#[test]
fn an_application_is_judged_by_its_own_machine_type_and_runtime_identifier() {
    let run = |host: &str, assembly: Pe<'_>, identifier: &str| {
        let (root, program) = match host {
            LTSC2022 => ("Files/", Layer::of(&[("Files/Windows/dotnet.exe", File(&Pe::importing(&[]).bytes()))])),
            _ => (
                "",
                Layer::of(&[(
                    "usr/bin/dotnet",
                    File(&Elf { is_arm: host == "linux/arm64", ..Elf::default() }.bytes()),
                )]),
            ),
        };
        let own = application(&format!("{root}app"), assembly, identifier, &json!({}));
        on_host(host, &Image::build(host, &[program, own], by_dotnet()))
    };
    for (host, machine, flags, identifier, says) in [
        ("linux/arm64", X64, ANY_CPU, "", "/app/Web.dll is built for amd64"),
        ("linux/arm64", X64 ^ PRECOMPILED_FOR_LINUX, ANY_CPU, "", "built for linux/amd64"),
        ("linux/arm64", X86, ANY_CPU, "/linux-x64", "published for linux-x64"),
        ("linux/amd64", X64, ANY_CPU, "/win-x64", "`-r linux-x64`"),
        (LTSC2022, X86, NEEDS_32_BITS, "", "built for 386"),
        (LTSC2022, ARM64, ANY_CPU, "", "`-r win-x64`"),
    ] {
        run(host, Pe::assembly(machine, flags), identifier).is("error[binary-mismatch]", &[says]);
    }
    for (host, machine, identifier) in [
        ("linux/arm64", X86, ""),
        ("linux/arm64", ARM64, "/linux-arm64"),
        ("linux/amd64", X64 ^ PRECOMPILED_FOR_LINUX, "/linux-musl-x64"),
        (LTSC2022, X86, ""),
        (LTSC2022, X64, "/win-x64"),
    ] {
        run(host, Pe::assembly(machine, ANY_CPU), identifier).starts();
    }
}
