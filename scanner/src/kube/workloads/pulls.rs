//! What a pod's pull names: an image, and the Secrets that may open it.

use std::collections::HashMap;
use std::fmt;

use crate::Error;
use crate::rules::Image;

/// An image to read, with the Secrets that its pod may pull it with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageKey {
    /// The reference, as written.
    pub image: String,
    /// The namespace and name of each pull secret.
    pub pull_secrets: Vec<(String, String)>,
}

/// What reading each image gave.
pub type Images = HashMap<ImageKey, Result<Image, Error>>;

/// A Secret of the type `dockerconfigjson`.
#[derive(Clone)]
pub struct PullSecret {
    /// The namespace of the pods that may name it. Empty for those whose file leaves it open.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The Docker config in it.
    pub content: Vec<u8>,
}

/// Without the content.
impl fmt::Debug for PullSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PullSecret")
            .field("namespace", &self.namespace)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
