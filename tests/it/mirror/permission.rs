//! Nobody reads through the mirror what the upstream would refuse them at that moment.

use std::time::Duration;

use crate::support::binary::{Mirror, Sandbox};
use crate::support::http::{Request, get};
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Registry};
use crate::support::tls::TlsFront;
use crate::support::{assert_has, eventually};

const TAG: &str = "app/manifests/v1";
const WITH_GRACE: &str = "serve.private-grace = '1h'";

/// The statuses of the image's tag, manifest and layer.
fn pull(mirror: &Mirror, tag: &str, image: &Image, caller: fn(Request) -> Request) -> [u16; 3] {
    [format!("manifests/{tag}"), format!("manifests/{}", image.digest), format!("blobs/{}", image.blobs[1].digest())]
        .map(|path| caller(mirror.get(&format!("app/{path}"))).status())
}

fn anonymous(request: Request) -> Request {
    request
}

fn owner(request: Request) -> Request {
    request.by_user("owner", "password")
}

fn with_status_in_place_of(old: u16, new: u16) -> Act {
    Act::Normally.edited(move |reply| reply.0 = if reply.0 == old { new } else { reply.0 })
}

#[test]
fn what_was_never_public_is_not_served_to_anyone_in_any_weather() {
    let (public, private) = (Image::of(LTSC2019), Image::of(LTSC2022));
    for settings in ["", "serve.tag-ttl = '1h'\nserve.private-grace = '1h'"] {
        for weather in [Act::status(429), Act::status(503), Act::Delay(Duration::from_millis(2200))] {
            let (sandbox, upstream) = (Sandbox::new(), Registry::with(&public));
            sandbox.write("imgcompat.toml", settings);
            let mirror = sandbox.mirror(&upstream, &[]);
            assert_eq!(pull(&mirror, "v1", &public, anonymous), [200; 3]);
            upstream.make_private("app", "owner", "password");
            upstream.put("app:v2", &private);
            assert_eq!(pull(&mirror, "v2", &private, owner), [200; 3]);

            upstream.always(weather);
            let statuses = pull(&mirror, "v2", &private, anonymous);
            assert!(statuses.iter().all(|status| *status >= 400), "{statuses:?}");
        }
    }
}

#[test]
fn a_revoked_password_reads_nothing_however_slow_the_upstream_or_lasting_its_tokens() {
    for auth in [Auth::Basic, Auth::Bearer] {
        let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
        let upstream = Registry::with(&image);
        upstream.state().auth = auth;
        upstream.make_private("app", "owner", "password");
        sandbox.write("imgcompat.toml", WITH_GRACE);
        let mirror = sandbox.mirror(&upstream, &[]);
        assert_eq!(pull(&mirror, "v1", &image, owner), [200; 3]);

        upstream.make_private("app", "owner", "changed");
        let layer = || owner(mirror.get(&format!("app/blobs/{}", image.blobs[1].digest()))).status();
        upstream.script(|seen| {
            if seen.header("authorization").starts_with("Basic") {
                Act::Delay(Duration::from_millis(2200))
            } else {
                Act::Normally
            }
        });
        assert_eq!(layer(), 401);
        upstream.always(Act::Normally);
        assert_eq!(pull(&mirror, "v1", &image, owner), [401; 3]);
    }
}

#[test]
fn an_anonymous_token_from_before_a_repository_was_closed_opens_it_for_nobody_new() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let upstream = Registry::with(&image);
    upstream.state().auth = Auth::Bearer;
    let mirror = sandbox.mirror(&upstream, &[]);
    assert_eq!(pull(&mirror, "v1", &image, anonymous), [200; 3]);
    upstream.make_private("app", "owner", "password");
    // A signed token keeps the rights that it was issued with.
    upstream.state().tokens.values_mut().for_each(|user| *user = "owner".into());
    assert_eq!(pull(&mirror, "v1", &image, anonymous), [401; 3]);
}

