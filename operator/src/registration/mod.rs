//! The webhook's certificate, and the API server's trust in it.

mod certificate;
mod keeper;

pub(crate) use keeper::{Caller, Registration};
