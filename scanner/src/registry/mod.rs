//! The one registry transport: TLS, redirects, retries, tokens, credentials, resumable downloads and uploads.

mod challenge;
mod client;
mod credentials;
mod download;
mod endpoint;
mod memo;
mod repository;
mod session;
mod tls;
mod transport;
mod upload;

pub use client::{Client, Cloud, Settings};
pub use credentials::{Credential, Keychain, Secret};
pub use download::{Blob, ByteStream, Download};
pub use endpoint::Registry;
pub use repository::Repository;
pub use session::Login;
pub use transport::{Request, Response};
