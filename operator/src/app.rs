//! Starts the listeners, the watches and the audit, and runs them until it is told to stop.

use std::sync::Arc;

use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::{Error, ErrorKind};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::admin::Admin;
use crate::audit::{Auditor, publish_events};
use crate::config::Config;
use crate::parts::Parts;
use crate::{inventory, server};

/// Runs the webhook and the audit until `stop` completes, on the cluster of the kubeconfig or of the pod that this
/// runs in. `client` has the operator's own logins to registries.
///
/// # Errors
///
/// The config, the kubeconfig or a certificate file is of no use, or an address is taken. Later trouble is logged and
/// outlasted.
pub async fn run(config: Config, client: Client, stop: impl Future<Output = ()>) -> Result<(), Error> {
    config.validate()?;
    let cluster = Cluster::connect().await?;
    let parts = Arc::new(Parts::new(config, client, &cluster)?);
    let (report, reports) = watch::channel(Arc::default());
    let admin = Arc::new(Admin::new(Arc::clone(&parts), reports.clone()));

    // Dropping it ends them all.
    let mut tasks = JoinSet::new();
    let address = start_webhook(&parts, &mut tasks).await?;
    let admin_address = start_admin(&parts.config, &admin, &mut tasks).await?;
    start_watches(&parts, &cluster, &mut tasks);
    tasks.spawn(publish_events(cluster, reports));
    tasks.spawn(Auditor { parts: Arc::clone(&parts), report }.run());
    let mode = format!("{:?}", parts.config.mode).to_lowercase();
    tracing::info!(address, admin = admin_address, mode, "listening");

    tokio::select! {
        () = stop => {}
        // None of them ends but by a panic. A restart is better than going on half blind.
        _ = tasks.join_next() => {
            let error = Error::new(ErrorKind::Local, "a part of the operator has crashed");
            return Err(error.with_help("start it again, and report the panic in its log as a bug"));
        }
    }
    admin.begin_stopping();
    tokio::time::sleep(parts.config.drain_delay).await;
    Ok(())
}

/// Returns the address that it listens on, if there is a webhook.
async fn start_webhook(parts: &Arc<Parts>, tasks: &mut JoinSet<()>) -> Result<Option<String>, Error> {
    if parts.config.tls.is_none() {
        tracing::info!("there is no certificate, so only the audit runs");
        return Ok(None);
    }
    let listener = server::bind(parts.config.listen).await?;
    let address = listener.local_addr()?.to_string();
    tasks.spawn(server::serve_webhook(listener, Arc::clone(parts)));
    let parts = Arc::clone(parts);
    tasks.spawn(async move { parts.registration.maintain().await });
    Ok(Some(address))
}

async fn start_admin(config: &Config, admin: &Arc<Admin>, tasks: &mut JoinSet<()>) -> Result<Option<String>, Error> {
    let Some(address) = config.admin_listen else { return Ok(None) };
    let listener = server::bind(address).await?;
    let address = listener.local_addr()?.to_string();
    let admin = Arc::clone(admin);
    tasks.spawn(server::serve_admin(listener, move |path| admin.respond(path)));
    Ok(Some(address))
}

fn start_watches(parts: &Arc<Parts>, cluster: &Cluster, tasks: &mut JoinSet<()>) {
    for &resource in &parts.context.resources {
        let (parts, cluster) = (Arc::clone(parts), cluster.clone());
        tasks.spawn(async move { parts.context.follow(&cluster, resource).await });
    }
    for resource in inventory::resources() {
        let (parts, cluster) = (Arc::clone(parts), cluster.clone());
        tasks.spawn(async move { parts.inventory.follow(&cluster, resource).await });
    }
    let (parts, cluster) = (Arc::clone(parts), cluster.clone());
    tasks.spawn(async move { parts.nodes.follow(&cluster).await });
}
