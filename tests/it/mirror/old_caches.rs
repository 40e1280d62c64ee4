//! What earlier releases have stored must keep opening, as it is or through a migration.

use crate::mirror::cache::{MIB, stocked};
use crate::support::binary::{Mirror, NOWHERE, Sandbox, files_in};
use crate::support::bucket::Bucket;
use crate::support::images::*;
use crate::support::tls::mirror_settings;

const LONG_GRACE: &str = "[serve]\npublic-grace = '100000d'\nprivate-grace = '100000d'\n";

fn fixture(name: &str) -> String {
    format!("{}/testdata/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn with_cache(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for path in files_in(fixture(name)) {
        let copy = format!("cache/{}", path.strip_prefix(fixture(name)).unwrap().display());
        sandbox.write(&copy, std::fs::read(&path).unwrap());
    }
    sandbox.write("imgcompat.toml", LONG_GRACE);
    sandbox
}

/// How many of the image's tag, manifest, config and layer come, with the upstream down.
fn parts_served(mirror: &Mirror, name: &str, image: &Image, as_owner: bool) -> usize {
    let (repository, tag) = name.split_once(':').unwrap();
    let manifests = [tag, &image.digest].map(|version| (format!("manifests/{version}"), &image.bytes));
    let blobs = image.blobs.iter().map(|blob| (format!("blobs/{}", blob.digest()), &blob.bytes));
    let is_served = |(path, content): &(String, &bytes::Bytes)| {
        let request = mirror.get(&format!("{repository}/{path}"));
        if as_owner { request.by_user("owner", "password") } else { request }.send().body == **content
    };
    manifests.into_iter().chain(blobs).filter(is_served).count()
}

#[test]
fn the_first_releases_cache_opens_whole() {
    let (sandbox, image) = (with_cache("cache-v1"), Image::of(LTSC2019));
    let mirror = sandbox.serve(&["--upstream", NOWHERE]);
    assert_eq!(parts_served(&mirror, "public:v1", &image, false), 4);
    mirror.get("private/manifests/v1").by_user("owner", "password").send().assert_is(&image.bytes);
    assert_eq!(mirror.get("private/manifests/v1").status(), 401);
}

#[test]
fn the_second_releases_cache_opens_whole_and_makes_public_only_what_was() {
    let (sandbox, old, new) = (with_cache("cache-v1-0.2.0"), Image::of(LTSC2019), Image::of(LTSC2022));
    for _ in ["migrated", "opened again"] {
        let mirror = sandbox.serve(&["--upstream", NOWHERE]);
        assert_eq!(mirror.metric("cache_objects"), 6);
        // `closed` turned private between its two tags.
        for (name, image, public_parts) in
            [("public:v1", &old, 4), ("private:v1", &old, 0), ("closed:v1", &old, 4), ("closed:v2", &new, 0)]
        {
            assert_eq!(
                [false, true].map(|as_owner| parts_served(&mirror, name, image, as_owner)),
                [public_parts, 4],
                "{name}"
            );
        }
    }
}

#[test]
fn what_an_earlier_release_may_have_read_with_its_client_certificate_is_not_public() {
    let sandbox = with_cache("cache-v1-0.2.0");
    mirror_settings(&sandbox);
    sandbox.write("imgcompat.toml", format!("{LONG_GRACE}[registries.'127.0.0.1:1']\nclient-cert = 'mirror.pem'"));
    assert_eq!(parts_served(&sandbox.serve(&["--upstream", NOWHERE]), "public:v1", &Image::of(LTSC2019), false), 0);
}

#[test]
fn the_second_releases_bucket_is_read_by_its_checksums() {
    let (mut sandbox, upstream, layer, path) = stocked(2 * MIB + 1);
    let bucket = Bucket::start(&mut sandbox);
    bucket.put(&layer, layer.bytes.clone());
    bucket.put_checksums(&layer, std::fs::read(fixture("cache-v1-0.2.0/bucket-checksums.json")).unwrap().into());
    let mut mirror = sandbox.mirror(&upstream, &[]);
    mirror.get(&path).send().assert_is(&layer.bytes);
    assert_eq!((upstream.count("GET", &path), mirror.metric(r#"fills_total{outcome="bucket"}"#)), (0, 1));
    // A mirror that stops finishes its uploads, and would have made checksums if these were of no use.
    if cfg!(unix) {
        mirror.daemon.terminate();
        mirror.daemon.wait();
    }
    assert_eq!(bucket.server.count("PUT", ""), 0);
}
