//! What a node is told of the mirror, and for which registries.

use std::path::{Path, PathBuf};

use imgcompat_proxy::UpstreamConfig;
use imgcompat_scanner::Error;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::registry::Registry;
use serde_json::json;

use super::hosts_toml;
use crate::input::read_text;

/// Not `.crt`, which containerd would take for a CA of the upstream while there is no hosts.toml.
pub(super) const CA_COPY: &str = "imgcompat-ca.pem";
/// containerd reads this folder for every registry that has none of its own.
pub(super) const DEFAULT_FOLDER: &str = "_default";
/// Each request of a pull waits this long for a dead mirror. containerd before 2.0.11 ignores it, and waits 30 s.
pub(super) const DIAL_TIMEOUT: &str = "2s";
/// No `referrers`: containerd before 2.2 ignores a file that has it.
const CAPABILITIES: &str = r#"capabilities = ["pull", "resolve"]"#;

/// The mirror's table in a hosts.toml.
pub(crate) struct Entry {
    /// With a scheme, and no slash at the end. Empty while its file has not come.
    pub(crate) mirror: String,
    pub(crate) ca: Option<Ca>,
    pub(crate) host: Option<Host>,
    pub(crate) node: Option<String>,
    pub(crate) fallback: Fallback,
}

/// The CA that signed the mirror's certificate.
pub(crate) enum Ca {
    /// A path that containerd can read.
    OnNode(String),
    /// A file to copy beside each hosts.toml.
    Copied(PathBuf),
}

/// Where a pull goes when the mirror fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fallback {
    Upstream,
    Nowhere,
}

/// `address` as an entry has it. Only a mirror on loopback is taken to lack TLS.
pub(crate) fn mirror_url(address: &str) -> Result<String, Error> {
    Registry::name_for(address)?;
    let address = address.trim_end_matches('/');
    if address.contains("://") {
        return Ok(address.to_owned());
    }
    let plain = format!("http://{address}");
    let is_loopback = url::Url::parse(&plain).is_ok_and(|url| match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(ip)) => ip.is_loopback(),
        Some(url::Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    });
    Ok(if is_loopback { plain } else { format!("https://{address}") })
}

/// The same for the address in `file`.
pub(crate) fn mirror_in(file: &Path) -> Result<String, Error> {
    mirror_url(read_text(file)?.trim()).map_err(|error| error.about(file.display()))
}

impl Entry {
    /// With no host, the node is taken to be of this machine's kind.
    pub(super) fn is_for_windows(&self) -> bool {
        self.host.as_ref().map_or(cfg!(windows), |host| host.windows().is_some())
    }

    pub(crate) fn why_unused(&self, cause: &Error) -> String {
        format!("pulls go around {}: {cause}", if self.mirror.is_empty() { "the mirror" } else { &self.mirror })
    }

    /// The mirror's host, port and path.
    pub(super) fn address(&self) -> &str {
        self.mirror.split_once("://").map_or(&self.mirror, |(_, address)| address)
    }

    /// The hosts.toml for `target` on a node that has none.
    pub(crate) fn printed(&self, target: &Target) -> String {
        hosts_toml::own_file(&self.settings(target))
    }

    /// The keys and tables for `target`.
    pub(super) fn settings(&self, target: &Target) -> String {
        if self.fallback == Fallback::Nowhere {
            // containerd up to 1.7.31 ignores a file that has no [host] table.
            let server = json!(self.mirror);
            return format!(
                "server = {server}\n{CAPABILITIES}\n{}{}\n[host]\n",
                self.ca_line(),
                self.headers("header")
            );
        }
        let table = self.table_beside("");
        match &target.server {
            Some(server) => format!("server = {}\n\n{table}", json!(server)),
            None => table,
        }
    }

    /// The `[host]` table, to stand in one file with `other_text`.
    pub(super) fn table_beside(&self, other_text: &str) -> String {
        // TOML forbids two tables of one name. containerd adds `/v2` where it is missing, so this is the same host.
        let is_taken = ['"', '\''].iter().any(|quote| other_text.contains(&format!("{quote}{}{quote}", self.mirror)));
        let url = if is_taken { format!("{}/v2", self.mirror) } else { self.mirror.clone() };
        let name = format!("host.{}", json!(url));
        let headers = self.headers(&format!("{name}.header"));
        format!("[{name}]\n{CAPABILITIES}\ndial_timeout = \"{DIAL_TIMEOUT}\"\n{}{headers}", self.ca_line())
    }

    fn ca_line(&self) -> String {
        match &self.ca {
            Some(Ca::OnNode(path)) => format!("ca = {}\n", json!(path)),
            Some(Ca::Copied(_)) => format!("ca = \"{CA_COPY}\"\n"),
            None => String::new(),
        }
    }

    fn headers(&self, table_name: &str) -> String {
        let mut lines = String::new();
        if let Some(host) = &self.host {
            lines.push_str(&format!("X-Imgcompat-Host = {}\n", json!(host.to_string())));
        }
        if let Some(node) = &self.node {
            lines.push_str(&format!("X-Imgcompat-Node = {}\n", json!(node)));
        }
        if lines.is_empty() { lines } else { format!("\n[{table_name}]\n{lines}") }
    }
}

/// A registry to send through the mirror.
pub(crate) struct Target {
    /// What images call it, which may be a wildcard.
    pub(crate) name: String,
    pub(crate) folder: String,
    /// The folders that containerd reads for it while `folder` does not exist, in that order.
    pub(super) shadowed: Vec<String>,
    /// Its URL. Left out, containerd takes the image's own registry.
    server: Option<String>,
}

impl Target {
    pub(crate) fn new(upstream: &UpstreamConfig, is_windows: bool) -> Result<Self, Error> {
        let name = upstream.client_name()?;
        if name.contains('*') {
            return Ok(Self { name, folder: DEFAULT_FOLDER.into(), shadowed: Vec::new(), server: None });
        }
        // On Windows containerd leaves colons out of the folder's name.
        let spelled = |text: &str| if is_windows { text.replace(':', "") } else { text.to_owned() };
        let (folder, shadowed) = match name.rsplit_once(':') {
            Some((host, port)) if !name.ends_with(']') => {
                (spelled(&format!("{host}_{port}_")), vec![spelled(&name), DEFAULT_FOLDER.into()])
            }
            _ => (spelled(&name), vec![DEFAULT_FOLDER.into()]),
        };
        let has_own_url = upstream.url.contains("://") && name != "docker.io";
        Ok(Self { name, folder, shadowed, server: has_own_url.then(|| upstream.url.clone()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mirror_on_loopback_is_taken_to_lack_tls() {
        for address in ["localhost:5000", "127.0.0.2", "[::1]:5000/v2"] {
            assert_eq!(mirror_url(address).unwrap(), format!("http://{address}"));
        }
        for address in ["localhost-mirror.test:5000", "127.mirror.test", "192.0.2.1"] {
            assert_eq!(mirror_url(address).unwrap(), format!("https://{address}"));
        }
    }
}
