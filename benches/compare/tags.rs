//! Tags that the mirror has already served.

use std::time::Duration;

use crate::contenders::{Contender, NAMES};
use crate::load::requests_a_second;
use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};
use crate::{in_rounds, report};

const UPSTREAM_DELAY: Act = Act::Delay(Duration::from_millis(20));
/// A rate of requests moves by a third from one round to the next, more than the contenders differ.
const ROUNDS: usize = 21;
const REPOSITORIES: usize = 1000;

pub fn one() {
    let index = Image::five_variants();
    let upstream = Registry::with(&index);
    upstream.always(UPSTREAM_DELAY);
    let mirrors = [0, 1, 2].map(|place| Contender::start(place, &upstream));
    let url = |place: usize| mirrors[place].url("app/manifests/v1");
    get(url(0)).by_node("ltsc2019").by_containerd().send().assert_is(&index.children[2].bytes);
    let results = in_rounds(ROUNDS, 3, |place| [requests_a_second(&url(place), &[])]);
    report("Warm tag, steered, 32 connections, upstream 20 ms away: requests a second", &NAMES, &results, 0);
}

/// nginx neither checks the login nor steers, and docker-registry cannot pass a login on.
pub fn many_private() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let mirrors = [0, 1].map(|place| Contender::start(place, &upstream));
    for serial in 0..REPOSITORIES {
        let index = Image::index_of(&["linux/amd64", &format!("10.0.17763.{}", 2000 + serial), LTSC2022]);
        upstream.put(&format!("app{serial}:v1"), &index);
        upstream.make_private(&format!("app{serial}"), "node", "password");
        for (mirror, expected) in mirrors.iter().zip([&index.children[1], &index]) {
            let request = get(mirror.url(&format!("app{serial}/manifests/v1"))).by_user("node", "password");
            request.by_node("ltsc2019").by_containerd().send().assert_is(&expected.bytes);
        }
    }
    upstream.always(UPSTREAM_DELAY);

    let token = get(format!("{}/token?scope=any", mirrors[0].origin)).by_user("node", "password").send().json();
    let login = format!("Authorization: Bearer {}", token["token"].as_str().unwrap());
    let script = format!(
        "local requests, turn = {{}}, 0
        function init() for n = 0, {REPOSITORIES} - 1 do requests[n] = wrk.format(nil, '/v2/app' .. n .. '/manifests/v1') end end
        function request() turn = turn + 1; return requests[turn % {REPOSITORIES}] end"
    );
    let script = sandbox.write("tags.lua", script);
    let results =
        in_rounds(ROUNDS, 2, |place| [requests_a_second(&mirrors[place].origin, &["-H", &login, "-s", &script])]);
    report("1,000 warm private tags in turn, steered, 32 connections: requests a second", &NAMES, &results, 0);
}
