use std::path::PathBuf;

use serde::Deserialize;

/// A cloud whose identity a registry takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cloud {
    /// Amazon Elastic Container Registry.
    Ecr,
    /// Azure Container Registry.
    Acr,
}

/// Which CAs count beside [`Settings::ca_file`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Roots {
    /// The system's, those in `SSL_CERT_FILE`, and those in Docker's folder for the registry.
    #[default]
    All,
    /// The system's alone.
    GivenAndSystem,
    /// None.
    GivenOnly,
}

/// How to reach one registry: a `[registries."HOST"]` table of `imgcompat.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Settings {
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// For a program that must trust no more than some other program does.
    #[serde(skip)]
    pub roots: Roots,
    /// A PEM client certificate.
    pub client_cert: Option<PathBuf>,
    /// Its key, if that is in another file.
    pub client_key: Option<PathBuf>,
    /// Registries that hold this one's repositories, each as `HOST` or `HOST/PREFIX`. Reads try them first.
    pub mirrors: Vec<String>,
    /// Speak HTTP without TLS.
    pub plain_http: bool,
    /// Lets a host without that cloud's name have its identity.
    pub cloud: Option<Cloud>,
    /// The AWS region of such a host.
    pub region: Option<String>,
}
