//! Kubernetes objects from YAML or JSON text, as plain JSON values that remember where their images stood.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::ExternalMessageSource;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;

use super::packed::Packed;
use super::visitors::{HAS_TOO_MANY, JsonDocument, MAX_COUNT, TOO_MANY, YamlDocument};
use crate::text::{decode_borrowed, excerpt, size, without_colours};
use crate::{Error, Need, limits};

/// How much text aliases may repeat, beyond the file's own.
const MAX_REPEATED_BYTES: usize = 32 << 20;

/// Decodes a file's bytes, within the size limit.
pub(crate) fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    if bytes.len() as u64 > limits::KUBERNETES_FILE_BYTES {
        let error = Error::invalid(format!("the file is over the limit of {}", size(limits::KUBERNETES_FILE_BYTES)));
        return Err(error.with_help("split it"));
    }
    // Neither YAML nor JSON allows a bare escape character, so no valid file is changed here.
    Ok(without_colours(decode_borrowed(bytes)))
}

/// Every object in `text`, with lists opened. Only text that does not parse as it is gets repaired.
pub(crate) fn parse(text: &str) -> Result<impl Iterator<Item = Value> + use<>, Error> {
    let documents = match documents(text) {
        // A prompt and the line of JSON after it are valid YAML too: one long string.
        Ok(documents) if !documents.iter().any(Packed::is_string) => documents,
        _ if text.lines().any(is_copied_along) => documents(&without_prompts(text))?,
        as_it_is => as_it_is?,
    };
    Ok(documents.into_iter().flat_map(|document| document.into_objects(None)))
}

/// The documents of `text` as `T`, for a small file whose values need more than [`parse`] keeps of them.
pub(crate) fn parse_as<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    // This holds the text to the limits, and has the words for what is wrong with it.
    drop(parse(text)?);
    let as_it_is = serde_saphyr::from_multiple_with_options(text, options(text));
    let documents =
        as_it_is.or_else(|_| serde_saphyr::from_multiple_with_options(&without_prompts(text), options(text)));
    documents.map_err(|error| unreadable(text, &error))
}

fn options(text: &str) -> serde_saphyr::Options {
    // The visitors count the values of each object, and aliases have limits of their own.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: MAX_COUNT,
        max_total_scalar_bytes: text.len() + MAX_REPEATED_BYTES,
        enforce_alias_anchor_ratio: false,
    };
    serde_saphyr::options! {
        budget: budget,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        with_snippet: false,
    }
}

fn documents(text: &str) -> Result<Vec<Packed>, Error> {
    HAS_TOO_MANY.set(false);
    match serde_saphyr::from_multiple_with_options::<YamlDocument>(text, options(text)) {
        Ok(documents) => Ok(documents.into_iter().map(|document| document.0).collect()),
        Err(error) if is_too_many(&error) => Err(too_many_values()),
        Err(error) => json_documents(text, &error),
    }
}

/// Several JSON objects in a row, as kubectl prints them, are not YAML. Other text is told what is wrong with it as YAML.
fn json_documents(text: &str, as_yaml: &serde_saphyr::Error) -> Result<Vec<Packed>, Error> {
    let mut documents = Vec::new();
    for document in serde_json::Deserializer::from_str(text).into_iter::<JsonDocument>() {
        match document {
            Ok(_) if documents.len() == MAX_COUNT => return Err(too_many_values()),
            Ok(document) => documents.push(document.0),
            Err(_) if HAS_TOO_MANY.get() => return Err(too_many_values()),
            Err(_) => return Err(unreadable(text, as_yaml)),
        }
    }
    Ok(documents)
}

fn is_too_many(error: &serde_saphyr::Error) -> bool {
    matches!(error, serde_saphyr::Error::Budget { breach: BudgetBreach::Documents { .. }, .. }) || HAS_TOO_MANY.get()
}

fn too_many_values() -> Error {
    Error::invalid(TOO_MANY).with_help("check that it is the file you meant, or split it")
}

fn unreadable(text: &str, error: &serde_saphyr::Error) -> Error {
    use serde_saphyr::Error as Yaml;

    let complaint = excerpt(&error.to_string(), 300);
    let aliases_or_nesting = || {
        format!("its aliases or its nesting go past the limit of 1,000,000 repeated nodes or 64 levels: {complaint}")
    };
    let limit = match error {
        Yaml::AliasError { error, .. } => return unreadable(text, error),
        Yaml::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            format!("its aliases go past the limit of {} of repeated text", size(MAX_REPEATED_BYTES as u64))
        }
        Yaml::Budget { .. }
        | Yaml::AliasReplayLimitExceeded { .. }
        | Yaml::AliasExpansionLimitExceeded { .. }
        | Yaml::AliasReplayStackDepthExceeded { .. } => aliases_or_nesting(),
        Yaml::ExternalMessage { source, .. } if is_nested_too_deep(source) => aliases_or_nesting(),
        _ => {
            let is_template = text.contains("{{");
            let help = if is_template {
                "render templates first"
            } else if text.contains('\u{a0}') {
                "it has no-break spaces, as text copied from a web page does: replace them with plain ones"
            } else if text.trim_start().starts_with(['{', '[', '/']) {
                "correct that line; JSON has a comma between two fields, and no comments"
            } else {
                "correct that line; YAML is indented with spaces, not tabs"
            };
            let error = Error::invalid(format!("not valid YAML or JSON: {complaint}")).with_help(help);
            return if is_template { error.needing(Need::Rendering) } else { error };
        }
    };
    Error::invalid(limit).with_help("write the aliases out, or nest less")
}

fn is_nested_too_deep(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
}

/// Blanks the shell prompts and code fences that come along when output is copied. Line numbers stay.
fn without_prompts(text: &str) -> String {
    text.lines().flat_map(|line| [if is_copied_along(line) { "" } else { line }, "\n"]).collect()
}

fn is_copied_along(line: &str) -> bool {
    is_prompt(line) || line.starts_with("```")
}

fn is_prompt(line: &str) -> bool {
    // A prompt may begin with a bracket too, as `[me@box ~]$` does.
    let is_json = line.trim_start_matches(['[', ']', '}', ',', ' ']).starts_with(['{', '"']);
    if is_json || line.starts_with([' ', '\t', '#', '-']) || line.contains(": ") {
        return false;
    }
    let has_command = ["kubectl ", "helm ", "kustomize ", "$ ", "> "].iter().any(|mark| line.contains(mark));
    has_command || line.trim_end().ends_with(['$', '>'])
}
