//! Starts the listeners, the watches and the audit, and runs them until it is told to stop.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use imgcompat_scanner::cluster::{Cluster, Resource};
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::{Error, ErrorKind};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::admin::{self, Admin};
use crate::app::App;
use crate::audit::{Auditor, publish_events};
use crate::cluster::inventory;
use crate::config::Config;
use crate::{server, webhook};

/// Runs the webhook and the audit until `stop` completes, on the cluster of the kubeconfig or of the pod that this
/// runs in. `client` has the operator's own logins to registries.
///
/// # Errors
///
/// The config, the kubeconfig or a certificate file is of no use, or an address is taken. Later trouble is logged and
/// outlasted.
pub fn run(config: Config, client: Client, stop: BoxFuture<'static, ()>) -> BoxFuture<'static, Result<(), Error>> {
    // Boxed, so that the caller's crate does not compile all of the operator again.
    run_until(config, client, stop).boxed()
}

async fn run_until(config: Config, client: Client, stop: BoxFuture<'static, ()>) -> Result<(), Error> {
    config.validate()?;
    let cluster = Cluster::connect().await?;
    let app = Arc::new(App::new(config, client, &cluster)?);
    let (report, reports) = watch::channel(Arc::default());
    let admin = Arc::new(Admin::new(Arc::clone(&app), reports.clone()));

    // Dropping it ends them all.
    let mut tasks = JoinSet::new();
    let address = start_webhook(&app, &mut tasks).await?;
    let admin_address = start_admin(&app.config, &admin, &mut tasks).await?;
    start_watches(&app, &cluster, &mut tasks);
    tasks.spawn(publish_events(cluster, reports));
    tasks.spawn(Auditor::new(Arc::clone(&app), report).run());
    let mode = app.config.mode.to_string();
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
    tokio::time::sleep(app.config.drain_delay).await;
    Ok(())
}

/// Returns the address that it listens on, if there is a webhook.
async fn start_webhook(app: &Arc<App>, tasks: &mut JoinSet<()>) -> Result<Option<String>, Error> {
    if app.config.tls.is_none() {
        tracing::info!("there is no certificate, so only the audit runs");
        return Ok(None);
    }
    let listener = server::bind(app.config.listen).await?;
    let address = listener.local_addr()?.to_string();
    tasks.spawn(webhook::serve(listener, Arc::clone(app)));
    let app = Arc::clone(app);
    tasks.spawn(async move { app.registration.maintain().await });
    Ok(Some(address))
}

async fn start_admin(config: &Config, admin: &Arc<Admin>, tasks: &mut JoinSet<()>) -> Result<Option<String>, Error> {
    let Some(address) = config.admin_listen else { return Ok(None) };
    let listener = server::bind(address).await?;
    let address = listener.local_addr()?.to_string();
    tasks.spawn(admin::serve(listener, Arc::clone(admin)));
    Ok(Some(address))
}

fn start_watches(app: &Arc<App>, cluster: &Cluster, tasks: &mut JoinSet<()>) {
    for &resource in &app.context.resources {
        let (app, cluster) = (Arc::clone(app), cluster.clone());
        tasks.spawn(async move { app.context.follow(&cluster, resource).await });
    }
    for resource in inventory::resources() {
        let (app, cluster) = (Arc::clone(app), cluster.clone());
        tasks.spawn(async move { app.inventory.follow(&cluster, resource).await });
    }
    for resource in Resource::OPTIONAL_CONTROLLERS {
        let (app, cluster) = (Arc::clone(app), cluster.clone());
        tasks.spawn(async move { app.inventory.follow_if_served(&cluster, resource).await });
    }
    let (app, cluster) = (Arc::clone(app), cluster.clone());
    tasks.spawn(async move { app.nodes.follow(&cluster, &|fleet| app.images.set_hosts(fleet.hosts())).await });
}
