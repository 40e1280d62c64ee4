//! `node-config --watch`, the node's agent.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::agent::{Agent, Options};
use super::files::{MERGEABLE, PROVIDERS, hosts_in, left_by_an_agent, parsed, tree, write_mergeable};
use crate::support::binary::{BINARY, Mirror, NOWHERE, Sandbox};
use crate::support::programs::Daemon;
use crate::support::registry::{Act, Registry, Reply};
use crate::support::tls::TlsFront;
use crate::support::{as_powershell_saves, eventually};

fn mirror(sandbox: &Sandbox) -> Mirror {
    sandbox.serve(&["--upstream", NOWHERE])
}

fn hosts_toml(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.read(&format!("certs.d/{folder}/hosts.toml"))
}

#[test]
fn the_mirror_goes_first_and_every_byte_comes_back() {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    let registries = write_mergeable(&sandbox) + ",by-hand.example,new.example:5000,*.azurecr.io,[fd00::1]:5000";
    sandbox.write("certs.d/by-hand.example/hosts.toml", format!("[host.\"{url}\"]\nca = 'imgcompat-ca.pem'\n"));
    sandbox.write("certs.d/by-hand.example/imgcompat-ca.pem", "PEM");
    let before = tree(sandbox.path("certs.d"));

    let agent = Agent::start(&sandbox, Options { mirror: &url, registries: &registries, ..Options::default() });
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

#[test]
fn a_new_file_keeps_what_containerd_would_have_used_without_it() {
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
    let agent = Agent::start(&sandbox, Options { mirror: &url, registries, ..Options::default() });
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

#[test]
fn the_entry_is_there_only_while_the_mirror_itself_answers() {
    let (sandbox, stand_in) = (Sandbox::new(), Registry::start());
    let url = stand_in.url();
    sandbox.write("certs.d/docker.io/hosts.toml", PROVIDERS);
    let before = tree(sandbox.path("certs.d"));
    let answer = |headers: &[(&'static str, &str)]| {
        let headers = headers.iter().map(|(name, value)| (*name, value.to_string())).collect();
        stand_in.always(Act::Reply(Reply(200, headers, "<html>Welcome</html>".into())));
    };

    answer(&[]);
    let agent = Agent::start(&sandbox, Options { mirror: &url, registries: "docker.io,quay.io", ..Options::default() });
    agent.wait_for_log(&format!("pulls go around {url}: what answers there is no mirror"));
    assert!(!agent.is_ready());
    assert_eq!(tree(sandbox.path("certs.d")), before);

    let as_the_mirror = [(imgcompat_proxy::READY_HEADER, imgcompat_proxy::REGISTRY_PORT)];
    answer(&as_the_mirror);
    agent.wait_until_ready();
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "quay.io")), [url.as_str()]);

    // It takes connections and says nothing, which holds containerd longest.
    stand_in.always(Act::Hang);
    eventually("the entry is out", || tree(sandbox.path("certs.d")) == before);
    assert!(!agent.is_ready());

    answer(&as_the_mirror);
    agent.wait_until_ready();
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

#[test]
fn what_others_write_meanwhile_is_kept() {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    let added = "[host.\"https://added.test\"]\n";
    for registry in ["replaced.example", "appended.example", "deleted.example"] {
        sandbox.write(&format!("certs.d/{registry}/hosts.toml"), PROVIDERS);
    }
    let registries = "replaced.example,appended.example,deleted.example,ours.example";
    let agent = Agent::start(&sandbox, Options { mirror: &url, registries, ..Options::default() });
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

#[test]
fn files_of_an_earlier_run_are_taken_over() {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    sandbox.write("certs.d/docker.io/hosts.toml", PROVIDERS);
    sandbox.write("certs.d/other-mirror.example/hosts.toml", left_by_an_agent("http://192.0.2.9"));
    let before = tree(sandbox.path("certs.d"));

    // An agent that was killed, and the files of others that had other settings.
    let killed = Agent::start(&sandbox, Options { mirror: &url, registries: "docker.io", ..Options::default() });
    killed.wait_until_ready();
    drop(killed);
    sandbox.write("certs.d/listed.example/hosts.toml", left_by_an_agent("http://192.0.2.8").replace('\n', "\r\n"));
    sandbox.write("certs.d/unlisted.example/hosts.toml", left_by_an_agent(&url));
    sandbox.write("certs.d/unlisted.example/imgcompat-ca.pem", "PEM");

    let agent = Agent::start(&sandbox, Options { mirror: &url, registries: "listed.example", ..Options::default() });
    agent.wait_until_ready();
    let mut untouched = tree(sandbox.path("certs.d"));
    untouched.retain(|path, _| !path.starts_with("listed.example/"));
    assert_eq!(untouched, before);
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "listed.example")), [url.as_str()]);
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

