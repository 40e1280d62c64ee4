//! Getting into a registry: credentials, cloud identities and certificates.

pub mod certificates;
pub mod clouds;
pub mod credentials;
