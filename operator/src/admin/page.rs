//! Workloads against pools, by namespace, as one page.

use std::collections::BTreeSet;

use askama::Template;
use imgcompat_common::admin::Page;
use imgcompat_scanner::report::Verdict;

use super::filter::Filter;
use crate::audit::{Column, Judged, Report, State};

/// The worst come first, so what is cut off is what runs.
const MAX_ROWS: usize = 2000;

#[derive(Template)]
#[template(path = "page.html")]
struct Body<'a> {
    warnings: &'a [String],
    report: &'a Report,
    filter: &'a Filter,
    namespaces: BTreeSet<&'a str>,
    columns: Vec<&'a Column>,
    /// The rows of each namespace.
    sections: Vec<(&'a str, Vec<&'a Judged>)>,
    left_out: usize,
}

pub(super) fn render(report: &Report, warnings: &[String], filter: &Filter) -> askama::Result<Page> {
    let mut rows =
        Vec::from_iter(report.workloads.iter().map(|judged| &**judged).filter(|judged| filter.admits(judged)));
    rows.sort_by_key(|judged| (!judged.is_down, judged.state, judged.is_placed));
    let left_out = rows.split_off(rows.len().min(MAX_ROWS)).len();
    let mut sections: Vec<(&str, Vec<&Judged>)> = Vec::new();
    for judged in rows {
        match sections.iter_mut().find(|(namespace, _)| *namespace == judged.name.namespace) {
            Some((_, rows)) => rows.push(judged),
            None => sections.push((&judged.name.namespace, vec![judged])),
        }
    }
    let namespaces = report.workloads.iter().map(|judged| judged.name.namespace.as_str()).collect();
    let columns = report.pools.iter().filter(|pool| filter.pool.is_empty() || *pool.name == filter.pool).collect();
    let body = Body { warnings, report, filter, namespaces, columns, sections, left_out }.render()?;
    Ok(Page { title: "imgcompat operator", style: include_str!("../../templates/page.css"), refreshes: false, body })
}
