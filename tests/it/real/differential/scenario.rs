//! A seeded mix of oddities and faults, and the upstream that plays it.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::json;

use super::oddities::{Discrimination, Oddity, Part};
use crate::real::rig::{PASSWORD, USER};
use crate::support::Random;
use crate::support::images::{Image, LTSC2019, Layer};
use crate::support::registry::{Act, Auth, Registry, Reply, Seen};

/// What goes wrong with the mirror itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mishap {
    TinyCache,
    FullDisk,
    /// Writes fail partway.
    FileSizeLimit,
    NoTurnsToSpare,
    DamagedWhileStopped(Damage),
    DamagedWhileRunning(Damage),
    BadBucket(BucketFault),
    /// It is killed after so many milliseconds of the pull, and started again.
    Restart(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Damage {
    Bytes,
    BytesAndNotTheTime,
    CutShort,
    Emptied,
    Journal,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BucketFault {
    Hangs,
    Fails,
    Slow,
    WrongBytes,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Login {
    Public,
    AnonymousToken,
    Basic,
    Bearer,
}

#[derive(Debug, Clone)]
pub struct Scenario {
    pub seed: u64,
    pub is_tls: bool,
    pub login: Login,
    /// Whether the node says what it is, so that the mirror judges and steers.
    pub names_its_host: bool,
    pub is_pinned: bool,
    /// The mirror has served the image before, and has to ask the upstream again.
    pub is_warm: bool,
    layer_sizes: Vec<usize>,
    pub oddities: Vec<Oddity>,
    pub discrimination: Option<Discrimination>,
    pub mishap: Option<Mishap>,
}

impl Scenario {
    pub fn generate(seed: u64) -> Self {
        let mut random = Random(seed);
        let damage = random.pick(&[
            Damage::Bytes,
            Damage::BytesAndNotTheTime,
            Damage::CutShort,
            Damage::Emptied,
            Damage::Journal,
        ]);
        let mishaps = [
            Mishap::TinyCache,
            Mishap::FullDisk,
            Mishap::FileSizeLimit,
            Mishap::NoTurnsToSpare,
            Mishap::DamagedWhileStopped(damage),
            Mishap::DamagedWhileRunning(damage),
            Mishap::BadBucket(random.pick(&[
                BucketFault::Hangs,
                BucketFault::Fails,
                BucketFault::Slow,
                BucketFault::WrongBytes,
            ])),
            Mishap::Restart(random.below(400) as u64),
        ];
        let mishap = (random.below(10) < 3).then(|| random.pick(&mishaps));
        let is_damaged = matches!(mishap, Some(Mishap::DamagedWhileStopped(_) | Mishap::DamagedWhileRunning(_)));
        let mut oddities: Vec<Oddity> = Vec::new();
        for _ in 0..random.pick(&[0, 1, 1, 1, 2, 2, 3]) {
            let oddity = Oddity::any(&mut random);
            if !oddities.iter().any(|other| std::mem::discriminant(other) == std::mem::discriminant(&oddity)) {
                oddities.push(oddity);
            }
        }
        Self {
            seed,
            is_tls: random.below(4) == 0,
            login: random.pick(&[Login::Public, Login::Public, Login::AnonymousToken, Login::Basic, Login::Bearer]),
            names_its_host: random.below(2) == 0,
            is_pinned: random.below(5) == 0,
            is_warm: is_damaged || random.below(5) == 0,
            // The two largest are fetched in ranges, and the very largest is never held back until it has verified.
            layer_sizes: vec![
                random.pick(&[1, 2_000, 90_000]),
                random.pick(&[400_000, 1_200_000, 2_300_000, 4_300_000]),
            ],
            oddities,
            discrimination: (random.below(10) < 3).then(|| Discrimination::any(&mut random)),
            mishap,
        }
    }

    pub fn is_only_odd(&self) -> bool {
        self.discrimination.is_none() && self.mishap.is_none()
    }

    /// Whether wrong bytes or a reset can come after the first byte, where containerd has no way back.
    pub fn can_damage_a_transfer(&self, is_in_ranges: bool) -> bool {
        // containerd decodes no answer to a range.
        let gzips_ranges = self.oddities.contains(&Oddity::RangesIgnored)
            && self.oddities.iter().any(|oddity| matches!(oddity, Oddity::Gzipped(Part::Blobs | Part::All)));
        let cannot_be_resumed = gzips_ranges || self.oddities.iter().any(|oddity| oddity.breaks_ranges());
        match self.discrimination {
            Some(Discrimination::Corrupt(Part::Blobs | Part::All)) => true,
            Some(Discrimination::CutAndRefused(_) | Discrimination::StallsHalfway) if cannot_be_resumed => true,
            // A node takes all ranges of a layer from one host, and the mirror may not resume.
            Some(Discrimination::CutAndRefused(_)) if is_in_ranges => true,
            _ => matches!(self.mishap, Some(Mishap::Restart(_))),
        }
    }

    /// An image that no other `serial` gives, since containerd fetches nothing that it has.
    pub fn image(&self, serial: u64) -> Image {
        let mut random = Random(self.seed << 8 | serial);
        let layers: Vec<Layer> = self.layer_sizes.iter().map(|size| Layer::opaque(random.bytes(size + 16))).collect();
        Image::index([Image::of(LTSC2019), Image::build("linux/amd64", &layers, json!({}))])
    }
}

/// The registry, and the host that it may redirect to.
pub struct Upstream {
    pub registry: Registry,
    store: Registry,
}

impl Upstream {
    /// `certificate` names the PEM files for TLS. It behaves well until it is told to [`Self::play`].
    pub fn start(scenario: &Scenario, image: &Image, certificate: &str) -> Self {
        let start = || if scenario.is_tls { Registry::start_with_tls(certificate) } else { Registry::start() };
        let (registry, store) = (start(), start());
        for host in [&registry, &store] {
            host.put("app:v1", image);
        }
        if matches!(scenario.login, Login::AnonymousToken | Login::Bearer) {
            registry.state().auth = Auth::Bearer;
        }
        if matches!(scenario.login, Login::Basic | Login::Bearer) {
            registry.make_private("app", USER, PASSWORD);
        }
        Self { registry, store }
    }

    pub fn play(&self, scenario: &Scenario) {
        let sizes: HashMap<_, _> =
            self.store.state().blobs.iter().map(|((_, digest), blob)| (digest.clone(), blob.len())).collect();
        let redirect = scenario.oddities.iter().find_map(|oddity| match *oddity {
            Oddity::Redirect(part, status, is_signed_for_get) => Some((part, status, is_signed_for_get)),
            _ => None,
        });
        let of_store = script(scenario.clone(), sizes.clone());
        self.store.script(move |seen| match redirect {
            Some((_, _, true)) if seen.method == "HEAD" => Act::status(403),
            _ => of_store(seen),
        });
        let of_registry = script(scenario.clone(), sizes);
        let store_url = self.store.url();
        self.registry.script(move |seen| {
            let Some((_, status, _)) = redirect.filter(|(part, ..)| part.covers(seen)) else {
                return of_registry(seen);
            };
            let location = format!("{store_url}{}", seen.path);
            Act::IgnoreRange.edited(move |reply| {
                if reply.0 == 200 {
                    *reply = Reply(status, vec![("location", location.clone())], Default::default());
                }
            })
        });
    }

    pub fn was_asked_by_containerd(&self) -> bool {
        self.registry.state().seen.iter().any(|seen| seen.header("user-agent").starts_with("containerd"))
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.registry.stop();
        self.store.stop();
    }
}

fn script(scenario: Scenario, blob_sizes: HashMap<String, usize>) -> impl Fn(&Seen) -> Act {
    let counts = Mutex::new(HashMap::new());
    move |seen| {
        let is_mirror = seen.header("user-agent").starts_with("imgcompat");
        let blob_size = blob_sizes.get(seen.path.rsplit('/').next().unwrap()).copied().unwrap_or(0);
        if is_mirror && let Some(act) = scenario.discrimination.and_then(|fault| fault.sending(seen, blob_size)) {
            return act;
        }
        let earlier = {
            let mut counts = counts.lock().unwrap();
            let count: &mut usize = counts.entry((is_mirror, seen.method.clone(), seen.path.clone())).or_default();
            *count += 1;
            *count - 1
        };
        let sending = scenario.oddities.iter().find_map(|oddity| oddity.sending(seen, earlier, blob_size));
        scenario.oddities.iter().fold(sending.unwrap_or(Act::Normally), |act, oddity| oddity.shaping(seen, act))
    }
}
