//! Documents kept as compact JSON text, and unpacked one object at a time.
//!
//! A tree of values takes ten times the room of its text, which for a whole cluster's dump is gigabytes. Yet no object
//! can be used as it is parsed: kubectl prints a list's `kind` after its items, and a file may have to be read again.

use serde_json::Value;

pub(super) enum Packed {
    Array(Vec<Packed>),
    /// The `items` of an object are kept apart, and `json` has a null in their place.
    Single {
        json: Box<str>,
        items: Option<Box<Packed>>,
    },
}

impl Packed {
    pub(crate) fn new(value: &Value, items: Option<Self>) -> Self {
        Self::Single { json: value.to_string().into(), items: items.map(Box::new) }
    }

    pub(crate) fn is_string(&self) -> bool {
        matches!(self, Self::Single { json, .. } if json.starts_with('"'))
    }

    /// Every object in it, with lists opened. A typed list's items get the kind that they leave out.
    pub(super) fn into_objects(self, implied_kind: Option<&str>) -> Box<dyn Iterator<Item = Value>> {
        let (json, items) = match self {
            Self::Array(items) => return objects_of_list(items, implied_kind.unwrap_or("")),
            Self::Single { json, items } => (json, items),
        };
        let Value::Object(mut fields) = value_of(&json) else { return Box::new(std::iter::empty()) };
        let kind = fields.get("kind").and_then(Value::as_str).or(implied_kind).unwrap_or("").to_owned();
        let is_list = kind.is_empty() || kind.ends_with("List");
        match items.map(|items| *items) {
            Some(Self::Array(items)) if is_list => return objects_of_list(items, &kind),
            Some(items) => _ = fields.insert("items".into(), items.into_value()),
            None => {}
        }
        if !kind.is_empty() {
            fields.insert("kind".into(), kind.into());
        }
        Box::new(std::iter::once(fields.into()))
    }

    fn into_value(self) -> Value {
        match self {
            Self::Array(items) => items.into_iter().map(Self::into_value).collect(),
            Self::Single { json, items } => {
                let mut value = value_of(&json);
                if let Some(items) = items {
                    value["items"] = items.into_value();
                }
                value
            }
        }
    }
}

fn objects_of_list(items: Vec<Packed>, list_kind: &str) -> Box<dyn Iterator<Item = Value>> {
    let item_kind = list_kind.strip_suffix("List").map(str::to_owned);
    Box::new(items.into_iter().flat_map(move |item| item.into_objects(item_kind.as_deref())))
}

fn value_of(json: &str) -> Value {
    serde_json::from_str(json).expect("it was written from a value, whose parser allows no more depth than this one")
}
