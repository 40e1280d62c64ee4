//! Who may read what through the mirror.

use serde_json::json;

use crate::logins::credentials::docker_config;
use crate::support::binary::{Mirror, Sandbox, files_in};
use crate::support::http::get;
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Gate, Registry};
use crate::support::{Random, assert_has, eventually};

const SECRET_A: &str = "password-of-a";
const SECRET_B: &str = "password-of-b";

struct Tenants {
    sandbox: Sandbox,
    upstream: Registry,
    image: Image,
}

impl Tenants {
    /// A owns `private/app`, B owns `other/app`, and `public/app` is anyone's.
    fn new(auth: Auth) -> Self {
        let (upstream, image) =
            (Registry::start(), Image::build(LTSC2019, &[Layer::opaque(Random(1).bytes(600_000))], json!({})));
        upstream.state().auth = auth;
        upstream.put("private/app:v1", &image);
        upstream.make_private("private/app", "a", SECRET_A);
        upstream.make_private("other/app", "b", SECRET_B);
        // A stranger's manifests that name the private layer and config, without holding them.
        for name in ["other/app:v1", "public/app:v1"] {
            upstream.put(name, &Image { blobs: Vec::new(), ..image.clone() });
        }
        Self { sandbox: Sandbox::new(), upstream, image }
    }

    fn layer(&self) -> &Layer {
        &self.image.blobs[1]
    }

    fn cached_paths(&self) -> [String; 3] {
        ["manifests/v1".into(), format!("manifests/{}", self.image.digest), format!("blobs/{}", self.layer().digest())]
            .map(|path| format!("private/app/{path}"))
    }

    fn pull_as_owner(&self, mirror: &Mirror) {
        for (path, expected) in
            self.cached_paths().iter().zip([&self.image.bytes, &self.image.bytes, &self.layer().bytes])
        {
            mirror.get(path).by_user("a", SECRET_A).send().assert_is(expected);
        }
    }

    fn assert_strangers_get(&self, mirror: &Mirror, refused: &[u16], not_found: &[u16]) {
        let listings = ["private/app/tags/list".into(), format!("private/app/referrers/{}", self.image.digest)];
        for path in self.cached_paths().iter().chain(&listings) {
            for request in [
                mirror.get(path),
                mirror.get(path).method("HEAD"),
                mirror.get(path).by_user("a", "wrong"),
                mirror.get(path).by_user("b", SECRET_B),
            ] {
                let status = request.status();
                assert!(refused.contains(&status), "{path}: {status}");
            }
        }
        for repository in ["public/app", "other/app"] {
            mirror.get(&format!("{repository}/manifests/v1")).by_user("b", SECRET_B).by_node("ltsc2019").send();
            let status =
                mirror.get(&format!("{repository}/blobs/{}", self.layer().digest())).by_user("b", SECRET_B).status();
            assert!(not_found.contains(&status), "{repository}: {status}");
        }
    }
}

fn a_private_image_never_leaks(auth: Auth) {
    let tenants = Tenants::new(auth);
    let (Tenants { sandbox, upstream, .. }, gate) = (&tenants, Gate::closed());
    let mirror = sandbox.mirror(upstream, &[]);

    upstream.script(Act::PauseAfter(300_000, gate.clone()).on("GET", &tenants.cached_paths()[2]));
    let mut in_flight = mirror.get(&tenants.cached_paths()[2]).by_user("a", SECRET_A).start();
    in_flight.read_to(1);
    upstream.always(Act::Normally);
    tenants.assert_strangers_get(&mirror, &[401], &[404]);
    gate.open();
    in_flight.finish().assert_is(&tenants.layer().bytes);

    tenants.pull_as_owner(&mirror);
    tenants.assert_strangers_get(&mirror, &[401], &[404]);
    let told = mirror.wait_for_log("\"status\":404") + &mirror.admin_page("/metrics") + &mirror.admin_page("/");
    drop(mirror);
    let stored = files_in(sandbox.path("cache"))
        .into_iter()
        .map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned());
    assert!(!stored.chain([told]).any(|text| text.contains(SECRET_A) || text.contains("issued-token")));

    sandbox.write("imgcompat.toml", "serve.private-grace = '1h'");
    let mirror = sandbox.mirror(upstream, &[]);
    tenants.assert_strangers_get(&mirror, &[401], &[404]);
    upstream.always(Act::with_header(503, "retry-after", "3600"));
    tenants.pull_as_owner(&mirror);
    tenants.assert_strangers_get(&mirror, &[401, 503], &[503]);
    // containerd needs the challenge, or it never shows the owner's password.
    assert_has(mirror.get("private/app/manifests/v1").send().header("www-authenticate"), &["Bearer realm="]);
}

