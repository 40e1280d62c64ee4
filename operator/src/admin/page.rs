//! Workloads against pools, as one page. Every name in it comes from a tenant or a node, and is escaped.

use imgcompat_scanner::report::Verdict;
use imgcompat_scanner::text::escape_markup;

use crate::audit::{Judged, Report, State};

/// The worst come first, so what is cut off is what runs.
const MAX_ROWS: usize = 2000;
const STYLE: &str = include_str!("page.css");

pub(crate) fn render(report: &Report, concerns: &[String]) -> String {
    let mut page = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\
         <title>imgcompat operator</title><style>{STYLE}</style><h1>Workloads and pools</h1>\n"
    );
    for concern in concerns {
        page += &format!("<p class=\"concern\">{}</p>\n", escape_markup(concern));
    }
    let Some(time) = report.time else { return page + "<p>The first audit is under way.</p></html>\n" };
    let counts = State::ALL.map(|state| format!("<b class=\"{0}\">{1} {0}</b>", state.word(), report.count(state)));
    page += &format!("<p>{}</p><p>Last change: {} UTC.</p>\n", counts.join(" "), time.strftime("%F %T"));

    page += "<div class=\"scroll\"><table><tr><th>Workload</th><th>State</th>";
    for (pool, nodes) in &report.pools {
        let noun = if *nodes == 1 { "node" } else { "nodes" };
        page += &format!("<th>{}<small>{nodes} {noun}</small></th>", escape_markup(pool));
    }
    page += "</tr>\n";
    let mut workloads = Vec::from_iter(&report.workloads);
    workloads.sort_by_key(|judged| judged.state);
    for judged in workloads.iter().take(MAX_ROWS) {
        page += &row(judged, report);
    }
    page += "</table></div>\n";
    if workloads.len() > MAX_ROWS {
        page += &format!("<p>And {} more.</p>\n", workloads.len() - MAX_ROWS);
    }
    page + "<p>An empty cell is a pool where the workload cannot land.</p></html>\n"
}

fn row(judged: &Judged, report: &Report) -> String {
    let name = &judged.name;
    let mut row = format!(
        "<tr><td>{}<small>{}</small></td><td><b class=\"{2}\">{2}</b></td>",
        escape_markup(&format!("{} {}/{}", name.kind, name.namespace, name.name)),
        escape_markup(&judged.message),
        judged.state.word(),
    );
    for (pool, _) in &report.pools {
        row += match judged.verdict_on(pool) {
            None => "<td></td>",
            Some(Verdict::Compatible) => "<td class=\"passing\">runs</td>",
            Some(Verdict::Unknown) => "<td class=\"unknown\">unknown</td>",
            Some(Verdict::Incompatible) if judged.state == State::Placed => "<td class=\"placed\">kept off</td>",
            Some(Verdict::Incompatible) => "<td class=\"failing\">fails</td>",
        };
    }
    row + "</tr>\n"
}
