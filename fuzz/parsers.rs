//! Fuzzes the parser that `FUZZ_TARGET` names. Start it with `fuzz/run.sh`.

#![no_main]

#[path = "../scanner/src/registry/challenge.rs"]
mod challenge;
#[path = "../proxy/src/api/range.rs"]
mod range;
#[path = "../proxy/src/api/route.rs"]
mod route;
#[path = "../scanner/src/registry/scope.rs"]
mod scope;

use std::path::Path;
use std::sync::LazyLock;

use imgcompat_scanner::Checker;
use imgcompat_scanner::definitions::{Context, Definitions};
use imgcompat_scanner::explain::diagnose;
use imgcompat_scanner::host::{Host, Runtime, WindowsVersion, split_hosts};
use imgcompat_scanner::kube::{Audit, Candidate, Change, Fleet, ImageKey, Intent, Move, NodeList, Nodes, Workloads};
use imgcompat_scanner::oci::{Digest, Reference};
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::rules::Options;
use imgcompat_scanner::source::{Depth, Location, Source, image_from_json};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a parser"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "hosts" => round_trips::<Host>(text),
        "versions" => {
            round_trips::<Runtime>(text);
            round_trips::<Reference>(text);
            Runtime::from_user_agent(text);
            if let Some(version) = WindowsVersion::from_os_version(text) {
                assert_eq!(WindowsVersion::from_os_version(&version.to_string()), Some(version));
            }
        }
        "routes" => _ = route::Route::of(text).kind(),
        "ranges" => {
            for size in [0, 1, 1000, u64::MAX] {
                if let range::Wanted::Part(range) = range::Wanted::of(Some(text), size) {
                    assert!(range.start < range.end && range.end <= size);
                }
            }
        }
        "challenges" => {
            challenge::Challenge::parse(text.lines());
            scope::to_request("repository:a:pull", Some(text));
        }
        "archives" => archive(bytes),
        "layers" => layer(bytes, "linux"),
        "elf" => files("linux", &[("start", bytes), ("lib/libc.so.6", bytes)]),
        "pe" => files("windows", &[("Files/start.exe", bytes), ("Files/Windows/System32/kernel32.dll", bytes)]),
        "library-caches" => {
            static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read("/bin/true").unwrap());
            files("linux", &[("start", &PROGRAM), ("etc/ld.so.cache", bytes)]);
        }
        "nodes" => {
            NodeList::parse(bytes).map(|list| Fleet::new(list.nodes)).ok();
            Workloads::default().add_file("input", bytes).ok();
        }
        "workloads" => workloads(bytes),
        "definitions" => definition(text),
        "variables" => {
            definition(&format!("ARG V=8.0.1 W={text}\nFROM $W"));
            definition(&format!("services: {{web: {{image: $W}}}}===V=8.0.1\nW={text}"));
        }
        "pastes" => split_hosts(text).into_iter().for_each(round_trips::<Host>),
        "messages" => {
            for diagnosis in diagnose(text) {
                assert!((1..=text.lines().count()).contains(&diagnosis.line));
            }
        }
        other => panic!("there is no target called {other}"),
    }
});

fn round_trips<T: std::str::FromStr + ToString + PartialEq + std::fmt::Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().ok(), Some(value));
    }
}

/// The input is a Dockerfile, a Compose file or a task definition. What follows `===` is every file that it refers to.
fn definition(text: &str) {
    let (file, referred) = text.split_once("===").unwrap_or((text, ""));
    let hosts: [Host; 2] = ["ltsc2019", "linux/arm/v7"].map(|host| host.parse().unwrap());
    let fleet = Fleet::of_hosts(hosts.clone());
    let build_args = [("GIVEN".into(), "1.2".into())].into();
    let read_file = |_: &Path| Ok(referred.into());
    let mut context = Context::new(&fleet);
    context.builder = Some(&hosts[0]);
    context.build_args = &build_args;
    context.environment = &|name| (name == "SET").then(|| "v1".into());
    context.read_file = &read_file;
    for name in ["input", "compose.yaml"] {
        Definitions::default().add_file(name, file.as_bytes(), &context).ok();
    }
}

