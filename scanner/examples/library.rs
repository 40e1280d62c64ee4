//! The examples of docs/library.md, which a test keeps the same as these. To run one:
//!
//! `cargo run --example library -- image example.azurecr.io/web:v1 ltsc2019`

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

use imgcompat_scanner::oci::{Content, Document};

pub(crate) fn platforms(index: Vec<u8>) -> Result<Vec<String>> {
    let document = Document::decode(index.into(), None, None)?;
    let Content::Index(entries) = document.content() else { return Err("this is no index".into()) };
    Ok(entries.iter().filter_map(|entry| entry.platform.as_ref()).map(ToString::to_string).collect())
}

use imgcompat_scanner::host::WindowsVersion;

pub(crate) fn release_name(os_version: &str) -> Option<&'static str> {
    Some(WindowsVersion::from_os_version(os_version)?.release()?.name)
}

use imgcompat_scanner::{Checker, Fleet, Outcome, Reference};

pub(crate) async fn check_image(checker: &Checker, image: &str, host: &str) -> Result<Vec<Outcome>> {
    let reference: Reference = image.parse()?;
    Ok(checker.check_image(&reference, &Fleet::of_hosts([host.parse()?])).await?)
}

use imgcompat_scanner::definitions::{Context, Definitions};

pub(crate) async fn check_dockerfile(checker: &Checker, text: &[u8], fleet: &Fleet) -> Result<Vec<Outcome>> {
    let mut files = Definitions::default();
    files.add_file("Dockerfile", text, &Context::new(fleet))?;
    Ok(checker.check_files(&files).await)
}

use imgcompat_scanner::kube::{Audit, NodeList, Workloads};

pub(crate) async fn audit(checker: &Checker, yaml: &[u8], nodes: &[u8]) -> Result<Vec<Outcome>> {
    let fleet = Fleet::new(NodeList::parse(nodes)?.nodes);
    let mut workloads = Workloads::default();
    workloads.add_file("web.yaml", yaml)?;
    Ok(checker.audit(&Audit::new(&workloads, &fleet), &[]).await)
}

use imgcompat_scanner::kube::Manifests;

pub(crate) async fn patches(checker: &Checker, yaml: &[u8]) -> Result<Vec<String>> {
    let mut manifests = Manifests::default();
    manifests.add_file("web.yaml", yaml)?;
    let patches = checker.patch(&manifests, &Fleet::of_hosts([]), &[]).await;
    Ok(patches.into_iter().filter_map(|patch| patch.merge_patch).map(|json| json.to_string()).collect())
}

use imgcompat_scanner::{Code, Policy};

pub(crate) fn failures(outcomes: &[Outcome]) -> Vec<String> {
    let mut policy = Policy::default();
    policy.strict = true;
    policy.allowed.push(Code::ForeignLayers);

    let mut lines = Vec::new();
    for outcome in outcomes {
        for finding in outcome.report().findings.iter().filter(|finding| policy.fails(outcome, finding)) {
            lines.push(format!("{}: {}. Fix: {}", outcome.host_name(), finding.message(), finding.help()));
        }
    }
    lines
}

#[tokio::main]
async fn main() -> Result<()> {
    use std::fs::read;

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let checker = Checker::default();
    let lines = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["index", file] => platforms(read(file)?)?,
        ["release", version] => vec![release_name(version).ok_or("this is no known release")?.to_owned()],
        ["image", image, host] => check_image(&checker, image, host).await?.iter().map(Outcome::summary).collect(),
        ["dockerfile", file, host] => {
            failures(&check_dockerfile(&checker, &read(file)?, &Fleet::of_hosts([host.parse()?])).await?)
        }
        ["audit", file, nodes] => failures(&audit(&checker, &read(file)?, &read(nodes)?).await?),
        ["patch", file] => patches(&checker, &read(file)?).await?,
        _ => return Err("name an example, and give its arguments".into()),
    };
    println!("{}", lines.join("\n"));
    Ok(())
}
