//! One set of cases for both node agents. The script runs in PowerShell for Linux, among the real programs.

use std::net::TcpListener;

use serde_json::json;

use super::agent::{Agent, Kind, Options};
use super::files::{MERGEABLE, PROVIDERS, hosts_in, left_by_an_agent, parsed, tree, write_mergeable};
use crate::support::binary::{BINARY, Mirror, NOWHERE, Sandbox};
use crate::support::programs::{Daemon, certificate, free_address};
use crate::support::{as_powershell_saves, eventually};

macro_rules! for_both_agents {
    ($($case:ident),* $(,)?) => {
        mod binary {
            $(#[test]
            fn $case() {
                super::$case(super::Kind::Binary);
            })*
        }

        mod powershell {
            $(#[test]
            #[ignore = "needs real programs"]
            fn $case() {
                super::$case(super::Kind::PowerShell);
            })*
        }
    };
}

for_both_agents!(
    the_mirror_goes_first_and_every_byte_comes_back,
    a_new_file_keeps_what_containerd_would_have_used_without_it,
    the_entry_is_there_only_while_the_mirror_answers,
    what_others_write_meanwhile_is_kept,
    files_of_an_earlier_run_are_taken_over,
    a_file_that_containerd_cannot_read_is_named_and_left_alone,
    a_mirror_that_does_not_admit_the_node_is_not_used,
);

fn mirror(sandbox: &Sandbox) -> Mirror {
    sandbox.serve(&["--upstream", NOWHERE])
}

fn hosts_toml(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.read(&format!("certs.d/{folder}/hosts.toml"))
}

fn the_mirror_goes_first_and_every_byte_comes_back(kind: Kind) {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    let registries = write_mergeable(&sandbox) + ",by-hand.example,new.example:5000,*.azurecr.io,[fd00::1]:5000";
    sandbox.write("certs.d/by-hand.example/hosts.toml", format!("[host.\"{url}\"]\nca = 'imgcompat-ca.pem'\n"));
    sandbox.write("certs.d/by-hand.example/imgcompat-ca.pem", "PEM");
    let before = tree(sandbox.path("certs.d"));

    let agent = Agent::start(kind, &sandbox, Options { mirror: &url, registries: &registries, ..Options::default() });
    agent.wait_until_ready();
    for (registry, original) in MERGEABLE {
        let text = hosts_toml(&sandbox, registry);
        assert_eq!(hosts_in(&text), [vec![url.clone()], hosts_in(original)].concat(), "{text}");
        let (mut merged, mut original) = (parsed(&text), parsed(original));
        let ours = merged["host"].as_object_mut().unwrap().remove(&url).unwrap();
        original.as_object_mut().unwrap().entry("host").or_insert(json!({}));
        assert_eq!(merged, original, "{text}");
        assert_eq!(ours["capabilities"], json!(["pull", "resolve"]));
        assert_eq!(ours["dial_timeout"], "2s");
        assert_eq!(ours["header"]["X-Imgcompat-Node"], "node-1");
        assert!(ours["header"]["X-Imgcompat-Host"].as_str().unwrap().starts_with("windows/amd64:10.0."));
    }
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "by-hand.example")), [format!("{url}/v2"), url.clone()]);
    for folder in ["new.example_5000_", "_default", "[fd001]_5000_"] {
        assert_eq!(hosts_in(&hosts_toml(&sandbox, folder)), [url.as_str()]);
    }
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

fn a_new_file_keeps_what_containerd_would_have_used_without_it(kind: Kind) {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    sandbox.write("certs.d/_default/hosts.toml", "[host.\"https://proxy.test\"]\nca = ['proxy.pem', '/etc/ca.pem']");
    for name in ["_default/proxy.pem", "own.example/ca.crt", "own.example/me.cert", "own.example/me.key"] {
        sandbox.write(&format!("certs.d/{name}"), "PEM");
    }
    sandbox.write("certs.d/old.example5000/ca.crt", "PEM");
    std::fs::create_dir(sandbox.path("certs.d/direct.example")).unwrap();
    let before = tree(sandbox.path("certs.d"));

    let registries = "new.example,own.example,old.example:5000,direct.example,*.azurecr.io";
    let agent = Agent::start(kind, &sandbox, Options { mirror: &url, registries, ..Options::default() });
    agent.wait_until_ready();
    let inheriting = hosts_toml(&sandbox, "new.example");
    assert_eq!(hosts_in(&inheriting), [url.as_str(), "https://proxy.test"]);
    assert_eq!(
        parsed(&inheriting)["host"]["https://proxy.test"]["ca"],
        json!(["../_default/proxy.pem", "/etc/ca.pem"])
    );
    let own = parsed(&hosts_toml(&sandbox, "own.example"));
    assert_eq!((&own["ca"], &own["client"]), (&json!(["ca.crt"]), &json!([["me.cert", "me.key"]])));
    assert_eq!(parsed(&hosts_toml(&sandbox, "old.example_5000_"))["ca"], json!(["../old.example5000/ca.crt"]));
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "direct.example")), [url.as_str()]);
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

