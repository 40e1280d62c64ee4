use imgcompat_scanner::Error;
use imgcompat_scanner::source::{Depth, Destination, Source};
use imgcompat_scanner::text::printable;

use super::judge::locate;
use super::push::written;
use crate::input::about;
use crate::login::LoginArgs;
use crate::output::{self, Status};
use crate::progress::Bars;
use crate::settings::Settings;

/// Mend an index: fill in os.version from the configs, and order the entries so that every runtime picks rightly
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imgcompat fix example.azurecr.io/web:v1 --to example.azurecr.io/web:v1")]
pub(crate) struct Args {
    /// The image, in any form that `check` takes
    image: String,
    /// REGISTRY/REPOSITORY:TAG or oci:DIR:TAG. It may be the image itself
    #[arg(long, value_name = "DEST", required_unless_present = "dry_run")]
    to: Option<String>,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// It is a HostProcess image: leave its Windows entries without a version, so that it pulls on every release
    #[arg(long)]
    host_process: bool,
    #[command(flatten)]
    login: LoginArgs,
}

pub(crate) async fn run(args: Args, settings: &Settings) -> Result<Status, Error> {
    let location = locate(&args.image)?;
    let client = args.login.client_for_copy(settings, &location, args.to.as_deref())?;
    let target = args
        .to
        .as_ref()
        .map(|name| Destination::parse(name, &client).map(|destination| (name, destination)))
        .transpose()?;
    let depth = if args.dry_run { Depth::Labels } else { Depth::Layers };
    let source = Source::open(&location, &client, depth).await.map_err(about(&args.image))?;
    let repair = source.repair(args.host_process).await.map_err(about(&args.image))?;

    let name = printable(&args.image);
    if repair.changes.is_empty() {
        output::print(&format!("{name} has nothing to fix\n"))?;
    } else {
        let changes: String = repair.changes.iter().map(|change| format!("  {change}\n")).collect();
        let digest = repair.root.digest();
        output::print(&format!(
            "Changes to {name}:\n{changes}The new digest is {digest}. Signatures name the old one, so sign it again.\n"
        ))?;
    }
    match target.filter(|_| !args.dry_run) {
        Some((name, destination)) => {
            let copied = source
                .copy_to(&destination, Some(&repair), &Bars::default())
                .await
                .map_err(about(format_args!("writing {name}")))?;
            output::print(&format!("{}\n", written("Wrote", name, &copied)))?;
        }
        None => output::print("Dry run: nothing was written\n")?,
    }
    Ok(Status::Passed)
}
