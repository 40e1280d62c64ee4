//! The continuous audit: each workload against the nodes, again whenever one of them or an image changes.

mod auditor;
mod events;
mod judge;
mod message;
mod report;
mod unseen;

pub(crate) use auditor::Auditor;
pub(crate) use events::publish_events;
pub(crate) use judge::Judge;
pub(crate) use report::{Column, Judged, Report, State, columns_of};
