//! The histories, with containerd for each pull and crane for each push.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::rig::{Containerd, PASSWORD, Puller, USER, hosts_dir};
use crate::mirror::histories::{Login, Name, Programs, play_all};
use crate::support::binary::{Mirror, Sandbox};
use crate::support::images::{Image, LTSC2022};
use crate::support::registry::{Auth, Registry, Seen};

struct Real<'a> {
    sandbox: &'a Sandbox,
    containerd: Containerd<'a>,
}

impl Real<'_> {
    fn crane(&self, gateway: &Mirror, login: Login, arguments: &[&str]) -> bool {
        let (username, password) = login.unwrap();
        let config = json!({"auths": {&gateway.address: {"username": username, "password": password}}});
        self.sandbox.write(".docker/config.json", config.to_string());
        self.sandbox.run("crane", arguments).code == Some(0)
    }
}

impl Programs for Real<'_> {
    fn pull(&self, mirror: &Mirror, upstream: &str, name: Name, login: Login, host: Option<&str>) -> Option<String> {
        let header = host.map(|host| format!("X-Imgcompat-Host = '{host}'")).unwrap_or_default();
        let url = mirror.url();
        let hosts = format!("server = 'http://{upstream}'\n[host.'{url}']\n[host.'{url}'.header]\n{header}\n");
        self.sandbox.write(&format!("certs.d/{upstream}/hosts.toml"), hosts);

        let image = format!("{upstream}/{}:{}", name.repository, name.tag);
        let login = login.map(|(user, password)| format!("--user={user}:{password}"));
        let arguments = Vec::from_iter(login.as_deref().into_iter().chain([&*image]));
        let platform = if host == Some("ltsc2022") { "windows/amd64" } else { "linux/amd64" };
        let run = self.containerd.fetch_within("120s", &self.sandbox.path("certs.d"), platform, &arguments);
        let digest = (run.code == Some(0)).then(|| self.containerd.digest_of(&image));
        // The next caller has to fetch everything again.
        self.containerd.ctr(&["images", "remove", "--sync", &image]);
        digest
    }

    fn push(&self, gateway: &Mirror, name: Name, login: Login, image: &Image) -> bool {
        let layout = tempfile::tempdir().unwrap();
        image.write_layout(layout.path(), "image");
        let destination = format!("{}/{}:{}", gateway.address, name.repository, name.tag);
        self.crane(gateway, login, &["push", layout.path().to_str().unwrap(), &destination])
    }

    fn retag(&self, gateway: &Mirror, name: Name, login: Login) -> bool {
        let source = format!("{}/{}:{}", gateway.address, name.repository, name.tag);
        self.crane(gateway, login, &["tag", &source, name.with_other_tag().tag])
    }
}

#[test]
#[ignore = "needs real programs"]
fn containerd_and_crane_get_what_the_upstream_would_give() {
    let played = AtomicUsize::new(0);
    let counts = play_all(0..18, |play| {
        let pullers = [Puller::V1, Puller::Local, Puller::Transfer, Puller::Ranges(512)];
        let (sandbox, puller) = (Sandbox::new(), pullers[played.fetch_add(1, SeqCst) % pullers.len()]);
        play(Some(&Real { sandbox: &sandbox, containerd: Containerd::start_as(&sandbox, puller) }));
    });
    for what in ["answers as the upstream's", "refusals as the upstream's", "pushes that arrived"] {
        assert!(counts.contains_key(what), "there were no {what}");
    }
}

/// As the only host, so that a fallback neither hides a failure nor adds a try.
pub fn without_fallback(sandbox: &Sandbox, mirror: &Mirror, upstream: &Registry) -> String {
    sandbox.write(&format!("only.d/{}/hosts.toml", upstream.address), format!("server = '{}'\n[host]\n", mirror.url()));
    sandbox.path("only.d")
}

#[test]
#[ignore = "needs real programs"]
fn a_pull_tries_its_password_no_more_often_than_it_would_directly() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::index_of(&["linux/amd64"])));
    upstream.state().auth = Auth::Bearer;
    upstream.make_private("app", USER, PASSWORD);
    let mirror = sandbox.mirror(&upstream, &[]);
    let (hosts, image) = (without_fallback(&sandbox, &mirror, &upstream), upstream.name("app:v1"));
    let tries = |hosts: &str, password: &str| {
        upstream.state().seen.clear();
        let flags = ["--plain-http", &format!("--user={USER}:{password}"), &image];
        let run = Containerd::start(&sandbox).fetch(hosts, "linux/amd64", &flags);
        assert_eq!(run.code == Some(0), password == PASSWORD, "{}", run.output());
        let has_password =
            |seen: &&Seen| seen.header("authorization").starts_with("Basic") || !seen.field("password").is_empty();
        upstream.state().seen.iter().filter(has_password).count()
    };
    assert_eq!(tries(&hosts, "wrong"), 1);
    assert_eq!(tries(&hosts, PASSWORD), tries(&sandbox.path("no-hosts.d"), PASSWORD));
    assert_eq!(tries(&hosts, "wrong"), 1);
}

#[test]
#[ignore = "needs real programs"]
fn containerd_keeps_a_sound_index_and_can_fetch_another_architecture() {
    let index = Image::index_of(&["linux/arm64", LTSC2022]);
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
    let (mirror, containerd) = (sandbox.mirror(&upstream, &[]), Containerd::start(&sandbox));
    for (host, platform) in [("linux/amd64", "linux/arm64"), ("ltsc2022", "windows/amd64")] {
        let hosts = hosts_dir(&sandbox, &mirror, &upstream.url(), &["--host", host]);
        containerd.fetch(&hosts, platform, &[&upstream.name("app:v1")]).succeeds();
        assert_eq!(containerd.digest_of(&upstream.name("app:v1")), index.digest);
    }
    assert!(upstream.state().seen.iter().all(|seen| seen.header("user-agent").starts_with("imgcompat/")));
}
