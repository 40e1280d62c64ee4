//! `imgcompat.toml`, and the lists of hosts that may use its pools.

mod check_table;
pub(crate) mod host_list;
mod settings;

pub(crate) use check_table::FileEntry;
pub(crate) use settings::Settings;
