use crate::oci::Reference;
use crate::source::{Location, Source};

/// The image that is to be checked: a [`Reference`], a [`Location`] or a [`Source`].
///
/// A reference never names a local file, so it may come from anyone. A source is an image that is already open, so
/// that what is checked is what gets copied.
#[derive(Debug)]
pub struct Subject<'a> {
    pub(super) name: String,
    pub(super) place: Place<'a>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Place<'a> {
    Registry(&'a Reference),
    Local(&'a Location),
    Open(&'a Source),
}

impl Subject<'_> {
    /// Calls it `name` in the outcomes. A reference that was written with a tag beside its digest keeps that tag only
    /// in such a name, and suggestions start from it.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }
}

impl<'a> From<&'a Reference> for Subject<'a> {
    fn from(reference: &'a Reference) -> Self {
        Self { name: reference.to_string(), place: Place::Registry(reference) }
    }
}

impl<'a> From<&'a Location> for Subject<'a> {
    fn from(location: &'a Location) -> Self {
        match location {
            Location::Registry(reference) => reference.into(),
            _ => Self { name: location.image_name().shown().to_owned(), place: Place::Local(location) },
        }
    }
}

impl<'a> From<&'a Source> for Subject<'a> {
    fn from(source: &'a Source) -> Self {
        Self { name: source.name.shown().to_owned(), place: Place::Open(source) }
    }
}
