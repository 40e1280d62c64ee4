//! What is added to a pod's own constraints.

use super::nodes::placement::Placement;
use super::nodes::requirement::Term;
use super::nodes::resources::ADDRESS;
use super::nodes::taint::Taint;

/// All its parts are empty for a pod that needs none.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Narrowing {
    /// For the `nodeSelector`.
    pub(super) os: Option<String>,
    /// Alternatives, each to be joined into each term of the pod's required affinity.
    pub(super) terms: Vec<Term>,
    pub(super) tolerated: Vec<Taint>,
    /// The first container asks for [`ADDRESS`].
    pub(super) requests_address: bool,
}

impl Narrowing {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn applied_to(&self, placement: &Placement) -> Placement {
        let mut narrowed = placement.narrowed(self.os.as_deref(), &self.terms, &self.tolerated);
        narrowed.resources.extend(self.requests_address.then(|| ADDRESS.to_owned()));
        narrowed
    }

    /// This one, and then `further`.
    pub(super) fn and(self, further: Self) -> Self {
        Self {
            terms: self.applied_to(&Placement::default()).narrowed(None, &further.terms, &[]).affinity,
            os: self.os.or(further.os),
            tolerated: [self.tolerated, further.tolerated].concat(),
            requests_address: self.requests_address || further.requests_address,
        }
    }
}
