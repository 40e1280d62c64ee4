//! The one registry transport: TLS, redirects, retries, tokens, credentials, resumable downloads and uploads.

mod address;
mod challenge;
mod client;
mod credential;
mod credentials;
mod download;
mod endpoint;
mod guard;
mod last_answer;
mod listings;
mod memo;
mod pace;
mod repository;
mod request;
mod response;
mod retry;
mod scope;
mod session;
mod settings;
mod tls;
mod transport;
mod upload;
mod verifier;

pub use client::Client;
pub use credential::{Credential, Secret};
pub use credentials::Keychain;
pub use credentials::ecr_domain;
pub use endpoint::Registry;
pub use last_answer::LastAnswer;
pub(crate) use listings::TagList;
pub use repository::Repository;
pub use request::{ByteStream, Request};
pub use response::Response;
pub use session::Login;
pub use settings::{Cloud, Roots, Settings};
pub(crate) use upload::{Delivery, Indexing};
