//! The scanner as a library, as a server with several tenants would use it.

#[allow(dead_code, reason = "its `main` is not called here")]
#[path = "../../scanner/examples/library.rs"]
mod example;

use std::path::Path;

use futures_util::future::join_all;
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::kube::{Audit, Fleet, PullSecret, Workloads};
use imgcompat_scanner::oci::{Document, Reference};
use imgcompat_scanner::publish::Destination;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::report::{Code, Fact, Outcome, Policy, Remedy, Status, Verdict};
use imgcompat_scanner::source::{Depth, Location, Source};
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::json;

use crate::logins::credentials::docker_config;
use crate::support::binary::{Sandbox, files_in};
use crate::support::images::*;
use crate::support::kubernetes::{node, workload};
use crate::support::registry::{Act, Auth, Registry, Reply};
use crate::support::{RUNTIME, assert_has};

fn fleet(hosts: &[&str]) -> Fleet {
    Fleet::of_hosts(hosts.iter().map(|name| name.parse().unwrap()))
}

fn check(checker: &Checker, name: &str, host: &str) -> Result<Outcome, Error> {
    let reference: Reference = name.parse().unwrap();
    Ok(RUNTIME.block_on(checker.check_image(&reference, &fleet(&[host])))?.remove(0))
}

fn verdict(checker: &Checker, name: &str, host: &str) -> Verdict {
    check(checker, name, host).unwrap().report().verdict
}

fn secret(registry: &Registry, user: &str, password: &str) -> Vec<u8> {
    docker_config(registry, user, password).to_string().into()
}

fn tenant(checker: &Checker, registry: &Registry, user: &str, password: &str) -> Checker {
    let content = secret(registry, user, password);
    checker.with_pull_secrets(&[PullSecret { namespace: user.into(), name: "login".into(), content }])
}

#[test]
fn the_pages_examples_are_the_programs() {
    let program = crate::docs::page("scanner/examples/library.rs").replace("pub(crate) ", "");
    let examples = crate::docs::blocks(&crate::docs::page("docs/library.md"), "rust");
    assert_eq!(examples.len(), 7);
    for example in examples {
        assert!(program.contains(&example), "{example}");
    }
}

