//! Listeners, connections, housekeeping and shutdown.

mod connection;
mod socket;
mod tls;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use connection::{Listener, Role};
use imgcompat_scanner::registry::Settings;
use imgcompat_scanner::{Error, ErrorKind};
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::api::Api;
use crate::config::Config;

const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// A pool that scales out connects all at once.
const BACKLOG: u32 = 4096;

/// A mirror that holds its ports and its cache, and is ready to run.
pub struct Server {
    api: Arc<Api>,
    listeners: Vec<Listener>,
    background: JoinSet<()>,
}

impl Server {
    /// `registries` has the certificates and clouds of upstreams, by host and port.
    pub async fn bind(config: Config, registries: &HashMap<String, Settings>) -> Result<Self, Error> {
        raise_descriptor_limit();
        let certificates = config.tls.as_ref().map(tls::watch).transpose()?.map(Arc::new);
        let registries = registries.clone();
        let api = Arc::new(tokio::task::spawn_blocking(move || Api::new(config, &registries)).await??);

        let mut background = JoinSet::new();
        if api.config.cluster {
            api.nodes.watch_cluster(&mut background).await?;
        }
        let mut listeners =
            vec![Listener::new(listen(api.config.listen)?, Role::Registry, certificates.clone(), Arc::clone(&api))];
        if let Some(address) = api.config.admin_listen {
            listeners.push(Listener::new(listen(address)?, Role::Admin, None, Arc::clone(&api)));
        }
        let kept = Arc::clone(&api);
        background.spawn(async move {
            loop {
                tokio::time::sleep(HOUSEKEEPING_EVERY).await;
                let (api, certificates) = (Arc::clone(&kept), certificates.clone());
                let chores = tokio::task::spawn_blocking(move || {
                    certificates.iter().for_each(|certificates| certificates.refresh());
                    api.admission.refresh_files();
                    api.nodes.refresh_file();
                    api.mirror.records.tidy();
                });
                chores.await.ok();
            }
        });
        Ok(Self { api, listeners, background })
    }

    /// The main listener's address, with the port that the system chose if the config said 0.
    pub fn address(&self) -> Option<SocketAddr> {
        self.listeners.first()?.address()
    }

    /// The admin listener's address, if there is one.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.listeners.get(1)?.address()
    }

    /// Serves until `shutdown` completes, then lets running transfers finish within the drain timeout.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        let (draining, is_draining) = watch::channel(false);
        let mut accepting: JoinSet<()> =
            self.listeners.into_iter().map(|listener| listener.accept(is_draining.clone())).collect();
        drop(is_draining);
        shutdown.await;

        tracing::info!("draining");
        accepting.shutdown().await;
        draining.send_replace(true);
        let drained = async {
            // Each connection holds a receiver.
            draining.closed().await;
            if let Some(bucket) = &self.api.mirror.bucket {
                bucket.finish_uploads().await;
            }
        };
        if tokio::time::timeout(self.api.config.drain_timeout.0, drained).await.is_err() {
            tracing::warn!(connections = draining.receiver_count(), "stopping with transfers unfinished");
        }
        self.background.shutdown().await;
    }
}

fn listen(address: SocketAddr) -> Result<tokio::net::TcpListener, Error> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this option would let two processes share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|cause| {
        Error::new(ErrorKind::Local, format!("cannot listen on {address}: {cause}"))
            .with_help("free that port, or choose another address")
    })
}

/// Each client needs a socket and a file, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    }
}
