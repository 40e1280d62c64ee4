use std::fmt;

use serde::Serialize;

use super::{Code, Fact, Remedy, remedy, wording};
use crate::text::printable;

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Good to know.
    Note,
    /// The image runs, with a risk.
    Warning,
    /// A reason why the verdict is not `compatible`.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// Why a Dockerfile's builder matters to a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BuilderRole {
    /// A `RUN` step needs it to run the base.
    RunsBase,
    /// It has to pull the image.
    PullsImage,
    /// It picks the variant of the base.
    PicksVariant,
}

/// One thing to know about an image on a host.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Finding {
    /// The code of its fact.
    pub code: Code,
    /// How much it matters.
    pub severity: Severity,
    /// What is the case.
    pub fact: Box<Fact>,
    /// What to do about it, best first. A note may have none.
    pub remedies: Vec<Remedy>,
    /// Set where the fact is about the base in a Dockerfile, and comes of its builder.
    pub builder: Option<BuilderRole>,
}

impl Fact {
    /// A finding of this fact, with the remedy that holds wherever it is found.
    pub(crate) fn finding(self, severity: Severity) -> Finding {
        let remedies = Vec::from_iter(remedy::usual(&self));
        Finding { code: self.code(), severity, fact: Box::new(self), remedies, builder: None }
    }
}

impl Finding {
    /// The warning for something that was named and passed over.
    pub(crate) fn not_judged(why: &str, help: &str) -> Self {
        Fact::NotJudged(why.into()).finding(Severity::Warning).with_remedies([Remedy::other(help.to_owned())])
    }

    /// The note of something that was taken for granted.
    pub(crate) fn assumed(what: &str) -> Self {
        Fact::Assumed(what.into()).finding(Severity::Note)
    }

    /// The warning for a build that may go wrong on some builders.
    pub(crate) fn depends_on_builder(how: &str, help: &str) -> Self {
        Fact::DependsOnBuilder(how.into()).finding(Severity::Warning).with_remedies([Remedy::other(help.to_owned())])
    }

    /// Replaces its remedies.
    pub(crate) fn with_remedies(self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        Self { remedies: Vec::from_iter(remedies), ..self }
    }

    /// The fact in words, with no control character in them.
    pub fn message(&self) -> String {
        let premise = match self.builder {
            Some(BuilderRole::RunsBase) => "a RUN step needs the builder to run this base: ",
            Some(BuilderRole::PullsImage) => "the builder cannot pull this image: ",
            Some(BuilderRole::PicksVariant) => "the builder picks the variant: ",
            None => "",
        };
        format!("{premise}{}", printable(&wording::message(&self.fact)))
    }

    /// The remedies in words, with no control character in them. Empty if there is none.
    pub fn help(&self) -> String {
        printable(&remedy::joined(&self.remedies)).into_owned()
    }

    /// Whether it is about how a pod is written or placed, or about its start. Another tag's labels do not tell
    /// whether that would mend it.
    pub(crate) fn is_beyond_labels(&self) -> bool {
        use Code::{
            AgentMissing, PlacementOutdated, PodGetsNoAddress, PodNeedsSelector, PodOsMismatch, PodUnschedulable,
        };
        matches!(self.code, PodNeedsSelector | PodOsMismatch | PodGetsNoAddress | PlacementOutdated)
            || matches!(self.code, PodUnschedulable | AgentMissing)
            || matches!(
                *self.fact,
                Fact::Start { .. } | Fact::MayBeRoot { .. } | Fact::NotForWindows { .. } | Fact::TokenOwner
            )
    }

    /// Whether it says that the image could not be read, and not something about the image.
    pub fn is_unchecked(&self) -> bool {
        matches!(self.code, Code::CheckFailed | Code::NotAnImage)
    }
}

/// The message, the help and the code as one line, for where there is room for no more.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())?;
        if !self.remedies.is_empty() {
            write!(f, ". Fix: {}", self.help())?;
        }
        write!(f, " [{}]", self.code)
    }
}
