//! The scanner as a library, as a server with several tenants would use it.

#[allow(dead_code, reason = "its `main` is not called here")]
#[path = "../../scanner/examples/check.rs"]
mod example;

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use imgcompat_scanner::check::{Checked, Checker};
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{Audit, Fleet, Node, Workloads};
use imgcompat_scanner::oci::{Document, Reference};
use imgcompat_scanner::publish::Destination;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::report::{Code, Policy, Status, Verdict};
use imgcompat_scanner::rules::Options;
use imgcompat_scanner::source::{Depth, Location, Source};
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::json;

use crate::credentials::docker_config;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Gate, Registry, Reply};
use crate::support::{RUNTIME, assert_has, eventually};

fn hosts(names: &[&str]) -> Vec<Host> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn check(checker: &Checker, name: &str, host: &str) -> Result<Checked, Error> {
    RUNTIME.block_on(checker.check(&name.parse().unwrap(), &hosts(&[host])))
}

fn verdict(checker: &Checker, name: &str, host: &str) -> Verdict {
    check(checker, name, host).unwrap().reports[0].1.verdict
}

fn secret(registry: &Registry, user: &str, password: &str) -> Vec<u8> {
    docker_config(registry, user, password).to_string().into()
}

fn tenant(checker: &Checker, registry: &Registry, user: &str, password: &str) -> Checker {
    checker.with_pull_secrets(&[(format!("the secret of {user}"), secret(registry, user, password))])
}

#[test]
fn the_example_checks_an_image_in_a_registry() {
    let registry = Registry::with(&Image::index_of(&["linux/amd64", LTSC2022]));
    let answer = |host| RUNTIME.block_on(example::answer(&registry.name("app:v1"), host)).unwrap();
    assert_has(&answer("ltsc2022"), &["app:v1 runs on Windows Server 2022"]);
    assert_has(&answer("ltsc2019"), &["does not run on Windows Server 2019", "image-newer-than-host"]);
}

#[test]
fn one_call_gives_a_report_for_each_host_in_order() {
    let index = Image::index_of(&["linux/amd64", LTSC2022]);
    let reference = Registry::with(&index).name("app:v1").parse().unwrap();
    let hosts = hosts(&["ltsc2019", "linux/amd64", "ltsc2025"]);
    let checked = RUNTIME.block_on(Checker::default().check(&reference, &hosts)).unwrap();

    assert_eq!(checked.digest.unwrap().as_str(), index.digest);
    let statuses: Vec<_> =
        checked.reports.iter().map(|(host, report)| (host, Policy::default().status(report))).collect();
    assert_eq!(statuses, [(&hosts[0], Status::Failed), (&hosts[1], Status::Passed), (&hosts[2], Status::Passed)]);
}

#[test]
fn many_tenants_at_once_read_each_part_once_and_each_asks_for_itself() {
    let index = Image::index_of(&[LTSC2019, LTSC2022]);
    let registry = Registry::with(&index);
    let (checker, reference, hosts) =
        (Checker::default(), registry.name("app:v1").parse().unwrap(), hosts(&["ltsc2022"]));
    let tenants: Vec<_> = (0..20).map(|number| tenant(&checker, &registry, &format!("user{number}"), "pw")).collect();

    // Each tenant asks three times, and those three share one question too.
    let checks = tenants.iter().cycle().take(60).map(|tenant| tenant.check(&reference, &hosts));
    for checked in RUNTIME.block_on(join_all(checks)) {
        assert_eq!(checked.unwrap().reports[0].1.verdict, Verdict::Compatible);
    }
    let fetched = [registry.count("GET", "/manifests/"), registry.count("GET", "/blobs/")];
    assert_eq!((fetched, registry.count("HEAD", "/manifests/v1")), ([3, 2], 19));
}

