//! A caching pull-through registry mirror that serves each node the image variant it can run.
//!
//! A request is routed, authorised, steered, and then served from the cache or from its upstream.
//!
//! ```no_run
//! # async fn run() -> Result<(), imgcompat_scanner::Error> {
//! use imgcompat_proxy::{Config, Server};
//!
//! let mut config = Config::default();
//! config.upstreams.push("registry.example.com".parse()?);
//! let server = Server::bind(config, &Default::default()).await?;
//! server.run(Box::pin(async { tokio::signal::ctrl_c().await.unwrap_or_default() })).await;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod access;
mod activity;
mod admin;
mod api;
mod app;
mod budget;
mod cache;
mod config;
mod gate;
mod health;
mod metrics;
mod mirror;
mod nodes;
mod permits;
mod server;
mod tasks;
mod upstream;
mod watched;

pub use admin::{READY_HEADER, REGISTRY_PORT};
pub use cache::{CacheFolder, Usage};
pub use config::{ByteSize, Clients, Config, Interval, Network, NodeRange, Tls, UpstreamConfig};
pub use server::Server;
