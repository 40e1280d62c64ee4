//! The push gateway: blobs stream through as the caller, and a manifest is checked before it takes a tag.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use http::{HeaderName, Method, StatusCode, header};
use imgcompat_common::text::size;
use imgcompat_scanner::oci::{Digest, Document, Version};
use imgcompat_scanner::registry::{self, ByteStream, Request};
use imgcompat_scanner::{Error, ErrorKind, limits};
use url::Url;

use super::call::{Call, Trace};
use super::reply::{Answer, Failure, Reply, Response};
use crate::access::Sealer;
use crate::budget::{Budget, Share};
use crate::gate::Gate;
use crate::mirror::{Decision, Mirror};
use crate::permits::Scope;
use crate::upstream::{Upstreams, evidence};

const SESSION_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const REQUEST_HEADERS: [HeaderName; 3] = [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_RANGE];
const RESPONSE_HEADERS: [&str; 6] =
    ["range", "docker-upload-uuid", "docker-content-digest", "oci-chunk-min-length", "oci-subject", "oci-tag"];

pub(super) struct Pushes {
    pub(super) gate: Gate,
    pub(super) mirror: Arc<Mirror>,
    pub(super) upstreams: Arc<Upstreams>,
    pub(super) sealer: Arc<Sealer>,
    pub(super) budget: Arc<Budget>,
}

impl Pushes {
    /// `name` is the repository as the client wrote it.
    pub(super) async fn upload(
        &self,
        call: &Call<'_>,
        scope: &Scope,
        name: &str,
        session: Option<&str>,
        body: Option<ByteStream>,
    ) -> Answer {
        let failed = |error| upstream_failure(&error, "BLOB_UPLOAD_UNKNOWN", "BLOB_UPLOAD_INVALID");
        // The upstream's URL for an upload travels sealed, so a client can neither read it nor choose it.
        let purpose = format!("upload {}", scope.full_name());
        let mount = self.mount(call, scope);
        let mut repository = scope.writer(mount.as_ref().map(|(_, from)| from.as_str()));
        let mut url = match session {
            Some(session) => {
                self.sealer.open(&purpose, session).and_then(|(url, _)| Url::parse(&url).ok()).ok_or_else(|| {
                    Failure::new(
                        StatusCode::NOT_FOUND,
                        "BLOB_UPLOAD_UNKNOWN",
                        "the upload has expired, or is not this gateway's",
                    )
                })?
            }
            None if call.head.method == Method::POST => repository.url("blobs/uploads/").await.map_err(failed)?,
            None => return Err(Failure::unsupported("an upload starts with POST")),
        };
        let digest = call.parameter("digest");
        if let Some((blob, from)) = &mount {
            url.query_pairs_mut().append_pair("mount", blob.as_str()).append_pair("from", from);
        }
        if let Some(digest) = &digest {
            url.query_pairs_mut().append_pair("digest", digest);
        }
        let mut request = Request::new(call.head.method.clone(), url);
        if let Some(body) = body {
            for name in REQUEST_HEADERS {
                if let Some(value) = call.head.headers.get(&name) {
                    request = request.header(name, value);
                }
            }
            request = request.stream(body);
            // The body can be sent only once, so it goes with a token that the upstream cannot have dropped yet.
            repository = repository.logged_in_at(Instant::now());
        }
        let answer = repository.send(request).await.and_then(from_registry).map_err(failed)?;

        let blob = digest.as_deref().or(mount.as_ref().map(|(blob, _)| blob.as_str()));
        let finished = if answer.status() == StatusCode::CREATED { blob } else { None };
        let location = match (finished, answer.location()) {
            (Some(digest), _) => format!("/v2/{name}/blobs/{digest}"),
            (None, Some(next)) => format!(
                "/v2/{name}/blobs/uploads/{}",
                self.sealer.seal(&purpose, next.as_str(), SESSION_LIFETIME).map_err(failed)?
            ),
            (None, None) => return Ok(relayed(&answer)),
        };
        Ok(relayed(&answer).with(header::LOCATION, call.link(&location, [])))
    }

    /// The blob to mount and its repository's name upstream, if that lies on the same upstream.
    fn mount(&self, call: &Call<'_>, scope: &Scope) -> Option<(Digest, String)> {
        let (digest, from) = (call.parameter("mount")?.parse().ok()?, call.parameter("from")?);
        let (upstream, from) = self.upstreams.resolve(call.parameter("ns").as_deref(), &from).ok()?;
        (upstream.name == scope.upstream.name && imgcompat_scanner::oci::is_repository_name(from))
            .then(|| (digest, from.to_owned()))
    }

