//! The push gateway: blobs stream through as the caller, and a manifest is checked before it takes a tag.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderName, Method, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use imgcompat_scanner::oci::{Digest, Document, Version};
use imgcompat_scanner::registry::{self, ByteStream, Request};
use imgcompat_scanner::rules::{self, Options, Verdict};
use imgcompat_scanner::source::Source;
use imgcompat_scanner::text::{matches_pattern, size};
use imgcompat_scanner::{Error, ErrorKind, limits};
use url::Url;

use super::reply::{Failure, Reply, Response};
use super::{Answer, Api, Call, Trace};
use crate::mirror::{Decision, Event, Refusal, Scope};

const SESSION_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const REQUEST_HEADERS: [HeaderName; 3] = [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_RANGE];
const RESPONSE_HEADERS: [&str; 6] =
    ["range", "docker-upload-uuid", "docker-content-digest", "oci-chunk-min-length", "oci-subject", "oci-tag"];

impl Api {
    /// `name` is the repository as the client wrote it.
    pub(super) async fn upload(
        &self,
        call: &Call<'_>,
        scope: &Scope,
        name: &str,
        session: Option<&str>,
        body: Incoming,
    ) -> Answer {
        let failed = |error| upstream_failure(&error, "BLOB_UPLOAD_UNKNOWN", "BLOB_UPLOAD_INVALID");
        // The upstream's URL for an upload travels sealed, so a client can neither read it nor choose it.
        let purpose = format!("upload {}", scope.full_name());
        let mount = self.mount(call, scope);
        let repository = scope.writer(mount.as_ref().map(|(_, from)| from.as_str()));
        let mut url = match session {
            Some(session) => {
                self.sealer.open(&purpose, session).and_then(|url| Url::parse(&url).ok()).ok_or_else(|| {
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
        let digest = call.parameter("digest").map(|digest| ("digest", digest.into_owned()));
        for (key, value) in mount
            .iter()
            .flat_map(|(blob, from)| [("mount", blob.to_string()), ("from", from.clone())])
            .chain(digest.clone())
        {
            url.query_pairs_mut().append_pair(key, &value);
        }
        let mut request = Request::new(call.head.method.clone(), url);
        if !body.is_end_stream() {
            for name in REQUEST_HEADERS {
                request = call
                    .head
                    .headers
                    .get(&name)
                    .into_iter()
                    .fold(request, |request, value| request.header(name.clone(), value));
            }
            request = request.stream(self.stream_of(body));
        }
        let answer = repository.send(request).await.map_err(failed)?;

        let finished = digest.map(|(_, digest)| digest).or(mount.map(|(blob, _)| blob.to_string()));
        let location = match (finished.filter(|_| answer.status() == StatusCode::CREATED), answer.location()) {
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
        body: Incoming,
        trace: &mut Trace,
    ) -> Answer {
        let failed = |error| upstream_failure(&error, "NAME_UNKNOWN", "MANIFEST_INVALID");
        let (own_tag, expected) = match version {
            Version::Tag(tag) => (Some(tag.clone()), None),
            Version::Digest(digest) => (None, Some(digest)),
        };
        let document =
            Document::decode(self.manifest_bytes(body).await?.into(), call.header(header::CONTENT_TYPE), expected)
                .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, "DIGEST_INVALID", error.to_string()))?;
        // A push by digest can take tags too.
        let extra_tags: Vec<String> =
            call.parameters().filter(|(key, _)| key == "tag").map(|(_, tag)| tag.into_owned()).collect();
        let tags: Vec<&String> = own_tag.iter().chain(&extra_tags).collect();
        if let Some(tag) = tags.iter().find(|tag| !self.is_exempt(scope, tag)) {
            self.gate(scope, tag, &document, trace).await?;
        }

        let repository = scope.writer(None);
        let mut url = repository.url(&format!("manifests/{version}")).await.map_err(failed)?;
        extra_tags.iter().for_each(|tag| _ = url.query_pairs_mut().append_pair("tag", tag));
        let content_type = call.header(header::CONTENT_TYPE).unwrap_or(document.media_type());
        let request =
            Request::new(Method::PUT, url).header(header::CONTENT_TYPE, content_type).body(document.bytes().clone());
        let answer = repository.send(request).await.map_err(failed)?;
        tags.iter().for_each(|tag| self.mirror.forget_tag(scope, tag));
        Ok(relayed(&answer)
            .with(header::LOCATION, call.link(&format!("/v2/{name}/manifests/{}", document.digest()), [])))
    }

    fn is_exempt(&self, scope: &Scope, tag: &str) -> bool {
        self.config.gate_exempt.iter().any(|pattern| match pattern.split_once(':') {
            Some((repository, tags)) => matches_pattern(repository, &scope.name) && matches_pattern(tags, tag),
            None => matches_pattern(pattern, tag),
        })
    }

    /// Unlike a pull, a push that cannot be judged is not let through.
    async fn gate(&self, scope: &Scope, tag: &str, document: &Document, trace: &mut Trace) -> Result<(), Failure> {
        let hosts = &self.config.gate_hosts;
        let image = match Source::in_repository(scope.writer(None), document.clone()).image(hosts).await {
            Ok(image) => image,
            Err(error) if error.kind() == ErrorKind::NotAnImage => return Ok(()),
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound) => {
                return Err(Failure::new(
                    StatusCode::BAD_REQUEST,
                    "MANIFEST_INVALID",
                    format!("imgcompat cannot check this: {error}"),
                ));
            }
            Err(error) => return Err(Failure::from_error(&error, "NAME_UNKNOWN")),
        };
        let mut options = Options::default();
        options.host_process =
            self.config.gate_host_process.iter().any(|pattern| matches_pattern(pattern, &scope.name));
        let (image_name, mut reasons) = (scope.name_with(":", tag), Vec::new());
        for host in hosts {
            let report = rules::check(&image, host, &options);
            if report.verdict != Verdict::Compatible {
                let reason = report.summary(&image_name, host);
                let decision = Decision::Refuse(Refusal { reason: reason.as_str().into(), image_build: None });
                self.mirror.history.add(Event::now(format!("push of {image_name}"), host, &decision, reason.clone()));
                trace.decision = Some(decision.name());
                reasons.push(reason);
            }
        }
        if reasons.is_empty() { Ok(()) } else { Err(Failure::denied(format!("imgcompat: {}", reasons.join("; ")))) }
    }

    async fn manifest_bytes(&self, body: Incoming) -> Result<Vec<u8>, Failure> {
        let (mut stream, mut bytes) = (self.stream_of(body), Vec::new());
        let broken = |error: Error| Failure::new(StatusCode::BAD_REQUEST, "MANIFEST_INVALID", error.to_string());
        while let Some(chunk) = stream.try_next().await.map_err(broken)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > limits::MANIFEST_BYTES {
                let message = format!("the manifest is over the limit of {}", size(limits::MANIFEST_BYTES));
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "SIZE_INVALID", message));
            }
        }
        Ok(bytes)
    }

    fn stream_of(&self, body: Incoming) -> ByteStream {
        let patience = self.config.idle_timeout.0;
        let next = move |mut chunks: http_body_util::BodyDataStream<Incoming>| async move {
            let chunk = tokio::time::timeout(patience, chunks.try_next()).await.ok().and_then(Result::ok);
            let chunk = chunk.ok_or_else(|| Error::new(ErrorKind::Invalid, "the client stopped sending"))?;
            Ok(chunk.map(|chunk| (chunk, chunks)))
        };
        stream::try_unfold(body.into_data_stream(), next).boxed()
    }
}

fn relayed(answer: &registry::Response) -> Response {
    let present =
        RESPONSE_HEADERS.iter().filter_map(|name| Some((HeaderName::from_static(name), answer.headers().get(*name)?)));
    present.fold(Response::empty(answer.status()), |response, (name, value)| response.with(name, value))
}

/// What the upstream finds wrong with a push is the client's to hear, with the upstream's own status.
fn upstream_failure(error: &Error, unknown_code: &'static str, invalid_code: &'static str) -> Failure {
    match error.status().and_then(|status| StatusCode::from_u16(status).ok()) {
        Some(status) if error.kind() == ErrorKind::Invalid && status.is_client_error() => {
            Failure::new(status, invalid_code, error.to_string())
        }
        _ => Failure::from_error(error, unknown_code),
    }
}
