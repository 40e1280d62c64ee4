//! Keeps Kubernetes pods off nodes where their images cannot run.
//!
//! An admission webhook narrows each new pod to the platforms that its images allow, and a continuous audit reports
//! the workloads that can land where they fail. Make a [`Config`], and [`run`] it.

#![warn(missing_docs)]

mod admin;
mod app;
mod audit;
mod cluster;
mod config;
mod images;
mod metrics;
mod registration;
mod run;
mod server;
mod webhook;

pub use config::{Config, Mode, Tls};
pub use run::run;
