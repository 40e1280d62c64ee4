//! `warm` fetches what the node then pulls, whatever the mirror's settings.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::support::Random;
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, node, node_list, workload};
use crate::support::registry::Registry;

/// The positions of the children whose layer has been fetched.
fn fetched(upstream: &Registry, index: &Image) -> Vec<usize> {
    let was_fetched = |position: &usize| upstream.count("GET", index.children[*position].blobs[1].digest()) > 0;
    (0..index.children.len()).filter(was_fetched).collect()
}

#[test]
fn it_follows_the_mirrors_steering_mode() {
    // containerd 1.7 takes the first entry that its host runs, and the mirror's choice is the newest.
    let index = Image::index_of(&[LTSC2019, LTSC2022, LTSC2025]);
    for (mode, host, pulled) in [
        ("when-needed", "ltsc2025; runtime=containerd/1.7.27", 1),
        ("auto", "ltsc2025; runtime=containerd/1.7.27", 2),
        ("auto", "ltsc2025; isolation=hyperv; runtime=containerd/1.7.27", 1),
        ("always", "ltsc2025; isolation=hyperv; runtime=containerd/1.7.27", 2),
        ("when-needed", "ltsc2025; isolation=hyperv; guest=10.0.17763; runtime=containerd/1.7.27", 0),
    ] {
        let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
        let mirror = sandbox.mirror(&upstream, &["--steer", mode]);
        sandbox.imgcompat(&["warm", &upstream.name("app:v1"), "--mirror", &mirror.url(), "--host", host]).succeeds();
        assert_eq!(fetched(&upstream, &index), [pulled], "{mode} {host}");

        // The node gets that variant, or else the index, from which it takes that variant itself.
        let answer = mirror.get("app/manifests/v1").by_node(host).send().digest().to_owned();
        let own_pick = sandbox.check(&upstream.name("app:v1"), host, &[])["selected"]["digest"].take();
        let taken = if answer == index.digest { own_pick.as_str().unwrap() } else { &answer };
        assert_eq!(taken, index.children[pulled].digest, "{mode} {host}");
    }
}

#[test]
fn where_the_runtime_is_not_known_it_fetches_what_any_current_one_would_take() {
    let index = Image::index_of(&[LTSC2019, LTSC2022, LTSC2025]);
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
    let mirror = sandbox.mirror(&upstream, &["--steer", "when-needed"]);
    sandbox.imgcompat(&["warm", &upstream.name("app:v1"), "--mirror", &mirror.url(), "--host", "ltsc2025"]).succeeds();
    assert_eq!(fetched(&upstream, &index), [1, 2]);
}

#[test]
fn it_fetches_every_entry_that_containerd_2_takes() {
    let index = Image::index_of(&[LTSC2019, LTSC2022, LTSC2025]);
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
    let mirror = sandbox.mirror(&upstream, &["--steer", "when-needed"]);
    let host = "ltsc2025; runtime=containerd/2.1.9";
    sandbox.imgcompat(&["warm", &upstream.name("app:v1"), "--mirror", &mirror.url(), "--host", host]).succeeds();
    assert_eq!(fetched(&upstream, &index), [1, 2]);
}

fn in_pool(name: &str, pool: &str, platform: &str) -> Value {
    let mut node = node(name, platform);
    node["metadata"]["labels"]["kubernetes.azure.com/agentpool"] = pool.into();
    node
}

fn pools() -> Vec<Value> {
    vec![
        in_pool("a", "win19", "10.0.17763.1"),
        in_pool("b", "win22", "10.0.20348.1"),
        in_pool("c", "arm", "linux/arm64"),
    ]
}

#[test]
fn a_workloads_images_are_fetched_for_the_pools_where_it_can_land() {
    for is_live in [false, true] {
        let index = Image::index_of(&[LTSC2019, LTSC2022, "linux/arm64", "linux/amd64"]);
        let (sandbox, upstream) = (Sandbox::new(), Registry::with(&index));
        let (mirror, image) = (sandbox.mirror(&upstream, &[]), upstream.name("app:v1"));
        let selecting = |name, selector| workload("Deployment", name, &[&image], json!({"nodeSelector": selector}));
        let objects = [
            selecting("web", json!({"kubernetes.azure.com/agentpool": "win22"})),
            selecting("api", json!({"kubernetes.io/os": "linux"})),
            selecting("lost", json!({"disk": "fast"})),
        ];
        let run = if is_live {
            let cluster = ApiServer::with(&[&pools()[..], &objects].concat());
            cluster.sandbox().imgcompat(&["warm", "--cluster", "--mirror", &mirror.url()])
        } else {
            sandbox.write("nodes.json", node_list(&pools()));
            sandbox.write("deploy/all.json", node_list(&objects));
            sandbox.imgcompat(&["warm", "-f", "deploy", "--nodes", "nodes.json", "--mirror", &mirror.url()])
        };
        run.succeeds().says(&["Deployment lost can land on none of the nodes"]);
        assert_eq!(fetched(&upstream, &index), [1, 2]);
    }
}

#[test]
fn the_list_has_each_pools_bases_and_images_by_the_bytes_that_they_save() {
    let layer = |seed, kibibytes: usize| Layer::opaque(Random(seed).bytes(kibibytes << 10));
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let history = json!({"history": [{"created_by": "Apply image 10.0.20348.2322"}]});
    let mut nano = layer(1, 1);
    nano.descriptor["size"] = (100 << 20).into();
    let windows = |own| Image::with_config(LTSC2022, &[nano.clone(), own], history.clone());
    let runtime = upstream.put("runtime:1", &Image::build("linux/arm64", &[layer(4, 30)], json!({})));
    let on_runtime = json!({"Labels": {"org.opencontainers.image.base.name": runtime}});
    let images = [
        upstream.put("web:1", &windows(layer(2, 10))),
        upstream.put("api:1", &windows(layer(3, 20))),
        upstream.put("job:1", &Image::build("linux/arm64", &[layer(4, 30), layer(5, 40)], on_runtime)),
    ];
    let objects = [0, 1, 2].map(|number| workload("Deployment", &format!("w{number}"), &[&images[number]], json!({})));
    sandbox.write("nodes.json", node_list(&pools()));
    sandbox.write("all.json", node_list(&objects));

    let line = ["warm", "-f", "all.json", "--nodes", "nodes.json", "--list"];
    let lists = sandbox.imgcompat(&[&line[..], &["--format", "json"]].concat()).succeeds().json();
    let rows = |pool: &Value| {
        let row = |bake: &Value| json!([bake["image"], bake["isBase"], bake["savedBytes"].as_u64().unwrap() >> 10]);
        json!([pool["pool"], Vec::from_iter(pool["images"].as_array().unwrap().iter().map(row))])
    };
    let base = "mcr.microsoft.com/windows/nanoserver:10.0.20348.2322";
    assert_eq!(
        Value::from_iter(lists["pools"].as_array().unwrap().iter().map(rows)),
        json!([
            ["arm", [[images[2], false, 40], [runtime, true, 30]]],
            ["win22", [[base, true, 100 << 10], [images[1], false, 20], [images[0], false, 10]]],
        ])
    );
    sandbox.imgcompat(&line).succeeds().says(&["would download 100 MiB less", "the base of 2 workloads"]);
    assert!(upstream.bytes_sent.load(SeqCst) < 30 << 10);
}
