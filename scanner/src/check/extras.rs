//! What a report gains once it is judged: other tags on a failure, and the size of the download on a pass.

use std::sync::Arc;

use jiff::Timestamp;

use crate::estimate::layers::{Held, Holdings};
use crate::estimate::{NodeImages, estimate, held};
use crate::host::Host;
use crate::report::{Code, Finding, Report, Severity, Verdict};
use crate::rules::{self, Image};
use crate::source::Reader;
use crate::suggest::{Failure, Judge, Suggester};
use crate::text::printable;

#[derive(Clone, Default)]
pub(super) struct Extras {
    pub(super) suggester: Option<Arc<Suggester>>,
    pub(super) node_images: Arc<NodeImages>,
    /// Images that every node is said to hold, each with its name.
    pub(super) cached: Vec<Arc<(String, Image)>>,
    pub(super) max_download: Option<u64>,
}

/// One image on one host.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// Its reference as it was written, if it is in a registry.
    pub(super) name: Option<&'a str>,
    pub(super) image: &'a Image,
    pub(super) host: &'a Host,
    pub(super) judge: Judge<'a>,
}

impl Extras {
    /// Whether `report` is a failure that gets a list of suggestions, if only an empty one.
    pub(super) fn wants_suggestions(&self, report: &Report) -> bool {
        let is_fault = |finding: &Finding| finding.severity == Severity::Error && !finding.is_unchecked();
        self.suggester.is_some() && report.verdict != Verdict::Compatible && report.findings.iter().any(is_fault)
    }

    pub(super) async fn suggest(&self, reader: &Reader, subject: Subject<'_>, report: &mut Report) {
        let Some(suggester) = &self.suggester else { return };
        let Subject { name, image, host, judge } = subject;
        let mut suggestions = Vec::new();
        // Candidates are judged by their labels, which prove nothing where `--deep` has caught one lying.
        let has_false_label = report.findings.iter().any(|finding| finding.code == Code::BinaryMismatch);
        // A pod can fail with an image that is fine, and then another tag is no cure.
        if !has_false_label && judge(image).verdict != Verdict::Compatible {
            if let Some(name) = name {
                suggestions = suggester.search(reader, Failure { name, image, host, judge }).await;
            }
            if suggestions.is_empty() {
                name_the_base(suggester, reader, subject, report).await;
            }
        }
        report.suggestions = Some(suggestions);
    }

    /// `pool` is the host as its nodes report it, before a pod or a service chose its isolation.
    pub(super) async fn estimate(&self, reader: &Reader, image: &Image, pool: &Host, report: &mut Report) {
        if report.verdict != Verdict::Compatible {
            return;
        }
        let Some(variant) = image.selected_in(report) else { return };
        let mut everywhere: Vec<Held> = self.cached.iter().filter_map(|named| held(&named.0, &named.1, pool)).collect();
        let mut holdings = match image.digest().and_then(|digest| self.node_images.name_everywhere(pool, digest)) {
            Some(name) => {
                everywhere.push(Held { name: name.clone(), variant: variant.clone().into() });
                Holdings::default()
            }
            None => self.node_images.on(pool, reader).await,
        };
        holdings.add_to_every_node(everywhere);
        estimate(report, variant, &holdings, self.max_download, Timestamp::now());
    }
}

/// Where the image says what it was built from, and the cure is a rebuild, puts that base's sibling in the help.
async fn name_the_base(suggester: &Suggester, reader: &Reader, subject: Subject<'_>, report: &mut Report) {
    let is_about_release = |code| matches!(code, Code::ImageNewerThanHost | Code::ImageOlderThanHost);
    let Some(finding) = report.findings.iter_mut().find(|finding| is_about_release(finding.code)) else { return };
    let mut windows = subject.image.variants().into_iter().filter(|variant| variant.platform().is_windows());
    let Some(name) = windows.find_map(|variant| variant.origin()?.base_name.as_deref()) else { return };
    let failure = Failure { name, image: subject.image, host: subject.host, judge: subject.judge };
    if let Some(base) = suggester.search(reader, failure).await.first() {
        let advice = finding.help.split(rules::BASE_ADVICE).next().unwrap_or_default();
        let help = format!("{advice}{}{name}, and for this host that is `FROM {}`", rules::BASE_ADVICE, base.image);
        finding.help = printable(&help).into_owned();
    }
}
