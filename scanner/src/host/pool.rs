use std::collections::BTreeSet;

use super::Host;

/// Nodes with the same platform and runtime.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Pool {
    /// What they run, or why that is not known.
    pub host: Result<Host, String>,
    /// Their names. Empty for a pool that stands for a host given by itself.
    pub nodes: Vec<String>,
    /// Whether their kubelets are from before Windows ignored `runAsUser`. `None` if they differ, or do not say.
    pub(crate) has_old_kubelets: Option<bool>,
    /// What was taken for granted about them, in words.
    pub(crate) assumptions: BTreeSet<String>,
}
