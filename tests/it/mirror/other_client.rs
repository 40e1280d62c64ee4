//! The oci-client crate, which shares no code with ours, as a client of the mirror and the gateway.

use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::manifest::{OciImageIndex, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};

use crate::support::binary::{Mirror, Sandbox};
use crate::support::images::*;
use crate::support::registry::{Auth, Registry};
use crate::support::{RUNTIME, assert_has};

const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

fn client(user_agent: &'static str) -> Client {
    let config = ClientConfig {
        protocol: ClientProtocol::Http,
        user_agent,
        platform_resolver: Some(Box::new(oci_client::client::linux_amd64_resolver)),
        ..ClientConfig::default()
    };
    Client::try_from(config).unwrap()
}

fn at(mirror: &Mirror, name: &str) -> Reference {
    format!("{}/{name}", mirror.address).parse().unwrap()
}

fn login(password: &str) -> RegistryAuth {
    RegistryAuth::Basic("owner".into(), password.into())
}

#[test]
fn it_pulls_through_the_mirror_cold_and_warm_and_only_with_the_right_password() {
    for auth in [Auth::Basic, Auth::Bearer] {
        let (sandbox, index) = (Sandbox::new(), Image::five_variants());
        let upstream = Registry::with(&index);
        upstream.state().auth = auth;
        upstream.make_private("app", "owner", "right");
        let mirror = sandbox.mirror(&upstream, &[]);
        let pull = |auth| RUNTIME.block_on(client("test").pull(&at(&mirror, "app:v1"), &auth, vec![LAYER]));

        let linux = &index.children[0];
        for _ in ["cold", "warm"] {
            let pulled = pull(login("right")).unwrap();
            assert_eq!(pulled.digest.as_ref(), Some(&linux.digest));
            assert_eq!([&pulled.config.data, &pulled.layers[0].data], [&linux.blobs[0].bytes, &linux.blobs[1].bytes]);
            mirror.wait_for_fills();
        }
        assert_eq!(upstream.count("GET", linux.blobs[1].digest()), 1);
        for stranger in [login("wrong"), RegistryAuth::Anonymous] {
            let refusal = pull(stranger).err().unwrap().to_string().to_lowercase();
            assert!(refusal.contains("authorized") || refusal.contains("authentication"), "{refusal}");
        }
    }
}

#[test]
fn on_a_known_node_it_is_steered_like_any_runtime() {
    let (sandbox, index) = (Sandbox::new(), Image::five_variants());
    let upstream = Registry::with(&index);
    let mut node = crate::support::kubernetes::node("win19", LTSC2019);
    node["status"]["addresses"] = serde_json::json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    let mirror =
        sandbox.mirror(&upstream, &["--steer", "always", "--nodes", &sandbox.write("nodes.json", node.to_string())]);

    let (client, name) = (client("containerd/v1.7.27"), at(&mirror, "app:v1"));
    let pulled = RUNTIME.block_on(client.pull(&name, &RegistryAuth::Anonymous, vec![LAYER])).unwrap();
    assert_eq!(pulled.layers[0].data, index.children[2].blobs[1].bytes);
}

/// Pushes a single image as `name`.
fn push(client: &Client, name: &Reference, image: &Image) -> Result<(), String> {
    let config = Config::oci_v1(image.blobs[0].bytes.clone(), None);
    let layers = [ImageLayer::new(image.blobs[1].bytes.clone(), LAYER.into(), None)];
    let manifest = serde_json::from_slice(&image.bytes).unwrap();
    let pushed = RUNTIME.block_on(client.push(name, &layers, config, &login("right"), Some(manifest)));
    pushed.map(drop).map_err(|error| error.to_string())
}

#[test]
fn it_pushes_through_the_gateway_what_runs_and_hears_why_not_of_the_rest() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    upstream.make_private("app", "owner", "right");
    sandbox.write("imgcompat.toml", "serve.gate-exempt = ['part-*']");
    let gateway = sandbox.mirror(&upstream, &["--gate-host", "ltsc2019"]);
    let client = client("test");
    let tags = || -> Vec<String> {
        upstream.state().manifests["app"].keys().filter(|name| !name.contains(':')).cloned().collect()
    };

    let (good, bad) = (Image::of(LTSC2019), Image::of(LTSC2022));
    push(&client, &at(&gateway, "app:good"), &good).unwrap();
    let stored = upstream.state().blobs[&("app".into(), good.blobs[1].digest().into())].clone();
    assert_eq!(stored, good.blobs[1].bytes);
    assert_has(&push(&client, &at(&gateway, "app:bad"), &bad).unwrap_err(), &["image-newer-than-host"]);
    assert_eq!(tags(), ["good"]);

    // An index is judged by its children, which are in the registry by then.
    push(&client, &at(&gateway, "app:part-2022"), &bad).unwrap();
    let entry = |tag: &str, platform_name: &str| {
        let (_, digest, bytes) = upstream.state().manifests["app"][tag].clone();
        serde_json::json!({"mediaType": MANIFEST, "digest": digest, "size": bytes.len(), "platform": platform(platform_name)})
    };
    let push_index = |name: &str, entries: &[serde_json::Value]| {
        let json = serde_json::json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries});
        let index: OciImageIndex = serde_json::from_value(json).unwrap();
        RUNTIME.block_on(client.push_manifest_list(&at(&gateway, name), &login("right"), index))
    };
    let entries = [entry("part-2022", LTSC2022), entry("good", LTSC2019)];
    assert_has(&push_index("app:only-2022", &entries[..1]).unwrap_err().to_string(), &["image-newer-than-host"]);
    push_index("app:both", &entries).unwrap();
    assert_eq!(tags(), ["both", "good", "part-2022"]);

    let (pulled, _) = RUNTIME.block_on(client.pull_manifest(&at(&gateway, "app:both"), &login("right"))).unwrap();
    assert!(matches!(pulled, OciManifest::ImageIndex(index) if index.manifests.len() == 2));
}