#[test]
fn each_example_gives_its_answer() {
    let index = Image::index_of(&["linux/amd64", LTSC2022]);
    let (name, checker) = (Registry::with(&index).name("app:v1"), Checker::default());
    assert_has(&example::platforms(index.bytes.to_vec()).unwrap().join(" "), &["linux/amd64", LTSC2022]);
    assert_eq!(["10.0.17763.1039", "ltsc2019"].map(example::release_name), [Some("Windows Server 2019"), None]);

    let summary = |host| RUNTIME.block_on(example::check_image(&checker, &name, host)).unwrap()[0].summary();
    assert_has(&summary("ltsc2022"), &["app:v1 runs on Windows Server 2022"]);
    assert_has(&summary("ltsc2019"), &["does not run on Windows Server 2019", "image-newer-than-host"]);

    let (dockerfile, hosts) = (format!("FROM {name}\n"), fleet(&["ltsc2019", "ltsc2022"]));
    let outcomes = RUNTIME.block_on(example::check_dockerfile(&checker, dockerfile.as_bytes(), &hosts)).unwrap();
    let [failure] = &example::failures(&outcomes)[..] else { panic!("{outcomes:?}") };
    assert_has(failure, &["Windows Server 2019", "built on ltsc2019 in FROM"]);

    let yaml = workload("Deployment", "web", &[&name], json!({})).to_string();
    let nodes = json!([node("old", LTSC2019), node("new", LTSC2022)]).to_string();
    let outcomes = RUNTIME.block_on(example::audit(&checker, yaml.as_bytes(), nodes.as_bytes())).unwrap();
    assert_has(&example::failures(&outcomes).join("\n"), &["built on Windows Server 2022", "NotIn", "10.0.17763"]);
    let patches = RUNTIME.block_on(example::patches(&checker, yaml.as_bytes())).unwrap();
    assert_has(&patches.concat(), &[r#""kind":"Deployment""#, "NotIn", "10.0.17763"]);
}

#[test]
fn one_call_gives_facts_and_remedies_for_each_host_in_order() {
    let index = Image::index_of(&["linux/amd64", LTSC2022]);
    let reference: Reference = Registry::with(&index).name("app:v1").parse().unwrap();
    let fleet = fleet(&["ltsc2019", "linux/amd64", "ltsc2025"]);
    let outcomes = RUNTIME.block_on(Checker::default().check_image(&reference, &fleet)).unwrap();

    assert_eq!(outcomes[0].digest().unwrap().as_str(), index.digest);
    assert_eq!(Vec::from_iter(outcomes.iter().filter_map(Outcome::host).cloned()), fleet.hosts());
    let statuses: Vec<_> = outcomes.iter().map(|outcome| Policy::default().status(outcome)).collect();
    assert_eq!(statuses, [Status::Failed, Status::Passed, Status::Passed]);
    let finding = outcomes[0].report().first_error().unwrap();
    assert!(matches!(&*finding.fact, Fact::Newer { nearest, .. } if nearest.os_version.as_deref() == Some(LTSC2022)));
    assert_eq!(finding.remedies[0], Remedy::AddVariant("ltsc2019"));
}

/// Each module of the scanner may import only those before it.
#[test]
fn imports_run_one_way() {
    let order = "limits text oci error flights input host report start rules explain yaml kube definitions registry interop \
                 cluster source publish suggest estimate check";
    let rank = |module: &str| order.split_whitespace().position(|name| name == module);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("scanner/src");
    for file in files_in(&root) {
        let own = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if own == "lib" || file.ends_with("tests.rs") {
            continue;
        }
        let own_rank = rank(own).unwrap_or_else(|| panic!("{own} has no place in the order"));
        let text = std::fs::read_to_string(&file).unwrap();
        let code = String::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
        for path in code.split("crate::").skip(1) {
            let names = match path.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap(),
                None => path.split(|c: char| !c.is_alphanumeric()).next().unwrap(),
            };
            for name in names.split(',').map(str::trim) {
                let name = if ["Error", "ErrorKind", "Need"].contains(&name) { "error" } else { name };
                assert!(rank(name).is_some_and(|other| other <= own_rank), "{} imports {name}", file.display());
            }
        }
    }
}

#[test]
fn many_tenants_at_once_read_each_part_once_and_each_asks_for_itself() {
    let index = Image::index_of(&[LTSC2019, LTSC2022]);
    let registry = Registry::with(&index);
    let (checker, fleet) = (Checker::default(), fleet(&["ltsc2022"]));
    let reference: Reference = registry.name("app:v1").parse().unwrap();
    let tenants: Vec<_> = (0..20).map(|number| tenant(&checker, &registry, &format!("user{number}"), "pw")).collect();

    // Each tenant asks three times, and those three share one question too.
    let checks = tenants.iter().cycle().take(60).map(|tenant| tenant.check_image(&reference, &fleet));
    for checked in RUNTIME.block_on(join_all(checks)) {
        assert_eq!(checked.unwrap()[0].report().verdict, Verdict::Compatible);
    }
    let fetched = [registry.count("GET", "/manifests/"), registry.count("GET", "/blobs/")];
    assert_eq!(fetched, [3, 2]);
    // On a busy machine a question may be answered before that tenant's next check has begun. Unshared, there are 59.
    let heads = registry.count("HEAD", "/manifests/v1");
    assert!((19..40).contains(&heads), "{heads}");
}

#[test]
fn a_moved_tag_shows_at_once_and_a_missing_variant_is_looked_for_again() {
    let (registry, checker) = (Registry::with(&Image::of(LTSC2019)), Checker::default());
    let name = registry.name("app:v1");
    assert_eq!(verdict(&checker, &name, "ltsc2022"), Verdict::Incompatible);

    let index = Image::index_of(&[LTSC2022]);
    registry.put("app:v1", &index);
    registry.script(Act::status(404).on("GET", &index.children[0].digest));
    assert_eq!(check(&checker, &name, "ltsc2022").unwrap().report().findings[0].code, Code::VariantMissing);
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
        assert_eq!(checked.report().findings[0].code, Code::VariantMissing);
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
fn a_document_that_is_not_stored_is_checked_against_its_repository_and_never_the_cache() {
    let index = Image::index_of(&[LTSC2022]);
    let (registry, checker) = (Registry::with(&index), Checker::default());
    registry.make_private("app", "alice", "one");
    let reference: Reference = registry.name("app:v1").parse().unwrap();
    assert!(check(&tenant(&checker, &registry, "alice", "one"), &registry.name("app:v1"), "ltsc2022").is_ok());

    let check_as = |client: Client| {
        let root = Document::decode(index.bytes.clone(), None, None).unwrap();
        let source = Source::in_repository(client.repository(&reference).unwrap(), root);
        RUNTIME.block_on(checker.check_image(&source, &fleet(&["ltsc2022"])))
    };
    assert_eq!(check_as(Client::default()).unwrap_err().kind(), ErrorKind::Unauthorized);
    let alice = Client::default().with_pull_secrets(&[(String::new(), secret(&registry, "alice", "one"))]);
    assert_eq!(check_as(alice).unwrap()[0].report().verdict, Verdict::Compatible);
}

#[test]
fn an_image_in_fifty_namespaces_is_read_once_with_each_namespaces_own_secret() {
    let index = Image::index_of(&["linux/amd64"]);
    let registry = Registry::with(&index);
    registry.make_private("app", "team", "right");
    let (mut workloads, mut secrets) = (Workloads::default(), Vec::new());
    for number in 0..50 {
        let mut pod = crate::support::kubernetes::pod(
            "web",
            &[&registry.name("app:v1")],
            json!({"imagePullSecrets": [{"name": "login"}]}),
        );
        pod["metadata"]["namespace"] = format!("ns{number}").into();
        workloads.add_file("pods.json", pod.to_string().as_bytes()).unwrap();
        // Ten different texts of a good login, and two namespaces that share a bad one.
        let mut content = secret(&registry, "team", if number < 48 { "right" } else { "wrong" });
        content.extend(" ".repeat(if number < 48 { number % 10 } else { 0 }).bytes());
        secrets.push(PullSecret { namespace: format!("ns{number}"), name: "login".into(), content });
    }
    let fleet = fleet(&["linux/amd64"]);
    let audit = Audit::new(&workloads, &fleet);
    let results = RUNTIME.block_on(Checker::default().audit(&audit, &secrets));

    let failed: Vec<_> = results.iter().filter(|result| result.report().verdict != Verdict::Compatible).collect();
    assert_eq!((results.len(), failed.len(), &*failed[0].workload().unwrap().namespace), (50, 2, "ns48"));
    assert!(!failed[1].report().findings[0].message().contains("ns48"));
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
    let archives = [
        (crate::check::sources::old_docker_archive(), "web:2019"),
        (crate::check::sources::archived(&sandbox.path("layout")), "v1"),
    ];
    for (archive, name) in archives {
        // A compressed archive streams by, as a piped one does.
        let location =
            Location::Path { path: sandbox.write("image.tgz", gzip(&archive)).into(), name: Some(name.into()) };
        let (registry, client) = (Registry::start(), Client::default());
        let destination = Destination::parse(&registry.name("app:v1"), &client).unwrap();
        let copy = |depth| {
            RUNTIME.block_on(async { Source::open(&location, &client, depth).await?.copy_to(&destination, &()).await })
        };
        assert_has(&copy(Depth::Labels).unwrap_err().to_string(), &["was not kept"]);
        assert_eq!(registry.count("PUT", "/manifests/"), 0);
        let digest = copy(Depth::Layers).unwrap().digest;
        assert_eq!(registry.state().manifests["app"]["v1"].1, digest.as_str());
    }
}
