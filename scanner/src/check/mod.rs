//! From an image's name, hosts and credentials to reports, in one call. Every front end goes through [`Checker`].

mod audit;
mod checked;
mod checker;
mod extras;
mod uses;
mod warm;

pub use checked::{Checked, PoolReport, by_pool};
pub use checker::Checker;
pub use warm::{Warmed, warm};
