//! Tag lists and referrers. They are asked of the upstream each time, as the caller, and never cached.

use bytes::Bytes;
use http::{HeaderName, Method, StatusCode, header};
use imgcompat_scanner::oci::{Digest, Version, media_type};
use imgcompat_scanner::registry::{Repository, Request};
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::{Value, json};

use super::reply::{Failure, Reply, Response};
use super::{Answer, Call};
use crate::mirror::Scope;

const LISTING_BYTES: u64 = 16 << 20;

struct Page {
    body: Bytes,
    /// The query of the upstream's link to the next page.
    next: Option<String>,
}

pub(super) async fn tags(call: &Call<'_>, scope: &Scope) -> Answer {
    let count = call.parameter("n").map(|count| count.parse::<usize>()).transpose();
    let count = count.map_err(|_| Failure::new(StatusCode::BAD_REQUEST, "UNSUPPORTED", "n must be a whole number"))?;
    let page = as_caller(scope, |repository| page(repository, call, "tags/list".into(), "the tag list")).await?;
    let listing: Value = serde_json::from_slice(&page.body).map_err(|_| malformed())?;
    let mut tags: Vec<&str> = listing["tags"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();

    let mut next = page.next;
    // Some registries, docker-registry 2 among them, ignore paging and send everything. Others page in an order of
    // their own or by opaque tokens, so `last` is applied here only where the answer shows that it was ignored.
    let was_ignored = |last: &str| tags.contains(&last) || count.is_some_and(|count| tags.len() > count);
    let last = call.parameter("last").filter(|last| was_ignored(last));
    if next.is_none() {
        tags.sort_unstable();
        tags.retain(|tag| last.as_deref().is_none_or(|last| *tag > last));
        if let Some(count) = count.filter(|count| tags.len() > *count) {
            tags.truncate(count);
            next = tags.last().map(|last| format!("n={count}&last={last}"));
        }
    }
    let name = call.head.uri.path().trim_start_matches("/v2/").trim_end_matches("/tags/list");
    Ok(linked(Response::json(&json!({"name": name, "tags": tags})), call, next))
}

pub(super) async fn referrers(call: &Call<'_>, scope: &Scope, digest: &Digest, is_gateway: bool) -> Answer {
    let page = as_caller(scope, |repository| async move {
        match page(repository.clone(), call, format!("referrers/{digest}"), "the list of referrers").await {
            // A pusher that sees the API here would stop keeping up the tag that stands in for it upstream.
            Err(error) if error.kind() == ErrorKind::NotFound && !is_gateway => {
                from_fallback_tag(&repository, digest).await
            }
            page => page,
        }
    });
    let page = page.await?;
    let Some(wanted) = call.parameter("artifactType") else {
        return Ok(linked(Response::bytes(media_type::OCI_INDEX, page.body), call, page.next));
    };
    let mut index: Value = serde_json::from_slice(&page.body).map_err(|_| malformed())?;
    if let Some(entries) = index.get_mut("manifests").and_then(Value::as_array_mut) {
        entries.retain(|entry| entry["artifactType"] == *wanted);
    }
    let response = Response::bytes(media_type::OCI_INDEX, index.to_string())
        .with(HeaderName::from_static("oci-filters-applied"), "artifactType");
    Ok(linked(response, call, page.next))
}

/// Where a registry lacks the referrers API, clients keep the list under a tag named after the digest.
async fn from_fallback_tag(repository: &Repository, digest: &Digest) -> Result<Page, Error> {
    let body = match repository.manifest(&Version::Tag(format!("{}-{}", digest.algorithm(), &digest.hex()[..64]))).await
    {
        Ok(index) => index.bytes().clone(),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            json!({"schemaVersion": 2, "mediaType": media_type::OCI_INDEX, "manifests": []}).to_string().into()
        }
        Err(error) => return Err(error),
    };
    Ok(Page { body, next: None })
}

async fn as_caller<F: Future<Output = Result<Page, Error>>>(
    scope: &Scope,
    fetch: impl Fn(Repository) -> F,
) -> Result<Page, Failure> {
    let mut answer = Err(Error::new(ErrorKind::Unauthorized, "there is no identity to ask as"));
    for repository in scope.readers() {
        answer = fetch(repository).await;
        if !answer.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Unauthorized | ErrorKind::Forbidden)) {
            break;
        }
    }
    answer.map_err(|error| Failure::from_error(&error, "NAME_UNKNOWN"))
}

async fn page(repository: Repository, call: &Call<'_>, path: String, what: &str) -> Result<Page, Error> {
    let mut url = repository.url(&path).await?;
    // Paging parameters differ between registries, so all but ours go along.
    for (key, value) in call.parameters().filter(|(key, _)| key != "ns") {
        url.query_pairs_mut().append_pair(&key, &value);
    }
    let response = repository.send(Request::new(Method::GET, url)).await?;
    let link =
        response.header("link").into_iter().flat_map(|links| links.split('<')).find(|link| link.contains("next"));
    let next = link.and_then(|link| Some(link.split_once('>')?.0.split_once('?')?.1.to_owned()));
    Ok(Page { body: response.bytes(LISTING_BYTES, what).await?, next })
}

/// The upstream's link names the upstream, so only its query is kept.
fn linked(response: Response, call: &Call<'_>, next: Option<String>) -> Response {
    let Some(query) = next else { return response };
    let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key != "ns").collect();
    let link = call.link(call.head.uri.path(), pairs.iter().map(|(key, value)| (&**key, &**value)));
    response.with(header::LINK, format!(r#"<{link}>; rel="next""#))
}

fn malformed() -> Failure {
    Failure::new(StatusCode::BAD_GATEWAY, "UNAVAILABLE", "the upstream's list is not JSON")
}
