//! The admission webhook.

mod admission;
pub(crate) mod budget;

pub(crate) use admission::Webhook;