#[test]
fn private_grace_ends_with_a_rejection_anywhere_and_does_not_cover_throttling() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let upstream = Registry::with(&image);
    upstream.make_private("app", "owner", "password");
    sandbox.write("imgcompat.toml", WITH_GRACE);
    let mirror = sandbox.mirror(&upstream, &[]);
    pull(&mirror, "v1", &image, owner);
    for (status, expected) in [(429, 429), (502, 200)] {
        upstream.always(Act::status(status));
        assert_eq!(pull(&mirror, "v1", &image, owner), [expected; 3]);
    }

    upstream.always(Act::Normally);
    upstream.make_private("other", "owner", "changed");
    assert_eq!(owner(mirror.get("other/manifests/v1")).status(), 401);
    drop(mirror);
    upstream.always(Act::status(502));
    assert_eq!(pull(&sandbox.mirror(&upstream, &[]), "v1", &image, owner), [503; 3]);
}

#[test]
fn each_refusal_stands_for_its_object_whatever_is_pulled_next() {
    let images = [LTSC2019, LTSC2022, LTSC2025].map(Image::of);
    for status in [403, 404, 412] {
        let (sandbox, upstream) = (Sandbox::new(), Registry::start());
        upstream.make_private("app", "owner", "password");
        sandbox.write("imgcompat.toml", WITH_GRACE);
        let mirror = sandbox.mirror(&upstream, &[]);
        let pull_number = |number: usize| pull(&mirror, &format!("v{number}"), &images[number], owner);
        for (number, image) in images.iter().enumerate() {
            upstream.put(&format!("app:v{number}"), image);
            assert_eq!(pull_number(number), [200; 3]);
        }

        upstream.always(Act::status(status));
        assert_eq!([0, 1].map(pull_number), [[status; 3]; 2]);
        upstream.always(Act::Normally);
        assert_eq!(pull_number(2), [200; 3]);
        upstream.always(Act::with_header(503, "retry-after", "60"));
        assert_eq!([0, 1, 2].map(pull_number), [[503; 3], [503; 3], [200; 3]], "after {status}");
    }
}

#[test]
fn a_refusal_of_one_public_object_leaves_the_others_for_an_outage() {
    for status in [401, 403, 404] {
        let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
        let upstream = Registry::with(&image);
        upstream.always(with_status_in_place_of(404, status));
        let mirror = sandbox.mirror(&upstream, &[]);
        pull(&mirror, "v1", &image, anonymous);
        assert_eq!(mirror.get("app/manifests/sha256-abc.sig").status(), status);
        upstream.always(Act::status(502));
        assert_eq!(pull(&mirror, "v1", &image, anonymous), [200; 3], "after {status}");
    }
}

#[test]
fn a_caller_is_challenged_where_the_upstream_would_refuse_only_after_a_challenge() {
    for status in [403, 404] {
        let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
        let upstream = Registry::with(&image);
        upstream.state().auth = Auth::Bearer;
        upstream.make_private("app", "owner", "password");
        upstream.script(move |seen| match seen.header("authorization") {
            "" => Act::Normally,
            _ => with_status_in_place_of(401, status),
        });
        let gateway = sandbox.mirror(&upstream, &["--gate-host", "ltsc2019"]);
        for request in [
            gateway.get(TAG),
            gateway.get(TAG).method("HEAD").by_containerd(),
            gateway.get("app/blobs/uploads/").method("POST"),
        ] {
            assert_has(request.clone().send().header("www-authenticate"), &["Bearer realm="]);
            assert_eq!(request.clone().header("authorization", "Bearer anonymous").status(), status);
            assert!(owner(request).status() < 300);
        }
    }
}

