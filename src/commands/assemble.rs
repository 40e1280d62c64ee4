use imgcompat_common::text::printable;
use imgcompat_scanner::Error;
use imgcompat_scanner::publish::AssembleOptions;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::source::{Location, Source};

use super::release::{Release, ReleaseArgs};
use crate::args::hosts::note_hosts_among_images;
use crate::args::rules::locate;
use crate::config::Settings;
use crate::input::expand_wildcards;
use crate::output::{self, Status, counted};

/// Combine images into one multi-platform image, and push it only if it runs on your nodes
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if it was pushed, 1 if the check or a mirror's --gate-host refused it, and 2 after any other failure.

Example:
  imgcompat assemble web-linux.tar web-ltsc2022.tar --to example.azurecr.io/web:v1 --host linux/amd64,ltsc2022")]
pub(crate) struct Args {
    /// The images, in any form that `check` takes and in any order. A multi-platform image adds all its platforms
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// Where to push the result: REGISTRY/REPOSITORY:TAG or oci:DIR:TAG. --username applies to this registry
    #[arg(long, value_name = "DEST")]
    to: String,
    /// Let a later source replace an earlier one's variant for the same platform and Windows release
    #[arg(long)]
    replace: bool,
    /// An annotation for the index. Repeats
    #[arg(long = "annotation", value_name = "KEY=VALUE", value_parser = annotation)]
    annotations: Vec<(String, String)>,
    #[command(flatten)]
    flags: ReleaseArgs,
}

fn annotation(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

pub(crate) async fn run(mut args: Args, settings: &Settings) -> Result<Status, Error> {
    let reporter = args.flags.reports.start(settings)?;
    args.flags.write.clear_digest_file()?;
    args.sources = expand_wildcards(&args.sources);
    note_hosts_among_images(&args.sources);
    let fleet = args.flags.rules.fleet(&args.flags.hosts.for_image(&[&args.to], settings), settings).await?;
    let locations: Result<Vec<Location>, Error> = args.sources.iter().map(|name| locate(name)).collect();
    let client = args.flags.login.client_for_copy(settings, locations.iter().flatten(), Some(&args.to))?;
    let release = args.flags.write.release(&args.to, "Pushed", &client, &reporter)?;

    let mut results = Vec::new();
    let check = async {
        let index = assemble(&args, &locations?, &client, &release).await?;
        reporter.tell(&contents(&args.to, &index).await?)?;
        results = release.check(&args.to, &index, &args.flags.rules, &fleet, &client, settings).await?;
        Ok(index)
    };
    let index = check.await;
    let policy = args.flags.policy.policy_for(&results, None, settings);
    release.finish(index, &results, &policy).await
}

async fn assemble(
    args: &Args,
    locations: &[Location],
    client: &Client,
    release: &Release<'_>,
) -> Result<Source, Error> {
    let mut sources = Vec::new();
    for (name, location) in args.sources.iter().zip(locations) {
        sources.push((name.clone(), release.open(name, location, client).await?));
    }
    release.steps.begin(format!("preparing the layers for {}", args.to));
    let mut options = AssembleOptions::default();
    options.host_process = args.flags.rules.host_process;
    options.replace = args.replace;
    options.annotations = args.annotations.iter().cloned().collect();
    let index = Source::assemble(&sources, &options, &release.destination, &release.steps).await?;
    if !args.flags.write.no_attachments {
        for (name, source) in &sources {
            warn_of_attachments_left_behind(name, source, &index).await;
        }
    }
    Ok(index)
}

/// A source's own index is not part of the new one, so what names it cannot come along.
async fn warn_of_attachments_left_behind(name: &str, source: &Source, index: &Source) {
    if source.digest() == index.digest() || !source.is_index() {
        return;
    }
    let (attachments, _) = source.attachments().await;
    let count = attachments.iter().filter(|attachment| Some(&attachment.subject) == source.digest()).count();
    if count > 0 {
        let left = counted(count, "attachment");
        output::print_warning(&format!("the index {name} has {left}, which cannot follow its entries to a new index"));
    }
}

async fn contents(name: &str, index: &Source) -> Result<String, Error> {
    let mut text = format!("The index for {} lists:\n", printable(name));
    for variant in index.image(&[]).await?.variants() {
        let digest = variant.digest().map_or("", |digest| digest.short());
        text += &format!("  {digest}  {}\n", variant.platform());
    }
    Ok(text + "\n")
}
