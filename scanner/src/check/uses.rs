//! Judges the images that Dockerfiles, Compose files and ECS task definitions name.

use std::collections::{BTreeMap, HashMap};

use futures_util::{StreamExt, stream};

use super::Checker;
use super::extras::Subject;
use crate::Error;
use crate::definitions::{ImageUse, Plan, Role};
use crate::host::Host;
use crate::kube::PodResult;
use crate::oci::Reference;
use crate::report::{Code, Fact, Finding, Report, Severity, Verdict};
use crate::rules::{self, Image, ImageName, Options};
use crate::text::printable;

const AT_ONCE: usize = 16;

impl Checker {
    /// One result for each of `uses`, in their order.
    #[doc(hidden)]
    pub async fn check_uses<'a>(&self, uses: &'a [ImageUse<'a>]) -> Vec<PodResult<'a>> {
        let mut hosts_of: BTreeMap<&str, Vec<Host>> = BTreeMap::new();
        for image_use in uses.iter().filter(|image_use| image_use.plan.is_ok()) {
            hosts_of.entry(image_use.image()).or_default().extend(image_use.host.clone());
        }
        let read = async |(name, hosts): (&'a str, Vec<Host>)| {
            // A file's image is in a registry, whatever local file happens to share its name.
            match name.parse::<Reference>() {
                Ok(reference) => (name, self.image(&reference, &hosts).await),
                Err(error) => (name, Err(error.into())),
            }
        };
        let reads: Vec<_> = hosts_of.into_iter().map(read).collect();
        let images: HashMap<_, _> = stream::iter(reads).buffer_unordered(AT_ONCE).collect().await;

        let checks: Vec<_> = uses.iter().map(|one| self.check_use(one, images.get(one.image()))).collect();
        stream::iter(checks).buffered(AT_ONCE).collect().await
    }

    async fn check_use<'a>(&self, image_use: &'a ImageUse<'a>, read: Option<&Result<Image, Error>>) -> PodResult<'a> {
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
        if self.extras.wants_suggestions(&report) {
            report.suggestions.get_or_insert_default();
        }
        for assumption in &image_use.assumptions {
            report.remark(Fact::Assumed(assumption).finding(Severity::Note));
        }
        if let Some(pool) = image_use.pool {
            pool.note_assumptions(&mut report);
        }
        let ImageUse { workload, container, pool, host, .. } = image_use;
        PodResult { pod: workload, container: container.clone(), digest, pool: *pool, host: host.clone(), report }
    }

    async fn judge_use(&self, image_use: &ImageUse<'_>, plan: &Plan, image: &Image, host: &Host) -> Report {
        if let Some(platform) = plan.platform.as_ref().filter(|platform| !platform.is_met_by(host)) {
            let finding = Fact::PlatformRequested { platform, host }.finding(Severity::Error);
            return Report::unjudged(Verdict::Incompatible, finding);
        }
        let options = self.options_for(ImageName::Registry(image_use.image().to_owned()), &[]);
        let judge = |image: &Image| judge(plan, image, host, &options);
        let mut report = judge(image);
        if self.extras.wants_suggestions(&report) && !matches!(plan.role, Role::BuildStage(None)) {
            let subject = Subject { name: Some(image_use.image()), image, host, judge: &judge };
            self.extras.suggest(&self.reader, subject, &mut report).await;
        }
        if !matches!(plan.role, Role::BuildStage(_)) {
            let pool = image_use.pool.and_then(|pool| pool.host.as_ref().ok());
            self.extras.estimate(&self.reader, image, pool.unwrap_or(host), &mut report).await;
        }
        reword_for_dockerfile(&mut report, &plan.role, image, host);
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
                report.add(Fact::PlatformAbsent(platform).finding(Severity::Error));
            }
            return report;
        }
    };
    match &plan.role {
        Role::Base { builder, .. } => rules::check_base(image, host, builder.as_ref(), options),
        Role::Container | Role::BuildStage(_) => rules::check(image, host, options),
    }
}

/// The rules advise the owner of an image. A Dockerfile's author does not rebuild the base, but picks another.
fn reword_for_dockerfile(report: &mut Report, role: &Role, base: &Image, host: &Host) {
    let builder_picks = base.has_several_releases() && host.windows().is_some();
    let (from, premise) = match role {
        Role::Container => return,
        Role::BuildStage(from) => (from.as_ref(), "a RUN step needs the builder to run this base: "),
        Role::Base { from, builder: Some(_) } if builder_picks => (Some(from), "the builder picks the variant: "),
        Role::Base { from, builder } => {
            if builder_picks && builder.is_none() && report.verdict == Verdict::Compatible {
                let assumed = "the base has several Windows releases, and the builder takes its own. It was taken to \
                               be like the host; name it with --builder";
                report.remark(Fact::Assumed(assumed).finding(Severity::Note));
            }
            (Some(from), "")
        }
    };
    let help = match (from, report.suggestions.iter().flatten().next()) {
        (Some(from), Some(best)) => format!("for this host, write `{}`", from.with_image(&best.image)),
        (Some(_), None) => rules::base_advice(host),
        (None, _) => "use a builder that runs it, or move the RUN steps to a stage of their own".to_owned(),
    };
    let is_about_base = |finding: &&mut Finding| {
        finding.severity == Severity::Error && !matches!(finding.code, Code::DownloadOverBudget)
    };
    for finding in report.findings.iter_mut().filter(is_about_base) {
        finding.message.insert_str(0, premise);
        finding.help = printable(&help).into_owned();
    }
}
