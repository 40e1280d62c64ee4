//! Bytes are shared by digest, and permission is not.
//!
//! Each request is put to the upstream with the caller's own rights. Memory answers only in an outage, or within a
//! lifetime that the user has set, and then only with what the upstream once gave to that very identity.

mod clock;
mod inquiry;
mod issuer;
mod journal;
mod ledger;
mod migration;
mod outages;
mod record;
mod records;
mod scope;
mod single_flight;
#[cfg(test)]
mod tests;
mod ticket;

pub(crate) use issuer::{Permit, Permits, Request, Trust};
pub(crate) use ledger::Ledger;
pub(crate) use record::{Key, Record, Subject, Value};
pub(crate) use scope::{Caller, Identity, Scope};
pub(crate) use single_flight::SingleFlight;
pub(crate) use ticket::{Proof, Ticket};
