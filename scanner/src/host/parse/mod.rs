//! The grammar of hosts: from what people type or paste to a [`Host`](super::Host).

mod description;
mod paste;
mod properties;
mod spelling;
mod words;

pub use description::HostReading;
pub use spelling::split_hosts;
