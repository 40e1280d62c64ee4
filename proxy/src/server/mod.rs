//! Listeners, TLS, limits on connections, and shutdown.

mod body;
mod connection;
mod descriptors;
mod handshake;
mod linger;
mod listener;
mod sendfile;
mod socket;
mod tls;
mod upload;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use connection::{Role, Service};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use imgcompat_common::admin::MAX_CONNECTIONS;
use imgcompat_scanner::Error;
use imgcompat_scanner::registry::Settings;
use linger::Lingering;
use listener::Listener;
use tls::Certificates;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::app::App;
use crate::budget::Budget;
use crate::config::Config;

const CERTIFICATE_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// A mirror that holds its ports and its cache, and is ready to run.
pub struct Server {
    app: Arc<App>,
    lingering: Arc<Lingering>,
    registry: Option<Listener>,
    admin: Option<Listener>,
}

impl Server {
    /// `registries` has the certificates and clouds of upstreams, by host and port.
    ///
    /// On Linux this raises the process's soft limit on open files to its hard limit.
    pub fn bind(config: Config, registries: &HashMap<String, Settings>) -> BoxFuture<'static, Result<Self, Error>> {
        // Boxed here and in `run`, so that the caller's crate does not compile all of the mirror again.
        Self::start(config, registries.clone()).boxed()
    }

    async fn start(config: Config, registries: HashMap<String, Settings>) -> Result<Self, Error> {
        let affordable = descriptors::affordable(config.max_connections);
        let budget = Budget::new(affordable.connections, affordable.requests);
        let certificates = config.tls.as_ref().map(Certificates::watch).transpose()?.map(Arc::new);
        let app = Arc::new(tokio::task::spawn_blocking(move || App::build(config, &registries, budget)).await??);

        // From here on, dropping the server ends what has been started.
        let mut server = Self { app: Arc::clone(&app), lingering: Arc::default(), registry: None, admin: None };
        app.start().await?;
        if let Some(certificates) = &certificates {
            app.health.set_certificate_expiry(certificates.expiry());
            app.tasks.spawn(refresh_certificates(Arc::clone(certificates), Arc::clone(&app)));
        }
        let lingering = Arc::clone(&server.lingering);
        let registry = Service { role: Role::Registry, certificates, lingering, app: Arc::clone(&app) };
        server.registry = Some(Listener::bind(app.config.listen, affordable.connections, registry)?);
        if let Some(address) = app.config.admin_listen {
            let admin = Service { role: Role::Admin, certificates: None, lingering: Arc::default(), app };
            server.admin = Some(Listener::bind(address, MAX_CONNECTIONS, admin)?);
        }
        Ok(server)
    }

    /// The main listener's address, with the port that the system chose if the config said 0.
    pub fn address(&self) -> Option<SocketAddr> {
        self.registry.as_ref()?.address()
    }

    /// The admin listener's address, if there is one.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin.as_ref()?.address()
    }

    /// Serves until `shutdown` completes. Then it serves on for the drain delay while saying that it is not ready, and
    /// lets running transfers finish within the drain timeout.
    ///
    /// When it returns, nothing of the mirror runs any more, and another can use the cache folder.
    pub fn run(self, shutdown: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        self.run_until(shutdown).boxed()
    }

    async fn run_until(mut self, shutdown: BoxFuture<'static, ()>) {
        let (draining, is_draining) = watch::channel(false);
        let mut accepting = JoinSet::new();
        if let Some(registry) = self.registry.take() {
            accepting.spawn(registry.accept(is_draining));
        }
        // The admin listener tells how the draining goes, so it stays to the end.
        let (_never_sent, is_never_draining) = watch::channel(false);
        if let Some(admin) = self.admin.take() {
            self.app.tasks.spawn(admin.accept(is_never_draining));
        }
        shutdown.await;

        // Load balancers and nodes' agents need time to notice, and until then their connections must not be lost.
        self.app.health.begin_stopping();
        let delay = self.app.config.drain_delay.0;
        if !delay.is_zero() {
            tracing::info!(seconds = delay.as_secs(), "no longer ready; serving on while clients turn away");
            tokio::time::sleep(delay).await;
        }
        tracing::info!("draining");
        accepting.shutdown().await;
        self.lingering.begin();
        draining.send_replace(true);
        let drained = async {
            // Each connection holds a receiver.
            draining.closed().await;
            self.app.finish_uploads().await;
        };
        if tokio::time::timeout(self.app.config.drain_timeout.0, drained).await.is_err() {
            tracing::warn!(connections = draining.receiver_count(), "stopping with transfers unfinished");
        }
        self.app.stop().await;
        let lingering = Arc::clone(&self.lingering);
        tokio::task::spawn_blocking(move || lingering.finish(delay)).await.ok();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.app.tasks.cancel();
    }
}

async fn refresh_certificates(certificates: Arc<Certificates>, app: Arc<App>) {
    loop {
        tokio::time::sleep(CERTIFICATE_REFRESH_INTERVAL).await;
        let refreshed = Arc::clone(&certificates);
        app.tasks.blocking(move || refreshed.refresh()).await.ok();
        app.health.set_client_ca_fault(certificates.client_ca_fault());
        app.health.set_certificate_expiry(certificates.expiry());
    }
}