#[test]
fn a_file_that_containerd_cannot_read_is_named_and_left_alone() {
    let sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    let url = mirror.url();
    sandbox.write("certs.d/utf16.example/hosts.toml", as_powershell_saves("[host.\"https://one.test\"]\n"));
    sandbox.write("certs.d/typo.example/hosts.toml", "[host.\"https://one.test\"]\nca = \"C:\\certs\\ca.pem\"\n");
    sandbox.write("certs.d/inline.example/hosts.toml", "host = { \"https://one.test\" = {} }\n");
    let before = tree(sandbox.path("certs.d"));

    let registries = "utf16.example,typo.example,inline.example,good.example";
    let options = Options { mirror: &url, registries, ..Options::default() };
    let agent = Agent::start(&sandbox, options);
    agent.wait_for_log("utf16.example/hosts.toml: it is not saved as UTF-8");
    agent.wait_for_log("typo.example/hosts.toml: line 2 is not valid TOML");
    agent.wait_for_log("inline.example/hosts.toml: its hosts are not written as");
    assert!(!agent.is_ready());
    assert_eq!(hosts_in(&hosts_toml(&sandbox, "good.example")), [url.as_str()]);
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);

    let agent = Agent::start(&sandbox, Options { force: true, ..options });
    agent.wait_until_ready();
    for registry in registries.split(',') {
        assert_eq!(hosts_in(&hosts_toml(&sandbox, registry)), [url.as_str()]);
    }
    agent.stop();
    assert_eq!(tree(sandbox.path("certs.d")), before);
}

#[test]
fn a_mirror_that_does_not_admit_the_node_is_not_used() {
    let sandbox = Sandbox::new();
    sandbox.write("mirror.toml", "serve.clients.allow = ['192.0.2.0/24']");
    let mirror = sandbox.serve(&["--upstream", NOWHERE, "--config", "mirror.toml"]);
    let url = mirror.url();
    let agent = Agent::start(&sandbox, Options { mirror: &url, registries: "quay.io", ..Options::default() });
    agent.wait_for_log("answered 403");
    assert!(!agent.is_ready() && tree(sandbox.path("certs.d")).is_empty());

    let admin = format!("http://{}", mirror.admin);
    let agent = Agent::start(&sandbox, Options { mirror: &admin, registries: "quay.io", ..Options::default() });
    agent.wait_for_log("that is the mirror's admin port");
    assert!(!agent.is_ready() && tree(sandbox.path("certs.d")).is_empty());
}

#[test]
fn it_trusts_only_what_containerd_would() {
    let mut sandbox = Sandbox::new();
    let mirror = mirror(&sandbox);
    // Their CAs have one name.
    let [own, other] = ["127.0.0.1", "other.test"].map(|name| TlsFront::start(&mirror.address, name));
    let [secure, misnamed] = [&own, &other].map(|front| format!("https://{}", front.address));
    sandbox.write("other.crt", &other.authority);
    for (mirror, ca) in [(&secure, None), (&secure, Some("other.crt")), (&misnamed, Some("other.crt"))] {
        let agent = Agent::start(&sandbox, Options { mirror, registries: "quay.io", ca, force: false });
        agent.wait_for_log("certificate");
        assert!(!agent.is_ready() && tree(sandbox.path("certs.d")).is_empty());
    }

    // Once it is given a CA, containerd on Windows drops the system's roots, and on Linux keeps them.
    let roots = sandbox.write("system.crt", &own.authority);
    sandbox.set("SSL_CERT_FILE", &roots);
    let check =
        |host: &str| sandbox.imgcompat(&["node-config", "--check", "--mirror", &secure, "--ca=other.crt", host]);
    check("--host=ltsc2022").exits(1).says(&["certificate"]);
    if cfg!(target_os = "linux") {
        check("--host=linux/amd64").succeeds();
    }

    let options = Options { mirror: &secure, registries: "quay.io", ca: Some("other.crt"), force: false };
    let agent = Agent::start(&sandbox, options);
    agent.wait_for_log("certificate");
    let renewed = (other.authority + &own.authority).replace("\r\n", "\n");
    sandbox.write("other.crt", &renewed);
    agent.wait_until_ready();
    assert_eq!(parsed(&hosts_toml(&sandbox, "quay.io"))["host"][&secure]["ca"], "imgcompat-ca.pem");
    assert_eq!(sandbox.read("certs.d/quay.io/imgcompat-ca.pem"), renewed);
    agent.stop();
    assert!(tree(sandbox.path("certs.d")).is_empty());
}

