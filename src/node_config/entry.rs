//! What a node is told of the mirror, and for which registries.

use std::path::PathBuf;

use imgcompat_proxy::UpstreamConfig;
use imgcompat_scanner::Error;
use imgcompat_scanner::host::Host;
use serde_json::json;

use super::hosts_toml;

/// Not `.crt`, which containerd would take for a CA of the upstream while there is no hosts.toml.
pub(super) const CA_COPY: &str = "imgcompat-ca.pem";
/// containerd reads this folder for every registry that has none of its own.
pub(super) const DEFAULT_FOLDER: &str = "_default";
/// Each request of a pull waits this long for a dead mirror. containerd before 2.0.11 ignores it, and waits 30 s.
const DIAL_TIMEOUT: &str = "2s";
/// No `referrers`: containerd before 2.2 ignores a file that has it.
const CAPABILITIES: &str = r#"capabilities = ["pull", "resolve"]"#;

/// The mirror's table in a hosts.toml.
pub(crate) struct Entry {
    /// With a scheme, and no slash at the end.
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

impl Entry {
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
