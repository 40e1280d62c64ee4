//! Workloads against pools, as one page.

use askama::Template;
use imgcompat_common::admin::Page;
use imgcompat_scanner::report::Verdict;

use crate::audit::{Judged, Report, State};

/// The worst come first, so what is cut off is what runs.
const MAX_ROWS: usize = 2000;

#[derive(Template)]
#[template(path = "page.html")]
struct Body<'a> {
    warnings: &'a [String],
    report: &'a Report,
    rows: Vec<&'a Judged>,
}

pub(super) fn render(report: &Report, warnings: &[String]) -> askama::Result<Page> {
    let mut rows: Vec<&Judged> = report.workloads.iter().map(|judged| &**judged).collect();
    rows.sort_by_key(|judged| (judged.state, judged.is_placed));
    rows.truncate(MAX_ROWS);
    let body = Body { warnings, report, rows }.render()?;
    Ok(Page { title: "imgcompat operator", style: include_str!("../../templates/page.css"), refreshes: false, body })
}
