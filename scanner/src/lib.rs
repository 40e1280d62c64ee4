//! Tells whether a container image runs on a given Windows or Linux host, and if not, why and what now.
//!
//! A [`Checker`] has one method for each question: an image, files such as Dockerfiles, an audit of Kubernetes
//! workloads, and their patches. A check gives a list of [`Outcome`]s, and a [`Policy`] makes pass or fail of them.
//! `docs/library.md` has an example of each.
//!
//! ```no_run
//! use imgcompat_scanner::{Checker, Fleet, Reference};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let image: Reference = "example.azurecr.io/web:v1".parse()?;
//! for outcome in Checker::default().check_image(&image, &Fleet::of_hosts(["ltsc2022".parse()?])).await? {
//!     println!("{}", outcome.summary());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Below it, [`source`] reads an image from a registry, a layout, an archive or a Docker daemon, and the pure
//! [`rules::check`] judges it on a [`Host`].
//!
//! | Feature | What it adds |
//! |---|---|
//! | `cluster` | Nodes, workloads and pull secrets from a Kubernetes API server |
//! | `aws` | Logging in to ECR with the AWS credential chain |
//! | `oci-client` | `Source::assemble`, and `From` and `TryFrom` for that crate's references, descriptors, indexes and logins |

#![warn(missing_docs)]

pub mod check;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod definitions;
mod error;
mod estimate;
pub mod explain;
mod flights;
pub mod host;
pub mod input;
#[cfg(feature = "oci-client")]
mod interop;
pub mod kube;
pub mod limits;
pub mod oci;
pub mod publish;
pub mod registry;
pub mod report;
pub mod rules;
pub mod source;
mod start;
mod suggest;
mod yaml;

pub use check::Checker;
pub use error::{Error, ErrorKind, Need};
pub use host::Host;
use imgcompat_common::text;
pub use kube::Fleet;
pub use oci::Reference;
pub use report::{Code, Finding, Outcome, Policy, Report};