#[test]
fn a_wrong_password_is_tried_once_and_the_client_is_not_invited_to_try_again() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let upstream = Registry::with(&image);
    upstream.state().auth = Auth::Bearer;
    upstream.make_private("app", "owner", "password");
    let mirror = sandbox.mirror(&upstream, &[]);
    let token = get(mirror.url() + "/token?scope=any").by_user("owner", "wrong").send().json()["token"].take();
    for _ in ["cold", "cached"] {
        upstream.state().seen.clear();
        let answer = mirror.get(TAG).header("authorization", &format!("Bearer {}", token.as_str().unwrap())).send();
        assert_eq!((answer.status, answer.header("www-authenticate")), (401, ""));
        let tries =
            upstream.state().seen.iter().filter(|seen| seen.header("authorization").starts_with("Basic")).count();
        assert_eq!(tries, 1);
        assert_eq!(owner(mirror.get(TAG)).status(), 200);
    }
}

#[test]
fn the_mirrors_client_certificate_is_lent_only_by_own_identity_and_never_for_a_push() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    let upstream = Registry::with(&image);
    upstream.put("unlisted:v1", &image);
    let front = TlsFront::for_certificate_holders(&upstream.address, "127.0.0.1");
    sandbox.write("ca.pem", &front.authority);
    sandbox.write("client.pem", &front.identity);
    let start = |own_identity: &str| {
        let registry = format!("[registries.'{}']\nca-file = 'ca.pem'\nclient-cert = 'client.pem'", front.address);
        let listed = format!("[[serve.upstreams]]\nurl = 'https://{}'\nown-identity = [{own_identity}]", front.address);
        sandbox.write("imgcompat.toml", format!("serve.clients.allow = ['127.0.0.1']\n{listed}\n{registry}"));
        sandbox.serve(&["--gate-host", "ltsc2019"])
    };

    let lending = start("'app'");
    assert_eq!(pull(&lending, "v1", &image, anonymous), [200; 3]);
    assert_eq!(lending.get("unlisted/manifests/v1").status(), 503);
    let push =
        lending.get("app/manifests/v2").method("PUT").header("content-type", MANIFEST).body(image.bytes.to_vec());
    assert_eq!([push.status(), lending.get("app/blobs/uploads/").method("POST").status()], [503; 2]);
    assert_eq!(upstream.count("PUT", "") + upstream.count("POST", ""), 0);
    drop(lending);

    let keeping = start("");
    assert_eq!(pull(&keeping, "v1", &image, anonymous), [503; 3]);
    keeping.wait_for_log("own-identity lends it to nobody");
}

#[test]
fn a_login_file_that_is_missing_or_has_a_bad_line_keeps_no_withdrawn_login_alive() {
    // The password is `node-password`.
    const HASH: &str = "$2y$04$8wHYy/vpdIomuWqKryIGxuPkYuoistw228EPcG/28G1bUz0TfLUPm";
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of(LTSC2019)));
    let tokens = sandbox.write("tokens", "node-token\n");
    sandbox.write("htpasswd", format!("kept:{HASH}\nwithdrawn:{HASH}\n"));
    sandbox.write("imgcompat.toml", "[serve.clients]\ntoken-file = 'tokens'\nhtpasswd = 'htpasswd'");
    let mirror = sandbox.mirror(&upstream, &[]);
    let logins = [("any", "node-token"), ("withdrawn", "node-password"), ("kept", "node-password")];
    let statuses = || logins.map(|(user, password)| mirror.get(TAG).by_user(user, password).status());
    assert_eq!(statuses(), [200; 3]);

    std::fs::remove_file(tokens).unwrap();
    sandbox.write("htpasswd", format!("kept:{HASH}\nother:$apr1$not-bcrypt\n"));
    eventually("both are withdrawn", || statuses() == [401, 401, 200]);
    assert_has(&mirror.admin_page("/"), &["cannot log in", "tokens", "BCRYPT-HASH"]);

    sandbox.write("tokens", "node-token\n");
    eventually("the token is back", || statuses() == [200, 401, 200]);
}
