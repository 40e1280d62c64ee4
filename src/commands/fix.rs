use imgcompat_common::text::printable;
use imgcompat_scanner::Error;
use imgcompat_scanner::host::{Host, WindowsVersion};
use imgcompat_scanner::kube::Fleet;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::report::Policy;
use imgcompat_scanner::source::{Depth, Location, Source};

use super::release::{Release, WriteArgs};
use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::args::policy::PolicyArgs;
use crate::args::reports::{ReportArgs, Reporter};
use crate::args::rules::{RuleArgs, locate, outcomes};
use crate::config::Settings;
use crate::input::about;
use crate::output::{Outcome, PushOutcome, Pushed, Status};

/// Repair a multi-platform image from which Windows nodes pull the wrong version
#[derive(clap::Args)]
#[command(after_help = "\
It fills in each entry's os.version and puts the entries in order. No layer changes, but the digest does.
With --host, --nodes or --cluster, the result is checked, and written only if it passes.

Examples:
  imgcompat fix example.azurecr.io/web:v1 --dry-run
  imgcompat fix example.azurecr.io/web:v1 --to example.azurecr.io/web:v1 --host ltsc2019 --host ltsc2022")]
pub(crate) struct Args {
    /// The image, in any form that `check` takes
    image: String,
    /// Where to write the result: REGISTRY/REPOSITORY:TAG or oci:DIR:TAG. It may be the image itself
    #[arg(long, value_name = "DEST", required_unless_present = "dry_run")]
    to: Option<String>,
    /// The image runs as a HostProcess container: leave its entries without a Windows version, so that every release pulls it
    #[arg(long)]
    host_process: bool,
    /// The Windows version of a variant that states none, and whose base cannot be found
    #[arg(long, value_name = "VERSION", value_parser = windows_version, conflicts_with = "host_process")]
    os_version: Option<WindowsVersion>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    hosts: HostArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    login: LoginArgs,
}

fn windows_version(text: &str) -> Result<WindowsVersion, &'static str> {
    let host = text.parse::<Host>().ok();
    Ok(host.as_ref().and_then(Host::windows).ok_or("write a Windows version, such as 10.0.20348.2322")?.version)
}

pub(crate) async fn run(args: Args, settings: &Settings) -> Result<Status, Error> {
    let reporter = args.reports.start(settings)?;
    args.write.clear_digest_file()?;
    // Only a flag asks for a check: the hosts in a pipeline's variables may be meant for other images.
    let fleet = if args.hosts.are_given() { Some(args.hosts.fleet(settings).await?.0) } else { None };
    let location = locate(&args.image)?;
    let client = args.login.client_for_copy(settings, [&location], args.to.as_deref())?;
    let repairer = Repairer { args: &args, location, client, fleet, reporter };

    let Some(to) = &args.to else { return repairer.show(settings).await };
    let release = args.write.release(to, "Wrote", &repairer.client, &repairer.reporter)?;
    release.steps.begin(format!("reading {}", args.image));
    let (image, results) = match repairer.repair(Some(&release)).await {
        Ok((image, results)) => (Ok(image), results),
        Err(error) => (Err(error), Vec::new()),
    };
    let policy = args.policy.policy_for(&results, Some(&args.image), settings);
    release.finish(image, &results, &policy).await
}

struct Repairer<'a> {
    args: &'a Args,
    location: Location,
    client: Client,
    fleet: Option<Fleet>,
    reporter: Reporter,
}

impl Repairer<'_> {
    /// The repaired image, and its results on the hosts that were given.
    async fn repair(&self, release: Option<&Release<'_>>) -> Result<(Source, Vec<Outcome>), Error> {
        let name = &self.args.image;
        let depth = if release.is_some() { Depth::Layers } else { Depth::Labels };
        let mut source = Source::open(&self.location, &self.client, depth).await.map_err(about(name))?;
        if let Some(version) = self.args.os_version {
            source = source.with_os_version(version);
        }
        // An image that Docker saved gets its manifest only now, and an index may have to list that.
        if let Some(release) = release.filter(|_| !source.is_index() && !matches!(self.location, Location::Registry(_)))
        {
            source = source.prepare(&release.destination, &release.steps).await.map_err(about(name))?;
        }
        let repair = source.repair(self.args.host_process).await.map_err(about(name))?;
        if repair.changes.is_empty() {
            self.reporter.tell(&format!("{} has nothing to fix\n", printable(name)))?;
        } else {
            let changes: String = repair.changes.iter().map(|change| format!("  {change}\n")).collect();
            self.reporter.tell(&format!(
                "Changes to {}:\n{changes}The new digest is {}. Signatures name the old one, so sign it again, \
                 with its entries: `cosign sign --recursive`.\n",
                printable(name),
                repair.root.digest()
            ))?;
        }
        let repaired = source.repaired(&repair).await.map_err(about(name))?;

        let Some(fleet) = &self.fleet else { return Ok((repaired, Vec::new())) };
        let mut rules = RuleArgs::default();
        rules.host_process = self.args.host_process;
        // No layer changes, so only what the index decides is judged.
        rules.no_deep = true;
        let checker = rules.checker(&self.client, &Settings::default()).await?;
        let results = outcomes(&checker, self.args.to.as_ref().unwrap_or(name), &repaired, fleet).await;
        Ok((repaired, results))
    }

    /// A dry run with no destination, which needs no layers.
    async fn show(&self, settings: &Settings) -> Result<Status, Error> {
        let mut pushed = Pushed::new(&self.args.image);
        let (image, results) = match self.repair(None).await {
            Ok(repaired) => repaired,
            Err(error) => {
                // The next step of a pipeline reads the report whatever happened.
                pushed.outcome = PushOutcome::Failed;
                pushed.error = Some(error.clone());
                self.reporter.finish(&[], &Policy::default(), Some(&pushed))?;
                return Err(error);
            }
        };
        let policy = self.args.policy.policy_for(&results, None, settings);
        let status = policy.overall(&results);
        if status == Status::Passed {
            pushed.outcome = PushOutcome::DryRun;
            pushed.digest = image.digest().cloned();
        }
        self.reporter.finish(&results, &policy, Some(&pushed))?;
        self.args.write.write_digest_file(&pushed)?;
        Ok(status)
    }
}