#[test]
fn a_moved_tag_shows_at_once_and_a_missing_variant_is_looked_for_again() {
    let (registry, checker) = (Registry::with(&Image::of(LTSC2019)), Checker::default());
    let name = registry.name("app:v1");
    assert_eq!(verdict(&checker, &name, "ltsc2022"), Verdict::Incompatible);

    let index = Image::index_of(&[LTSC2022]);
    registry.put("app:v1", &index);
    registry.script(Act::status(404).on("GET", &index.children[0].digest));
    assert_eq!(check(&checker, &name, "ltsc2022").unwrap().reports[0].1.findings[0].code, Code::VariantMissing);
    registry.always(Act::Normally);
    assert_eq!(verdict(&checker, &name, "ltsc2022"), Verdict::Compatible);
}

#[test]
fn what_one_tenant_has_read_is_not_told_to_another() {
    for auth in [Auth::Basic, Auth::Bearer] {
        let index = Image::index_of(&[LTSC2022]);
        let (registry, checker) = (Registry::with(&index), Checker::default());
        registry.state().auth = auth;
        registry.make_private("app", "alice", "one");
        registry.make_private("other", "bob", "two");
        let (alice, bob) = (tenant(&checker, &registry, "alice", "one"), tenant(&checker, &registry, "bob", "two"));
        let names = [registry.name("app:v1"), registry.name(&format!("app@{}", index.digest))];

        for name in &names {
            assert_eq!(verdict(&alice, name, "ltsc2022"), Verdict::Compatible);
            for stranger in [&bob, &checker, &alice.with_pull_secrets(&[])] {
                let error = check(stranger, name, "ltsc2022").unwrap_err();
                assert!(error.kind() == ErrorKind::Unauthorized && !error.to_string().contains("alice"), "{error}");
            }
        }

        // Bob lists Alice's variant in an index of his own, and then has his tag announce her digest.
        registry.put("other:v1", &Image { children: Vec::new(), ..index.clone() });
        let checked = check(&bob, &registry.name("other:v1"), "ltsc2022").unwrap();
        assert_eq!(checked.reports[0].1.findings[0].code, Code::VariantMissing);
        let announced = Act::with_header(200, "docker-content-digest", &index.children[0].digest);
        registry.script(announced.on("HEAD", "/other/"));
        assert_eq!(check(&bob, &registry.name("other:v1"), "ltsc2022").unwrap_err().kind(), ErrorKind::NotFound);

        // A page that answers everything with 200 is no proof.
        registry.always(Act::Reply(Reply(200, vec![("content-type", "text/html".into())], "<p>Back soon".into())));
        for name in &names {
            assert!(check(&bob, name, "ltsc2022").is_err());
        }

        registry.always(Act::Normally);
        registry.state().owners.insert("app".into(), "nobody".into());
        assert_eq!(check(&alice, &names[1], "ltsc2022").unwrap_err().kind(), ErrorKind::Unauthorized);
    }
}

#[test]
fn a_read_that_misses_the_deadline_finishes_in_the_background() {
    let (index, gate) = (Image::index_of(&[LTSC2022]), Gate::closed());
    let (registry, checker) = (Registry::with(&index), Checker::default());
    let name = registry.name("app:v1");
    registry.script(Act::PauseAfter(1, gate.clone()).on("GET", "/manifests/v1"));

    let error = check(&checker.clone().with_deadline(Duration::from_millis(10)), &name, "ltsc2022").unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Unavailable, "the image was not read within 10ms"));
    gate.open();
    eventually("the config is read with nobody waiting", || registry.count("GET", "/blobs/") == 1);
    assert_eq!(verdict(&checker, &name, "ltsc2022"), Verdict::Compatible);
    assert_eq!([registry.count("GET", "/manifests/"), registry.count("GET", "/blobs/")], [2, 1]);
}

#[test]
fn a_document_that_is_not_stored_is_checked_against_its_repository_and_never_the_cache() {
    let index = Image::index_of(&[LTSC2022]);
    let (registry, checker) = (Registry::with(&index), Checker::default());
    registry.make_private("app", "alice", "one");
    let reference: Reference = registry.name("app:v1").parse().unwrap();
    assert!(check(&tenant(&checker, &registry, "alice", "one"), &registry.name("app:v1"), "ltsc2022").is_ok());

    let check_as = |client: Client| {
        let root = Document::decode(index.bytes.clone(), None, None).unwrap();
        RUNTIME.block_on(checker.check_document(client.repository(&reference).unwrap(), root, &hosts(&["ltsc2022"])))
    };
    assert_eq!(check_as(Client::default()).unwrap_err().kind(), ErrorKind::Unauthorized);
    let alice = Client::default().with_pull_secrets(&[(String::new(), secret(&registry, "alice", "one"))]);
    assert_eq!(check_as(alice).unwrap().reports[0].1.verdict, Verdict::Compatible);
}

