//! Who is calling: admission to the mirror, and the credentials that are theirs at the upstream.

mod admission;
mod seal;

pub(crate) use admission::{Admission, Presented};
pub(crate) use seal::Sealer;
