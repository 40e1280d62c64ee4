//! Nodes, their pools, and which of them the scheduler may put a pod on.

pub(super) mod facts;
mod fleet;
pub(super) mod labels;
mod list;
mod node;
pub(super) mod placement;
pub(super) mod scheduler;
mod table;
pub(super) mod taint;

pub use fleet::Fleet;
pub use list::NodeList;
pub use node::Node;
