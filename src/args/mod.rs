//! The groups of flags that several commands take.

pub(crate) mod hosts;
pub(crate) mod login;
pub(crate) mod policy;
pub(crate) mod reports;
pub(crate) mod rules;
