//! The three mirrors, each with an empty cache in front of one upstream.

use crate::support::binary::Sandbox;
use crate::support::programs::{Daemon, docker_registry, free_address};
use crate::support::registry::Registry;

pub const NAMES: [&str; 3] = ["imgcompat", "nginx", "docker-registry"];

pub struct Contender {
    pub address: String,
    daemon: Daemon,
    _sandbox: Sandbox,
}

impl Contender {
    /// `place` is its place in [`NAMES`].
    pub fn start(place: usize, upstream: &Registry) -> Self {
        let (sandbox, mut address) = (Sandbox::new(), free_address());
        let daemon = match NAMES[place] {
            "imgcompat" => {
                let mirror = sandbox.mirror(upstream, &[]);
                address = mirror.address;
                mirror.daemon
            }
            "nginx" => nginx(&sandbox, &address, upstream),
            _ => docker_registry(&sandbox, &address, "", &format!("proxy: {{remoteurl: '{}'}}", upstream.url())),
        };
        Self { address, daemon, _sandbox: sandbox }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/v2/{path}", self.address)
    }
}

/// nginx's workers outlive a master that is killed.
impl Drop for Contender {
    fn drop(&mut self) {
        self.daemon.terminate();
        self.daemon.wait();
    }
}

fn nginx(sandbox: &Sandbox, address: &str, upstream: &Registry) -> Daemon {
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
                listen {address};
                location / {{
                    proxy_pass {upstream}; proxy_http_version 1.1;
                    proxy_cache mirror; proxy_cache_valid 200 1h;
                    proxy_cache_lock on; proxy_cache_lock_timeout 10m; proxy_cache_lock_age 10m;
                }}
            }}
        }}"
    );
    Daemon::listening_at(sandbox.command("nginx", &["-c", &sandbox.write("nginx.conf", config)]), address)
}
