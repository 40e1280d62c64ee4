//! One pull of a scenario's image, by one route, with an upstream and a mirror of its own.

use std::time::Duration;

use super::oddities::{Discrimination, Oddity};
use super::scenario::{BucketFault, Damage, Login, Mishap, Scenario, Upstream};
use crate::mirror::recovery::{change_bytes, change_bytes_and_keep_the_time};
use crate::real::rig::{Containerd, PASSWORD, USER};
use crate::support::binary::{BINARY, Mirror, Sandbox, files_in};
use crate::support::bucket::Bucket;
use crate::support::http::get;
use crate::support::images::Image;
use crate::support::registry::Act;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    WithFallback,
    WithoutFallback,
    /// containerd speaks only HTTP/1.1, so a client that asks as it does stands in.
    OverHttp2,
}

/// A node, with `ca.crt`, `server.crt` and `server.key` in its sandbox.
pub struct Node<'a> {
    pub sandbox: &'a Sandbox,
    pub containerd: Containerd<'a>,
}

impl Node<'_> {
    /// containerd drops what a failed pull has half fetched at its next garbage collection, which comes long before the
    /// kubelet's next try. A test tries again sooner, and would go on from those bytes.
    pub fn wait_for_clean_up(&self) {
        self.containerd.ctr(&["leases", "create", "--id", "collect"]).succeeds();
        self.containerd.ctr(&["leases", "delete", "--sync", "collect"]).succeeds();
    }
}

pub struct Trial<'a> {
    scenario: &'a Scenario,
    route: Route,
    node: &'a Node<'a>,
    image: Image,
    mirror: Option<Mirror>,
    upstream: Upstream,
    bucket: Option<Bucket>,
    sandbox: Sandbox,
}

impl<'a> Trial<'a> {
    pub fn set_up(scenario: &'a Scenario, route: Route, node: &'a Node<'a>) -> Self {
        let image = scenario.image(route as u64);
        let upstream = Upstream::start(scenario, &image, &node.sandbox.path("server"));
        let mut trial =
            Self { scenario, route, node, image, mirror: None, upstream, bucket: None, sandbox: Sandbox::new() };
        if route != Route::Direct {
            trial.configure_mirror();
            trial.mirror = Some(trial.start_mirror("127.0.0.1:0"));
            if scenario.is_warm {
                trial.fetch_each_part().ok();
            }
            trial.do_damage();
        }
        trial.upstream.play(scenario);
        trial
    }

    fn configure_mirror(&mut self) {
        let scenario = self.scenario;
        let mut settings = Vec::new();
        // Short timeouts keep the run short. They only make the mirror step aside sooner.
        if matches!(
            scenario.discrimination,
            Some(Discrimination::Silence(_) | Discrimination::HeadersAndNoBody(_) | Discrimination::StallsHalfway)
        ) {
            settings.push("answer-timeout = '1s'\nstall-timeout = '500ms'".to_owned());
        } else if scenario.oddities.contains(&Oddity::StallsOnce) {
            settings.push("answer-timeout = '9s'\nstall-timeout = '2s'".to_owned());
        }
        match scenario.mishap {
            Some(Mishap::TinyCache) => settings.push("cache-size = '100kB'".to_owned()),
            Some(Mishap::NoTurnsToSpare) => settings.push("max-fills = 1".to_owned()),
            Some(Mishap::BadBucket(fault)) => self.bucket = Some(bad_bucket(&mut self.sandbox, &self.image, fault)),
            _ => {}
        }
        if scenario.is_tls {
            let path = |name: &str| self.node.sandbox.path(name);
            settings.push(format!("tls = {{ cert = '{}', key = '{}' }}", path("server.crt"), path("server.key")));
            settings.push(format!("[registries.'{}']\nca-file = '{}'", self.upstream.registry.address, path("ca.crt")));
        }
        self.sandbox.write("imgcompat.toml", format!("[serve]\n{}", settings.join("\n")));
    }

