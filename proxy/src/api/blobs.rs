//! `GET` and `HEAD` of a blob.

use http::{StatusCode, header};
use imgcompat_scanner::oci::Digest;

use super::call::{Call, Trace};
use super::range::Wanted;
use super::reply::{Answer, CONTENT_DIGEST, Content, Failure, Reply, Response};
use crate::mirror::Mirror;
use crate::permits::{Scope, Trust};

pub(super) async fn get(
    mirror: &Mirror,
    call: &Call<'_>,
    scope: &Scope,
    digest: &Digest,
    trust: Trust,
    trace: &mut Trace,
) -> Answer {
    let failed = |error| Failure::from_error(&error, "BLOB_UNKNOWN");
    if call.is_head() {
        let size = mirror.blob_size(scope, digest, trust).await.map_err(failed)?;
        return Ok(headers(StatusCode::OK, digest, size));
    }
    let blob = mirror.open_blob(scope, digest, trust).await.map_err(failed)?;
    let outcome = blob.outcome;
    if let Some(size) = blob.size().filter(|_| blob.is_proven())
        && let Some(url) = Box::pin(mirror.cache().link(digest, size)).await
    {
        trace.cache = Some(outcome);
        let response = Response::empty(StatusCode::TEMPORARY_REDIRECT).with(header::LOCATION, url);
        return Ok(response.with(header::CACHE_CONTROL, "no-store").with(CONTENT_DIGEST, digest.as_str()));
    }
    let (mut response, range) = match blob.size() {
        // A range cannot be stated without the size, and a server may always send everything.
        None => (headers(StatusCode::OK, digest, None), None),
        Some(size) => match Wanted::of(call.header(header::RANGE), size) {
            Wanted::Whole => (headers(StatusCode::OK, digest, Some(size)), None),
            Wanted::Part(range) => {
                let response = headers(StatusCode::PARTIAL_CONTENT, digest, Some(range.end - range.start));
                let content_range = format!("bytes {}-{}/{size}", range.start, range.end - 1);
                (response.with(header::CONTENT_RANGE, content_range), Some(range))
            }
            Wanted::Unsatisfiable => {
                let message = "the range lies past the end of the blob";
                let failure = Failure::new(StatusCode::RANGE_NOT_SATISFIABLE, "SIZE_INVALID", message);
                return Ok(failure.into_response().with(header::CONTENT_RANGE, format!("bytes */{size}")));
            }
        },
    };
    *response.body_mut() = Content::Blob(blob.read(range).await.map_err(failed)?);
    trace.cache = Some(outcome);
    Ok(response)
}

fn headers(status: StatusCode, digest: &Digest, length: Option<u64>) -> Response {
    let response = Response::empty(status)
        .with(header::CONTENT_TYPE, "application/octet-stream")
        .with(header::ACCEPT_RANGES, "bytes")
        .with(CONTENT_DIGEST, digest.as_str());
    match length {
        Some(length) => response.with(header::CONTENT_LENGTH, length),
        None => response,
    }
}
