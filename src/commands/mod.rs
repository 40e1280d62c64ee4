//! One module for each command.

pub(crate) mod assemble;
pub(crate) mod cache;
pub(crate) mod check;
pub(crate) mod explain;
pub(crate) mod fix;
pub(crate) mod inspect;
pub(crate) mod node_config;
pub(crate) mod operator;
pub(crate) mod push;
mod release;
pub(crate) mod serve;
pub(crate) mod warm;