    fn start_mirror(&self, address: &str) -> Mirror {
        let serve = [BINARY, "serve", "--upstream", &self.upstream.registry.url(), "--listen", address];
        let (program, before): (_, &[&str]) = match self.scenario.mishap {
            Some(Mishap::FullDisk) => (
                "unshare",
                &[
                    "--mount",
                    "sh",
                    "-c",
                    r#"mkdir -p cache && mount -t tmpfs -o size=200k none cache && exec "$0" "$@""#,
                ],
            ),
            // In blocks of 512 bytes.
            Some(Mishap::FileSizeLimit) => ("sh", &["-c", r#"trap '' XFSZ; ulimit -f 600; exec "$0" "$@""#]),
            _ => ("env", &[]),
        };
        self.sandbox.start_mirror(self.sandbox.command(program, &[before, &serve].concat()))
    }

    fn restart_mirror(&mut self, while_stopped: impl FnOnce(&Sandbox)) {
        let address = self.mirror.take().unwrap().address;
        while_stopped(&self.sandbox);
        self.mirror = Some(self.start_mirror(&address));
    }

    fn do_damage(&mut self) {
        match self.scenario.mishap {
            Some(Mishap::DamagedWhileRunning(damage)) => damage_cache(&self.sandbox, damage),
            Some(Mishap::DamagedWhileStopped(damage)) => self.restart_mirror(|sandbox| damage_cache(sandbox, damage)),
            _ => {}
        }
    }

    fn mirror_url(&self) -> String {
        format!("{}://{}", if self.scenario.is_tls { "https" } else { "http" }, self.mirror.as_ref().unwrap().address)
    }

    fn version(&self) -> &str {
        if self.scenario.is_pinned { &self.image.digest } else { "v1" }
    }

    /// On failure, what the client and the mirror have to say.
    pub fn pull(&mut self) -> Result<(), String> {
        let outcome = if self.route == Route::OverHttp2 { self.fetch_each_part() } else { self.pull_with_containerd() };
        if self.route == Route::WithoutFallback {
            assert!(!self.upstream.was_asked_by_containerd(), "containerd went around the mirror");
        }
        outcome.map_err(|said| {
            format!("{said}\n{}", self.mirror.as_ref().map(|mirror| mirror.daemon.log()).unwrap_or_default())
        })
    }

    fn pull_with_containerd(&mut self) -> Result<(), String> {
        let registry = &self.upstream.registry;
        self.sandbox.write(&format!("certs.d/{}/hosts.toml", registry.address), self.hosts_toml());
        let separator = if self.scenario.is_pinned { "@" } else { ":" };
        let name = registry.name(&format!("app{separator}{}", self.version()));
        let (node, hosts_dir, login) = (self.node, self.sandbox.path("certs.d"), format!("{USER}:{PASSWORD}"));
        let flags: &[&str] =
            if matches!(self.scenario.login, Login::Basic | Login::Bearer) { &["--user", &login] } else { &[] };
        // A direct pull that takes longer hangs for good.
        let timeout = if self.route == Route::Direct { "30s" } else { "150s" };
        let run = std::thread::scope(|scope| {
            let pull = scope.spawn(|| {
                node.containerd.fetch_within(timeout, &hosts_dir, "linux/amd64", &[flags, &[&name]].concat())
            });
            let has_restarted = std::fs::exists(self.sandbox.path("restarted")).unwrap();
            if let (Some(Mishap::Restart(millis)), Some(_), false) = (self.scenario.mishap, &self.mirror, has_restarted)
            {
                std::thread::sleep(Duration::from_millis(millis));
                self.restart_mirror(|sandbox| _ = sandbox.write("restarted", ""));
            }
            pull.join().unwrap()
        });
        if run.code == Some(0) { Ok(()) } else { Err(run.stderr) }
    }

    fn hosts_toml(&self) -> String {
        let authority =
            if self.scenario.is_tls { format!("ca = '{}'\n", self.node.sandbox.path("ca.crt")) } else { String::new() };
        let host = if self.scenario.names_its_host { "X-Imgcompat-Host = 'linux/amd64'\n" } else { "" };
        let upstream = self.upstream.registry.url();
        if self.route == Route::Direct {
            return format!("server = '{upstream}'\n{authority}[host]\n");
        }
        let mirror = self.mirror_url();
        match self.route {
            Route::WithFallback => format!(
                "server = '{upstream}'\n{authority}[host.'{mirror}']\n{authority}[host.'{mirror}'.header]\n{host}"
            ),
            _ => format!("server = '{mirror}'\n{authority}[header]\n{host}[host]\n"),
        }
    }

    /// Fetches the image from the mirror without containerd, and tries again where containerd would.
    fn fetch_each_part(&self) -> Result<(), String> {
        let child = &self.image.children[1];
        let manifests = [(self.version(), &self.image.bytes), (&child.digest, &child.bytes)]
            .map(|(name, bytes)| (format!("manifests/{name}"), bytes));
        let blobs = child.blobs.iter().map(|blob| (format!("blobs/{}", blob.digest()), &blob.bytes));
        for (path, content) in manifests.into_iter().chain(blobs) {
            let mut request = get(format!("{}/v2/app/{path}", self.mirror_url()));
            if self.scenario.is_tls {
                request = request.over_http2(&self.node.sandbox.read("ca.crt"));
            }
            if matches!(self.scenario.login, Login::Basic | Login::Bearer) {
                request = request.by_user(USER, PASSWORD);
            }
            let answers = std::iter::repeat_with(|| request.clone().try_start().map(|answer| answer.finish()));
            let mut answers = answers
                .take(6)
                .skip_while(|answer| answer.as_ref().is_ok_and(|answer| matches!(answer.status, 408 | 429)));
            let answer = answers
                .next()
                .ok_or(format!("{path}: limited for good"))?
                .map_err(|error| format!("{path}: {error}"))?;
            if !answer.is_complete || answer.body != *content {
                return Err(format!("{path}: {} with {} bytes", answer.status, answer.body.len()));
            }
        }
        Ok(())
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if let Some(bucket) = &self.bucket {
            bucket.server.stop();
        }
    }
}

fn bad_bucket(sandbox: &mut Sandbox, image: &Image, fault: BucketFault) -> Bucket {
    let bucket = Bucket::start(sandbox);
    for blob in &image.children[1].blobs {
        bucket.put(blob, blob.bytes.clone());
    }
    bucket.script(move |seen| match fault {
        BucketFault::Hangs => Act::Hang,
        BucketFault::Fails => Act::status(500),
        BucketFault::Slow if seen.method == "GET" => Act::BytesPerSecond(50_000),
        BucketFault::WrongBytes if seen.method == "GET" => Act::Corrupt,
        _ => Act::Normally,
    });
    bucket
}

fn damage_cache(sandbox: &Sandbox, damage: Damage) {
    let objects = files_in(sandbox.path("cache/v1/objects"));
    let objects = objects.iter().map(|path| path.to_str().unwrap());
    match damage {
        Damage::Bytes => objects.for_each(change_bytes),
        Damage::BytesAndNotTheTime => objects.for_each(change_bytes_and_keep_the_time),
        Damage::CutShort => objects.for_each(|path| std::fs::write(path, "short").unwrap()),
        Damage::Emptied => std::fs::rename(sandbox.path("cache"), sandbox.path("removed")).unwrap(),
        Damage::Journal => change_bytes(&sandbox.path("cache/v1/records.jsonl")),
    }
}
