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

    /// A client that reads `registry` itself, and none of its mirrors.
    #[must_use]
    pub fn without_mirrors_of(mut self, registry: &str) -> Self {
        if let Some(settings) = Arc::make_mut(&mut self.settings).get_mut(registry) {
            settings.mirrors.clear();
        }
        self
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

    /// The repository of `reference`, in its own registry.
    pub fn repository(&self, reference: &Reference) -> Result<Repository, Error> {
        self.repository_at(&reference.registry, &reference.repository)
    }

    fn repository_at(&self, address: &str, name: &str) -> Result<Repository, Error> {
        let registry = self.registry(address)?;
        let login = match &self.login {
            Some((own, credential)) if *own == address || *own == registry.name => Login::Fixed(credential.clone()),
            _ => Login::Keychain(self.keychain.clone()),
        };
        Ok(registry.repository(name, login).with_retries(self.retries))
    }

    /// The repositories in which to look for `reference`: in each of its registry's mirrors, and last its own.
    pub(crate) fn routes(&self, reference: &Reference) -> Result<Vec<Repository>, Error> {
        // First, since a guarded client may not ask for that registry's images anywhere.
        let own = self.repository(reference)?;
        let mut routes = Vec::new();
        for mirror in self.settings.get(&reference.registry).map_or(&[][..], |settings| &settings.mirrors) {
            let route = self.repository_at(&with_api_path(mirror), &reference.repository);
            routes.push(route.map_err(|error| error.about(format_args!("a mirror of {}", reference.registry)))?);
        }
        routes.push(own);
        Ok(routes)
    }

    /// The first answer to `ask` along the [routes](Self::routes) of `reference`.
    pub(crate) async fn first_answer<T, Answer: Future<Output = Result<T, Error>>>(
        &self,
        reference: &Reference,
        ask: impl Fn(Repository) -> Answer,
    ) -> Result<T, Error> {
        let mut failure: Option<(Error, String)> = None;
        for route in self.routes(reference)? {
            let name = route.registry_name().to_owned();
            let error = match ask(route).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            failure = Some(match failure {
                None => (error, name),
                // Behind a mirror the registry itself is often out of reach, and then the mirror's answer tells more.
                Some((mut earlier, mirror)) if error.is_transient() => {
                    earlier.is_second_hand = true;
                    (earlier.about(format_args!("{name} gave no answer, and at its mirror {mirror}")), mirror)
                }
                Some((earlier, mirror)) => {
                    (error.about(format_args!("the mirror {mirror} failed ({earlier}), and at {name}")), name)
                }
            });
        }
        Err(failure.map_or_else(|| Error::invalid("there is no registry to ask"), |(error, _)| error))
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

/// A mirror is written as its images are named, `HOST/PREFIX`, or else with the `/v2` of the API in its path.
fn with_api_path(mirror: &str) -> String {
    let path_start = mirror.find("://").map_or(0, |scheme| scheme + "://".len());
    match mirror[path_start..].split_once('/') {
        Some((_, path)) if !path.split('/').any(|part| part == "v2") => {
            format!("{}v2/{path}", &mirror[..mirror.len() - path.len()])
        }
        _ => mirror.to_owned(),
    }
}