#[test]
fn the_address_may_come_late_and_may_change() {
    let (sandbox, elsewhere) = (Sandbox::new(), Sandbox::new());
    let watch = ["node-config", "--watch", "--mirror-file=url", "--upstream=quay.io", "--out-dir=certs.d"];
    let mut agent = Daemon::start(sandbox.command(BINARY, &watch));
    agent.wait_until(|agent| agent.log().contains("pulls go around the mirror"));
    for mirror in [mirror(&sandbox), mirror(&elsewhere)] {
        sandbox.write("url", mirror.url() + "\n");
        let file = sandbox.path("certs.d/quay.io/hosts.toml");
        eventually("it is used", || std::fs::read_to_string(&file).is_ok_and(|text| hosts_in(&text) == [mirror.url()]));
    }
}

#[test]
fn what_the_agents_of_0_2_0_left_is_taken_over_and_restored_whole() {
    let states: Value = serde_json::from_str(include_str!("../../../testdata/node-0.2.0.json")).unwrap();
    let lay_out = |state: &str| {
        let sandbox = Sandbox::new();
        for (path, content) in serde_json::from_value::<BTreeMap<String, String>>(states[state].clone()).unwrap() {
            if path.ends_with('/') {
                std::fs::create_dir_all(sandbox.path(&format!("certs.d/{path}"))).unwrap();
            } else {
                sandbox.write(&format!("certs.d/{path}"), content);
            }
        }
        sandbox
    };
    let home = lay_out("before");
    let (before, mirror) = (tree(home.path("certs.d")), mirror(&home));
    let (url, registries) = (mirror.url(), states["registries"].as_str().unwrap());
    for state in ["binary", "binary --force", "script", "script --force"] {
        let sandbox = lay_out(state);
        sandbox.imgcompat(&["node-config", "--remove", "--out-dir=certs.d"]).succeeds();
        assert_eq!(tree(sandbox.path("certs.d")), before, "{state}");

        let sandbox = lay_out(state);
        let agent =
            Agent::start(&sandbox, Options { mirror: &url, registries, ca: None, force: state.contains("force") });
        agent.wait_until_ready();
        for registry in registries.split(',') {
            let hosts = hosts_in(&hosts_toml(&sandbox, registry));
            assert!(hosts[0] == url && !hosts[1..].concat().contains("127.0.0.1"), "{state}: {hosts:?}");
        }
        agent.stop();
        assert_eq!(tree(sandbox.path("certs.d")), before, "{state}");
    }
}

#[test]
#[cfg(unix)]
fn a_folder_that_is_a_link_to_another_is_steady_and_a_hangup_cleans_up() {
    let (sandbox, stand_in) = (Sandbox::new(), Registry::start());
    let ready = vec![(imgcompat_proxy::READY_HEADER, imgcompat_proxy::REGISTRY_PORT.into())];
    stand_in.always(Act::Reply(Reply(200, ready, "".into())));
    sandbox.write("certs.d/docker.io/hosts.toml", PROVIDERS);
    std::os::unix::fs::symlink("docker.io", sandbox.path("certs.d/index.docker.io")).unwrap();
    let (before, url) = (tree(sandbox.path("certs.d")), stand_in.url());

    let mut agent = Agent::start(&sandbox, Options { mirror: &url, registries: "docker.io", ..Options::default() });
    eventually("two rounds are over", || stand_in.count("GET", "readyz") > 2);
    assert_eq!(agent.daemon.log().lines().count(), 1, "{}", agent.daemon.log());
    sandbox.run("sh", &["-c", &format!("kill -HUP {}", agent.daemon.id())]).succeeds();
    assert!(agent.daemon.wait().success());
    assert_eq!(tree(sandbox.path("certs.d")), before);
}