fn the_entry_is_there_only_while_the_mirror_answers(kind: Kind) {
    let sandbox = Sandbox::new();
    let address = free_address();
    let url = format!("http://{address}");
    sandbox.write("certs.d/docker.io/hosts.toml", PROVIDERS);
    let before = tree(sandbox.path("certs.d"));
    let start_mirror = || sandbox.serve(&["--upstream", NOWHERE, "--listen", &address]);

    let agent =
        Agent::start(kind, &sandbox, Options { mirror: &url, registries: "docker.io,quay.io", ..Options::default() });
    agent.wait_for_log(&format!("pulls go around {url}"));
    assert!(!agent.is_ready());
    assert_eq!(tree(sandbox.path("certs.d")), before);

    let mirror = start_mirror();
    agent.wait_until_ready();
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "quay.io")), [url.as_str()]);

    // It takes connections and says nothing, which holds containerd longest.
    drop(mirror);
    let silent = TcpListener::bind(&address).unwrap();
    eventually("the entry is out", || tree(sandbox.path("certs.d")) == before);
    eventually("the agent is not ready", || !agent.is_ready());

    drop(silent);
    let _mirror = start_mirror();
    agent.wait_until_ready();
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

fn what_others_write_meanwhile_is_kept(kind: Kind) {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    let added = "[host.\"https://added.test\"]\n";
    for registry in ["replaced.example", "appended.example", "deleted.example"] {
        sandbox.write(&format!("certs.d/{registry}/hosts.toml"), PROVIDERS);
    }
    let registries = "replaced.example,appended.example,deleted.example,ours.example";
    let agent = Agent::start(kind, &sandbox, Options { mirror: &url, registries, ..Options::default() });
    agent.wait_until_ready();

    let save = |registry: &str, content: String| {
        std::fs::rename(sandbox.write("new", content), sandbox.path(&format!("certs.d/{registry}/hosts.toml")))
            .unwrap();
    };
    save("replaced.example", added.into());
    save("appended.example", hosts_toml(&sandbox, "appended.example") + added);
    save("ours.example", hosts_toml(&sandbox, "ours.example") + added);
    std::fs::remove_file(sandbox.path("certs.d/deleted.example/hosts.toml")).unwrap();
    eventually("the entries are back", || {
        let files = tree(sandbox.path("certs.d"));
        let has_entry = |name: &str| files.get(name).is_some_and(|text| text.contains(&url));
        has_entry("replaced.example/hosts.toml") && has_entry("deleted.example/hosts.toml")
    });
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "replaced.example")), [url.as_str(), "https://added.test"]);

    agent.stop();
    assert_eq!(hosts_toml(&sandbox, "replaced.example"), added);
    assert_eq!(hosts_toml(&sandbox, "appended.example"), format!("{PROVIDERS}{added}"));
    assert_eq!(hosts_toml(&sandbox, "ours.example"), added);
    let files = tree(sandbox.path("certs.d")).into_keys().filter(|path| !path.ends_with('/'));
    assert_eq!(files.count(), 3);
}

fn files_of_an_earlier_run_are_taken_over(kind: Kind) {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    sandbox.write("certs.d/docker.io/hosts.toml", PROVIDERS);
    sandbox.write("certs.d/other-mirror.example/hosts.toml", left_by_an_agent("http://192.0.2.9"));
    let before = tree(sandbox.path("certs.d"));

    // An agent that was killed, and the files of others that had other settings.
    let killed = Agent::start(kind, &sandbox, Options { mirror: &url, registries: "docker.io", ..Options::default() });
    killed.wait_until_ready();
    drop(killed);
    sandbox.write("certs.d/listed.example/hosts.toml", left_by_an_agent("http://192.0.2.8").replace('\n', "\r\n"));
    sandbox.write("certs.d/unlisted.example/hosts.toml", left_by_an_agent(&url));
    sandbox.write("certs.d/unlisted.example/imgcompat-ca.pem", "PEM");

    let agent =
        Agent::start(kind, &sandbox, Options { mirror: &url, registries: "listed.example", ..Options::default() });
    agent.wait_until_ready();
    let mut untouched = tree(sandbox.path("certs.d"));
    untouched.retain(|path, _| !path.starts_with("listed.example/"));
    assert_eq!(untouched, before);
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "listed.example")), [url.as_str()]);
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