#[test]
fn a_private_image_never_leaks_from_a_basic_upstream() {
    a_private_image_never_leaks(Auth::Basic);
}

#[test]
fn a_private_image_never_leaks_from_a_bearer_upstream() {
    a_private_image_never_leaks(Auth::Bearer);
}

#[test]
fn a_yes_is_remembered_briefly_and_a_no_outlasts_an_outage_and_a_restart() {
    let tenants = Tenants::new(Auth::Basic);
    let Tenants { sandbox, upstream, .. } = &tenants;
    let mirror = sandbox.mirror(upstream, &["--tag-ttl", "1h"]);
    tenants.pull_as_owner(&mirror);
    let asked = upstream.state().seen.len();
    tenants.pull_as_owner(&mirror);
    assert_eq!(upstream.state().seen.len(), asked);
    drop(mirror);

    sandbox.write("imgcompat.toml", "serve.private-grace = '1h'");
    upstream.make_private("private/app", "a", "changed");
    assert_eq!(sandbox.mirror(upstream, &[]).get("private/app/manifests/v1").by_user("a", SECRET_A).status(), 401);
    upstream.always(Act::with_header(503, "retry-after", "3600"));
    assert_eq!(sandbox.mirror(upstream, &[]).get(&tenants.cached_paths()[2]).by_user("a", SECRET_A).status(), 503);
}

#[test]
fn an_answer_that_is_being_repeated_goes_to_no_stranger_and_ends_with_its_grant() {
    let tenants = Tenants::new(Auth::Basic);
    let mirror = tenants.sandbox.mirror(&tenants.upstream, &["--tag-ttl", "1h"]);
    let tag = || mirror.get("private/app/manifests/v1");
    assert_eq!([(); 3].map(|()| tag().by_user("a", SECRET_A).status()), [200; 3]);
    assert_eq!([tag().status(), tag().by_user("a", "wrong").status()], [401, 401]);
    assert_eq!([(); 3].map(|()| tag().by_user("a", SECRET_A).status()), [200; 3]);

    tenants.upstream.make_private("private/app", "a", "changed");
    assert_eq!(mirror.get("private/app/manifests/other").by_user("a", SECRET_A).status(), 401);
    assert_eq!(tag().by_user("a", SECRET_A).status(), 401);
}

#[test]
fn an_outage_serves_nothing_private_and_a_repository_can_turn_private() {
    let tenants = Tenants::new(Auth::Basic);
    let Tenants { sandbox, upstream, .. } = &tenants;
    let mirror = sandbox.mirror(upstream, &[]);
    tenants.pull_as_owner(&mirror);
    assert_eq!(mirror.get("public/app/manifests/v1").status(), 200);
    upstream.make_private("public/app", "b", SECRET_B);
    assert_eq!(mirror.get("public/app/manifests/v1").status(), 401);

    upstream.always(Act::with_header(503, "retry-after", "3600"));
    assert_eq!(mirror.get("private/app/manifests/v1").by_user("a", SECRET_A).status(), 503);
    assert_eq!(mirror.get(&format!("public/app/manifests/{}", tenants.image.digest)).status(), 503);
}

#[test]
fn tokens_carry_the_callers_login_between_replicas_with_one_secret() {
    let tenants = Tenants::new(Auth::Bearer);
    let Tenants { sandbox, upstream, .. } = &tenants;
    let alone = sandbox.mirror(upstream, &["--cache-dir", "alone"]);
    sandbox.write("secret", "0123456789abcdef0123456789abcdef\n");
    sandbox.write("imgcompat.toml", "serve.secret-file = 'secret'");
    let (one, two) = (sandbox.mirror(upstream, &[]), sandbox.mirror(upstream, &["--cache-dir", "two"]));
    let realm = format!("{}/token", one.url());
    assert_has(one.get("").send().header("www-authenticate"), &[&realm]);

    let bearer =
        |request: crate::support::http::Request| format!("Bearer {}", request.send().json()["token"].as_str().unwrap());
    let form = format!("grant_type=password&username=a&password={SECRET_A}&scope=repository:private/app:pull");
    for token in [bearer(get(&realm).by_user("a", SECRET_A)), bearer(get(&realm).method("POST").body(form))] {
        assert_eq!(
            [&two, &alone]
                .map(|mirror| mirror.get("private/app/manifests/v1").header("authorization", &token).status()),
            [200, 401]
        );
    }
    let anonymous = bearer(get(&realm));
    assert_eq!(
        ["public", "private"]
            .map(|name| two.get(&format!("{name}/app/manifests/v1")).header("authorization", &anonymous).status()),
        [200, 401]
    );
    assert_eq!(get(&realm).by_user("a", "wrong").status(), 401);
}

