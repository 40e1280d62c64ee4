//! Advice fits the case, and works when it is followed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::binary::{Sandbox, codes};
use crate::support::images::*;
use crate::support::registry::Registry;

const PLATFORMS: [&str; 9] =
    [LTSC2019, LTSC2022, "10.0.20348.9", LTSC2025, V1903, "windows", "linux/amd64", "linux/arm/v7", "linux/386"];
const HOSTS: [&str; 9] = [
    "ltsc2019",
    "ltsc2022",
    "ltsc2025",
    "ltsc2025; isolation=hyperv",
    "10.0.19043",
    "10.0.22631",
    "10.0.26200; isolation=process",
    "linux/amd64",
    "linux/arm64",
];
const RUNTIMES: [&str; 8] = [
    "containerd",
    "containerd/1.6.20",
    "containerd/1.7.5",
    "containerd/1.7.30",
    "containerd/2.3.3",
    "docker",
    "docker/20.10.25",
    "docker-containerd/29.1.3",
];

/// An index of up to four variants, some of them listed wrongly or packed with zstd.
fn random_index(random: &mut fastrand::Rng) -> Image {
    let count = random.usize(1..=4);
    let mut names = PLATFORMS;
    random.shuffle(&mut names);
    let mut variant = |name: &str| {
        let packing = if random.u8(..8) == 0 { "zstd" } else { "gzip" };
        let layer = Layer::new(&format!("application/vnd.oci.image.layer.v1.tar+{packing}"), name.to_owned());
        let image = Image::build(name, &[layer], json!({}));
        match random.u8(..10) {
            0 => image.unlabelled(),
            1 | 2 if !name.starts_with("linux") => image.labelled("windows"),
            3 => image.labelled(random.choice(PLATFORMS).unwrap()),
            4 if !name.starts_with("linux") => image.labelled("ltsc2022"),
            _ => image,
        }
    };
    Image::index(names[..count].iter().map(|name| variant(name)))
}

/// The text between `start` and the next backtick, comma or end.
fn after<'a>(help: &'a str, start: &str) -> Option<&'a str> {
    help.split_once(start)?.1.split(['`', ',']).next()
}

#[test]
fn each_remedy_that_a_failure_names_makes_the_check_pass() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let mirror = sandbox.mirror(&upstream, &[]);
    let mut random = fastrand::Rng::with_seed(15);
    let mut followed: BTreeMap<&str, usize> = BTreeMap::new();
    for case in 0..60 {
        let index = random_index(&mut random);
        upstream.put(&format!("app:{case}"), &index);
        let name = format!("{}/app:{case}", upstream.address);
        let hosts = HOSTS.map(|host| format!("{host}; runtime={}", random.choice(RUNTIMES).unwrap()));
        let output = sandbox.imgcompat(&["check", &name, "--host", &hosts.join(","), "--format", "json"]).json();

        let mut fix = None;
        for (host, result) in hosts.iter().zip(output["results"].as_array().unwrap()) {
            let helps = result["findings"].as_array().unwrap().iter().map(|finding| finding["help"].as_str().unwrap());
            let help = helps.collect::<Vec<_>>().join(",");
            let mut assert_passes = |remedy, image: &str, host: &str| {
                let after = sandbox.check(image, host, &[]);
                assert_eq!(after["passed"], true, "{remedy} for {result:#} gave {after:#}");
                *followed.entry(remedy).or_default() += 1;
            };
            if let Some(pinned) = after(&help, " pin ") {
                assert_passes("pin", pinned, host);
            }
            if help.contains("imgcompat serve") {
                let served = mirror.get(&format!("app/manifests/{case}")).by_node(host).send();
                assert_passes("mirror", &format!("{}/app@{}", mirror.address, served.digest()), host);
            }
            if let Some(runtime) = after(&help, "upgrade the host to ") {
                let runtime = runtime.replace("a current ", "").replace(' ', "/");
                assert_passes("upgrade", &name, &format!("{}; runtime={runtime}", host.rsplit_once(';').unwrap().0));
            }
            if let Some(arguments) = after(&help, "`imgcompat fix ") {
                assert_eq!(arguments, format!("{name} --to {name}"));
                // Beside the original, which the other hosts' advice is still about.
                let repaired = format!("{name}-repaired");
                fix.get_or_insert_with(|| sandbox.imgcompat(&["fix", &name, "--to", &repaired]).succeeds());
                assert_passes("fix", &repaired, host);
            }
        }
    }
    assert!(followed.len() == 4 && followed.values().all(|count| *count >= 10), "{followed:?}");
}

