//! The table that `kubectl get nodes -o wide` prints.

use std::collections::BTreeMap;

use super::node::{Node, Reported};
use crate::Error;

/// The nodes of the table in `text`, or `None` if it has no table.
pub(super) fn parse(text: &str) -> Option<Result<Vec<Node>, Error>> {
    let is_header = |line: &str| line.split_whitespace().take(2).eq(["NAME", "STATUS"]);
    let mut lines = text.lines().enumerate().skip_while(|(_, line)| !is_header(line));
    let header: Vec<&str> = lines.next()?.1.split_whitespace().collect();
    let place = |name: &str| header.iter().position(|column| *column == name);
    let (Some(os_image), Some(runtime)) = (place("OS-IMAGE"), place("CONTAINER-RUNTIME")) else {
        return Some(Err(Error::invalid("the table has no OS-IMAGE and CONTAINER-RUNTIME columns")));
    };
    let is_row =
        |line: &str| !is_header(line) && (line.contains("Ready") || line.contains("Unknown") || line.contains("://"));
    let rows = lines.filter(|(_, line)| is_row(line)).map(|(number, line)| {
        row(line, os_image, runtime < header.len() - 1).ok_or_else(|| {
            Error::invalid(format!("line {} is cut short or wrapped: it lacks a node's columns", number + 1))
        })
    });
    Some(rows.collect())
}

/// Goes by words, not by column offsets, which do not survive tabs or a paste.
/// Only the OS and the kernel can hold spaces, and they lie between fixed columns and the runtime.
fn row(line: &str, os_image: usize, has_more_columns: bool) -> Option<Node> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let runtime = words.iter().rposition(|word| word.contains("://") || *word == "<unknown>")?;
    let (fixed, middle) = (words.get(..os_image)?, words.get(os_image..runtime)?);
    let is_kernel = |word: &&str| {
        *word == "10.0" || (word.starts_with(|c: char| c.is_ascii_digit()) && word.matches('.').count() >= 2)
    };
    let kernel =
        middle.iter().position(|word| *word == "10.0").or(middle.iter().rposition(is_kernel)).unwrap_or(middle.len());
    let reported = Reported {
        os_image: middle[..kernel].join(" "),
        kernel: middle[kernel..].join(" "),
        runtime: words[runtime].to_owned(),
        ..Reported::default()
    };
    let label_column = words.last().filter(|word| has_more_columns && word.contains('='));
    let pairs = label_column.into_iter().flat_map(|labels| labels.split(',')).filter_map(|pair| pair.split_once('='));
    let labels: BTreeMap<String, String> = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let mut node = Node::new((*fixed.first()?).to_owned(), &reported, labels);
    node.addresses = fixed.iter().filter_map(|word| word.parse().ok()).collect();
    Some(node)
}
