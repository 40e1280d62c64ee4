//! Reads the fields of an object that nothing has validated. What is missing or of the wrong type counts as empty.

use std::collections::BTreeMap;

use serde_json::Value;

/// The key under which a container's object holds the line of its `image`.
pub(crate) const IMAGE_LINE: &str = "$line";

/// A scalar as text: YAML reads an unquoted `true` or `2019` as something else.
pub(crate) fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => String::new(),
    }
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn string_map(value: &Value) -> BTreeMap<String, String> {
    let fields = value.as_object().into_iter().flatten().filter(|(key, _)| *key != IMAGE_LINE);
    fields.map(|(key, value)| (key.clone(), scalar(value))).collect()
}

pub(crate) fn at<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |value, key| &value[key])
}
