//! `--deep`: finding the entrypoint through the layers.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::binary::{Sandbox, codes};
use crate::support::images::Item::{File, Hardlink, Symlink};
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

fn deep(platform: &str, host: &str, layers: &[Layer], process: Value) -> Value {
    let sandbox = Sandbox::new();
    sandbox.check(&sandbox.layout("v1", &Image::build(platform, layers, process)), host, &["--deep"])
}

fn on_arm(layers: &[Layer], process: Value) -> Value {
    deep("linux/arm64", "linux/arm64", layers, process)
}

#[test]
fn binaries_that_contradict_the_label_fail_only_a_deep_check() {
    let (sandbox, layer) = (Sandbox::new(), Layer::of(&[("srv/app", File(&executable("linux", "amd64")))]));
    let image = sandbox
        .layout("v1", &Image::index([Image::build("linux/arm64", &[layer], json!({"Entrypoint": ["/srv/app"]}))]));
    let shallow = sandbox.check(&image, "linux/arm64", &[]);
    assert_eq!((&shallow["passed"], codes(&shallow, "note")), (&json!(true), vec!["layers-not-opened"]));
    sandbox
        .imgcompat(&["check", &image, "--host", "linux/arm64", "--deep"])
        .exits(1)
        .says(&["/srv/app is built for linux/amd64"]);
}

#[test]
fn layers_are_opened_for_the_hosts_that_nobody_named() {
    let layer = [Layer::of(&[("app", File(&executable("linux", "amd64")))])];
    let variant = |platform| Image::build(platform, &layer, json!({"Entrypoint": ["/app"]}));
    let registry = Registry::start();
    let image = registry.put("app:v2", &Image::index([variant("linux/amd64"), variant("linux/arm64")]));
    let baseline = registry.put("app:v1", &Image::index_of(&["linux/amd64", "linux/arm64"]));
    let sandbox = Sandbox::new();
    for hosts in [&[][..], &["--host", "linux/amd64"]] {
        let check = [&["check", &image, "--baseline", &baseline], hosts].concat();
        sandbox.imgcompat(&check).succeeds();
        sandbox.imgcompat(&[&check[..], &["--deep"]].concat()).exits(1).says(&["/app is built for linux/amd64"]);
    }
}

#[test]
fn a_script_leads_through_links_and_every_compression_to_its_interpreter() {
    let base =
        tar(&[("usr/bin/busybox", File(&executable("linux", "amd64"))), ("usr/bin/dash", Hardlink("usr/bin/busybox"))]);
    let layers = [
        Layer::new("application/vnd.oci.image.layer.v1.tar+zstd", zstd::encode_all(&base[..], 1).unwrap()),
        Layer::opaque(tar(&[("./bin", Symlink("usr/bin")), ("usr/bin/sh", Symlink("../bin/dash"))])),
        Layer::of(&[("opt/start", File(b"#!/bin/sh -e\nexec app\n"))]),
    ];
    let result = on_arm(&layers, json!({"Cmd": ["start"], "Env": ["PATH=/nowhere:/opt"]}));
    assert_has(&result["findings"][0].to_string(), &["binary-mismatch", "/usr/bin/dash"]);
}

#[test]
fn whiteouts_hide_what_lower_layers_hold() {
    let base = Layer::of(&[
        ("usr/local/bin/app", File(&executable("linux", "amd64"))),
        ("bin/app", File(&executable("linux", "arm64"))),
    ]);
    assert_eq!(on_arm(std::slice::from_ref(&base), json!({"Cmd": ["app"]}))["verdict"], "incompatible");
    for whiteout in ["usr/local/bin/.wh.app", "usr/local/.wh..wh..opq", ".wh.usr"] {
        let result = on_arm(&[base.clone(), Layer::of(&[(whiteout, File(b""))])], json!({"Cmd": ["app"]}));
        assert_eq!((&result["verdict"], codes(&result, "note")), (&json!("compatible"), vec![]), "{whiteout}");
    }
}

#[test]
fn windows_paths_are_found_under_files_in_any_case() {
    let layer = [Layer::of(&[("Files/App/Web.EXE", File(&executable("windows", "arm64"))), ("Hives/x", File(b""))])];
    for process in
        [json!({"Entrypoint": [r"c:\app\web.exe"]}), json!({"Cmd": ["web --port 80"], "WorkingDir": r"C:\App"})]
    {
        assert_has(&deep(LTSC2022, "ltsc2022", &layer, process).to_string(), &["binary-mismatch", "windows/arm64"]);
    }
}

#[test]
fn an_entrypoint_that_cannot_be_found_is_a_warning() {
    let result = on_arm(&[Layer::of(&[("a", Symlink("b")), ("b", Symlink("a"))])], json!({"Cmd": ["/a"]}));
    assert_eq!((&result["verdict"], codes(&result, "warning")), (&json!("compatible"), vec!["entrypoint-not-checked"]));
}

#[test]
fn the_base_is_spared_and_a_damaged_layer_is_an_error() {
    let layers = [Layer::opaque("never read"), Layer::of(&[("app", File(&executable("linux", "amd64")))])];
    let (sandbox, registry) =
        (Sandbox::new(), Registry::with(&Image::build("linux/amd64", &layers, json!({"Cmd": ["/app"]}))));
    assert_eq!(sandbox.check(&registry.name("app:v1"), "linux", &["--deep"])["exit"], 0);
    assert_eq!(registry.count("GET", layers[0].digest()), 0);
    registry.script(Act::Corrupt.on("GET", layers[1].digest()));
    assert_eq!(sandbox.check(&registry.name("app:v1"), "linux", &["--deep"])["exit"], 2);
}

