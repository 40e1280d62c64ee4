//! The table that `kubectl get nodes -o wide` prints.

use std::collections::BTreeMap;

use super::node::{Node, Reported};
use crate::Error;

/// The first `max_count` nodes of the table in `text`, or `None` if it has no table.
pub(crate) fn parse(text: &str, max_count: usize) -> Option<Result<Vec<Node>, Error>> {
    // YAML can quote such a table in an annotation.
    if text.lines().any(|line| line.starts_with("kind: ")) {
        return None;
    }
    let mut lines = (1..).zip(text.lines()).skip_while(|(_, line)| !is_header(line));
    let (_, header) = lines.next()?;
    let Some(columns) = Columns::of(header) else {
        return Some(Err(Error::invalid("the table has no OS-IMAGE and CONTAINER-RUNTIME columns")));
    };
    let rows = lines.filter(|(_, line)| is_row(line)).map(|(number, line)| {
        let cut_short = || Error::invalid(format!("line {number} is cut short or wrapped: it lacks a node's columns"));
        columns.node(line).ok_or_else(cut_short)
    });
    Some(rows.take(max_count).collect())
}

fn is_header(line: &str) -> bool {
    line.split_whitespace().take(2).eq(["NAME", "STATUS"])
}

fn is_row(line: &str) -> bool {
    !is_header(line) && ["Ready", "Unknown", "://"].iter().any(|word| line.contains(word))
}

struct Columns {
    /// How many come before the OS. Each of them is one word.
    before_os: usize,
    /// There are more after the runtime, as `--show-labels` adds.
    may_have_labels: bool,
}

impl Columns {
    fn of(header: &str) -> Option<Self> {
        let names: Vec<&str> = header.split_whitespace().collect();
        let before_os = names.iter().position(|name| *name == "OS-IMAGE")?;
        let runtime = names.iter().position(|name| *name == "CONTAINER-RUNTIME")?;
        Some(Self { before_os, may_have_labels: runtime + 1 < names.len() })
    }

    /// Goes by words, not by column offsets, which do not survive tabs or a paste.
    /// Only the OS and the kernel can hold spaces, and they lie between fixed columns and the runtime.
    fn node(&self, line: &str) -> Option<Node> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let runtime = words.iter().rposition(|word| word.contains("://") || *word == "<unknown>")?;
        let fixed = words.get(..self.before_os)?;
        let mut reported = system(words.get(self.before_os..runtime)?);
        reported.runtime = words[runtime].to_owned();
        reported.kubelet =
            fixed.iter().skip(1).copied().find(|word| word.starts_with("v1.")).unwrap_or_default().into();

        let mut labels = BTreeMap::new();
        if self.may_have_labels {
            let pairs = words.last()?.split(',').filter_map(|pair| pair.split_once('='));
            labels.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        let mut node = Node::new((*fixed.first()?).to_owned(), &reported, labels);
        node.addresses = fixed.iter().filter_map(|word| word.parse().ok()).collect();
        Some(node)
    }
}

/// From the words of the OS-IMAGE and KERNEL-VERSION columns.
fn system(mut words: &[&str]) -> Reported {
    let mut reported = Reported::default();
    // Recent versions of Kubernetes print the architecture after the kernel, as in `6.8.0 (arm64)`.
    if let [before @ .., last] = words
        && let Some(name) = last.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'))
        && ["amd64", "arm64", "arm", "ppc64le", "s390x", "riscv64"].contains(&name)
    {
        reported.architecture = name.to_owned();
        words = before;
    }
    // Old Windows nodes report `10.0 17763 (17763.1.amd64fre.rs5_release)`.
    let old_windows = words.iter().position(|word| *word == "10.0");
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.matches('.').count() >= 2;
    let kernel = old_windows.or(words.iter().rposition(is_version)).unwrap_or(words.len());
    reported.os_image = words[..kernel].join(" ");
    reported.kernel = words[kernel..].join(" ");
    reported
}
