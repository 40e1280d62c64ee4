use imgcompat_scanner::Error;

use super::release::ReleaseArgs;
use crate::args::rules::locate;
use crate::config::Settings;
use crate::output::Status;

/// Check an image, and push it only if it runs on your nodes
#[derive(clap::Args)]
#[command(after_help = "\
Its signatures, attestations and SBOMs go with it.
Exits 0 if it was pushed, 1 if the check or a mirror's --gate-host refused it, and 2 if it could not be checked or written.

Examples:
  imgcompat push docker-daemon:web:v1 example.azurecr.io/web:v1 --host ltsc2019 --host ltsc2022
  imgcompat push example.azurecr.io/staging/web:v1 example.azurecr.io/web:v1 --cluster --tag latest")]
pub(crate) struct Args {
    /// The image, in any form that `check` takes
    source: String,
    /// Where to push it: REGISTRY/REPOSITORY:TAG or oci:DIR:TAG. --username applies to this registry
    #[arg(value_name = "DEST")]
    destination: String,
    #[command(flatten)]
    flags: ReleaseArgs,
}

pub(crate) async fn run(args: Args, settings: &Settings) -> Result<Status, Error> {
    let Args { source, destination, flags } = &args;
    let reporter = flags.reports.start(settings)?;
    flags.write.clear_digest_file()?;
    let fleet = flags.rules.fleet(&flags.hosts.for_image(&[destination, source], settings), settings).await?;
    let location = locate(source);
    let client = flags.login.client_for_copy(settings, location.as_ref().ok(), Some(destination))?;
    let release = flags.write.release(destination, "Pushed", &client, &reporter)?;

    let mut results = Vec::new();
    let check = async {
        let image = release.open(source, &location?, &client).await?;
        results = release.check(source, &image, &flags.rules, &fleet, &client, settings).await?;
        Ok(image)
    };
    let image = check.await;
    let policy = flags.policy.policy_for(&results, Some(destination), settings);
    release.finish(image, &results, &policy).await
}
