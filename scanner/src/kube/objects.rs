//! Kubernetes objects from YAML or JSON text, as plain JSON values that remember where their images stood.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use crate::text::{excerpt, size};
use crate::{Error, limits};

/// The key under which a container's object holds the line of its `image`.
pub(super) const IMAGE_LINE: &str = "$line";
/// Large, and of no use here.
const SKIPPED_KEYS: [&str; 3] = ["managedFields", "binaryData", "openAPIV3Schema"];

/// Decodes a file's bytes, within the size limit.
pub(super) fn text_of(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() as u64 > limits::KUBERNETES_FILE_BYTES {
        let error = Error::invalid(format!("the file is over the limit of {}", size(limits::KUBERNETES_FILE_BYTES)));
        return Err(error.with_help("split it"));
    }
    let text = crate::text::decode(bytes);
    if !text.contains('\x1b') {
        return Ok(text);
    }
    // Wrappers such as kubecolor leave colour codes in saved output.
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    Ok([first].into_iter().chain(pieces.map(|piece| piece.split_once('m').map_or(piece, |(_, rest)| rest))).collect())
}

/// Every object in `text`, with lists opened.
pub(super) fn parse(text: &str) -> Result<Vec<Value>, Error> {
    let text = without_prompts(text);
    // The text's own size bounds all of these. Only aliases can multiply, and their limits stay as they are.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX, max_nodes: usize::MAX, max_documents: usize::MAX, max_total_scalar_bytes: usize::MAX / 2,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        with_snippet: false,
    };
    let documents = match serde_saphyr::from_multiple_with_options::<Located>(&text, options) {
        Ok(documents) => documents.into_iter().map(|document| document.0).collect(),
        // Several JSON objects in a row, as kubectl prints them, are not YAML.
        Err(error) => {
            let values = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Value>, _>>();
            values.map_err(|_| unreadable(&text, &error.to_string()))?
        }
    };
    let mut objects = Vec::new();
    documents.into_iter().for_each(|document| open_lists(document, None, &mut objects));
    Ok(objects)
}

fn unreadable(text: &str, complaint: &str) -> Error {
    let complaint = excerpt(complaint, 300);
    if complaint.contains("budget") || complaint.contains("limit") {
        let message = format!(
            "its aliases or its nesting go past the limit of 1,000,000 repeated nodes or 64 levels: {complaint}"
        );
        return Error::invalid(message).with_help("write the aliases out, or nest less");
    }
    Error::invalid(format!("not valid YAML or JSON: {complaint}")).with_help(if text.contains("{{") {
        "render templates first, as in `helm template CHART | imgcompat check -f -`"
    } else {
        "correct that line; YAML is indented with spaces, not tabs"
    })
}

/// Blanks the shell prompts that come along when output is copied from a terminal. Line numbers stay.
fn without_prompts(text: &str) -> String {
    let is_prompt = |line: &str| {
        let is_command = ["kubectl ", "helm ", "kustomize "].iter().any(|command| line.contains(command));
        !line.starts_with([' ', '#', '{', '-'])
            && !line.contains(": ")
            && (is_command || line.trim_end().ends_with(['$', '>']))
    };
    text.lines().flat_map(|line| [if is_prompt(line) { "" } else { line }, "\n"]).collect()
}

/// The API server leaves the kind off a typed list's items.
pub(super) fn open_lists(mut value: Value, implied_kind: Option<&str>, objects: &mut Vec<Value>) {
    let kind = value["kind"].as_str().or(implied_kind).unwrap_or("").to_owned();
    let items = match &mut value {
        Value::Array(items) => items,
        Value::Object(fields) => match fields.get_mut("items") {
            Some(Value::Array(items)) if kind.is_empty() || kind.ends_with("List") => items,
            _ => {
                fields.insert("kind".into(), kind.into());
                return objects.push(value);
            }
        },
        _ => return,
    };
    items.drain(..).for_each(|item| open_lists(item, kind.strip_suffix("List"), objects));
}

/// A scalar as text: YAML reads an unquoted `true` or `2019` as something else.
pub(super) fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => String::new(),
    }
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn string_map(value: &Value) -> std::collections::BTreeMap<String, String> {
    let fields = value.as_object().into_iter().flatten().filter(|(key, _)| *key != IMAGE_LINE);
    fields.map(|(key, value)| (key.clone(), scalar(value))).collect()
}

struct Located(Value);

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Locator).map(Self)
    }
}

struct Locator;

macro_rules! scalars {
    ($($method:ident $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for Locator {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str, visit_string String);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| sequence.next_element::<Located>().transpose())
            .map(|item| item.map(|item| item.0))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(Located(key)) = map.next_key()? {
            let key = scalar(&key);
            if SKIPPED_KEYS.contains(&key.as_str()) {
                map.next_value::<IgnoredAny>()?;
            } else if key == "image" {
                let image: Spanned<Located> = map.next_value()?;
                fields.insert(IMAGE_LINE.into(), image.referenced.line().into());
                fields.insert(key, image.value.0);
            } else {
                fields.insert(key, map.next_value::<Located>()?.0);
            }
        }
        Ok(fields.into())
    }
}
