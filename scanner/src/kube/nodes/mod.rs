//! Nodes, their pools, and which of them the scheduler may put a pod on.

mod change;
mod declared;
pub(super) mod facts;
mod fleet;
pub(super) mod labels;
mod list;
mod node;
pub(super) mod placement;
pub(super) mod requirement;
pub(super) mod resources;
mod scheduler;
mod table;
pub(super) mod taint;
pub(super) mod usual;

pub(super) use change::Succession;
pub use change::{Change, Move, Nodes};
#[cfg(feature = "cluster")]
pub(crate) use declared::DeclaredPools;
pub use fleet::Fleet;
pub(super) use fleet::Landing;
pub use list::NodeList;
pub use node::Node;
