//! What `push`, `assemble` and `fix` do alike once they have an image: write it if it passed, and report either way.

use std::path::PathBuf;

use imgcompat_scanner::kube::Fleet;
use imgcompat_scanner::oci::Version;
use imgcompat_scanner::publish::Destination;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::source::{Depth, Location, Source};
use imgcompat_scanner::{Error, ErrorKind};

use crate::args::hosts::HostArgs;
use crate::args::login::LoginArgs;
use crate::args::policy::PolicyArgs;
use crate::args::reports::{ReportArgs, Reporter, clear_file, write_file};
use crate::args::rules::{RuleArgs, outcomes};
use crate::config::Settings;
use crate::input::{about, usage};
use crate::output::{self, Outcome, Policy, PushOutcome, Pushed, Status, counted};
use crate::progress::Steps;

// The flags of `push` and `assemble`.
#[derive(clap::Args)]
pub(super) struct ReleaseArgs {
    #[command(flatten)]
    pub(super) write: WriteArgs,
    #[command(flatten)]
    pub(super) hosts: HostArgs,
    #[command(flatten)]
    pub(super) rules: RuleArgs,
    #[command(flatten)]
    pub(super) policy: PolicyArgs,
    #[command(flatten)]
    pub(super) reports: ReportArgs,
    #[command(flatten)]
    pub(super) login: LoginArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Writing")]
pub(super) struct WriteArgs {
    /// Give the image this tag too. Repeats
    #[arg(long = "tag", value_name = "TAG", value_parser = tag)]
    tags: Vec<String>,
    /// Work out the result and its digest, and write nothing to DEST
    #[arg(long)]
    dry_run: bool,
    /// Write the image's digest to this file
    #[arg(long, value_name = "FILE")]
    digest_file: Option<PathBuf>,
    /// Do not copy signatures, attestations and SBOMs
    #[arg(long)]
    pub(super) no_attachments: bool,
}

fn tag(text: &str) -> Result<String, String> {
    match text.parse() {
        Ok(Version::Tag(tag)) => Ok(tag),
        _ if text.contains([':', '/']) => {
            Err("give only the tag, such as v1. It goes in the repository of DEST".into())
        }
        _ => Err("a tag has up to 128 letters, digits, `_`, `.` and `-`".into()),
    }
}

pub(super) struct Release<'a> {
    args: &'a WriteArgs,
    reporter: &'a Reporter,
    name: &'a str,
    /// How the line about a success begins.
    verb: &'static str,
    pub(super) destination: Destination,
    pub(super) steps: Steps,
}

impl WriteArgs {
    pub(super) fn clear_digest_file(&self) -> Result<(), Error> {
        self.digest_file.as_deref().map_or(Ok(()), clear_file)
    }

    pub(super) fn write_digest_file(&self, pushed: &Pushed) -> Result<(), Error> {
        match (&self.digest_file, &pushed.digest, pushed.outcome) {
            (Some(path), Some(digest), PushOutcome::Pushed | PushOutcome::DryRun) => write_file(path, digest.as_str()),
            _ => Ok(()),
        }
    }

    pub(super) fn release<'a>(
        &'a self,
        name: &'a str,
        verb: &'static str,
        client: &Client,
        reporter: &'a Reporter,
    ) -> Result<Release<'a>, Error> {
        // With no tag it is a valid name on Docker Hub, where nobody meant it to go.
        if !name.contains(':') && [".tar", ".tar.gz", ".tgz"].iter().any(|ending| name.ends_with(ending)) {
            let message = format!("cannot write to {name}, which looks like an archive");
            return Err(usage(message, "write to REGISTRY/REPOSITORY:TAG, or to a folder with oci:DIR:TAG"));
        }
        let mut destination = Destination::parse(name, client)?;
        if self.no_attachments {
            destination = destination.without_attachments();
        }
        Ok(Release { args: self, reporter, name, verb, destination, steps: Steps::new(reporter.is_quiet()) })
    }
}

