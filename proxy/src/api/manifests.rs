//! `GET` and `HEAD` of a manifest.

use http::header;
use imgcompat_scanner::oci::Version;

use super::call::{Call, Trace};
use super::refusals::Refusals;
use super::reply::{Answer, CONTENT_DIGEST, Failure, Reply, Response, header_text};
use crate::mirror::{Decision, Mirror, Resolved, Served, TagRequest};
use crate::permits::{Scope, Trust};

pub(super) async fn get(
    mirror: &Mirror,
    refusals: &Refusals,
    call: &Call<'_>,
    scope: &Scope,
    version: &Version,
    trust: Trust,
    trace: &mut Trace,
) -> Answer {
    let failed = |error| Failure::from_error(&error, "MANIFEST_UNKNOWN");
    let asker = trace.asker.as_deref();
    let tag = match version {
        Version::Tag(tag) => tag,
        Version::Digest(digest) => {
            if let Some(refusal) = refusals.behind(digest, asker) {
                return Err(refusal);
            }
            // Boxed, or every request for a tag would carry this large future around.
            let served = Box::pin(mirror.manifest(scope, digest, trust)).await.map_err(failed)?;
            trace.cache = Some(served.outcome);
            return Ok(respond(&served));
        }
    };
    let request =
        TagRequest { scope, tag, asker, trust, started: call.started, is_resolving: call.is_containerds_head() };
    let Resolved { decision, served } = mirror.resolve_tag(&request).await.map_err(failed)?;
    let answer = match &decision {
        Decision::Refuse(refusal) => refusals.refuse(call, refusal),
        Decision::Warn(warning) => {
            Ok(respond(&served).with(header::WARNING, format!(r#"299 - "{}""#, header_text(warning))))
        }
        Decision::Original | Decision::Variant(_) | Decision::Unjudged(_) => Ok(respond(&served)),
    };
    trace.decision = Some(decision);
    trace.cache = Some(served.outcome);
    answer
}

fn respond(served: &Served) -> Response {
    Response::bytes(&*served.media_type, served.document.bytes().clone())
        .with(CONTENT_DIGEST, served.document.digest().as_str())
}