const X86: u16 = 0x14C;
const X64: u16 = 0x8664;
const ARM64: u16 = 0xAA64;
const PRECOMPILED_FOR_LINUX: u16 = 0x7B79;
const ANY_CPU: u8 = 1;
const NEEDS_32_BITS: u8 = 3;

/// The headers of a .NET assembly, with one section that begins with the CLI header.
fn assembly(machine: u16, flags: u8) -> Vec<u8> {
    let mut bytes = vec![0; 1024];
    for (offset, part) in [
        (0, &b"MZ"[..]),
        (0x3C, &[0x80]),
        (0x80, b"PE\0\0"),
        (0x84, &machine.to_le_bytes()),
        (0x86, &[1]),
        (0x94, &[224]),
        (0x98, &[0x0B, 0x01]),
        (0xF4, &[16]),
        (0x168, &[0, 0x20, 0, 0, 72]),
        (0x180, &[0, 2, 0, 0, 0, 0x20, 0, 0, 0, 2, 0, 0, 0, 2]),
        (0x210, &[flags]),
    ] {
        bytes[offset..offset + part.len()].copy_from_slice(part);
    }
    bytes
}

/// The message of the first error, for `dotnet Web.dll` on a base whose `dotnet` suits `host`.
fn dotnet_error(host: &str, dll: &[u8], identifier: &str) -> Option<String> {
    let deps = format!("{{\n  \"runtimeTarget\": {{\n    \"name\": \".NETCoreApp,Version=v8.0{identifier}\"\n  }}\n}}");
    let (os, architecture) = host.split_once('/').unwrap_or(("windows", "amd64"));
    let (root, dotnet) = if os == "windows" { ("Files/", "Files/Windows/dotnet.exe") } else { ("", "usr/bin/dotnet") };
    let layers = [
        Layer::of(&[(dotnet, File(&executable(os, architecture)))]),
        Layer::of(&[
            (&format!("{root}app/Web.dll"), File(dll)),
            (&format!("{root}app/Web.deps.json"), File(deps.as_bytes())),
        ]),
    ];
    let result = deep(host, host, &layers, json!({"Entrypoint": ["dotnet", "Web.dll"], "WorkingDir": "/app"}));
    assert_eq!(codes(&result, "warning"), [""; 0]);
    if result["exit"] == 0 {
        return None;
    }
    assert_eq!(codes(&result, "error"), ["binary-mismatch"]);
    Some(result["findings"][0].to_string())
}

#[test]
fn a_dotnet_application_is_judged_by_its_own_machine_type_and_runtime_identifier() {
    for (host, machine, flags, identifier, says) in [
        ("linux/arm64", X64, ANY_CPU, "", "/app/Web.dll is built for amd64"),
        ("linux/arm64", X64 ^ PRECOMPILED_FOR_LINUX, ANY_CPU, "", "built for linux/amd64"),
        ("linux/arm64", X86, ANY_CPU, "/linux-x64", "published for linux-x64"),
        ("linux/amd64", X64, ANY_CPU, "/win-x64", "`-r linux-x64`"),
        (LTSC2022, X86, NEEDS_32_BITS, "", "built for 386"),
        (LTSC2022, ARM64, ANY_CPU, "", "`-r win-x64`"),
    ] {
        assert_has(&dotnet_error(host, &assembly(machine, flags), identifier).unwrap_or_default(), &[says]);
    }
    for (host, machine, identifier) in [
        ("linux/arm64", X86, ""),
        ("linux/arm64", ARM64, "/linux-arm64"),
        ("linux/amd64", X64 ^ PRECOMPILED_FOR_LINUX, "/linux-musl-x64"),
        (LTSC2022, X86, ""),
        (LTSC2022, X64, "/win-x64"),
    ] {
        assert_eq!(dotnet_error(host, &assembly(machine, ANY_CPU), identifier), None);
    }
}

#[test]
fn a_dotnet_application_that_is_not_there_is_a_warning() {
    let base = Layer::of(&[("usr/bin/dotnet", File(&executable("linux", "arm64")))]);
    let result = on_arm(&[base], json!({"Entrypoint": ["dotnet"], "Cmd": ["Web.dll"]}));
    assert_has(&result["findings"][0].to_string(), &["warning", "Web.dll is not in the image"]);
}

#[test]
fn a_layer_that_images_share_is_read_once() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let base = Layer::of(&[("usr/bin/dotnet", File(&executable("linux", "amd64")))]);
    let names = ["web", "api", "job"].map(|name| {
        let own = Layer::of(&[(&format!("{name}.dll"), File(&assembly(X86, ANY_CPU)))]);
        let process = json!({"Cmd": ["dotnet", format!("{name}.dll")]});
        registry.put(&format!("{name}:v1"), &Image::build("linux/amd64", &[base.clone(), own], process))
    });
    sandbox
        .imgcompat(&["check", &names[0], &names[1], &names[2], "--host", "linux/amd64", "--deep", "--strict"])
        .succeeds();
    assert_eq!(registry.count("GET", base.digest()), 1);
}
