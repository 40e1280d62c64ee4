//! Whether the variant that a host takes starts there: by its config always, and by its layers if those were opened.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fit::Fit;
use super::judgement::{Judgement, is_same};
use super::{Image, Options, Variant};
use crate::host::{Cpu, Host};
use crate::report::{Fact, Finding, Report, Severity, Verdict};
use crate::start::Launch;

/// For each variant of `image`, what its layers are to be asked.
pub(crate) fn start_questions(image: &Image, hosts: &[Host], launches: &[Arc<Launch>]) -> Vec<Vec<(Arc<Launch>, Cpu)>> {
    let variants = image.variants();
    let mut questions = vec![BTreeSet::new(); variants.len()];
    for launch in launches {
        let options = Options { host_process: launch.host_process, ..Options::default() };
        for judgement in hosts.iter().filter_map(|host| Judgement::new(image, host, &options)) {
            for taken in taken(&judgement) {
                if let Some(index) = variants.iter().position(|variant| is_same(Some(variant), Some(taken))) {
                    questions[index].insert((Arc::clone(launch), judgement.host.cpu.clone()));
                }
            }
        }
    }
    questions.into_iter().map(Vec::from_iter).collect()
}

/// Those that some runtime picks, and that their labels do not rule out.
fn taken<'a>(judgement: &Judgement<'a>) -> Vec<&'a Variant> {
    let picks = judgement.picks.iter().filter_map(|(_, picked)| *picked);
    picks.filter(|variant| judgement.fit(variant) >= Fit::Unknown).collect()
}

pub(super) fn add_to(report: &mut Report, judgement: &Judgement<'_>) {
    let launch = judgement.options.launched(&judgement.options.launch);
    for variant in taken(judgement) {
        let mut findings = Vec::from_iter(by_config(variant, &launch, judgement.host));
        match variant.starts.get(&(Arc::clone(&launch), judgement.host.cpu.clone())) {
            Some(start) => findings.extend(start.findings.iter().cloned()),
            None if report.verdict == Verdict::Compatible && findings.is_empty() && !judgement.image.is_fragment => {
                findings.push(Fact::LayersNotOpened.finding(Severity::Note));
            }
            None => {}
        }
        for finding in findings {
            if finding.severity == Severity::Error && is_same(Some(variant), Some(judgement.nearest)) {
                (report.runs, report.best) = (false, None);
            }
            if !report.findings.contains(&finding) {
                report.add(finding);
            }
        }
    }
}

/// Why `launch` of `image` is refused on `host`, whatever its layers hold.
pub(crate) fn refusal(image: &Image, launch: &Launch, host: &Host) -> Option<Finding> {
    let options = Options { host_process: launch.host_process, ..Options::default() };
    taken(&Judgement::new(image, host, &options)?).into_iter().find_map(|variant| by_config(variant, launch, host))
}

fn by_config(variant: &Variant, launch: &Launch, host: &Host) -> Option<Finding> {
    let is_windows = host.windows().is_some();
    if let Some(setting) = launch.not_for_windows.filter(|_| is_windows) {
        return Some(Fact::NotForWindows { setting, is_pod: launch.is_pod }.finding(Severity::Error));
    }
    let of_image = &variant.config.as_ref().filter(|_| launch.must_not_be_root)?.process.user;
    let (user, is_refused) = if is_windows {
        let user = launch.windows_user.as_ref().unwrap_or(of_image);
        (user.as_str(), user.eq_ignore_ascii_case("ContainerAdministrator"))
    } else {
        let user = launch.user.as_ref().map_or(Some(of_image), Option::as_ref)?.split(':').next()?;
        // The kubelet does not look a name up, so it refuses every one.
        (user, !user.parse::<u64>().is_ok_and(|id| id != 0))
    };
    is_refused.then(|| Fact::MayBeRoot { user: user.into(), is_windows }.finding(Severity::Error))
}
