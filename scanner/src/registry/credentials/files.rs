//! Docker's `config.json`, Podman's `auth.json` and Kubernetes' `dockerconfigjson`, which share one format.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::environment::variable;
use super::source::{Kind, Source};
use crate::oci::{canonical_registry, matches_registry};
use crate::registry::credential::{Credential, Secret};
use crate::{Error, ErrorKind, text};

const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AuthFile {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Entry {
    auth: Option<Secret>,
    username: Option<String>,
    password: Option<Secret>,
    identitytoken: Option<Secret>,
    registrytoken: Option<Secret>,
}

/// The files that `docker login` and `podman login` write, by name, if they exist.
pub(super) fn usual() -> impl Iterator<Item = (String, Result<AuthFile, Error>)> {
    let folder = |name: &str| variable(name).map(PathBuf::from);
    let in_home = |name: &str| std::env::home_dir().map(|home| home.join(name));
    let paths = [
        folder("REGISTRY_AUTH_FILE"),
        folder("DOCKER_CONFIG").or(in_home(".docker")).map(|folder| folder.join("config.json")),
        folder("XDG_RUNTIME_DIR").map(|folder| folder.join("containers/auth.json")),
        folder("XDG_CONFIG_HOME").or(in_home(".config")).map(|folder| folder.join("containers/auth.json")),
    ];
    let inline =
        variable("DOCKER_AUTH_CONFIG").map(|json| ("DOCKER_AUTH_CONFIG".to_owned(), AuthFile::parse(json.as_bytes())));
    let files = paths.into_iter().flatten().map(|path| (path.display().to_string(), AuthFile::read(&path)));
    inline
        .into_iter()
        .chain(files.filter(|(_, file)| !file.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound)))
}

impl AuthFile {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&crate::input::read_file(path)?)
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let json = text::decode(bytes);
        if json.trim().is_empty() {
            return Ok(Self::default());
        }
        // serde quotes the value that it stumbled on, which here may be a password.
        let mut file: Self = serde_json::from_str(&json).map_err(|error| {
            Error::invalid(format!(
                "not a Docker config: the JSON is wrong at line {}, column {}",
                error.line(),
                error.column()
            ))
        })?;
        // The older `.dockercfg` is the `auths` map alone.
        file.auths = file.auths.or_else(|| serde_json::from_str(&json).ok());
        Ok(file)
    }

    pub(super) fn without_helpers(self) -> Self {
        Self { auths: self.auths, ..Self::default() }
    }

    /// In Docker's order: the registry's own helper, else the general store, then the entries, most specific first.
    pub(super) fn sources(&self, file_name: &str, registry: &str, repository: &str) -> Vec<Source> {
        let own_helper = self.cred_helpers.iter().flatten().find(|(key, _)| covers(key, registry, repository));
        let helper = own_helper.map(|(_, name)| name).or(self.creds_store.as_ref()).filter(|name| !name.is_empty());
        let helper = helper.map(|name| {
            let server = if registry == "docker.io" { DOCKER_HUB_KEY } else { registry };
            let label = format!("docker-credential-{name} from {file_name}");
            Source { label, kind: Kind::Helper { name: name.clone(), server: server.to_owned() } }
        });
        let mut entries: Vec<_> =
            self.auths.iter().flatten().filter(|(key, _)| covers(key, registry, repository)).collect();
        entries.sort_by_key(|(key, _)| (Reverse(split_key(key).1.len()), key.contains('*')));
        let stored = entries.into_iter().filter_map(|(key, entry)| {
            Some(Source {
                label: format!("the entry for {key} in {file_name}"),
                kind: Kind::Stored(entry.credential()?),
            })
        });
        helper.into_iter().chain(stored).collect()
    }
}

impl Entry {
    fn credential(&self) -> Option<Result<Credential, Error>> {
        let given = |secret: &Option<Secret>| secret.clone().filter(|secret| !secret.expose().is_empty());
        let token = given(&self.registrytoken).map(Credential::RegistryToken);
        let token = token.or(given(&self.identitytoken).map(Credential::IdentityToken));
        let encoded = given(&self.auth).map(|auth| {
            Credential::from_basic(auth.expose())
                .ok_or_else(|| Error::invalid("its `auth` is not base64 of user:password"))
        });
        let pair = self
            .username
            .clone()
            .zip(given(&self.password))
            .map(|(name, password)| Credential::Password(name, password));
        token.map(Ok).or(encoded).or(pair.map(Ok))
    }
}

/// A key's host and its repository prefix.
fn split_key(key: &str) -> (String, &str) {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let path = if matches!(path, "v1" | "v2") { "" } else { path.trim_start_matches("v1/").trim_start_matches("v2/") };
    (canonical_registry(host), path)
}

fn covers(key: &str, registry: &str, repository: &str) -> bool {
    let (host, prefix) = split_key(key);
    matches_registry(&host, registry)
        && (prefix.is_empty()
            || repository.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_cover_their_own_registry_only() {
        assert!(covers(DOCKER_HUB_KEY, "docker.io", "library/nginx"));
        assert!(covers("https://reg.test:5000/v2/", "reg.test:5000", "a"));
        assert!(covers("*.reg.test/team", "eu.reg.test", "team/app"));
        for (key, registry) in [
            ("reg.test", "reg.test:5000"),
            ("reg.test", "reg.test.evil.test"),
            ("*.reg.test", "a.b.reg.test"),
            ("reg.test/team", "reg.test"),
        ] {
            assert!(!covers(key, registry, "teammate/app"), "{key} {registry}");
        }
    }

    #[test]
    fn sources_come_in_dockers_order() {
        let json = br#"{"credsStore": "store", "credHelpers": {"a.test": "own"},
            "auths": {"a.test": {"auth": "dTpw"}, "a.test/team": {"identitytoken": "t"}, "b.test": {}}}"#;
        let labels = |registry| -> Vec<String> {
            AuthFile::parse(json)
                .unwrap()
                .sources("f", registry, "team/x")
                .into_iter()
                .map(|source| source.label)
                .collect()
        };
        assert_eq!(
            labels("a.test"),
            ["docker-credential-own from f", "the entry for a.test/team in f", "the entry for a.test in f"]
        );
        assert_eq!(labels("b.test"), ["docker-credential-store from f"]);
    }

    #[test]
    fn a_malformed_file_is_not_quoted() {
        let error = AuthFile::parse(br#"{"auths": "hunter2"}"#).err().unwrap().to_string();
        assert!(error.contains("line 1") && !error.contains("hunter2"), "{error}");
    }
}