impl Release<'_> {
    pub(super) async fn open(&self, name: &str, location: &Location, client: &Client) -> Result<Source, Error> {
        self.steps.begin(format!("reading {name}"));
        Source::open(location, client, Depth::Layers).await.map_err(about(name))
    }

    pub(super) async fn check(
        &self,
        name: &str,
        image: &Source,
        rules: &RuleArgs,
        fleet: &Fleet,
        client: &Client,
        settings: &Settings,
    ) -> Result<Vec<Outcome>, Error> {
        self.steps.begin(format!("checking {name}"));
        let checker = rules.checker(client, settings).await?.with_nodes_of(fleet);
        Ok(outcomes(&checker, name, image, fleet).await)
    }

    /// Writes `image` if there is one and its `outcomes` pass, and then writes the reports.
    pub(super) async fn finish(
        self,
        image: Result<Source, Error>,
        outcomes: &[Outcome],
        policy: &Policy,
    ) -> Result<Status, Error> {
        let mut pushed = Pushed::new(self.name);
        let mut status = policy.overall(outcomes);
        let result = match image {
            Ok(image) if status == Status::Passed => self.write(&image, &mut pushed).await,
            Ok(_) => Ok(()),
            Err(error) => Err(error),
        };
        drop(self.steps);
        match result {
            Err(error) if error.kind() == ErrorKind::Rejected => {
                status = Status::Failed;
                pushed.error = Some(error);
            }
            Err(error) => {
                status = Status::Unchecked;
                pushed.error = Some(error);
            }
            Ok(()) => {}
        }
        if status == Status::Unchecked {
            pushed.outcome = PushOutcome::Failed;
        }

        let reported = self.reporter.finish(outcomes, policy, Some(&pushed));
        for warning in &pushed.warnings {
            output::print_warning(warning);
        }
        if let Some(error) = &pushed.error {
            output::print_error(error);
        }
        self.args.write_digest_file(&pushed)?;
        reported.map(|()| status)
    }

    /// Keeps `pushed` up to date, so that after a failure it says which tags were written.
    async fn write(&self, image: &Source, pushed: &mut Pushed) -> Result<(), Error> {
        let name = self.name;
        let own_tag = self.destination.tag();
        let mut more_tags: Vec<&str> = Vec::new();
        for tag in &self.args.tags {
            if own_tag != Some(tag) && !more_tags.contains(&tag.as_str()) {
                more_tags.push(tag);
            }
        }

        self.steps.begin(format!("preparing the layers for {name}"));
        let about_push = about(format!("pushing to {name}"));
        let image = image.prepare(&self.destination, &self.steps).await.map_err(&about_push)?;
        if self.args.dry_run {
            pushed.outcome = PushOutcome::DryRun;
            pushed.digest = image.digest().cloned();
            pushed.tags = own_tag.into_iter().chain(more_tags).map(str::to_owned).collect();
            return Ok(());
        }

        self.steps.begin(format!("pushing to {name}"));
        let copied = image.copy_to(&self.destination, &self.steps).await.map_err(&about_push)?;
        pushed.digest = Some(copied.digest.clone());
        pushed.tags.extend(own_tag.map(str::to_owned));
        pushed.attachments = copied.attachments;
        pushed.warnings = copied.warnings.iter().map(Error::to_string).collect();
        for tag in &more_tags {
            let about_tag = about(format!("{name} was written, but not the tag {tag}"));
            self.destination.add_tag(&copied, tag).await.map_err(about_tag)?;
            pushed.tags.push((*tag).to_owned());
        }

        let mut counts = format!("{} sent, {} already there", counted(copied.blobs_sent, "blob"), copied.blobs_present);
        if copied.attachments > 0 {
            counts += &format!(", {}", counted(copied.attachments, "attachment"));
        }
        let also = if more_tags.is_empty() { String::new() } else { format!(", also tagged {}", more_tags.join(", ")) };
        pushed.outcome = PushOutcome::Pushed;
        pushed.summary = format!("{} {name} as {} ({counts}){also}", self.verb, copied.digest);
        Ok(())
    }
}
