//! `check`, `inspect` and `explain`.

mod api_server;
mod definitions;
mod download_sizes;
mod explain;
mod fleet;
pub mod formats;
mod hosts;
mod limits;
mod many_pods;
mod nothing_skipped;
mod remedies;
mod runtimes;
pub mod sources;
mod suggestions;
mod text;
mod usage_errors;
mod verdicts;