fn help(result: &Value) -> &str {
    result["findings"][0]["help"].as_str().unwrap()
}

#[test]
fn windows_10_runs_no_server_2022_image_and_no_way_around_is_offered() {
    let sandbox = Sandbox::new();
    let result = sandbox.check(&sandbox.layout("v1", &Image::of(LTSC2022)), "10.0.19043", &[]);
    assert_eq!(codes(&result, "error"), ["image-newer-than-host"]);
    assert!(help(&result).starts_with("rebuild on an ltsc2019 base image"), "{result:#}");
}

#[test]
fn an_entry_without_a_platform_needs_the_whole_image_and_then_fix() {
    let index = Image::index([Image::of("linux/amd64").unlabelled()]);
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&index));
    let lone = sandbox.write("index.json", &index.bytes);
    sandbox.imgcompat(&["check", &lone, "--host", "linux/amd64"]).exits(1).says(&["whole image"]).never_says("Windows");
    sandbox.imgcompat(&["inspect", &lone]).says(&["no platform"]);

    let name = format!("{}/app:v1", registry.address);
    let check = ["check", &name, "--host", "linux/amd64", "--strict"];
    sandbox.imgcompat(&check).exits(1).says(&[&format!("`imgcompat fix {name} --to {name}`")]);
    sandbox.imgcompat(&["fix", &name, "--to", &name]).succeeds();
    sandbox.imgcompat(&check).succeeds();
}

#[test]
fn a_rebuild_is_advised_only_where_it_breaks_no_other_host() {
    let sandbox = Sandbox::new();
    let (index, single) =
        (sandbox.layout("index", &Image::index_of(&[LTSC2022])), sandbox.layout("one", &Image::of(LTSC2022)));
    let add = "add a variant built on an ltsc2019 base image";
    sandbox.imgcompat(&["check", &index, "--host", "ltsc2019"]).says(&[add]).never_says("rebuild");
    sandbox.imgcompat(&["check", &single, "--host", "ltsc2019,ltsc2022"]).says(&[add]).never_says("rebuild");
    sandbox.imgcompat(&["check", &single, "--host", "ltsc2019"]).says(&["rebuild on an ltsc2019 base image"]);
}

#[test]
fn an_image_without_a_pod_gets_no_advice_about_kubernetes() {
    let sandbox = Sandbox::new();
    let image = sandbox.layout("v1", &Image::index_of(&["linux/amd64", LTSC2022]));
    let linux = sandbox.layout("linux", &Image::of("linux/amd64"));
    let hosts = "linux/arm64,ltsc2019,ltsc2025; guest=ltsc2019";
    let output = sandbox.imgcompat(&["check", &image, &linux, "--host", hosts]).exits(1).output().to_lowercase();
    assert!(["pod", "kube", "selector"].iter().all(|word| !output.contains(word)), "{output}");
}

#[test]
fn one_mistake_is_told_once_for_all_hosts_and_runtimes() {
    let sandbox = Sandbox::new();
    let linux = sandbox.layout("linux", &Image::of("linux/amd64"));
    let unversioned = sandbox.layout("v1", &Image::without_entry_versions(&[LTSC2019, LTSC2022, LTSC2025]));
    sandbox.layout("unordered", &Image::index_of(&[LTSC2022, LTSC2025]));
    for format in ["text", "markdown"] {
        let count = |image: &str, hosts: &str, part: &str| {
            sandbox.imgcompat(&["check", image, "--host", hosts, "--format", format]).stdout.matches(part).count()
        };
        assert_eq!(count(&linux, "ltsc2019,ltsc2022,ltsc2025", "os-mismatch"), 1);
        assert_eq!(count(&unversioned, "ltsc2019,ltsc2022,ltsc2025", "imgcompat fix"), 1);
        assert_eq!(count("oci:layout:unordered", "ltsc2025,10.0.26100.9", "imgcompat fix"), 1);
    }
}
