//! The registries that may be contacted, and which one a request means.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::oci::{canonical_registry, matches_registry};
use imgcompat_scanner::registry::{Keychain, Registry, Settings};
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;

use super::registry::{OwnIdentity, Upstream};
use crate::config::{Config, UpstreamConfig, misconfigured};

const MAX_WILDCARD_MATCHES: u64 = 256;

struct Listed {
    name: String,
    config: UpstreamConfig,
    keychain: Keychain,
    /// `None` for a wildcard.
    upstream: Option<Arc<Upstream>>,
}

pub(crate) struct Upstreams {
    listed: Vec<Listed>,
    matched: Cache<String, Arc<Upstream>>,
    settings: HashMap<String, Settings>,
    stall_timeout: Duration,
    /// Longer than a client waits, since a late answer serves its next try.
    answer_timeout: Duration,
}

impl Upstreams {
    pub(crate) fn new(config: &Config, settings: &HashMap<String, Settings>) -> Result<Self, Error> {
        let mut upstreams = Self {
            listed: Vec::new(),
            matched: Cache::new(Bounds::of(MAX_WILDCARD_MATCHES)),
            settings: settings.clone(),
            stall_timeout: config.stall_timeout.0,
            answer_timeout: config.upstream_timeout(),
        };
        for config in config.upstreams_or_well_known() {
            let listed = upstreams.list(config)?;
            if upstreams.listed.iter().any(|other| other.name == listed.name) {
                return Err(misconfigured(
                    format!("two upstreams are called {}", listed.name),
                    "name one with NAME=URL",
                ));
            }
            upstreams.listed.push(listed);
        }
        Ok(upstreams)
    }

    fn list(&self, config: UpstreamConfig) -> Result<Listed, Error> {
        let name = canonical_registry(&config.client_name()?);
        let keychain = Keychain::new(config.auth_file.iter().cloned().collect())?;
        let mut listed = Listed { name, config, keychain, upstream: None };
        if !listed.name.contains('*') {
            listed.upstream = Some(self.connect(&listed, &listed.name, &listed.config.url)?);
        }
        Ok(listed)
    }

    fn connect(&self, listed: &Listed, name: &str, address: &str) -> Result<Arc<Upstream>, Error> {
        let settings = self.settings.get(&Registry::name_for(address)?).or(self.settings.get(&listed.name));
        let open = || {
            let registry = Registry::new(address, settings.cloned().unwrap_or_default(), self.stall_timeout)?;
            Ok::<_, Error>(registry.with_answer_timeout(self.answer_timeout))
        };
        let own = OwnIdentity {
            repositories: listed.config.own_identity.clone(),
            keychain: listed.keychain.clone(),
            registry: Arc::new(open()?),
        };
        let mut registry = Arc::clone(&own.registry);
        if registry.has_client_certificate() {
            registry = Arc::new(open()?.without_client_certificate());
            if own.repositories.is_empty() {
                tracing::warn!(
                    upstream = name,
                    "its client certificate is not shown, since own-identity lends it to nobody"
                );
            }
        }
        Ok(Arc::new(Upstream {
            name: name.to_owned(),
            listed_as: listed.name.clone(),
            address: address.split_once("://").map_or(address, |(_, rest)| rest).trim_end_matches('/').into(),
            registry,
            own,
            health: Mutex::default(),
        }))
    }

