//! A Compose file's values, each with where it was written, and how one file's are laid over another's.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, Tagged};

/// A later file's value of these replaces the earlier one, where other lists are joined.
const REPLACED: [&str; 3] = ["command", "entrypoint", "test"];
/// Written as a map or as a list of `NAME=VALUE`. A name without a value takes that of the variable.
const ASSIGNMENTS: [&str; 3] = ["args", "additional_contexts", "environment"];

#[derive(Debug, Clone, Default)]
pub(super) struct Node {
    pub(super) data: Data,
    /// Which of the project's sources it comes from.
    pub(super) source: usize,
    pub(super) line: u64,
    tag: Tag,
}

#[derive(Debug, Clone, Default)]
pub(super) enum Data {
    #[default]
    Null,
    /// With its variables not yet filled in.
    Text(String),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Tag {
    #[default]
    None,
    Override,
    Reset,
}

impl Node {
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Data::Map(fields) = &self.data else { return None };
        fields.get(key).filter(|field| field.tag != Tag::Reset && !matches!(field.data, Data::Null))
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = (&String, &Self)> {
        let fields = if let Data::Map(fields) = &self.data { Some(fields) } else { None };
        fields.into_iter().flatten().filter(|(_, field)| field.tag != Tag::Reset)
    }

    pub(super) fn field_mut(&mut self, key: &str) -> Option<&mut Self> {
        if let Data::Map(fields) = &mut self.data { fields.get_mut(key) } else { None }
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Self> {
        if let Data::Map(fields) = &mut self.data { fields.shift_remove(key) } else { None }
    }

    /// The items of the list under `key`. A single value counts as a list of one.
    pub(super) fn items(&self, key: &str) -> &[Self] {
        match self.get(key) {
            Some(Self { data: Data::List(items), .. }) => items,
            Some(single) => std::slice::from_ref(single),
            None => &[],
        }
    }

    pub(super) fn written(&self) -> &str {
        if let Data::Text(text) = &self.data { text } else { "" }
    }

    /// How many values it holds, itself included.
    pub(super) fn count(&self) -> usize {
        match &self.data {
            Data::List(items) => 1 + items.iter().map(Self::count).sum::<usize>(),
            Data::Map(fields) => 1 + fields.values().map(Self::count).sum::<usize>(),
            Data::Null | Data::Text(_) => 1,
        }
    }

    fn each_child(&mut self, work: impl FnMut(&mut Self)) {
        match &mut self.data {
            Data::List(items) => items.iter_mut().for_each(work),
            Data::Map(fields) => fields.values_mut().for_each(work),
            Data::Null | Data::Text(_) => {}
        }
    }

    pub(super) fn set_source(&mut self, source: usize) {
        self.source = source;
        self.each_child(|child| child.set_source(source));
    }

    /// `!reset` and `!override` act where they are written, and not again in what extends or includes them.
    pub(super) fn forget_tags(&mut self) {
        self.tag = Tag::None;
        if let Data::Map(fields) = &mut self.data {
            fields.retain(|_, field| field.tag != Tag::Reset);
        }
        self.each_child(Self::forget_tags);
    }

    /// Writes out the short forms of each service in this map, so that two files' forms can be merged.
    pub(super) fn lengthen_services(&mut self) {
        self.each_child(|service| {
            if let Some(build) = service.field_mut("build")
                && matches!(build.data, Data::Text(_))
            {
                let context = Self { tag: Tag::None, ..build.clone() };
                build.data = Data::Map(IndexMap::from([("context".into(), context)]));
            }
            for key in ASSIGNMENTS {
                service.field_mut(key).into_iter().for_each(Self::split_assignments);
                let in_build = service.field_mut("build").and_then(|build| build.field_mut(key));
                in_build.into_iter().for_each(Self::split_assignments);
            }
        });
    }

    fn split_assignments(&mut self) {
        let Data::List(items) = &self.data else { return };
        let split = |item: &Self| match item.written().split_once('=') {
            Some((name, value)) => (name.to_owned(), Self { data: Data::Text(value.into()), ..*item }),
            None => (item.written().to_owned(), Self { data: Data::Null, ..*item }),
        };
        self.data = Data::Map(items.iter().map(split).collect());
    }

    /// Lays a later value of the same field over this one.
    pub(super) fn merge(&mut self, later: Self) {
        self.merge_under("", later);
    }

    fn merge_under(&mut self, key: &str, later: Self) {
        if later.tag != Tag::None || self.tag == Tag::Reset {
            *self = later;
            return;
        }
        match (&mut self.data, later.data) {
            (Data::Map(own), Data::Map(others)) => {
                for (name, other) in others {
                    let is_replaced =
                        ASSIGNMENTS.contains(&key) || (!key.is_empty() && REPLACED.contains(&name.as_str()));
                    match own.get_mut(&name) {
                        Some(field) if !is_replaced => {
                            field.merge_under(if key.is_empty() { "service" } else { &name }, other)
                        }
                        _ => _ = own.insert(name, other),
                    }
                }
            }
            (Data::List(own), Data::List(others)) => own.extend(others),
            (_, Data::Null) => {}
            (_, data) => *self = Self { data, ..later },
        }
    }

    /// The same for one service, where [`Self::merge`] takes a map of them.
    pub(super) fn merge_service(&mut self, later: Self) {
        self.merge_under("service", later);
    }

    pub(super) fn to_json(&self) -> Value {
        match &self.data {
            Data::Null => Value::Null,
            Data::Text(text) => text.as_str().into(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Map(_) => self.fields().map(|(key, field)| (key.clone(), field.to_json())).collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Tagged(data, tag) = Tagged::<Spanned<Data>>::deserialize(deserializer)?;
        let tag = match tag.as_deref() {
            Some("!override") => Tag::Override,
            Some("!reset") => Tag::Reset,
            _ => Tag::None,
        };
        // An alias stands for what is written at its anchor, and that is the line to edit.
        Ok(Self { line: data.defined.line(), data: data.value, source: 0, tag })
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DataVisitor)
    }
}

struct DataVisitor;

macro_rules! as_text {
    ($($method:ident $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Data, E> { Ok(Data::Text(value.to_string())) })*
    };
}

impl<'de> Visitor<'de> for DataVisitor {
    type Value = Data;

    // As in Compose, an unquoted 8.0 becomes 8.
    as_text!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Data, E> {
        Ok(Data::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Data, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            items.push(item);
        }
        Ok(Data::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Data, A::Error> {
        let mut fields = IndexMap::new();
        while let Some((key, field)) = map.next_entry::<Data, Node>()? {
            if let Data::Text(key) = key {
                fields.insert(key, field);
            }
        }
        Ok(Data::Map(fields))
    }
}
