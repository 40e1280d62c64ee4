//! Half an hour of pulls and pushes under faults, to show that memory, descriptors and disk level off.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use crate::memory::anonymous_megabytes;
use crate::support::Random;
use crate::support::binary::{Mirror, Sandbox, files_in};
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Gate, Registry};
use crate::support::stalling::{Protocol, Stalling};

const MINUTES: u32 = 30;
const CLIENTS: u64 = 12;
const TAGS: usize = 200;
/// Between one client's pulls.
const PAUSE: Duration = Duration::from_millis(400);

pub fn run() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    upstream.state().auth = Auth::Bearer;
    upstream.make_private("private", "owner", "password");
    let images = Vec::from_iter((0..2 * TAGS as u64).map(|seed| {
        let layer = Layer::opaque(Random(seed).bytes(1 + Random(seed).below(3 << 20)));
        Image::index([Image::build(LTSC2022, &[layer], json!({}))])
    }));
    let large = [upstream.put_blob("public", &Layer::opaque(Random(1).bytes(16 << 20)))];
    inject_faults(&upstream);
    let mirror = sandbox.mirror(&upstream, &["--cache-size", "200MiB", "--gate-host", "ltsc2022"]);

    println!("{CLIENTS} clients under faults, with tags that move and clients that stall. The peak in each minute:");
    println!("  minute  memory MB  descriptors  disk MB  whole pulls");
    let (is_done, whole) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for client in 0..CLIENTS {
            let (mirror, upstream, images, is_done, whole) = (&mirror, &upstream, &images, &is_done, &whole);
            scope.spawn(move || {
                let mut random = Random(client);
                while !is_done.load(SeqCst) {
                    whole.fetch_add(usize::from(push_and_pull(mirror, upstream, images, &mut random)), SeqCst);
                    std::thread::sleep(PAUSE);
                }
            });
        }
        for minute in 1..=MINUTES {
            let protocol = if minute % 2 == 0 { Protocol::Http1 } else { Protocol::Http2(8) };
            let _stalled =
                Stalling { address: &mirror.address, certificate: None, protocol, method: "GET", paths: &large }
                    .start(4);
            let mut peaks = [0.0; 3];
            for _ in 0..60 {
                std::thread::sleep(Duration::from_secs(1));
                for (peak, now) in peaks.iter_mut().zip(sample(&mirror, &sandbox)) {
                    *peak = now.max(*peak);
                }
            }
            upstream.state().seen.clear();
            upstream.state().tokens.clear();
            println!(
                "  {minute:>6}  {:>9.1}  {:>11.0}  {:>7.1}  {:>11}",
                peaks[0],
                peaks[1],
                peaks[2],
                whole.swap(0, SeqCst)
            );
        }
        is_done.store(true, SeqCst);
    });
}

fn inject_faults(upstream: &Registry) {
    let dice = Mutex::new(Random(1));
    upstream.script(move |_| {
        let mut dice = dice.lock().unwrap();
        match dice.below(1000) {
            0..20 => Act::CutAfter(dice.below(1 << 20)),
            20..30 => Act::Corrupt,
            30..40 => Act::with_header(429, "retry-after", "1"),
            40..60 => Act::status(503),
            60..63 => Act::PauseAfter(dice.below(1 << 20), Gate::closed()),
            63..66 => Act::BytesPerSecond(4000),
            66..68 => Act::Hang,
            68..90 => Act::IgnoreRange,
            _ => Act::Normally,
        }
    });
}

/// Moves a tag, directly or through the gateway, and pulls it. Gives whether all of the image came.
fn push_and_pull(mirror: &Mirror, upstream: &Registry, images: &[Image], random: &mut Random) -> bool {
    let (repository, tag) = (random.pick(&["public", "private"]), random.below(TAGS));
    let image = &images[2 * tag + random.below(2)];
    upstream.put(&format!("{repository}:v{tag}"), image);
    let request = |path: &str| mirror.get(&format!("{repository}/{path}")).by_containerd().by_node("ltsc2022");
    let login =
        |path: &str| if repository == "private" { request(path).by_user("owner", "password") } else { request(path) };
    match random.below(20) {
        0 => {
            _ = login(&format!("manifests/v{tag}"))
                .method("PUT")
                .header("content-type", INDEX)
                .body(&*image.bytes)
                .try_start()
        }
        1 => _ = request(&format!("manifests/v{tag}")).by_user("owner", &random.next().to_string()).try_start(),
        _ => {}
    }

    let variant = &image.children[0];
    let has_tag =
        login(&format!("manifests/v{tag}")).method("HEAD").try_start().is_ok_and(|answer| answer.status == 200);
    let manifests = [image, variant].map(|part| (format!("manifests/{}", part.digest), &part.bytes));
    let blobs = variant.blobs.iter().map(|blob| (format!("blobs/{}", blob.digest()), &blob.bytes));
    has_tag
        && manifests.into_iter().chain(blobs).all(|(path, content)| {
            let Ok(answer) = login(&path).try_start().map(|answer| answer.finish()) else { return false };
            let is_whole = answer.status == 200 && answer.is_complete;
            assert!(!is_whole || answer.body == *content, "{path} came whole and wrong");
            is_whole
        })
}

/// Megabytes of memory, descriptors, and megabytes on disk.
fn sample(mirror: &Mirror, sandbox: &Sandbox) -> [f64; 3] {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", mirror.daemon.id())).unwrap().count();
    let sizes = files_in(sandbox.path("cache")).into_iter().filter_map(|path| Some(path.metadata().ok()?.len()));
    [anonymous_megabytes(mirror), descriptors as f64, sizes.sum::<u64>() as f64 / 1e6]
}
