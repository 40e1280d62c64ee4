//! Turns what the YAML and JSON parsers read into packed documents, and notes the line of each image on the way.

use std::cell::Cell;
use std::fmt;

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::packed::Packed;
use super::{IMAGE_LINE, scalar};

/// Large, and of no use here.
const SKIPPED_KEYS: [&str; 5] =
    ["managedFields", "containerStatuses", "initContainerStatuses", "binaryData", "openAPIV3Schema"];

/// Values in one object, items in the lists of one document, and documents in one file. A value takes up to fifty times
/// the room of its text, so the limit on a file's size does not bound the memory.
pub(super) const MAX_COUNT: usize = 1_000_000;
pub(super) const TOO_MANY: &str = "it goes past the limit of 1,000,000 objects, or as many values in one";

thread_local! {
    /// Set when a count stops the parser. serde lets only text into a parser's error, and the YAML parser lets no state
    /// into a visitor.
    pub(super) static HAS_TOO_MANY: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Count(Cell<usize>);

impl Count {
    fn add<E: de::Error>(&self, count: usize) -> Result<(), E> {
        self.0.update(|so_far| so_far + count);
        if self.0.get() > MAX_COUNT {
            HAS_TOO_MANY.set(true);
            return Err(E::custom(TOO_MANY));
        }
        Ok(())
    }
}

/// The YAML parser reads most JSON too, and only it can tell a value's line.
#[derive(Clone, Copy, PartialEq)]
enum Parser {
    Yaml,
    Json,
}

pub(super) struct YamlDocument(pub(super) Packed);

impl<'de> Deserialize<'de> for YamlDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Packer { parser: Parser::Yaml, items: &Count::default() }.deserialize(deserializer).map(Self)
    }
}

pub(super) struct JsonDocument(pub(super) Packed);

impl<'de> Deserialize<'de> for JsonDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Packer { parser: Parser::Json, items: &Count::default() }.deserialize(deserializer).map(Self)
    }
}

struct YamlValue {
    value: Value,
    count: usize,
}

impl<'de> Deserialize<'de> for YamlValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = Count::default();
        let value = Locator { parser: Parser::Yaml, values: &values }.deserialize(deserializer)?;
        Ok(Self { value, count: values.0.get() })
    }
}

/// The methods of a visitor that makes its result of any scalar with `$convert`.
macro_rules! scalars {
    ($convert:expr) => {
        scalars!($convert; visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok($convert(Value::Null))
        }

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a YAML value")
        }
    };
    ($convert:expr; $($method:ident $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Self::Value, E> { Ok($convert(Value::from(value))) })*
    };
}

/// Reads a document, and packs each item of a list before it reads the next.
#[derive(Clone, Copy)]
struct Packer<'a> {
    parser: Parser,
    items: &'a Count,
}

impl<'de> DeserializeSeed<'de> for Packer<'_> {
    type Value = Packed;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Packed, D::Error> {
        self.items.add::<D::Error>(1)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Packer<'_> {
    type Value = Packed;

    scalars!(|value| Packed::new(&value, None));

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Packed, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Packed::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Packed, A::Error> {
        let locator = Locator { parser: self.parser, values: &Count::default() };
        let mut fields = Map::new();
        let mut items = None;
        while let Some(key) = map.next_key_seed(locator)? {
            if key == "items" {
                fields.insert("items".into(), Value::Null);
                items = Some(map.next_value_seed(self)?);
            } else {
                locator.read_field(scalar(&key), &mut map, &mut fields)?;
            }
        }
        Ok(Packed::new(&fields.into(), items))
    }
}

/// Reads a value, with the line of each `image` in it.
#[derive(Clone, Copy)]
struct Locator<'a> {
    parser: Parser,
    values: &'a Count,
}

impl Locator<'_> {
    fn read_field<'de, A: MapAccess<'de>>(
        self,
        key: String,
        map: &mut A,
        fields: &mut Map<String, Value>,
    ) -> Result<(), A::Error> {
        // YAML takes both for part of the key that follows, whose field would then be lost without a word.
        if key.starts_with('\u{a0}') {
            return Err(A::Error::custom("a line is indented with no-break spaces"));
        }
        if (key.starts_with("//") || key.starts_with("/*")) && key.ends_with('"') {
            return Err(A::Error::custom("a comment stands before a key"));
        }
        if SKIPPED_KEYS.contains(&key.as_str()) {
            map.next_value::<IgnoredAny>()?;
        } else if key == "image" && self.parser == Parser::Yaml {
            let image: Spanned<YamlValue> = map.next_value()?;
            fields.insert(IMAGE_LINE.into(), image.referenced.line().into());
            self.values.add::<A::Error>(image.value.count)?;
            fields.insert(key, image.value.value);
        } else {
            fields.insert(key, map.next_value_seed(self)?);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Locator<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.values.add::<D::Error>(1)?;
        let value = deserializer.deserialize_any(self)?;
        if self.parser == Parser::Yaml && value.as_str().is_some_and(is_fused_field) {
            return Err(D::Error::custom("a no-break space follows a key's colon"));
        }
        Ok(value)
    }
}

/// With a no-break space after its colon, YAML reads a field as text, which then stands in place of the whole mapping.
/// Prose has capitals or spaces before a colon, and a block of text has line breaks.
fn is_fused_field(text: &str) -> bool {
    let Some((key, rest)) = text.split_once(":\u{a0}") else { return false };
    let is_key = key.starts_with(|first: char| first.is_ascii_lowercase()) && !key.contains(char::is_whitespace);
    is_key && !rest.contains('\n')
}

impl<'de> Visitor<'de> for Locator<'_> {
    type Value = Value;

    scalars!(std::convert::identity);

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(self)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key_seed(self)? {
            self.read_field(scalar(&key), &mut map, &mut fields)?;
        }
        Ok(fields.into())
    }
}