#[test]
fn no_password_is_asked_for_in_the_clear_off_loopback() {
    let Tenants { sandbox, upstream, .. } = &Tenants::new(Auth::Basic);
    sandbox.write("imgcompat.toml", "serve.trusted-proxies = ['127.0.0.1']");
    let mirror = sandbox.mirror(upstream, &[]);
    let remote = |path: &str| mirror.get(path).header("x-forwarded-for", "192.0.2.7");
    let refused = remote("private/app/manifests/v1").send();
    assert_eq!((refused.status, refused.header("www-authenticate"), remote("").status()), (403, "", 200));
    assert_has(
        remote("private/app/manifests/v1").header("x-forwarded-proto", "https").send().header("www-authenticate"),
        &["https://"],
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_mirrors_own_login_is_lent_to_admitted_clients_on_listed_repositories_only() {
    let Tenants { sandbox, upstream, image } = &Tenants::new(Auth::Bearer);
    upstream.put("unlisted/app:v1", image);
    upstream.make_private("unlisted/app", "a", SECRET_A);
    sandbox.write("login.json", docker_config(upstream, "a", SECRET_A).to_string());
    sandbox.write("tokens", "# one a line\nnode-token\n");
    // The password is `node-password`.
    sandbox.write("htpasswd", "node:$2y$04$8wHYy/vpdIomuWqKryIGxuPkYuoistw228EPcG/28G1bUz0TfLUPm\n");
    let lending = format!(
        "[[serve.upstreams]]\nurl = '{}'\nown-identity = ['private/*']\nauth-file = 'login.json'\n",
        upstream.url()
    );
    sandbox.write("imgcompat.toml", &lending);
    sandbox.imgcompat(&["serve"]).exits(2).says(&["anyone who can connect"]);

    let clients = "[serve.clients]\nallow = ['127.0.0.2']\ntoken-file = 'tokens'\nhtpasswd = 'htpasswd'\n";
    sandbox.write("imgcompat.toml", format!("{clients}{lending}"));
    let mirror = sandbox.serve(&[]);
    let tag = || mirror.get("private/app/manifests/v1");
    for admitted in [
        tag().from("127.0.0.2"),
        tag().header("x-imgcompat-token", "node-token"),
        tag().by_user("any", "node-token"),
        tag().by_user("node", "node-password"),
    ] {
        assert_eq!(admitted.status(), 200);
    }
    for stranger in [
        tag(),
        tag().header("x-forwarded-for", "127.0.0.2"),
        tag().header("x-imgcompat-token", "guess"),
        tag().by_user("node", "guess"),
    ] {
        assert_eq!(stranger.status(), 401);
    }
    assert_eq!(mirror.get("unlisted/app/manifests/v1").by_user("node", "node-password").status(), 401);
    let own_logins = ["", &crate::support::registry::basic("a", SECRET_A)].map(str::to_owned);
    assert!(
        upstream
            .state()
            .seen
            .iter()
            .filter(|seen| seen.path.ends_with("/token"))
            .all(|seen| own_logins.contains(&seen.header("authorization").into()))
    );

    // Rotated files take effect without a restart.
    upstream.make_private("private/app", "a", "rotated");
    upstream.state().tokens.clear();
    sandbox.write("login.json", docker_config(upstream, "a", "rotated").to_string());
    sandbox.write("tokens", "another-token\n");
    eventually("the new token is taken", || tag().header("x-imgcompat-token", "another-token").status() == 200);
    assert_eq!(tag().header("x-imgcompat-token", "node-token").status(), 401);
}
