//! Every kind of fault at once, from a seed. `IMGCOMPAT_TEST_SEED` tries another.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};

use serde_json::json;

use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::registry::{Act, Gate, Registry};
use crate::support::{Random, eventually};

const PULLS: usize = 1200;
const CLIENTS: u64 = 12;
const PULLS_BETWEEN_KILLS: usize = 100;

/// Whether all of the image came. A response that came whole must be right.
fn pull(mirror_url: &str, place: usize, image: &Image) -> bool {
    let manifest = (format!("manifests/v{place}"), &image.bytes);
    let blobs = image.blobs.iter().map(|blob| (format!("blobs/{}", blob.digest()), &blob.bytes));
    [manifest].into_iter().chain(blobs).all(|(path, expected)| {
        let Ok(answer) = get(format!("{mirror_url}/v2/app/{path}")).by_node("ltsc2022").try_start() else {
            return false;
        };
        let answer = answer.finish();
        let is_whole = answer.status == 200 && (answer.is_complete || answer.body.len() >= expected.len());
        assert!(!is_whole || answer.body == *expected, "{path} came whole and wrong");
        is_whole
    })
}

#[test]
fn no_mix_of_faults_gives_wrong_bytes_or_lasting_harm() {
    let seed = std::env::var("IMGCOMPAT_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (sandbox, upstream, mut random) = (Sandbox::new(), Registry::start(), Random(seed));
    let mut layer = |size: usize| Layer::opaque(Random(random.next()).bytes(1 + random.below(size)));
    let base = layer(300_000);
    // The cache holds about a quarter of these, and not the largest layer at all.
    let mut images: Vec<Image> =
        (0..23).map(|_| Image::build(LTSC2022, &[base.clone(), layer(600_000)], json!({}))).collect();
    images.push(Image::build(LTSC2022, &[Layer::opaque(random.bytes(2_500_000))], json!({})));
    images.iter().enumerate().for_each(|(place, image)| _ = upstream.put(&format!("app:v{place}"), image));

    let dice = Mutex::new(Random(random.next()));
    upstream.script(move |_| {
        let mut dice = dice.lock().unwrap();
        match dice.below(100) {
            0..6 => Act::CutAfter(dice.below(300_000)),
            6..12 => Act::Corrupt,
            12..15 => Act::with_header(429, "retry-after", "0"),
            15..19 => Act::status(500),
            19..21 => Act::PauseAfter(dice.below(300_000), Gate::closed()),
            21 => Act::Hang,
            22..26 => Act::IgnoreRange,
            _ => Act::Normally,
        }
    });
    sandbox.write("imgcompat.toml", "[serve]\nstall-timeout = '300ms'\ntag-ttl = '50ms'\ncache-size = '2MB'");
    let mut mirror = sandbox.mirror(&upstream, &[]);
    let (url, started, whole) = (RwLock::new(mirror.url()), AtomicUsize::new(0), AtomicUsize::new(0));
    let mut evictions = 0;

    mirror = std::thread::scope(|scope| {
        for client in 0..CLIENTS {
            let (images, url, started, whole) = (&images, &url, &started, &whole);
            scope.spawn(move || {
                let mut random = Random(seed ^ (client << 32));
                while started.fetch_add(1, SeqCst) < PULLS {
                    let (place, url) = (random.below(images.len()), url.read().unwrap().clone());
                    whole.fetch_add(usize::from(pull(&url, place, &images[place])), SeqCst);
                }
            });
        }
        for kill in 1..PULLS / PULLS_BETWEEN_KILLS {
            eventually("the clients go on", || started.load(SeqCst) >= kill * PULLS_BETWEEN_KILLS);
            evictions += mirror.metric("evictions_total");
            // Holds back new pulls, so that they are not all spent on a closed port. Running ones are cut.
            let mut url = url.write().unwrap();
            drop(mirror);
            mirror = sandbox.mirror(&upstream, &[]);
            *url = mirror.url();
        }
        mirror
    });
    let whole = whole.into_inner();
    println!("seed {seed}: {whole} of {PULLS} pulls came whole under faults, with {evictions} evictions");
    assert!(
        whole > PULLS / 4 && whole < PULLS && evictions > 0,
        "the faults were too few or too many to prove anything"
    );

    upstream.always(Act::Normally);
    drop(sandbox.imgcompat(&["cache", "verify", "--cache-dir", "cache"]).succeeds());
    mirror.wait_for_fills();
    for (place, image) in images.iter().enumerate() {
        assert!(pull(&mirror.url(), place, image), "v{place} failed after the faults had stopped");
    }
}
