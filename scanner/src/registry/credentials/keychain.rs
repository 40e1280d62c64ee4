use std::path::PathBuf;
use std::sync::Arc;

use super::entra::Identity;
use super::files::{self, AuthFile};
use super::source::{Kind, Source};
use super::{acr, ecr};
use crate::Error;
use crate::registry::credential::Credential;
use crate::registry::endpoint::Registry;
use crate::registry::settings::Cloud;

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

    pub(in crate::registry) fn with_secrets(&self, secrets: &[(String, Vec<u8>)]) -> Self {
        // Whoever can write a Secret must not get to run a helper program here.
        let parse =
            |(name, json): &(String, Vec<u8>)| (name.clone(), AuthFile::parse(json).map(AuthFile::without_helpers));
        Self { secrets: secrets.iter().map(parse).collect(), files: Arc::clone(&self.files) }
    }

    pub(in crate::registry) fn sources(&self, registry: &Registry, repository: &str) -> Vec<Source> {
        let named = self.files.iter().map(|path| (path.display().to_string(), AuthFile::read(path)));
        let mut sources = Vec::new();
        for (name, file) in self.secrets.iter().cloned().chain(named).chain(files::usual()) {
            match file {
                Ok(file) => sources.extend(file.sources(&name, &registry.name, repository)),
                Err(error) => sources.push(Source { label: name, kind: Kind::Stored(Err(error)) }),
            }
        }
        match cloud_of(registry) {
            Some(Cloud::Ecr) => sources.push(Source { label: "the AWS credential chain".into(), kind: Kind::Aws }),
            Some(Cloud::Acr) => {
                for &identity in Identity::available() {
                    sources.push(Source { label: identity.label().into(), kind: Kind::Azure(identity) });
                }
            }
            None => {}
        }
        sources.push(Source::given(Credential::Anonymous));
        sources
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

pub(in crate::registry) fn login_advice(registry: &Registry) -> String {
    let cloud = match cloud_of(registry) {
        Some(Cloud::Ecr) => "set AWS credentials that allow ecr:GetAuthorizationToken, ",
        Some(Cloud::Acr) => {
            "run `az login` as someone with the role AcrPull or AcrPush (with ABAC, Container Registry Repository Reader or Writer), "
        }
        None => "",
    };
    format!("check the name, then {cloud}run `docker login {}`", registry.name)
}
