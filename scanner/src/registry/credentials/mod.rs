//! Where credentials come from: files, helper programs and the clouds.

mod acr;
#[cfg(feature = "aws")]
mod aws_context;
mod credential;
mod ecr;
mod files;
mod helper;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub use credential::{Credential, Secret};
use files::AuthFile;

use super::memo::{Freshness, Memo};
use super::{Cloud, Registry};
use crate::Error;

/// Finding out that a machine has no cloud identity takes seconds, so the answer is kept for a while.
const FAILURE_LIFETIME: Duration = Duration::from_secs(10);

/// Finds the credentials that this machine has for a registry. Files are read again on every use.
#[derive(Clone, Default)]
pub struct Keychain {
    secrets: Arc<[(String, Result<AuthFile, Error>)]>,
    files: Arc<[PathBuf]>,
}

impl Keychain {
    /// Looks in these files first, then where Docker and Podman keep logins, then asks the registry's cloud.
    pub fn new(auth_files: Vec<PathBuf>) -> Result<Self, Error> {
        for path in &auth_files {
            AuthFile::read(path).map_err(|error| error.about(path.display()))?;
        }
        Ok(Self { secrets: Arc::default(), files: auth_files.into() })
    }

    pub(super) fn with_secrets(&self, secrets: &[(String, Vec<u8>)]) -> Self {
        // Whoever can write a Secret must not get to run a helper program here.
        let parse =
            |(name, json): &(String, Vec<u8>)| (name.clone(), AuthFile::parse(json).map(AuthFile::without_helpers));
        Self { secrets: secrets.iter().map(parse).collect(), files: Arc::clone(&self.files) }
    }

    pub(super) fn sources(&self, registry: &Registry, repository: &str) -> Vec<Source> {
        let named = self.files.iter().map(|path| (path.display().to_string(), AuthFile::read(path)));
        let mut sources = Vec::new();
        for (name, file) in self.secrets.iter().cloned().chain(named).chain(files::usual()) {
            match file {
                Ok(file) => sources.extend(file.sources(&name, &registry.name, repository)),
                Err(error) => sources.push(Source { label: name, kind: Kind::Stored(Err(error)) }),
            }
        }
        sources.extend(cloud_of(registry).map(|cloud| {
            let label = if cloud == Cloud::Ecr { "the AWS credential chain" } else { "the Azure identity" };
            Source { label: label.into(), kind: Kind::Cloud(cloud) }
        }));
        sources.push(Source::given(Credential::Anonymous));
        sources
    }
}

/// One place that may hold a credential.
pub(super) struct Source {
    pub(super) label: String,
    kind: Kind,
}

enum Kind {
    Stored(Result<Credential, Error>),
    Helper { name: String, server: String },
    Cloud(Cloud),
}

impl Source {
    pub(super) fn given(credential: Credential) -> Self {
        let label = if credential == Credential::Anonymous { "without credentials" } else { "the given credentials" };
        Self { label: label.into(), kind: Kind::Stored(Ok(credential)) }
    }

    pub(super) async fn credential(&self, registry: &Registry, freshness: Freshness) -> Result<Credential, Error> {
        // Helpers and cloud identities belong to the process, so one memo serves every keychain.
        static ISSUED: LazyLock<Memo<(String, String), Credential>> = LazyLock::new(|| Memo::new(FAILURE_LIFETIME));
        let key = (self.label.clone(), registry.name.clone());
        match &self.kind {
            Kind::Stored(credential) => credential.clone(),
            Kind::Helper { name, server } => ISSUED.get(key, freshness, helper::get(name, server)).await,
            Kind::Cloud(Cloud::Ecr) => ISSUED.get(key, freshness, ecr::log_in(registry)).await,
            Kind::Cloud(Cloud::Acr) => ISSUED.get(key, freshness, acr::log_in(registry)).await,
        }
    }
}

/// A cloud's identity goes only to hosts that bear its name in full, or that were assigned to it.
fn cloud_of(registry: &Registry) -> Option<Cloud> {
    let by_name = || {
        let ecr = ecr::Address::of(&registry.name).map(|_| Cloud::Ecr);
        ecr.or(acr::authority_for(&registry.name).map(|_| Cloud::Acr))
    };
    registry.settings.cloud.or_else(by_name)
}

pub(super) fn login_advice(registry: &Registry) -> String {
    let cloud = match cloud_of(registry) {
        Some(Cloud::Ecr) => "set AWS credentials that allow ecr:GetAuthorizationToken, ",
        Some(Cloud::Acr) => "run `az login` as someone with the AcrPull role, ",
        None => "",
    };
    format!(
        "check the name, then {cloud}run `docker login {}`, or pass --username with --password-stdin",
        registry.name
    )
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn endpoint(text: &str) -> Result<url::Url, Error> {
    url::Url::parse(text).map_err(|error| Error::invalid(format!("the endpoint `{text}` is not a URL: {error}")))
}

/// The time left until a Unix timestamp.
fn time_until(expiry: f64) -> Duration {
    Duration::try_from_secs_f64(expiry - jiff::Timestamp::now().as_duration().as_secs_f64()).unwrap_or_default()
}
