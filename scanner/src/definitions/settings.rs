//! The arguments and variables that an image's name is made of. Where one gave a wrong image, the cure is its value.

use crate::report::Remedy;

/// Stands in for a value while a name is expanded, to show where that value goes. No name has this character.
pub(super) const MARK: &str = "\u{1}";

/// One way to change an image's name: it is `before`, the value of `name`, and `after`.
#[derive(Debug, Clone)]
pub(crate) struct Setting {
    pub(crate) name: String,
    /// Where the value is set. `None` for a `--build-arg`.
    place: Option<String>,
    before: String,
    after: String,
}

impl Setting {
    /// `marked` is the image's name where the value is [`MARK`].
    pub(super) fn new(name: &str, place: Option<String>, marked: &str) -> Option<Self> {
        let (before, after) = marked.split_once(MARK).filter(|(_, after)| !after.contains(MARK))?;
        Some(Self { name: name.into(), place, before: before.into(), after: after.into() })
    }

    /// For a variable that this setting's own value is made of.
    pub(super) fn through(&self, inner: &Self) -> Self {
        let (before, after) = (self.before.clone() + &inner.before, inner.after.clone() + &self.after);
        Self { before, after, ..inner.clone() }
    }

    pub(crate) fn value_for<'a>(&self, image: &'a str) -> Option<&'a str> {
        image.strip_prefix(&self.before)?.strip_suffix(&self.after)
    }

    /// The least change among `settings` that makes `wanted` of `current`.
    pub(crate) fn remedy(settings: &[Self], current: &str, wanted: &str) -> Option<Remedy> {
        let in_effect = settings.iter().filter(|setting| setting.value_for(current).is_some());
        let ways = in_effect.filter_map(|setting| Some((setting, setting.value_for(wanted)?)));
        let (setting, value) = ways.min_by_key(|(_, value)| value.len())?;
        let assignment = format!("{}={value}", setting.name);
        Some(match &setting.place {
            Some(place) => Remedy::SetVariable { assignment, place: place.clone() },
            None => Remedy::BuildArg(assignment),
        })
    }
}
