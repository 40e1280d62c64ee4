//! What became of an image that was to be written.

use imgcompat_common::text::printable;
use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PushOutcome {
    Pushed,
    DryRun,
    /// The check said no, or a gateway did.
    Refused,
    Failed,
}

#[derive(Serialize)]
pub(crate) struct Pushed {
    /// The destination, as it was given.
    pub(crate) image: String,
    pub(crate) digest: Option<Digest>,
    /// Those that were written, or that a dry run would have.
    pub(crate) tags: Vec<String>,
    pub(crate) outcome: PushOutcome,
    pub(crate) attachments: usize,
    pub(crate) warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "message")]
    pub(crate) error: Option<Error>,
    /// The line about a success.
    #[serde(skip)]
    pub(crate) summary: String,
}

impl Pushed {
    /// Nothing has been written yet.
    pub(crate) fn new(image: &str) -> Self {
        Self {
            image: image.to_owned(),
            digest: None,
            tags: Vec::new(),
            outcome: PushOutcome::Refused,
            attachments: 0,
            warnings: Vec::new(),
            error: None,
            summary: String::new(),
        }
    }

    pub(super) fn has_succeeded(&self) -> bool {
        matches!(self.outcome, PushOutcome::Pushed | PushOutcome::DryRun)
    }

    /// Printable.
    pub(super) fn sentence(&self) -> String {
        let image = &self.image;
        let sentence = match (self.outcome, &self.error, &self.digest) {
            (PushOutcome::Pushed, ..) => self.summary.clone(),
            (PushOutcome::DryRun, _, Some(digest)) => {
                format!("Dry run: nothing was written. {image} would be {digest}")
            }
            (PushOutcome::DryRun, _, None) => "Dry run: nothing was written".into(),
            (_, Some(error), _) => format!("The push failed: {error}. Fix: {}", error.command_help()),
            (_, None, _) => format!("The check did not pass, so nothing was pushed to {image}"),
        };
        printable(&sentence).into_owned()
    }
}

fn message<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}
