//! Tells whether a container image runs on a given Windows or Linux host, and if not, why and what now.
//!
//! [`check::Checker`] does it in one call, as `examples/check.rs` shows, and [`report::Policy`] makes pass or fail of
//! its reports. Below it, [`source`] reads an image from a registry, a layout, an archive or a Docker daemon, and the
//! pure [`rules::check`] judges it against a [`host::Host`]:
//!
//! ```
//! use imgcompat_scanner::report::{Code, Verdict};
//! use imgcompat_scanner::{rules, source};
//!
//! let config = br#"{"os": "windows", "architecture": "amd64", "os.version": "10.0.18362.175"}"#;
//! let image = source::image_from_json(config)?;
//! let report = rules::check(&image, &"ltsc2019".parse()?, &rules::Options::default());
//!
//! assert_eq!(report.verdict, Verdict::Incompatible);
//! assert_eq!(report.findings[0].code, Code::ImageNewerThanHost);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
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
#[doc(hidden)]
pub mod definitions;
mod error;
mod estimate;
pub mod explain;
mod flights;
pub mod host;
#[doc(hidden)]
pub mod input;
#[cfg(feature = "oci-client")]
mod interop;
pub mod kube;
#[doc(hidden)]
pub mod limits;
pub mod oci;
pub mod publish;
pub mod registry;
pub mod report;
pub mod rules;
pub mod source;
mod suggest;
#[doc(hidden)]
pub mod text;
mod yaml;

pub use error::{Error, ErrorKind};