/// Audits and patches the objects. An image's name tells what it is for: `linux`, `windows`, or else both.
fn workloads(bytes: &[u8]) {
    static FLEET: LazyLock<Fleet> =
        LazyLock::new(|| Fleet::new(NodeList::parse(include_bytes!("../testdata/nodes.txt")).unwrap().nodes));
    let read = |key: ImageKey| {
        let platforms = [r#""os":"linux""#, r#""os":"windows","os.version":"10.0.20348.1""#];
        let entry = |platform: &&str| {
            let digest = Digest::of(platform.as_bytes());
            format!(r#"{{"digest":"{digest}","size":1,"platform":{{{platform},"architecture":"amd64"}}}}"#)
        };
        let platforms = match key.image.as_str() {
            "linux" => &platforms[..1],
            "windows" => &platforms[1..],
            _ => &platforms,
        };
        let entries: Vec<String> = platforms.iter().map(entry).collect();
        let index = format!(r#"{{"schemaVersion":2,"manifests":[{}]}}"#, entries.join(","));
        (key, Ok(image_from_json(index.as_bytes()).unwrap()))
    };

    let mut workloads = Workloads::default();
    if workloads.add_file("input", bytes).is_err() {
        return;
    }
    let mut change = Change::default();
    change.retired.push(Nodes::Like("ltsc2019".parse().unwrap()));
    change.added.push(("new".into(), "ltsc2025".parse().unwrap()));
    let change = Move::new(FLEET.clone(), &change).unwrap();
    for audit in [Audit::new(&workloads, &FLEET).with_pause_image("pause"), Audit::of_move(&workloads, &change)] {
        for outcome in audit.run(&audit.images().into_iter().map(read).collect(), &Options::default()) {
            outcome.report().findings.iter().for_each(|finding| _ = finding.to_string());
        }
    }
    if let Some(candidate) = serde_json::from_slice(bytes).ok().and_then(|pod| Candidate::new(pod, &workloads)) {
        let review = candidate.review(&candidate.images().iter().cloned().map(read).collect(), &FLEET, Intent::Warn);
        candidate.patched(&review);
    }
}

fn archive(bytes: &[u8]) {
    static FILE: LazyLock<tempfile::NamedTempFile> = LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());
    std::fs::write(FILE.path(), bytes).unwrap();
    check_deeply(FILE.path());
}

/// A layer of `files`, and on Linux of this machine's loader.
fn files(os: &str, files: &[(&str, &[u8])]) {
    const LOADER: &str = "lib64/ld-linux-x86-64.so.2";
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(format!("/{LOADER}")).unwrap());
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in files.iter().copied().chain((os == "linux").then(|| (LOADER, &BYTES[..]))) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        builder.append_data(&mut header, path, content).unwrap();
    }
    layer(&builder.into_inner().unwrap(), os);
}

/// A layer is scanned only if it matches its digest, so here the input is the layer alone, in an image made for it.
fn layer(bytes: &[u8], os: &str) {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let write = |name: &str, content: &[u8]| std::fs::write(FOLDER.path().join(name), content).unwrap();
    let process = format!(r#""os":"{os}","architecture":"amd64","config":{{"Cmd":["/start","dotnet","a.dll"]}}"#);
    write("config", format!(r#"{{{process},"rootfs":{{"diff_ids":["{}"]}}}}"#, Digest::of(bytes)).as_bytes());
    write("manifest.json", br#"[{"Config":"config","Layers":["layer.tar"]}]"#);
    write("layer.tar", bytes);
    check_deeply(FOLDER.path());
}

fn check_deeply(path: &Path) {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_current_thread().build().unwrap());
    let location = Location::Path { path: path.into(), name: None };
    let fleet = Fleet::of_hosts(["linux/amd64", "ltsc2019"].map(|host| host.parse().unwrap()));
    let checked = RUNTIME.block_on(async {
        let source = Source::open(&location, &Client::default(), Depth::Layers).await?;
        Checker::default().with_depth(Depth::Layers).check_image(&source, &fleet).await?;
        source.repair(false).await
    });
    checked.ok();
}
