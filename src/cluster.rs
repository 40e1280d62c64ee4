//! What pods refer to in a live cluster. An identity may lack the right to any of it, which costs only a note.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::kube::{ImageKey, PullSecret, Workloads};

use crate::output::{self, counted};

const SECRETS_AT_ONCE: usize = 32;

/// Adds RuntimeClasses, namespaces and ServiceAccounts.
pub(crate) async fn add_context(cluster: &Cluster, workloads: &mut Workloads) {
    if let Err(error) = cluster.add_runtime_classes(workloads).await {
        output::print_note(&format!("going on without RuntimeClasses: {error}"));
    }
    if let Err(error) = cluster.add_namespaces(workloads).await {
        output::print_note(&format!("going on without the labels of namespaces: {error}"));
    }
    if let Err(error) = cluster.add_service_accounts(workloads).await {
        output::print_note(&format!("going on without the pull secrets of ServiceAccounts: {error}"));
    }
}

/// The pull secrets that this identity may read. Images that need another fall back to the user's own logins.
pub(crate) async fn pull_secrets(keys: &BTreeSet<ImageKey>, cluster: Option<&Cluster>) -> Vec<PullSecret> {
    let Some(cluster) = cluster else { return Vec::new() };
    let names: BTreeSet<_> = keys.iter().flat_map(|key| &key.pull_secrets).collect();
    let fetch = async |(namespace, name): &(String, String)| cluster.pull_secret(namespace, name).await;
    let mut fetches = stream::iter(names).map(fetch).buffered(SECRETS_AT_ONCE);

    let mut secrets = Vec::new();
    let mut failures = Vec::new();
    while let Some(fetched) = fetches.next().await {
        match fetched {
            Ok(secret) => secrets.push(secret),
            Err(error) => failures.push(error),
        }
    }
    if let Some(first) = failures.first() {
        output::print_note(&format!("going on without {}: {first}", counted(failures.len(), "pull secret")));
    }
    secrets
}
