use std::collections::BTreeSet;

use super::Host;

/// Nodes with the same platform and runtime. In an audit, only those of the named pools where the pod can land.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Pool {
    /// What they run, or why that is not known.
    pub host: Result<Host, String>,
    /// Their names. Empty for a pool that stands for a host given by itself.
    pub nodes: Vec<String>,
    /// What their cloud calls the pools that they are in, sorted.
    pub names: Vec<String>,
    /// Some of them are in no named pool.
    pub has_unnamed: bool,
    /// Some of them come only with a planned change.
    pub is_planned: bool,
    /// Whether their kubelets are from before Windows ignored `runAsUser`. `None` if they differ, or do not say.
    pub(crate) has_old_kubelets: Option<bool>,
    /// What was taken for granted about them, in words.
    pub(crate) assumptions: BTreeSet<String>,
}
