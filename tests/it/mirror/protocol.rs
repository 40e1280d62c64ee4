//! The pull side of the distribution spec, and which upstream a request means.

use serde_json::json;

use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::registry::{Act, Registry, Reply};
use crate::support::{Random, assert_has};

#[test]
fn head_get_and_ranges_work_cold_and_warm() {
    let (sandbox, image, layer) = (Sandbox::new(), Image::of(LTSC2019), Layer::opaque(Random(1).bytes(100_000)));
    let upstream = Registry::with(&image);
    let (mirror, path) = (sandbox.mirror(&upstream, &[]), upstream.put_blob("app", &layer));
    for _ in 0..2 {
        for (path, digest, length) in
            [("app/manifests/v1", &*image.digest, image.bytes.len()), (&path, layer.digest(), 100_000)]
        {
            let head = mirror.get(path).method("HEAD").send();
            assert_eq!(
                (head.status, head.digest(), head.header("content-length")),
                (200, digest, &*length.to_string())
            );
        }
        let part = mirror.get(&path).header("range", "bytes=5000-").send();
        assert_eq!((part.status, part.header("content-range")), (206, "bytes 5000-99999/100000"));
        part.assert_is(&layer.bytes[5000..]);
        mirror.get(&path).send().assert_is(&layer.bytes);
        let past = mirror.get(&path).header("range", "bytes=100000-").send();
        assert_eq!((past.status, past.header("content-range")), (416, "bytes */100000"));
    }
    assert_eq!(upstream.count("GET", &path), 1);
    mirror.get(&upstream.put_blob("app", &Layer::opaque(""))).send().assert_is(b"");
}

#[test]
fn errors_have_the_specs_codes() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let (mirror, absent) = (sandbox.mirror(&upstream, &[]), digest(b"absent"));
    for (method, path, status, code) in [
        ("GET", "app/manifests/absent", 404, "MANIFEST_UNKNOWN"),
        ("GET", &format!("app/blobs/{absent}"), 404, "BLOB_UNKNOWN"),
        ("GET", "absent/tags/list", 404, "NAME_UNKNOWN"),
        ("GET", "app/blobs/sha256:..%2F..%2Fsecret", 400, "DIGEST_INVALID"),
        ("GET", "App/manifests/v1", 400, "NAME_INVALID"),
        ("GET", "a%2F..%2Fb/manifests/v1", 400, "NAME_INVALID"),
        ("POST", "app/blobs/uploads/", 405, "UNSUPPORTED"),
        ("PUT", "app/manifests/v1", 405, "UNSUPPORTED"),
    ] {
        let answer = mirror.get(path).method(method).send();
        assert_eq!((answer.status, &answer.json()["errors"][0]["code"]), (status, &json!(code)), "{path}");
    }
    assert_eq!(["/healthz", "/readyz"].map(|path| get(mirror.url() + path).status()), [200, 200]);
}

#[test]
fn an_upstream_is_chosen_by_ns_or_prefix_and_no_other_host_is_contacted() {
    let (one, two) = (Image::of(LTSC2019), Image::of(LTSC2022));
    let (sandbox, first, second, stranger) =
        (Sandbox::new(), Registry::with(&one), Registry::with(&two), Registry::with(&one));
    let mirror = sandbox.mirror(&first, &["--upstream", &format!("two.test={}", second.url())]);
    mirror.get("app/manifests/v1").send().assert_is(&one.bytes);
    mirror.get(&format!("{}/app/manifests/v1", first.address)).send().assert_is(&one.bytes);
    mirror.get("two.test/app/manifests/v1").send().assert_is(&two.bytes);
    assert_eq!(mirror.get("app/manifests/v1?ns=two.test").send().header("oci-namespace"), "two.test");

    let asked = first.state().seen.len();
    assert_eq!(mirror.get(&format!("app/manifests/v1?ns={}", stranger.address)).status(), 404);
    assert_eq!(mirror.get(&format!("{}/app/manifests/v1", stranger.address)).status(), 400);
    assert_eq!((stranger.state().seen.len(), first.state().seen.len()), (0, asked));
}

