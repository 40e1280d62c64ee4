//! The three mirrors, each with an empty cache in front of one upstream.

use crate::support::binary::Sandbox;
use crate::support::programs::{Daemon, certificate, docker_registry, free_address};
use crate::support::registry::Registry;

pub const NAMES: [&str; 3] = ["imgcompat", "nginx", "docker-registry"];

pub struct Contender {
    /// The scheme and the address.
    pub origin: String,
    daemon: Daemon,
    sandbox: Sandbox,
}

impl Contender {
    /// `place` is its place in [`NAMES`].
    pub fn start(place: usize, upstream: &Registry) -> Self {
        Self::launch(place, upstream, Sandbox::new(), None)
    }

    pub fn start_with_tls(place: usize, upstream: &Registry) -> Self {
        let sandbox = Sandbox::new();
        certificate(&sandbox, "ca", None);
        certificate(&sandbox, "mirror", Some("ca"));
        let files = (sandbox.path("mirror.crt"), sandbox.path("mirror.key"));
        Self::launch(place, upstream, sandbox, Some(files))
    }

    /// `tls` has the paths of a certificate and its key.
    fn launch(place: usize, upstream: &Registry, sandbox: Sandbox, tls: Option<(String, String)>) -> Self {
        let mut address = free_address();
        let for_tls =
            |write: fn(&str, &str) -> String| tls.as_ref().map_or(String::new(), |(cert, key)| write(cert, key));
        let daemon = match NAMES[place] {
            "imgcompat" => {
                sandbox.write(
                    "imgcompat.toml",
                    for_tls(|cert, key| format!("[serve.tls]\ncert = '{cert}'\nkey = '{key}'")),
                );
                // nginx asks the upstream about nothing for an hour either.
                let mirror = sandbox.mirror(upstream, &["--tag-ttl", "1h"]);
                address = mirror.address;
                mirror.daemon
            }
            "nginx" => {
                let listener = for_tls(|cert, key| {
                    format!("ssl http2; ssl_protocols TLSv1.3; ssl_certificate {cert}; ssl_certificate_key {key}")
                });
                nginx(&sandbox, &address, &listener, upstream)
            }
            _ => {
                let listener = for_tls(|cert, key| format!("tls: {{certificate: {cert}, key: {key}}}"));
                docker_registry(&sandbox, &address, &listener, &format!("proxy: {{remoteurl: '{}'}}", upstream.url()))
            }
        };
        let origin = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        Self { origin, daemon, sandbox }
    }

    pub fn address(&self) -> &str {
        self.origin.split_once("://").unwrap().1
    }

    /// The path of the certificate that has signed its own.
    pub fn authority(&self) -> String {
        self.sandbox.path("ca.crt")
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/v2/{path}", self.origin)
    }
}

/// nginx's workers outlive a master that is killed.
impl Drop for Contender {
    fn drop(&mut self) {
        self.daemon.terminate();
        self.daemon.wait();
    }
}

/// `listener` follows the address in the `listen` directive.
fn nginx(sandbox: &Sandbox, address: &str, listener: &str, upstream: &Registry) -> Daemon {
    let (folder, upstream) = (sandbox.path(""), upstream.url());
    let user = sandbox.run("id", &["-un"]).stdout;
    let config = format!(
        "daemon off; user {user}; worker_processes 2; pid {folder}/pid; error_log stderr;
        events {{ worker_connections 1024; }}
        http {{
            sendfile on; tcp_nopush on; keepalive_requests 1000000;
            access_log {folder}/access.log combined buffer=64k;
            proxy_temp_path {folder}/temp; client_body_temp_path {folder}/body;
            proxy_cache_path {folder}/cache keys_zone=mirror:10m use_temp_path=off;
            server {{
                listen {address} {listener};
                location / {{
                    proxy_pass {upstream}; proxy_http_version 1.1;
                    proxy_cache mirror; proxy_cache_valid 200 1h; proxy_force_ranges on;
                    proxy_cache_lock on; proxy_cache_lock_timeout 10m; proxy_cache_lock_age 10m;
                }}
            }}
        }}"
    );
    Daemon::listening_at(sandbox.command("nginx", &["-c", &sandbox.write("nginx.conf", config)]), address)
}
