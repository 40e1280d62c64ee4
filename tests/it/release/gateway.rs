use serde_json::json;

use super::{complaint, push};
use crate::support::attachments::tag_for;
use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Registry};

#[test]
fn a_push_that_the_gateway_refuses_exits_1_with_its_reason() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let gateway = sandbox.mirror(&upstream, &["--gate-host", "ltsc2022"]);
    let source = sandbox.layout("v1", &Image::of(LTSC2019));
    let flags = ["--format", "json", "--report", "junit=report.xml"];
    let run = push(&sandbox, &source, &format!("{}/web:v1", gateway.address), &flags).exits(1);
    let run = run.says(&["does not run on Windows Server 2022", "image-older-than-host"]).never_says("docker login");
    assert_eq!(run.json()["pushed"]["outcome"], "refused");
    assert!(sandbox.read("report.xml").contains(r#"failures="1""#));
    assert_eq!(upstream.digest_of("web", "v1"), None);
}

#[test]
fn the_upstreams_codes_and_reasons_reach_the_pusher() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2022));
    let upstream = Registry::with(&image);
    let gateway = sandbox.mirror(&upstream, &["--gate-host", "ltsc2022"]);
    for (status, code, reason) in [
        (400, "TAG_INVALID", "the tag is immutable"),
        (403, "DENIED", "over the quota"),
        (404, "NAME_UNKNOWN", "create it first"),
    ] {
        upstream.script(complaint(status, code, reason).on("PUT", "/manifests/"));
        let answer = gateway
            .get("app/manifests/v2")
            .method("PUT")
            .header("content-type", MANIFEST)
            .body(image.bytes.to_vec())
            .send();
        assert_eq!((answer.status, &answer.json()["errors"][0]["code"]), (status, &json!(code)));
        assert!(answer.text().contains(reason), "{}", answer.text());
    }

    // A client tells by the code whether the repository is missing, or only the API.
    let referrers = || gateway.get(&format!("app/referrers/{}", image.digest)).send();
    upstream.script(Act::with_header(404, "content-type", "text/plain").on("GET", "/referrers/"));
    assert_eq!((referrers().status, &referrers().json()["errors"][0]["code"]), (404, &json!("UNSUPPORTED")));
    upstream.script(complaint(404, "NAME_UNKNOWN", "no such repository").on("GET", "/referrers/"));
    assert_eq!(referrers().json()["errors"][0]["code"], "NAME_UNKNOWN");
}

#[test]
fn a_tag_that_spells_a_manifests_own_digest_is_as_a_push_by_digest() {
    let (sandbox, linux) = (Sandbox::new(), Image::of("linux/amd64"));
    let gateway = sandbox.mirror(&Registry::with(&linux), &["--gate-host", "ltsc2022"]);
    let put = |named_after: &Image| {
        let request = gateway.get(&format!("app/manifests/{}", tag_for(named_after, ""))).method("PUT");
        request.header("content-type", MANIFEST).body(linux.bytes.to_vec()).status()
    };
    assert_eq!((put(&linux), put(&Image::of(LTSC2022))), (201, 403));
}

const TAG: &str = "app/manifests/v1";

#[test]
fn only_a_node_that_pulls_is_answered_from_memory() {
    let (old, new) = (Image::of(LTSC2022), Image::index_of(&[LTSC2022]));
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&old));
    let gateway = sandbox.mirror(&upstream, &["--gate-host", "ltsc2022", "--tag-ttl", "1h"]);
    let paths =
        [TAG.to_owned(), format!("app/manifests/{}", old.digest), format!("app/blobs/{}", old.blobs[0].digest())];
    assert_eq!(paths.each_ref().map(|path| gateway.get(path).status()), [200; 3]);

    // A pusher that is told that all is there exits with 0.
    for (act, status) in [(Act::status(502), 503), (Act::status(429), 429)] {
        upstream.always(act);
        assert_eq!(paths.each_ref().map(|path| gateway.get(path).method("HEAD").status()), [status; 3]);
        assert_eq!(gateway.get(TAG).by_containerd().status(), status);
        gateway.get(TAG).by_containerd().by_node("ltsc2022").send().assert_is(&old.bytes);
    }

    // `crane tag` writes what it has read.
    upstream.always(Act::Normally);
    upstream.put("app:v1", &new);
    gateway.get(TAG).send().assert_is(&new.bytes);
}

#[test]
fn a_write_whose_outcome_is_unknown_forgets_the_tag() {
    let (old, new) = (Image::of(LTSC2022), Image::index_of(&[LTSC2022]));
    for outage_follows in [false, true] {
        let (sandbox, upstream) = (Sandbox::new(), Registry::with(&old));
        let gateway = sandbox.mirror(&upstream, &["--gate-host", "ltsc2022", "--tag-ttl", "1h"]);
        let pull = || gateway.get(TAG).by_containerd().by_node("ltsc2022").send();
        pull().assert_is(&old.bytes);
        upstream.script(Act::Normally.edited(|reply| reply.0 = 504).on("PUT", TAG));
        assert_eq!(gateway.get(TAG).method("PUT").header("content-type", INDEX).body(new.bytes.to_vec()).status(), 503);
        if outage_follows {
            upstream.always(Act::status(502));
            assert_eq!(pull().status, 503);
        } else {
            pull().assert_is(&new.bytes);
        }
    }
}

#[test]
fn an_upload_goes_on_when_the_upstream_drops_its_tokens_or_another_replica_takes_over() {
    let (sandbox, upstream, layer) = (Sandbox::new(), Registry::start(), Layer::opaque("content"));
    upstream.state().auth = Auth::Bearer;
    upstream.make_private("app", "owner", "password");
    // Only writes are challenged.
    upstream.script(|seen| if seen.path == "/v2/" { Act::json(json!({})) } else { Act::Normally });
    sandbox.write("secret", "0123456789abcdef0123456789abcdef");
    sandbox.write("imgcompat.toml", "serve.secret-file = 'secret'");
    let [first, second] =
        ["one", "two"].map(|cache| sandbox.mirror(&upstream, &["--gate-host", "ltsc2022", "--cache-dir", cache]));
    let token = get(first.url() + "/token?scope=any").by_user("owner", "password").send().json()["token"].take();
    let login = format!("Bearer {}", token.as_str().unwrap());

    for replica in [&first, &second] {
        let begun = first.get("app/blobs/uploads/").method("POST").header("authorization", &login).send();
        upstream.state().tokens.clear();
        let url = format!("{}{}?digest={}", replica.url(), begun.header("location"), layer.digest());
        assert_eq!(get(url).method("PUT").header("authorization", &login).body(layer.bytes.to_vec()).status(), 201);
    }
}
