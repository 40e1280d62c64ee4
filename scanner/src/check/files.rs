//! Judges the images that Dockerfiles, Compose files and ECS task definitions name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::file_advice::{advise, advise_missing};
use super::{Checker, build_inputs, matrix};
use crate::definitions::{Definitions, ImageUse, Plan, Role};
use crate::host::Host;
use crate::oci::Reference;
use crate::report::{Code, Fact, Finding, Outcome, Remedy, Report, Severity, Verdict};
use crate::rules::{self, Image, ImageName, Options};
use crate::start::Launch;
use crate::suggest::Failure;
use crate::{Error, ErrorKind};

type Images<'a> = HashMap<&'a str, Result<Image, Error>>;

const AT_ONCE: usize = 16;

impl Checker {
    /// One outcome for each image of `files` on each of its hosts. An image that cannot be read is an outcome too.
    pub fn check_files<'a>(&'a self, files: &'a Definitions) -> BoxFuture<'a, Vec<Outcome>> {
        async move {
            let images = self.read_uses(&files.uses).await;
            let reports = Vec::from_iter(files.uses.iter().map(|one| self.plain_report(one, images.get(one.image()))));
            let remarks = remarks(files, &reports);
            let mut checks = Vec::new();
            for ((one, report), remarks) in files.uses.iter().zip(reports).zip(remarks) {
                checks.extend(remarks.map(|remarks| self.check_use(one, images.get(one.image()), report, remarks)));
            }
            stream::iter(checks).buffered(AT_ONCE).collect().await
        }
        .boxed()
    }

    /// Each image once, however many files name it.
    async fn read_uses<'a>(&self, uses: &'a [ImageUse]) -> Images<'a> {
        let mut needs: BTreeMap<&str, (Vec<Host>, Vec<Arc<Launch>>)> = BTreeMap::new();
        for image_use in uses {
            let Ok(plan) = &image_use.plan else { continue };
            let (hosts, launches) = needs.entry(image_use.image()).or_default();
            hosts.extend(image_use.host.clone());
            if let Role::Input { builder, .. } = &plan.role {
                hosts.extend(builder.clone());
            }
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
        stream::iter(reads).buffer_unordered(AT_ONCE).collect().await
    }

    /// The report with nothing that takes a request.
    fn plain_report(&self, one: &ImageUse, read: Option<&Result<Image, Error>>) -> Report {
        match (&one.plan, read, &one.host) {
            (Err(report), _, _) => Report::clone(report),
            (Ok(plan), Some(Ok(image)), Some(host)) => {
                match plan.platform.as_ref().filter(|own| !own.is_met_by(host)) {
                    Some(platform) => {
                        let remedy =
                            format!("leave the platform out, or make it {}/{}", host.os(), host.cpu.as_detected());
                        let fact = Fact::PlatformRequested { platform: platform.clone(), os: host.os() };
                        let finding = fact.finding(Severity::Error).with_remedies([Remedy::other(remedy)]);
                        Report::unjudged(Verdict::Incompatible, finding)
                    }
                    None => judge(plan, image, host, &self.options_of(one, plan)),
                }
            }
            // Such a word is mostly the name of a build context, or of an image that a script has built before.
            (Ok(_), Some(Err(error)), _)
                if one.lacks_flags && !error.is_transient() && !one.image().contains(['/', ':']) =>
            {
                Report::not_judged(
                    "no registry has an image of this name",
                    "say what it stands for with --build-context",
                )
            }
            (Ok(_), Some(Err(error)), _) => error.to_report(),
            (Ok(_), _, _) => Error::invalid("the image was not read").to_report(),
        }
    }

    fn options_of(&self, one: &ImageUse, plan: &Plan) -> Options {
        let mut options = self.options_for(ImageName::Registry(one.image().to_owned()), &[]);
        options.launch = Arc::clone(&plan.launch);
        options.host_process |= plan.is_host_process;
        options
    }

    async fn check_use(
        &self,
        image_use: &ImageUse,
        read: Option<&Result<Image, Error>>,
        mut report: Report,
        remarks: Vec<Finding>,
    ) -> Outcome {
        let mut digest = None;
        if let (Ok(plan), Some(read), Some(host)) = (&image_use.plan, read, &image_use.host) {
            digest = read.as_ref().ok().and_then(|image| image.digest().cloned());
            let is_platform_met = plan.platform.as_ref().is_none_or(|platform| platform.is_met_by(host));
            if is_platform_met && !matches!(plan.role, Role::Input { .. }) {
                self.add_advice(&mut report, image_use, plan, read, host).await;
            }
        }
        if self.suggester_for(&report).is_some() {
            report.suggestions.get_or_insert_default();
        }
        for remark in remarks {
            report.remark(remark);
        }
        let ImageUse { workload, container, pool, host, .. } = image_use;
        let outcome = Outcome::new(&container.image, digest, pool.as_ref(), host.clone(), report);
        outcome.used_by(&workload.clone().into(), container.clone().into())
    }

    async fn add_advice(
        &self,
        report: &mut Report,
        one: &ImageUse,
        plan: &Plan,
        read: &Result<Image, Error>,
        host: &Host,
    ) {
        let options = self.options_of(one, plan);
        let judge = |image: &Image| judge(plan, image, host, &options);
        let may_change = !matches!(plan.role, Role::BuildStage(None));
        match read {
            Ok(image) => {
                if let Some(suggester) = self.suggester_for(report).filter(|_| may_change) {
                    suggester
                        .add_to(report, &self.reader, Some(one.image()), Failure { image, host, judge: &judge })
                        .await;
                }
                if !matches!(plan.role, Role::BuildStage(_)) {
                    let pool = one.pool.as_ref().and_then(|pool| pool.host.as_ref().ok());
                    self.estimator.add_to(report, &self.reader, image, pool.unwrap_or(host)).await;
                }
                advise(report, one.image(), plan, image, host);
            }
            Err(error) if error.kind() == ErrorKind::NotFound && may_change => {
                let Some(suggester) = &self.suggester else { return };
                report.suggestions = Some(suggester.instead_of(&self.reader, one.image(), host, &judge).await);
                advise_missing(report, one.image(), plan);
            }
            Err(_) => {}
        }
    }
}

/// For each use, the findings to add to its report, or `None` if it is to have no outcome.
fn remarks(files: &Definitions, reports: &[Report]) -> Vec<Option<Vec<Finding>>> {
    let uses = &files.uses;
    let mut remarks: Vec<_> = uses.iter().map(|one| Some(one.remarks.clone())).collect();
    build_inputs::fold_into_results(uses, reports, &mut remarks);
    matrix::leave_to_siblings(uses, reports, &mut remarks);
    for (name, index) in files.unused_args() {
        if let Some(findings) = remarks.iter_mut().skip(index).flatten().next() {
            findings.push(Fact::UnusedBuildArg(name.clone()).finding(Severity::Warning));
        }
    }
    remarks
}

fn judge(plan: &Plan, image: &Image, host: &Host, options: &Options) -> Report {
    if let Role::Input { pulled_for, builder } = &plan.role {
        return build_inputs::judge(image, pulled_for, builder.as_ref(), host, options);
    }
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
        Role::BuildStage(_) | Role::Input { .. } => rules::check(&image.unopened(), host, options),
    };
    report
        .findings
        .iter_mut()
        .filter(|finding| finding.code == Code::LayersNotOpened)
        .for_each(|note| note.remedies.clear());
    report
}
