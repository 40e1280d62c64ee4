//! Gets a refusal as far as the pod's events.
//!
//! containerd falls back to the upstream on any error, and resolves a tag by HEAD, whose answer has no body. So its
//! HEAD gets 200 and a digest that exists nowhere, and the GET of that digest gets 403 with the reason. The upstream
//! then answers 404, and containerd prints the first host's error, which is ours.

use std::sync::Arc;
use std::time::Duration;

use http::{StatusCode, header};
use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::host::{Edition, Release};
use imgcompat_scanner::oci::{Digest, media_type};

use super::call::Call;
use super::reply::{Answer, CONTENT_DIGEST, Failure, Reply, Response};
use crate::mirror::Refusal;
use crate::nodes::Asker;

/// Such a digest is this mark, eight digits for the image's Windows build, and a hash of the reason.
/// The mark and the build let a replica that never saw the HEAD give the gist.
const MARK: &str = "000000000000000000000403";
const MAX_REASONS: u64 = 4096;

pub(super) struct Refusals(Cache<Digest, Arc<str>>);

impl Refusals {
    pub(super) fn new() -> Self {
        Self(Cache::new(Bounds::of(MAX_REASONS).max_idle(Duration::from_secs(600))))
    }

    pub(super) fn refuse(&self, call: &Call<'_>, refusal: &Refusal) -> Answer {
        let hash = Digest::of(refusal.reason.as_bytes());
        let digest =
            format!("sha256:{MARK}{:08x}{}", refusal.image_build.unwrap_or(0), &hash.hex()[..32]).parse::<Digest>();
        let Some(digest) = digest.ok().filter(|_| call.is_containerds_head()) else {
            return Err(denied(&refusal.reason));
        };
        self.0.insert(digest.clone(), Arc::clone(&refusal.without_image));
        let response = Response::empty(StatusCode::OK).with(CONTENT_DIGEST, digest.as_str());
        Ok(response
            .with(header::CONTENT_TYPE, media_type::OCI_MANIFEST)
            .with(header::CONTENT_LENGTH, refusal.reason.len()))
    }

    /// The refusal that `digest` stands for, if it is one of ours.
    pub(super) fn behind(&self, digest: &Digest, asker: Option<&Asker>) -> Option<Failure> {
        let build = u32::from_str_radix(digest.hex().strip_prefix(MARK)?.get(..8)?, 16).ok()?;
        if let Some(reason) = self.0.get(digest) {
            return Some(in_pod_event(&reason));
        }
        let node = asker.map_or("this node".into(), |asker| asker.host.name());
        let built_on = Release::find(build, Edition::Server)
            .map(|release| format!(": built on {}", release.name))
            .unwrap_or_default();
        Some(in_pod_event(&format!("does not run on {node}{built_on}. `imgcompat check` tells the fix")))
    }
}

/// containerd prints the reason phrase and then the body of a failed GET, so the reason stands in the body alone.
fn in_pod_event(reason: &str) -> Failure {
    denied(reason).with_usual_phrase()
}

fn denied(reason: &str) -> Failure {
    Failure::denied(format!("imgcompat: {reason}"))
}
