use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::credential::Credential;
use super::credentials::Keychain;
use super::endpoint::Registry;
use super::pace::Pace;
use super::repository::Repository;
use super::retry::Retries;
use super::session::Login;
use super::settings::Settings;
use crate::Error;
use crate::oci::Reference;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Image names may come from anyone, and each registry that is kept has connections of its own.
const MAX_REGISTRIES: usize = 256;

/// Opens repositories on any registry. Clones share connections and tokens.
#[derive(Clone, Default)]
pub struct Client {
    settings: Arc<HashMap<String, Settings>>,
    ca_file: Option<PathBuf>,
    keychain: Keychain,
    login: Option<(String, Credential)>,
    retries: Retries,
    /// The allowed registries, if it is guarded.
    guarded: Option<Arc<[String]>>,
    registries: Arc<Mutex<HashMap<String, Arc<Registry>>>>,
}

impl Client {
    /// `settings` is by host and port. `ca_file` serves every registry that has none of its own.
    pub fn new(settings: HashMap<String, Settings>, ca_file: Option<PathBuf>, keychain: Keychain) -> Self {
        Self { settings: Arc::new(settings), ca_file, keychain, ..Self::default() }
    }

    /// A client that uses `credential`, and no other, on `registry`, and on no other.
    pub fn with_login(self, registry: &str, credential: Credential) -> Self {
        Self { login: Some((registry.to_owned(), credential)), ..self }
    }

    /// A client that first tries these `dockerconfigjson` documents, each with a name for error messages.
    pub fn with_pull_secrets(&self, secrets: &[(String, Vec<u8>)]) -> Self {
        Self { keychain: self.keychain.with_secrets(secrets), ..self.clone() }
    }

    /// A client that waits for minutes where a registry throttles it, as suits a push. Others wait up to 30 s.
    #[must_use]
    pub fn patient(self) -> Self {
        Self { retries: Retries::Patient, ..self }
    }

    /// A client that never repeats a request after a 429, as suits a program that shares its quota with others.
    #[must_use]
    pub fn sparing(self) -> Self {
        Self { retries: Retries::Sparing, ..self }
    }

    /// A client for image names from anyone. It asks only the registries that match a pattern in `allowed`, or any if
    /// there is none. No name, redirect or token service leads it to a loopback or link-local address, but for a
    /// loopback registry that `allowed` has by its very name.
    #[must_use]
    pub fn guarded(self, allowed: &[String]) -> Self {
        Self { guarded: Some(allowed.into()), registries: Arc::default(), ..self }
    }

    /// The repository of `reference`.
    pub fn repository(&self, reference: &Reference) -> Result<Repository, Error> {
        let login = match &self.login {
            Some((registry, credential)) if *registry == reference.registry => Login::Fixed(credential.clone()),
            _ => Login::Keychain(self.keychain.clone()),
        };
        Ok(self.registry(&reference.registry)?.repository(&reference.repository, login).with_retries(self.retries))
    }

    /// The repository of `reference`, asked of the mirror at the address `mirror`, as containerd would ask.
    pub fn mirrored(&self, reference: &Reference, mirror: &str) -> Result<Repository, Error> {
        let mirror = self.registry(mirror)?;
        Ok(self.repository(reference)?.through(mirror))
    }

    fn registry(&self, address: &str) -> Result<Arc<Registry>, Error> {
        let mut registries = self.registries.lock();
        if let Some(registry) = registries.get(address) {
            return Ok(Arc::clone(registry));
        }
        let mut settings = self.settings.get(&Registry::name_for(address)?).cloned().unwrap_or_default();
        settings.ca_file = settings.ca_file.or_else(|| self.ca_file.clone());
        let mut registry = Registry::new(address, settings, STALL_TIMEOUT)?;
        registry.pace = Some(Pace::default());
        if let Some(allowed) = &self.guarded {
            registry.guard(allowed)?;
        }
        if registries.len() >= MAX_REGISTRIES {
            registries.clear();
        }
        let registry = Arc::new(registry);
        registries.insert(address.to_owned(), Arc::clone(&registry));
        Ok(registry)
    }
}