    pub(super) async fn put_manifest(
        &self,
        call: &Call<'_>,
        scope: &Scope,
        name: &str,
        version: &Version,
        body: Option<ByteStream>,
        trace: &mut Trace,
    ) -> Answer {
        let failed = |error| upstream_failure(&error, "NAME_UNKNOWN", "MANIFEST_INVALID");
        let (own_tag, expected) = match version {
            Version::Tag(tag) => (Some(tag.clone()), None),
            Version::Digest(digest) => (None, Some(digest)),
        };
        let (bytes, _shares) = self.manifest_bytes(body).await?;
        let document = Document::decode(bytes.into(), call.header(header::CONTENT_TYPE), expected)
            .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, "DIGEST_INVALID", error.to_string()))?;
        // A push by digest can take tags too.
        let extra_tags: Vec<String> =
            call.parameters().filter(|(key, _)| key == "tag").map(|(_, tag)| tag.into_owned()).collect();
        let tags: Vec<String> = own_tag.into_iter().chain(extra_tags.clone()).collect();
        if let Some(refusal) = self.gate.refusal(scope, &tags, &document).await.map_err(unjudged)? {
            let failure = Failure::denied(format!("imgcompat: {}", refusal.reason));
            trace.decision = Some(Decision::Refuse(refusal));
            return Err(failure);
        }

        let repository = scope.writer(None);
        let mut url = repository.url(&format!("manifests/{version}")).await.map_err(failed)?;
        for tag in &extra_tags {
            url.query_pairs_mut().append_pair("tag", tag);
        }
        let content_type = call.header(header::CONTENT_TYPE).unwrap_or(document.media_type());
        let request =
            Request::new(Method::PUT, url).header(header::CONTENT_TYPE, content_type).body(document.bytes().clone());
        let answer = self.mirror.writing(scope, &tags, repository.send(request)).await;
        let answer = answer.and_then(from_registry).map_err(failed)?;
        Ok(relayed(&answer)
            .with(header::LOCATION, call.link(&format!("/v2/{name}/manifests/{}", document.digest()), [])))
    }

    /// The bytes, and their shares of the budget.
    async fn manifest_bytes(&self, body: Option<ByteStream>) -> Result<(Vec<u8>, Vec<Share>), Failure> {
        let (mut bytes, mut shares) = (Vec::new(), Vec::new());
        let Some(mut chunks) = body else { return Ok((bytes, shares)) };
        let broken = |error: Error| Failure::new(StatusCode::BAD_REQUEST, "MANIFEST_INVALID", error.to_string());
        while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
            let room = bytes.capacity();
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > limits::MANIFEST_BYTES {
                let message = format!("the manifest is over the limit of {}", size(limits::MANIFEST_BYTES));
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "SIZE_INVALID", message));
            }
            if bytes.capacity() > room {
                let share = self.budget.take(bytes.capacity() - room).await;
                shares.push(share.map_err(|error| Failure::unavailable(error.to_string()))?);
            }
        }
        Ok((bytes, shares))
    }
}

/// A maintenance page's 200 has stored nothing.
fn from_registry(answer: registry::Response) -> Result<registry::Response, Error> {
    if answer.status() == StatusCode::OK && answer.is_web_page() {
        Err(evidence::not_the("end of a push"))
    } else {
        Ok(answer)
    }
}

fn relayed(answer: &registry::Response) -> Response {
    let mut response = Response::empty(answer.status());
    for name in RESPONSE_HEADERS {
        if let Some(value) = answer.headers().get(name) {
            response = response.with(HeaderName::from_static(name), value);
        }
    }
    response
}

/// The gate could not read the image.
fn unjudged(error: Error) -> Failure {
    if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound) {
        Failure::new(StatusCode::BAD_REQUEST, "MANIFEST_INVALID", format!("imgcompat cannot check this: {error}"))
    } else {
        upstream_failure(&error, "NAME_UNKNOWN", "MANIFEST_INVALID")
    }
}

/// What the upstream finds wrong with a push is the client's to hear, with the upstream's own status, code and reason.
/// A push is made with the caller's own login, so the reason tells them nothing that the upstream would not.
fn upstream_failure(error: &Error, unknown_code: &'static str, invalid_code: &'static str) -> Failure {
    let status = error.status().and_then(|status| StatusCode::from_u16(status).ok());
    let failure = match (error.kind(), status, error.complaint()) {
        (ErrorKind::Invalid, Some(status), _) if status.is_client_error() => {
            Failure::new(status, invalid_code, error.to_string())
        }
        (ErrorKind::Forbidden, _, Some((_, reason))) => Failure::from_error(error, unknown_code)
            .with_message(format!("the upstream registry denies access: {reason}")),
        // The upstream is a gateway too.
        (ErrorKind::Rejected, ..) => Failure::denied(format!("imgcompat: {error}")),
        _ => Failure::from_error(error, unknown_code),
    };
    failure.with_code_of(error)
}