#[test]
fn an_image_in_fifty_namespaces_is_read_once_with_each_namespaces_own_secret() {
    let index = Image::index_of(&["linux/amd64"]);
    let registry = Registry::with(&index);
    registry.make_private("app", "team", "right");
    let (mut workloads, mut secrets) = (Workloads::default(), HashMap::new());
    for number in 0..50 {
        let mut pod =
            crate::fleet::pod("web", &[&registry.name("app:v1")], json!({"imagePullSecrets": [{"name": "login"}]}));
        pod["metadata"]["namespace"] = format!("ns{number}").into();
        workloads.add_file("pods.json", pod.to_string().as_bytes()).unwrap();
        // Ten different texts of a good login, and two namespaces that share a bad one.
        let mut content = secret(&registry, "team", if number < 48 { "right" } else { "wrong" });
        content.extend(" ".repeat(if number < 48 { number % 10 } else { 0 }).bytes());
        secrets.insert((format!("ns{number}"), "login".to_owned()), content);
    }
    let fleet = Fleet::new(hosts(&["linux/amd64"]).into_iter().map(Node::from_host).collect());
    let audit = Audit::new(&workloads, &fleet, None, Options::default());
    let results = RUNTIME.block_on(Checker::default().audit(&audit, &secrets));

    let failed: Vec<_> = results.iter().filter(|result| result.report.verdict != Verdict::Compatible).collect();
    assert_eq!((results.len(), failed.len(), &*failed[0].pod.namespace), (50, 2, "ns48"));
    assert!(!failed[1].report.findings[0].message.contains("ns48"));
    assert_eq!([registry.count("GET", &index.children[0].digest), registry.count("GET", "/blobs/")], [1, 1]);
    assert!(registry.count("HEAD", "/manifests/") <= 11);
}

#[test]
fn a_reference_is_never_a_file_although_a_location_may_be() {
    // The tests run in the folder that holds these.
    for name in ["testdata/images", "testdata/nodes.txt"] {
        assert!(matches!(name.parse(), Ok(Location::Path { .. })));
        let reference: Reference = name.parse().unwrap();
        assert_eq!(Location::from(reference), format!("docker://docker.io/{name}").parse().unwrap());
    }
    for name in ["-", "/etc/passwd", "../image.tar", "oci:testdata/images:multi", "docker-daemon:web:v1"] {
        assert!(name.parse::<Reference>().is_err(), "{name}");
    }
}

#[test]
fn an_archive_that_was_opened_for_its_labels_is_not_copied_without_its_layers() {
    let sandbox = Sandbox::new();
    sandbox.layout("v1", &Image::of(LTSC2019));
    let archives =
        [(crate::sources::old_docker_archive(), "web:2019"), (crate::sources::archived(&sandbox.path("layout")), "v1")];
    for (archive, name) in archives {
        // A compressed archive streams by, as a piped one does.
        let location =
            Location::Path { path: sandbox.write("image.tgz", gzip(&archive)).into(), name: Some(name.into()) };
        let (registry, client) = (Registry::start(), Client::default());
        let destination = Destination::parse(&registry.name("app:v1"), &client).unwrap();
        let copy = |depth| {
            RUNTIME.block_on(async {
                Source::open(&location, &client, depth).await?.copy_to(&destination, None, &()).await
            })
        };
        assert_has(&copy(Depth::Labels).unwrap_err().to_string(), &["was not kept"]);
        assert_eq!(registry.count("PUT", "/manifests/"), 0);
        let digest = copy(Depth::Layers).unwrap().digest;
        assert_eq!(registry.state().manifests["app"]["v1"].1, digest.as_str());
    }
}
