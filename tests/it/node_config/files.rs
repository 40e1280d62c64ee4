//! What nodes have below containerd's `config_path` before we come.

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::binary::Sandbox;

/// In the form that AKS gives every Windows node.
pub const PROVIDERS: &str = "server = \"https://docker.io\"\r\n\r\n[host.\"https://hub.test\"]\r\n  capabilities = [\"pull\", \"resolve\"]\r\n\
    [host.\"https://hub.test\".header]\r\n    X-Forwarded-For = [\"docker.io\"]\r\n";

/// Each is a registry, and its hosts.toml. The hosts that a file lists end in `.test`.
pub const MERGEABLE: [(&str, &str); 9] = [
    ("docker.io", PROVIDERS),
    (
        "isolated.example",
        "[host.\"https://cache.test/v2/mcr\"]\n  capabilities = [\"pull\", \"resolve\"]\n  override_path = true\n",
    ),
    ("no-line-end.example", "# Größe\nskip_verify = true"),
    ("table-with-no-line-end.example", "[host.'http://one.test']\n[host.'http://two.test']"),
    ("comment.example", "# Nothing yet\n"),
    ("empty.example", ""),
    ("byte-order-mark.example", "\u{feff}[host.\"https://one.test\"]\r\n"),
    ("bare-table.example", "server = 'https://own.test'\n\n[header]\nX-Team = 'web'\n\n[host]\n"),
    ("long-array.example", "client = [\n  [\"/a.cert\", \"/a.key\"], # [one]\n]\n\n  [host.\"https://one.test\"]\n"),
];

/// Writes [`MERGEABLE`] below `certs.d`, and returns the registries with commas between them.
pub fn write_mergeable(sandbox: &Sandbox) -> String {
    for (registry, content) in MERGEABLE {
        sandbox.write(&format!("certs.d/{registry}/hosts.toml"), content);
    }
    MERGEABLE.map(|(registry, _)| registry).join(",")
}

/// The hosts.toml that an agent leaves for `mirror` where there was none.
pub fn left_by_an_agent(mirror: &str) -> String {
    let begin = "# BEGIN imgcompat. `imgcompat node-config --remove` takes these lines out.";
    format!("# Written by imgcompat node-config.\n{begin}\n[host.\"{mirror}\"]\n# END imgcompat\n")
}

/// Every file's content and every folder, by path below `root`.
pub fn tree(root: impl AsRef<Path>) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(root).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            found.insert(format!("{name}/"), String::new());
            found.extend(tree(entry.path()).into_iter().map(|(path, content)| (format!("{name}/{path}"), content)));
        } else if let Ok(bytes) = std::fs::read(entry.path()) {
            found.insert(name, bytes.escape_ascii().to_string());
        }
    }
    found
}

/// As JSON, which keeps the file's order of hosts.
pub fn parsed(text: &str) -> serde_json::Value {
    let mut value: serde_json::Value = toml::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    if let Some(hosts) = value.get_mut("host").and_then(|hosts| hosts.as_object_mut()) {
        let mut sorted: Vec<_> = std::mem::take(hosts).into_iter().collect();
        sorted.sort_by_key(|(url, _)| text.find(&format!("{url}\"]")).or(text.find(&format!("{url}']"))));
        hosts.extend(sorted);
    }
    value
}

pub fn hosts_in(text: &str) -> Vec<String> {
    parsed(text)["host"].as_object().map_or(Vec::new(), |hosts| hosts.keys().cloned().collect())
}