fn a_file_that_containerd_cannot_read_is_named_and_left_alone(kind: Kind) {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    sandbox.write("certs.d/utf16.example/hosts.toml", as_powershell_saves("[host.\"https://one.test\"]\n"));
    sandbox.write("certs.d/typo.example/hosts.toml", "[host.\"https://one.test\"]\nca = \"C:\\certs\\ca.pem\"\n");
    sandbox.write("certs.d/inline.example/hosts.toml", "host = { \"https://one.test\" = {} }\n");
    let before = tree(sandbox.path("certs.d"));

    let registries = "utf16.example,typo.example,inline.example,good.example";
    let options = Options { mirror: &url, registries, ..Options::default() };
    let agent = Agent::start(kind, &sandbox, options);
    agent.wait_for_log("utf16.example/hosts.toml: it is not saved as UTF-8");
    agent.wait_for_log("typo.example/hosts.toml: line 2 is not valid TOML");
    agent.wait_for_log("inline.example/hosts.toml: its hosts are not written as");
    assert!(!agent.is_ready());
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "good.example")), [url.as_str()]);
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);

    let agent = Agent::start(kind, &sandbox, Options { force: true, ..options });
    agent.wait_until_ready();
    for registry in registries.split(',') {
        assert_eq!(hosts_in(&hosts_toml(&sandbox, registry)), [url.as_str()]);
    }
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

fn a_mirror_that_does_not_admit_the_node_is_not_used(kind: Kind) {
    let sandbox = Sandbox::new();
    sandbox.write("mirror.toml", "serve.clients.allow = ['192.0.2.0/24']");
    let mirror = sandbox.serve(&["--upstream", NOWHERE, "--config", "mirror.toml"]);
    let url = mirror.url();
    let agent = Agent::start(kind, &sandbox, Options { mirror: &url, registries: "quay.io", ..Options::default() });
    agent.wait_for_log("answered 403");
    assert!(!agent.is_ready() && tree(sandbox.path("certs.d")).is_empty());
}

/// The certificates come from openssl, so both agents have this case among the real programs.
#[test]
#[ignore = "needs real programs"]
fn either_agent_trusts_only_what_containerd_would() {
    let sandbox = Sandbox::new();
    certificate(&sandbox, "ca", None);
    certificate(&sandbox, "other-ca", None);
    certificate(&sandbox, "server", Some("ca"));
    // A stranger's CA of the same name, and a name that the certificate does not have.
    let impostor = "req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout impostor.key -out impostor.crt";
    sandbox.run("openssl", &impostor.split(' ').collect::<Vec<_>>()).succeeds();
    sandbox.write("mirror.toml", "serve.tls = { cert = 'server.crt', key = 'server.key' }");
    let address = free_address();
    let serve = ["serve", "--upstream", NOWHERE, "--config", "mirror.toml", "--listen", &address];
    let _mirror = Daemon::listening_at(sandbox.command(BINARY, &serve), &address);
    let (plain, secure) = (format!("http://{address}"), format!("https://{address}"));
    let misnamed = secure.replace("127.0.0.1", "localhost");

    for kind in [Kind::Binary, Kind::PowerShell] {
        for (mirror, ca, complaint) in [
            (&plain, None, "answered 400"),
            (&secure, None, "certificate"),
            (&secure, Some("impostor.crt"), "certificate"),
            (&misnamed, Some("ca.crt"), "certificate"),
        ] {
            let agent = Agent::start(kind, &sandbox, Options { mirror, registries: "quay.io", ca, force: false });
            agent.wait_for_log(complaint);
            assert!(!agent.is_ready() && tree(sandbox.path("certs.d")).is_empty());
        }

        sandbox.write("given.crt", sandbox.read("other-ca.crt"));
        let options = Options { mirror: &secure, registries: "quay.io", ca: Some("given.crt"), force: false };
        let agent = Agent::start(kind, &sandbox, options);
        agent.wait_for_log("certificate");
        let renewed = sandbox.read("other-ca.crt") + &sandbox.read("ca.crt");
        std::fs::rename(sandbox.write("new.crt", &renewed), sandbox.path("given.crt")).unwrap();
        agent.wait_until_ready();
        assert_eq!(parsed(&hosts_toml(&sandbox, "quay.io"))["host"][&secure]["ca"], "imgcompat-ca.pem");
        assert_eq!(sandbox.read("certs.d/quay.io/imgcompat-ca.pem"), renewed);
        agent.stop();
        assert!(tree(sandbox.path("certs.d")).is_empty());
    }
}