#[test]
fn tag_lists_are_paged_whether_or_not_the_upstream_can() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    ["a", "b", "c", "d", "e"].iter().for_each(|tag| _ = upstream.put(&format!("app:{tag}"), &Image::of(LTSC2019)));
    let mirror = sandbox.serve(&["--upstream", &format!("up={}", upstream.url())]);
    let (mut next, mut pages) = ("/v2/app/tags/list?n=2&ns=up".to_owned(), Vec::new());
    while !next.is_empty() {
        let page = get(mirror.url() + &next).send();
        pages.push(page.json()["tags"].take());
        next = page.header("link").trim_start_matches('<').split('>').next().unwrap().to_owned();
    }
    assert_eq!(pages, [json!(["a", "b"]), json!(["c", "d"]), json!(["e"])]);

    let link = format!(r#"<{}/v2/app/tags/list?last=opaque%2Btoken>; rel="next""#, upstream.url());
    upstream.always(Act::Reply(Reply(200, vec![("link", link)], r#"{"tags": ["z"]}"#.into())));
    assert_eq!(
        mirror.get("up/app/tags/list").send().header("link"),
        r#"</v2/up/app/tags/list?last=opaque%2Btoken>; rel="next""#
    );
}

#[test]
fn an_upstreams_own_pages_are_followed_whole_whatever_their_order_and_size() {
    // Newest last, which is not their order as text.
    let tags = Vec::from_iter((0..250).map(|number| format!("build-{}", 1000 - number)));
    for count_in_link in [0, 10, 100] {
        let (sandbox, upstream, all) = (Sandbox::new(), Registry::start(), tags.clone());
        upstream.script(move |seen| {
            let start = all.iter().position(|tag| tag == seen.field("last")).map_or(0, |last| last + 1);
            let page = &all[start..all.len().min(start + 100)];
            let link = format!(r#"<{}?last={}&n={count_in_link}>; rel="next""#, seen.path, page[page.len() - 1]);
            let headers = if start + 100 < all.len() { vec![("link", link)] } else { Vec::new() };
            Act::Reply(Reply(200, headers, json!({"name": "app", "tags": page}).to_string().into()))
        });
        let mirror = sandbox.mirror(&upstream, &[]);
        let (mut next, mut listed) = ("/v2/app/tags/list".to_owned(), Vec::new());
        while !next.is_empty() {
            let page = get(mirror.url() + &next).send();
            listed.extend(page.json()["tags"].as_array().unwrap().clone());
            next = page.header("link").trim_start_matches('<').split('>').next().unwrap().to_owned();
        }
        assert_eq!(listed, tags, "n={count_in_link}");
    }
}

#[test]
fn referrers_come_from_the_api_or_from_the_fallback_tag() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let upstream = Registry::with(&image);
    let (mirror, path) = (sandbox.mirror(&upstream, &[]), format!("app/referrers/{}", image.digest));
    assert_eq!(mirror.get(&path).send().json()["manifests"], json!([]));

    let mut signature = Image::helm_chart();
    signature.entry["artifactType"] = "application/signature".into();
    let referrers = Image::index([signature]);
    upstream.put(&format!("app:{}", image.digest.replace(':', "-")), &referrers);
    mirror.get(&path).send().assert_is(&referrers.bytes);

    upstream.always(Act::Reply(Reply(200, Vec::new(), referrers.bytes.clone())));
    let filtered = mirror.get(&format!("{path}?artifactType=other")).send();
    assert_eq!((filtered.header("oci-filters-applied"), filtered.header("content-type")), ("artifactType", INDEX));
    assert_eq!(filtered.json()["manifests"], json!([]));
}

#[test]
fn a_registry_that_refuses_head_on_blobs_still_works() {
    let (sandbox, upstream, layer) = (Sandbox::new(), Registry::start(), Layer::opaque("content"));
    upstream.script(Act::status(401).on("HEAD", "/blobs/"));
    sandbox.mirror(&upstream, &[]).get(&upstream.put_blob("app", &layer)).send().assert_is(&layer.bytes);
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let (mut sandbox, index) = (Sandbox::new(), Image::five_variants());
    let upstream = Registry::with(&index);
    sandbox
        .write("etc/config.toml", format!("[serve]\nsteer = 'always'\nupstreams = [{{ url = '{}' }}]", upstream.url()));
    let is_steered = |sandbox: &Sandbox, flags: &[&str]| {
        sandbox
            .serve(&[&["--config", "etc/config.toml"], flags].concat())
            .get("app/manifests/v1")
            .by_node("linux")
            .send()
            .digest()
            != index.digest
    };
    assert!(is_steered(&sandbox, &[]));
    sandbox.set("IMGCOMPAT_STEER", "auto");
    assert!(!is_steered(&sandbox, &[]));
    assert!(is_steered(&sandbox, &["--steer", "always"]));
    let refused =
        sandbox.imgcompat(&["serve", "--upstream", "https://user:secret@127.0.0.1:1"]).exits(2).never_says("secret");
    assert_has(&refused.stderr, &["no user name or password"]);
}
