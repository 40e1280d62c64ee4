//! `warm` fetches what the node then pulls, whatever the mirror's settings.

use crate::support::binary::Sandbox;
use crate::support::images::*;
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
