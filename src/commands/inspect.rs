use std::collections::BTreeSet;

use imgcompat_common::text::{printable, size};
use imgcompat_scanner::Error;
use imgcompat_scanner::host::Isolation;
use imgcompat_scanner::oci::{Digest, Platform};
use imgcompat_scanner::publish::Attachment;
use imgcompat_scanner::rules::Variant;
use imgcompat_scanner::source::{Depth, Source};
use serde::Serialize;
use serde_json::json;

use crate::args::login::{LoginArgs, registry_of};
use crate::args::rules::locate;
use crate::config::Settings;
use crate::input::about;
use crate::output::{self, BOLD, Status};

/// Show which platforms an image is built for, where each runs, and its sizes and signatures
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imgcompat inspect registry.k8s.io/pause:3.10")]
pub(crate) struct Args {
    /// The image, in any form that `check` takes
    image: String,
    /// The output format
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    login: LoginArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    digest: Option<&'a Digest>,
    platform: Platform,
    release: Option<String>,
    download_size: Option<u64>,
    compression: Vec<&'static str>,
    layer_media_types: Vec<&'a str>,
    /// Linux platforms, or Server releases under process isolation.
    runs_on: Vec<String>,
    runs_under_hyper_v_on: Vec<String>,
}

pub(crate) async fn run(args: Args, settings: &Settings) -> Result<Status, Error> {
    let location = locate(&args.image)?;
    let client = args.login.client(settings, registry_of(&location))?;
    let source = Source::open(&location, &client, Depth::Labels).await.map_err(about(&args.image))?;
    let image = source.image(&[]).await.map_err(about(&args.image))?;
    let (attachments, failures) = source.attachments().await;
    if let Some(first) = failures.first() {
        output::print_warning(&format!("there may be more attachments: {first}"));
    }
    let rows: Vec<Row<'_>> = image.variants().into_iter().map(row).collect();
    output::print(&match args.format {
        Format::Json => output::json_text(&json!({
            "schemaVersion": 1,
            "image": args.image,
            "digest": image.digest(),
            "variants": rows,
            "attachments": attachments.iter().map(attachment_json).collect::<Vec<_>>(),
        })),
        Format::Text => text(&args.image, image.digest(), &rows) + &attachments_text(&attachments),
    })?;
    Ok(Status::Passed)
}

fn row(variant: &Variant) -> Row<'_> {
    let servers =
        |isolation| variant.server_releases(isolation).iter().map(|release| release.name.to_owned()).collect();
    let runs_on = match variant.linux_host() {
        Some(linux) => vec![linux.name()],
        None => servers(Isolation::Process),
    };
    Row {
        digest: variant.digest(),
        release: variant.release_name(),
        download_size: variant.download_size(),
        compression: variant.compressions(),
        layer_media_types: variant.layer_media_types(),
        runs_on,
        runs_under_hyper_v_on: servers(Isolation::HyperV),
        platform: variant.platform(),
    }
}

/// A table of the variants, with a sentence under each Windows one, and then the media types of all their layers.
fn text(name: &str, digest: Option<&Digest>, rows: &[Row<'_>]) -> String {
    let mut text = format!("{}\n", printable(name));
    if let Some(digest) = digest {
        text += &format!("{digest}\n");
    }
    let header = ["Platform", "Download", "Compression", "Digest"].map(String::from).into();
    let table = output::table(header, rows.iter().map(cells));
    let mut lines = table.lines();
    text += &format!("\n{}\n", lines.next().unwrap_or_default());
    for (line, row) in lines.zip(rows) {
        text += &format!("{line}\n");
        if row.platform.is_windows() {
            text += &output::fitted(&windows_hosts(row));
        }
    }

    let media_types: BTreeSet<&str> = rows.iter().flat_map(|row| row.layer_media_types.iter().copied()).collect();
    if !media_types.is_empty() {
        text += &format!("\n{BOLD}Layer types{BOLD:#}\n");
        text.extend(media_types.iter().map(|media_type| format!("{}\n", printable(media_type))));
    }
    text
}

fn cells(row: &Row<'_>) -> Vec<String> {
    vec![
        if row.platform.os.is_empty() { "no platform".into() } else { row.platform.to_string() },
        row.download_size.map_or("-".into(), size),
        if row.compression.is_empty() { "-".into() } else { row.compression.join(", ") },
        row.digest.map_or("-", Digest::short).to_owned(),
    ]
}

fn windows_hosts(row: &Row<'_>) -> String {
    let Some(release) = &row.release else {
        return "  its release is unknown; it runs on any as a HostProcess container\n".into();
    };
    let short = |name: &String| name.replace("Windows Server, version ", "Server ").replace("Windows ", "");
    let mut hosts = Vec::new();
    if !row.runs_on.is_empty() {
        hosts.push(row.runs_on.iter().map(short).collect::<Vec<_>>().join(", "));
    }
    if let Some(first) = row.runs_under_hyper_v_on.iter().find(|name| !row.runs_on.contains(name)) {
        hosts.push(format!("under Hyper-V, {} and later", short(first)));
    }
    let hosts = if hosts.is_empty() { "no known release".into() } else { hosts.join("; ") };
    format!("  built on {release}\n  runs on {hosts}\n")
}

fn attachment_json(attachment: &Attachment) -> serde_json::Value {
    let Attachment { digest, subject, artifact_type, tag, .. } = attachment;
    json!({"digest": digest, "subject": subject, "artifactType": artifact_type, "tag": tag})
}

fn attachments_text(attachments: &[Attachment]) -> String {
    if attachments.is_empty() {
        return String::new();
    }
    let cells = |attachment: &Attachment| {
        vec![
            attachment.description().unwrap_or("an artifact").to_owned(),
            attachment.subject.short().to_owned(),
            attachment.digest.short().to_owned(),
            printable(&attachment.artifact_type).chars().take(100).collect(),
        ]
    };
    let header = ["Attachment", "Of", "Digest", "Type"].map(String::from).into();
    format!("\n{}", output::table(header, attachments.iter().map(cells)))
}
