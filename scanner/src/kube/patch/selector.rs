//! Works out the constraints that keep a pod on every pool where it runs, and off the others.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::kube::Node;
use crate::kube::nodes::labels::{ARCH_LABEL, BUILD_LABEL, NAME_FIELD, OS_LABEL};
use crate::kube::nodes::placement::{Placement, Requirement, Term};

/// What to write in the spec of a pod with the constraints `own`, so that it lands on none of `bad` and on all of
/// `good` that labels can tell from them. `None` if that leaves no node.
pub(crate) fn advice(own: &Placement, good: &[&Node], bad: &[&Node]) -> Option<String> {
    // Pools that differ only in runtime or revision have the same labels.
    let good: Vec<Labels<'_>> = good.iter().map(|node| Labels::of(node)).collect();
    let bad: Vec<Labels<'_>> = bad.iter().map(|node| Labels::of(node)).collect();
    let good: Vec<Labels<'_>> = good.into_iter().filter(|labels| !bad.contains(labels)).collect();
    if good.is_empty() || bad.is_empty() || own.node_name.is_some() {
        return None;
    }

    let has_own = !own.selector.is_empty() || !own.affinity.is_empty();
    let opening = if has_own { "set in the pod spec" } else { "add to the pod spec" };
    let terms = terms(&good, &bad);
    let by_exclusion = fields(own, &terms);
    match pinned_to_one_build(&terms, &good) {
        Some(term) => Some(format!(
            "{opening}: {}. Or, to allow later releases and pools that scale from zero: {by_exclusion}",
            fields(own, &[term])
        )),
        None => Some(format!("{opening}: {by_exclusion}")),
    }
}

/// A node's platform labels. One that it lacks is empty.
#[derive(Clone, Copy, PartialEq)]
struct Labels<'a> {
    os: &'a str,
    architecture: &'a str,
    build: &'a str,
}

impl<'a> Labels<'a> {
    fn of(node: &'a Node) -> Self {
        let label = |key| node.labels.get(key).map_or("", String::as_str);
        Self { os: label(OS_LABEL), architecture: label(ARCH_LABEL), build: label(BUILD_LABEL) }
    }
}

/// Alternatives that together admit all of `good` and none of `bad`.
fn terms(good: &[Labels<'_>], bad: &[Labels<'_>]) -> Vec<Term> {
    let mut terms = Vec::new();
    for os in good.iter().map(|node| node.os).collect::<BTreeSet<_>>() {
        let good: Vec<_> = good.iter().filter(|node| node.os == os).collect();
        let bad: Vec<_> = bad.iter().filter(|node| node.os == os).collect();
        // Architectures on which the same builds are good and bad share a term.
        let mut groups: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
        for architecture in good.iter().map(|node| node.architecture) {
            groups.entry(build_rule(architecture, &good, &bad)).or_default().insert(architecture);
        }
        for (rule, architectures) in groups {
            let mut term = vec![Requirement::new(OS_LABEL, "In", [os])];
            if bad.iter().any(|node| !architectures.contains(node.architecture)) {
                term.push(Requirement::new(ARCH_LABEL, "In", architectures));
            }
            if let Some((operator, builds)) = rule {
                term.push(Requirement::new(BUILD_LABEL, operator, builds));
            }
            terms.push(term);
        }
    }
    terms
}

/// The operator and the builds that keep a pod off the bad nodes of one architecture, if there are any.
fn build_rule<'a>(
    architecture: &str,
    good: &[&Labels<'a>],
    bad: &[&Labels<'a>],
) -> Option<(&'static str, BTreeSet<&'a str>)> {
    let builds = |nodes: &[&Labels<'a>]| -> BTreeSet<&'a str> {
        nodes.iter().filter(|node| node.architecture == architecture).map(|node| node.build).collect()
    };
    let bad_builds = builds(bad);
    if bad_builds.is_empty() {
        None
    } else if bad_builds.contains("") {
        // `NotIn` would admit the node that has no build label.
        Some(("In", builds(good)))
    } else {
        // cluster-autoscaler does not know the build of an empty pool, so `In` would never wake one.
        Some(("NotIn", bad_builds))
    }
}

/// The shorter way to say `terms`, where they exclude builds and only one is left.
fn pinned_to_one_build(terms: &[Term], good: &[Labels<'_>]) -> Option<Term> {
    let [term] = terms else { return None };
    let (last, others) = term.split_last()?;
    let build = good.first()?.build;
    if last.operator != "NotIn" || good.iter().any(|node| node.build != build) {
        return None;
    }
    Some([others, &[Requirement::new(BUILD_LABEL, "In", [build])]].concat())
}

/// The pod's `nodeSelector` and `affinity` with `terms` joined in, as YAML on one line. Each is given whole, so that
/// it can replace what is there, and left out if it does not change.
fn fields(own: &Placement, terms: &[Term]) -> String {
    // A nodeSelector is easier to read, and EKS gives a pod a Windows address only if it has one for the OS.
    let (for_selector, for_affinity) = match terms {
        [term] => {
            let (exact, others): (Term, Term) = term.iter().cloned().partition(|part| part.only_value().is_some());
            (exact, if others.is_empty() { Vec::new() } else { vec![others] })
        }
        _ => (Term::new(), terms.to_vec()),
    };

    let mut fields = Vec::new();
    let added: Vec<_> = for_selector.iter().filter(|part| !own.selector.contains(part)).collect();
    if !added.is_empty() {
        let entry = |part: &Requirement| format!("{}: {}", key(&part.key), quoted(part.only_value().unwrap_or("")));
        fields.push(format!("`nodeSelector: {{{}}}`", joined(own.selector.iter().chain(added).map(entry))));
    }
    if !for_affinity.is_empty() {
        let terms = joined(narrowed(&own.affinity, for_affinity).iter().map(|term| term_text(term)));
        let required = format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}");
        fields.push(format!("`affinity: {{nodeAffinity: {{{required}}}}}`"));
    }
    fields.join(" and ")
}

/// Terms are alternatives, so a new one beside the pod's own would widen its placement. Each goes into each instead.
fn narrowed(own: &[Term], new: Vec<Term>) -> Vec<Term> {
    if own.is_empty() {
        return new;
    }
    let mut terms = Vec::new();
    for own_term in own.iter().filter(|term| !term.is_empty()) {
        terms.extend(new.iter().map(|new_term| [&own_term[..], new_term].concat()));
    }
    terms
}

fn term_text(term: &[Requirement]) -> String {
    let requirement = |part: &&Requirement| {
        let values = joined(part.values.iter().map(|value| quoted(value)));
        format!("{{key: {}, operator: {}, values: [{values}]}}", key(&part.key), key(&part.operator))
    };
    let (on_fields, on_labels): (Vec<_>, Vec<_>) = term.iter().partition(|part| part.key == NAME_FIELD);
    let mut lists = vec![format!("matchExpressions: [{}]", joined(on_labels.iter().map(requirement)))];
    if !on_fields.is_empty() {
        lists.push(format!("matchFields: [{}]", joined(on_fields.iter().map(requirement))));
    }
    format!("{{{}}}", lists.join(", "))
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// Bare where YAML is sure to read it as the same text.
fn key(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c))
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&&*text.to_ascii_lowercase());
    if is_plain { text.to_owned() } else { quoted(text) }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
