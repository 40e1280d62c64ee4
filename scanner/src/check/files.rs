//! Judges the images that Dockerfiles, Compose files and ECS task definitions name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::Checker;
use crate::Error;
use crate::definitions::{Definitions, ImageUse, Plan, Role};
use crate::host::Host;
use crate::oci::Reference;
use crate::report::{BuilderRole, Code, Fact, Finding, Outcome, Remedy, Report, Severity, Verdict};
use crate::rules::{self, Image, ImageName, Options};
use crate::start::Launch;
use crate::suggest::Failure;

const AT_ONCE: usize = 16;

impl Checker {
    /// One outcome for each image of `files` on each of its hosts. An image that cannot be read is an outcome too.
    pub fn check_files<'a>(&'a self, files: &'a Definitions) -> BoxFuture<'a, Vec<Outcome>> {
        self.check_uses(&files.uses).boxed()
    }

    async fn check_uses<'a>(&self, uses: &'a [ImageUse]) -> Vec<Outcome> {
        let mut needs: BTreeMap<&str, (Vec<Host>, Vec<Arc<Launch>>)> = BTreeMap::new();
        for image_use in uses {
            let Ok(plan) = &image_use.plan else { continue };
            let (hosts, launches) = needs.entry(image_use.image()).or_default();
            hosts.extend(image_use.host.clone());
            if matches!(plan.role, Role::Container) && !launches.contains(&plan.launch) {
                launches.push(Arc::clone(&plan.launch));
            }
        }
        let read = async |(name, (hosts, launches)): (&'a str, (Vec<Host>, _))| {
            // A file's image is in a registry, whatever local file happens to share its name.
            match name.parse::<Reference>() {
                Ok(reference) => (name, self.read_launched(&reference, &hosts, launches).await),
                Err(error) => (name, Err(error.into())),
            }
        };
        let reads: Vec<_> = needs.into_iter().map(read).collect();
        let images: HashMap<_, _> = stream::iter(reads).buffer_unordered(AT_ONCE).collect().await;

        let checks: Vec<_> = uses.iter().map(|one| self.check_use(one, images.get(one.image()))).collect();
        stream::iter(checks).buffered(AT_ONCE).collect().await
    }

    async fn check_use(&self, image_use: &ImageUse, read: Option<&Result<Image, Error>>) -> Outcome {
        let mut digest = None;
        let mut report = match (&image_use.plan, read, &image_use.host) {
            (Err(report), _, _) => Report::clone(report),
            (Ok(plan), Some(Ok(image)), Some(host)) => {
                digest = image.digest().cloned();
                self.judge_use(image_use, plan, image, host).await
            }
            (Ok(_), Some(Err(error)), _) => error.to_report(),
            (Ok(_), _, _) => Error::invalid("the image was not read").to_report(),
        };
        if self.suggester_for(&report).is_some() {
            report.suggestions.get_or_insert_default();
        }
        for assumption in &image_use.assumptions {
            report.remark(Finding::assumed(assumption));
        }
        let ImageUse { workload, container, pool, host, .. } = image_use;
        let outcome = Outcome::new(&container.image, digest, pool.as_ref(), host.clone(), report);
        outcome.used_by(&workload.clone().into(), container.clone().into())
    }

    async fn judge_use(&self, image_use: &ImageUse, plan: &Plan, image: &Image, host: &Host) -> Report {
        if let Some(platform) = plan.platform.as_ref().filter(|platform| !platform.is_met_by(host)) {
            let remedy = format!("leave the platform out, or make it {}/{}", host.os(), host.cpu.as_detected());
            let finding =
                Fact::PlatformRequested { platform: platform.clone(), os: host.os() }.finding(Severity::Error);
            return Report::unjudged(Verdict::Incompatible, finding.with_remedies([Remedy::other(remedy)]));
        }
        let mut options = self.options_for(ImageName::Registry(image_use.image().to_owned()), &[]);
        options.launch = Arc::clone(&plan.launch);
        let judge = |image: &Image| judge(plan, image, host, &options);
        let mut report = judge(image);
        if let Some(suggester) = self.suggester_for(&report)
            && !matches!(plan.role, Role::BuildStage(None))
        {
            let failure = Failure { image, host, judge: &judge };
            suggester.add_to(&mut report, &self.reader, Some(image_use.image()), failure).await;
        }
        if !matches!(plan.role, Role::BuildStage(_)) {
            let pool = image_use.pool.as_ref().and_then(|pool| pool.host.as_ref().ok());
            self.estimator.add_to(&mut report, &self.reader, image, pool.unwrap_or(host)).await;
        }
        advise_dockerfile(&mut report, &plan.role, image, host);
        report
    }
}

fn judge(plan: &Plan, image: &Image, host: &Host, options: &Options) -> Report {
    let narrowed = plan.platform.as_ref().map(|platform| (platform, image.narrowed_to(platform)));
    let image = match &narrowed {
        None => image,
        Some((_, Some(narrowed))) => narrowed,
        Some((platform, None)) => {
            let mut report = rules::check(image, host, options);
            if report.verdict == Verdict::Compatible {
                report.add(Fact::PlatformAbsent((*platform).clone()).finding(Severity::Error));
            }
            return report;
        }
    };
    // What a base would start is not what is built on it, though a service may run that very image.
    let mut report = match &plan.role {
        Role::Container => return rules::check(image, host, options),
        Role::Base { builder, .. } => rules::check_base(&image.unopened(), host, builder.as_ref(), options),
        Role::BuildStage(_) => rules::check(&image.unopened(), host, options),
    };
    report
        .findings
        .iter_mut()
        .filter(|finding| finding.code == Code::LayersNotOpened)
        .for_each(|note| note.remedies.clear());
    report
}

/// The rules advise the owner of an image. A Dockerfile's author does not rebuild the base, but picks another.
fn advise_dockerfile(report: &mut Report, role: &Role, base: &Image, host: &Host) {
    let builder_picks = base.has_several_releases() && host.windows().is_some();
    let (from, builder_role) = match role {
        Role::Container => return,
        Role::BuildStage(from) => (from.as_ref(), Some(BuilderRole::RunsBase)),
        Role::Base { from, builder: Some(_) } if builder_picks => (Some(from), Some(BuilderRole::PicksVariant)),
        Role::Base { from, builder } => {
            if builder_picks && builder.is_none() && report.verdict == Verdict::Compatible {
                let assumed = "the base has several Windows releases, and the builder takes its own. It was taken to \
                               be like the host; name it with --builder";
                report.remark(Finding::assumed(assumed));
            }
            (Some(from), None)
        }
    };
    let remedy = match (from, report.suggestions.iter().flatten().next()) {
        (Some(from), Some(best)) => Remedy::WriteFrom(from.with_image(&best.image)),
        (Some(_), None) => rules::base_advice(host),
        (None, _) => Remedy::other("use a builder that runs it, or move the RUN steps to a stage of their own"),
    };
    let is_about_base = |finding: &&mut Finding| {
        finding.severity == Severity::Error && !matches!(finding.code, Code::DownloadOverBudget | Code::NotForWindows)
    };
    for finding in report.findings.iter_mut().filter(is_about_base) {
        finding.builder = builder_role;
        finding.remedies = vec![remedy.clone()];
    }
}