    /// The upstream that a request means, and the repository's name there.
    pub(crate) fn resolve<'a>(
        &self,
        namespace: Option<&str>,
        path: &'a str,
    ) -> Result<(Arc<Upstream>, &'a str), Error> {
        let unlisted =
            |name: &str| Error::new(ErrorKind::NotFound, format!("{name} is not among this mirror's upstreams"));
        if let Some(namespace) = namespace {
            return Ok((self.named(namespace)?.ok_or_else(|| unlisted(namespace))?, path));
        }
        // A repository's name can hold no colon, so a client that puts the upstream there writes `__` before its port.
        if let Some((first, rest)) = path.split_once('/')
            && let Some(upstream) = self.named(&first.replace("__", ":"))?
        {
            return Ok((upstream, rest));
        }
        let first = self.listed.first().and_then(|listed| listed.upstream.clone());
        Ok((first.ok_or_else(|| unlisted("the repository's registry"))?, path))
    }

    fn named(&self, name: &str) -> Result<Option<Arc<Upstream>>, Error> {
        let name = canonical_registry(name);
        if let Some(Listed { upstream: Some(upstream), .. }) = self.listed.iter().find(|listed| listed.name == name) {
            return Ok(Some(Arc::clone(upstream)));
        }
        let is_match = |listed: &&Listed| listed.upstream.is_none() && matches_registry(&listed.name, &name);
        let Some(listed) = self.listed.iter().find(is_match) else { return Ok(None) };
        if let Some(upstream) = self.matched.get(&name) {
            return Ok(Some(upstream));
        }
        let address =
            listed.config.url.split_once("://").map_or(name.clone(), |(scheme, _)| format!("{scheme}://{name}"));
        let upstream = self.connect(listed, &name, &address)?;
        Ok(Some(self.matched.get_with(name, || upstream)))
    }

    /// The upstream of a repository as records name it, if that is still listed.
    pub(crate) fn of_repository(&self, repository: &str) -> Option<Arc<Upstream>> {
        let is_below = |upstream: &&Arc<Upstream>| {
            repository.strip_prefix(&*upstream.address).is_some_and(|repository| repository.starts_with('/'))
        };
        let listed = self.listed.iter().filter_map(|listed| listed.upstream.as_ref()).filter(is_below);
        match listed.max_by_key(|upstream| upstream.address.len()) {
            Some(upstream) => Some(Arc::clone(upstream)),
            None => self.named(repository.split_once('/')?.0).ok()?,
        }
    }

    /// The upstream, if there is just one.
    pub(crate) fn only(&self) -> Option<&Arc<Upstream>> {
        if let [listed] = &self.listed[..] { listed.upstream.as_ref() } else { None }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Upstream>> {
        let listed = self.listed.iter().filter_map(|listed| listed.upstream.clone());
        listed.chain(self.matched.values()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(listed: &[&str], namespace: Option<&str>, path: &str) -> Option<String> {
        let config =
            Config { upstreams: listed.iter().map(|text| text.parse().unwrap()).collect(), ..Config::default() };
        let (upstream, name) = Upstreams::new(&config, &HashMap::new()).unwrap().resolve(namespace, path).ok()?;
        Some(format!("{} {name}", upstream.address))
    }

    #[test]
    fn the_namespace_wins_then_the_first_segment_then_the_first_upstream() {
        let listed = ["a.test", "b=https://b.test:8443"];
        assert_eq!(resolve(&listed, Some("a.test"), "b/app").unwrap(), "a.test b/app");
        assert_eq!(resolve(&listed, None, "b/app").unwrap(), "b.test:8443 app");
        assert_eq!(resolve(&listed, None, "c/app").unwrap(), "a.test c/app");
        assert_eq!(resolve(&[], Some("registry-1.docker.io"), "library/app").unwrap(), "docker.io library/app");
    }

    #[test]
    fn a_wildcard_admits_no_other_host() {
        assert_eq!(resolve(&["*.reg.test"], Some("one.reg.test"), "app").unwrap(), "one.reg.test app");
        for namespace in [
            "reg.test",
            "a.b.reg.test",
            "one.reg.test:22",
            "one.reg.test.evil.test",
            "evil#.reg.test",
            "x@y.reg.test",
            "e/.reg.test",
            "*.reg.test",
        ] {
            assert_eq!(resolve(&["*.reg.test"], Some(namespace), "app"), None, "{namespace}");
        }
    }
}
