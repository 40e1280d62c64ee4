//! Tags that the mirror has already served.

use std::io::{Read, Write};
use std::time::Duration;

use crate::contenders::{Contender, NAMES};
use crate::load::requests_a_second;
use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};
use crate::wire::{Connection, TlsConnector};
use crate::{in_parallel, in_rounds, in_turns, report, seconds};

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
    get(url(0)).by_node("ltsc2019").by_containerd().send().assert_is(&index.bytes);
    let results = in_rounds(ROUNDS, 3, |place| [requests_a_second(&url(place), &[])]);
    report(
        "Warm tag, judged for the node, 32 connections, upstream 20 ms away: requests a second",
        &NAMES,
        &results,
        0,
    );
}

/// With the default settings, beside the same request to the upstream.
pub fn confirmed() {
    const REQUESTS: usize = 50;
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::five_variants()));
    upstream.always(UPSTREAM_DELAY);
    let mirror = sandbox.mirror(&upstream, &[]);
    let addresses = [&mirror.address, &upstream.address];
    let mut connections = addresses.map(|address| Connection::new(std::net::TcpStream::connect(address).unwrap()));
    assert_eq!(ask_for_tag(&mut connections[0], ""), 200);
    let costs = |title: &str, requests: f64| {
        let [heads, gets] = ["HEAD", "GET"].map(|method| upstream.count(method, "") as f64 / requests);
        println!("  {title}: {heads:.3} HEADs and {gets:.3} GETs upstream");
    };

    let mut ask = |place: usize| (0..REQUESTS).for_each(|_| assert_eq!(ask_for_tag(&mut connections[place], ""), 200));
    let results = in_turns(2, |place| [seconds(|| ask(place)) * 1000.0 / REQUESTS as f64]);
    report("Cached tag by default, upstream 20 ms away: milliseconds", &["imgcompat", "direct"], &results, 0);
    upstream.state().seen.clear();
    ask(0);
    costs("each request of one client", REQUESTS as f64);

    upstream.state().seen.clear();
    in_parallel(100, |_| {
        let mut connection = Connection::new(std::net::TcpStream::connect(&mirror.address).unwrap());
        (0..REQUESTS).for_each(|_| assert_eq!(ask_for_tag(&mut connection, ""), 200));
    });
    costs("each request of 100 clients", 100.0 * REQUESTS as f64);
}

/// nginx neither checks the login nor steers, and docker-registry cannot pass a login on.
pub fn many_private() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let mirrors = [0, 1].map(|place| Contender::start(place, &upstream));
    for serial in 0..REPOSITORIES {
        let index = Image::index_of(&["linux/amd64", &format!("10.0.17763.{}", 2000 + serial), LTSC2022]);
        upstream.put(&format!("app{serial}:v1"), &index);
        upstream.make_private(&format!("app{serial}"), "node", "password");
        for mirror in &mirrors {
            let request = get(mirror.url(&format!("app{serial}/manifests/v1"))).by_user("node", "password");
            request.by_node("ltsc2019").by_containerd().send().assert_is(&index.bytes);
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
    report(
        "1,000 warm private tags in turn, judged for the node, 32 connections: requests a second",
        &NAMES,
        &results,
        0,
    );
}

/// A node keeps no connection and no TLS session between pulls. nginx answers at once, since it checks no login.
pub fn private_on_new_connections() {
    let index = Image::five_variants();
    let upstream = Registry::with(&index);
    upstream.make_private("app", "node", "password");
    let mirrors = [0, 1].map(|place| Contender::start_with_tls(place, &upstream));
    let connectors = mirrors.each_ref().map(|mirror| TlsConnector::trusting(&mirror.authority()));
    let connect = |place: usize| connectors[place].connect(mirrors[place].address());
    let password = "Authorization: Basic bm9kZTpwYXNzd29yZA==\r\n";
    for place in [0, 1] {
        assert_eq!(ask_for_tag(&mut connect(place), password), 200);
    }
    upstream.always(UPSTREAM_DELAY);

    let with_login = |place| assert_eq!(ask_for_tag(&mut connect(place), password), 200);
    let after_challenge = |place| {
        let mut connection = connect(place);
        if ask_for_tag(&mut connection, "") != 200 {
            let authorization = log_in(&mut connection);
            assert_eq!(ask_for_tag(&mut connection, &authorization), 200);
        }
    };
    let results = in_rounds(11, 2, |place| [rate_of(|| with_login(place)), rate_of(|| after_challenge(place))]);
    report("Warm private tag, a new TLS connection each time: tags a second", &NAMES, &results, 0);
    report("The same, with imgcompat's challenge and token before the tag", &NAMES, &results, 1);
}

fn ask_for_tag(connection: &mut Connection<impl Read + Write>, authorization: &str) -> u16 {
    let node = format!("X-Imgcompat-Host: ltsc2019\r\nUser-Agent: containerd/v1.7.27\r\nAccept: {INDEX}\r\n");
    connection.send("HEAD /v2/app/manifests/v1", &format!("{node}{authorization}"), "").status
}

/// Returns the header line for later requests.
fn log_in(connection: &mut Connection<impl Read + Write>) -> String {
    let form = "grant_type=password&username=node&password=password&scope=repository:app:pull";
    let head = connection.send("POST /token", "Content-Type: application/x-www-form-urlencoded\r\n", form);
    let mut body = vec![0; head.length];
    connection.read_exact(&mut body);
    let answer: serde_json::Value = serde_json::from_slice(&body).unwrap();
    format!("Authorization: Bearer {}\r\n", answer["token"].as_str().unwrap())
}

/// How often eight clients get `work` done in a second.
fn rate_of(work: impl Fn() + Sync) -> f64 {
    const CLIENTS: usize = 8;
    const TIMES: usize = 300;
    let elapsed = seconds(|| in_parallel(CLIENTS, |_| (0..TIMES).for_each(|_| work())));
    (CLIENTS * TIMES) as f64 / elapsed
}
