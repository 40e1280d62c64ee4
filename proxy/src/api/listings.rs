//! Tag lists and referrers. They are asked of the upstream each time, as the caller, and never cached.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Method, StatusCode, header};
use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_common::text::size;
use imgcompat_scanner::oci::{Digest, Version, media_type, referrers_tag};
use imgcompat_scanner::registry::{Repository, Request};
use imgcompat_scanner::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::call::Call;
use super::reply::{Answer, Failure, Reply, Response};
use crate::permits::Scope;
use crate::upstream::retry::Effort;
use crate::upstream::{self, evidence};

const MAX_LISTING_BYTES: usize = 16 << 20;
/// A listing past this size needs a turn, which it keeps until its client has it. That bounds their memory.
const SMALL_LISTING_BYTES: usize = 256 << 10;
const MAX_LARGE_LISTINGS: usize = 6;
/// So that one repository cannot take every turn.
const MAX_LARGE_LISTINGS_OF_A_REPOSITORY: usize = 2;
const MAX_REPOSITORIES: u64 = 1024;
const TURN_TIMEOUT: Duration = Duration::from_secs(60);
/// Marks a link as the upstream's own. What its `n` and `last` mean is then the upstream's affair.
const UPSTREAMS_LINK: &str = "paged-upstream";

pub(super) struct Listings {
    silence_limit: Duration,
    turns: Arc<Semaphore>,
    turns_by_repository: Cache<Arc<str>, Arc<Semaphore>>,
}

struct Page {
    body: Vec<u8>,
    /// The query of the link to the next page.
    next: Option<String>,
    turn: Option<[OwnedSemaphorePermit; 2]>,
}

impl AsRef<[u8]> for Page {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Listings {
    pub(super) fn new(silence_limit: Duration) -> Self {
        Self {
            silence_limit,
            turns: Arc::new(Semaphore::new(MAX_LARGE_LISTINGS)),
            turns_by_repository: Cache::new(Bounds::of(MAX_REPOSITORIES).lru()),
        }
    }

    pub(super) async fn tags(&self, call: &Call<'_>, scope: &Scope) -> Answer {
        let wanted = Paging::wanted_by(call)?;
        let name = call.head.uri.path().trim_start_matches("/v2/").trim_end_matches("/tags/list").to_owned();
        let page = as_caller(scope, |repository| self.page(repository, call, scope, "tags/list", "tag list")).await;
        let page = page.map_err(|error| Failure::from_error(&error, "NAME_UNKNOWN"))?;
        let page = edited(page, move |page| page_of_tags(page, &name, wanted)).await?;
        Ok(respond(page, "application/json", call))
    }

    pub(super) async fn referrers(&self, call: &Call<'_>, scope: &Scope, digest: &Digest) -> Answer {
        let path = format!("referrers/{digest}");
        let page = as_caller(scope, |repository| self.page(repository, call, scope, &path, "list of referrers")).await;
        // Clients fall back to the tag after a 404, unless its code says that there is no such repository.
        let page = page.map_err(|error| Failure::from_error(&error, "UNSUPPORTED").with_code_of(&error))?;
        respond_with_referrers(page, call).await
    }

    /// Where a registry lacks the referrers API, clients keep the list under a tag named after the digest.
    pub(super) async fn referrers_or_their_tag(&self, call: &Call<'_>, scope: &Scope, digest: &Digest) -> Answer {
        let path = &format!("referrers/{digest}");
        let page = as_caller(scope, |repository| async move {
            match self.page(repository.clone(), call, scope, path, "list of referrers").await {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    from_fallback_tag(&repository, digest, &self.effort()).await
                }
                page => page,
            }
        });
        let page = page.await.map_err(|error| Failure::from_error(&error, "NAME_UNKNOWN"))?;
        respond_with_referrers(page, call).await
    }

    fn effort(&self) -> Effort {
        Effort::new(self.silence_limit, true)
    }

    async fn page(
        &self,
        repository: Repository,
        call: &Call<'_>,
        scope: &Scope,
        path: &str,
        what: &str,
    ) -> Result<Page, Error> {
        let mut url = repository.url(path).await?;
        // Paging parameters differ between registries, so all but ours go along.
        for (key, value) in call.parameters().filter(|(key, _)| key != "ns" && key != UPSTREAMS_LINK) {
            url.query_pairs_mut().append_pair(&key, &value);
        }
        let mut response = self.effort().retry(|| repository.send(Request::new(Method::GET, url.clone()))).await?;
        response.decode();
        let mut page = Page { body: Vec::new(), next: response.next_query().map(str::to_owned), turn: None };
        while let Some(chunk) = response.chunk().await? {
            let length = page.body.len() + chunk.len();
            if length > MAX_LISTING_BYTES {
                let limit = size(MAX_LISTING_BYTES as u64);
                return Err(Error::new(ErrorKind::Invalid, format!("the {what} is over the limit of {limit}")));
            }
            if length > SMALL_LISTING_BYTES && page.turn.is_none() {
                page.turn = Some(self.turn(scope).await?);
            }
            page.body.extend_from_slice(&chunk);
        }
        Ok(page)
    }

    async fn turn(&self, scope: &Scope) -> Result<[OwnedSemaphorePermit; 2], Error> {
        let new = || Arc::new(Semaphore::new(MAX_LARGE_LISTINGS_OF_A_REPOSITORY));
        let of_repository = self.turns_by_repository.get_with(Arc::clone(&scope.repository), new);
        let acquire = async {
            Some([of_repository.acquire_owned().await.ok()?, Arc::clone(&self.turns).acquire_owned().await.ok()?])
        };
        let acquired = tokio::time::timeout(TURN_TIMEOUT, acquire).await.unwrap_or_default();
        acquired.ok_or_else(|| Error::new(ErrorKind::RateLimited, "the mirror is busy with other long lists"))
    }
}

async fn from_fallback_tag(repository: &Repository, digest: &Digest, effort: &Effort) -> Result<Page, Error> {
    let tag = Version::Tag(referrers_tag(digest));
    let body = match upstream::manifest::fetch(repository, &tag, effort).await {
        Ok(index) => index.bytes().to_vec(),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            json!({"schemaVersion": 2, "mediaType": media_type::OCI_INDEX, "manifests": []}).to_string().into()
        }
        Err(error) => return Err(error),
    };
    Ok(Page { body, next: None, turn: None })
}

async fn as_caller<F: Future<Output = Result<Page, Error>>>(
    scope: &Scope,
    fetch: impl Fn(Repository) -> F,
) -> Result<Page, Error> {
    let mut answer = Err(Error::new(ErrorKind::Unauthorized, "there is no identity to ask as"));
    for identity in &scope.identities {
        answer = fetch(scope.reader(identity)).await;
        if !answer.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Unauthorized | ErrorKind::Forbidden)) {
            break;
        }
    }
    answer
}

/// Runs `edit` off the async threads, since a long list takes it a tenth of a second.
async fn edited(mut page: Page, edit: impl FnOnce(&mut Page) -> Option<()> + Send + 'static) -> Result<Page, Failure> {
    let page = tokio::task::spawn_blocking(move || edit(&mut page).map(|()| page)).await.unwrap_or_default();
    page.ok_or_else(|| Failure::new(StatusCode::BAD_GATEWAY, "UNAVAILABLE", evidence::not_the("list").to_string()))
}

#[derive(Deserialize, Serialize)]
struct TagList<'a> {
    #[serde(borrow)]
    name: Option<Cow<'a, str>>,
    /// Go writes an empty list as `null`. Tags have no characters that JSON escapes.
    #[serde(borrow)]
    tags: Option<Vec<&'a str>>,
}

/// The page of a tag list that a client has asked for, in the terms of the specification.
struct Paging {
    count: Option<usize>,
    last: Option<String>,
}

impl Paging {
    /// `None` if the client is following a link of the upstream's.
    fn wanted_by(call: &Call<'_>) -> Result<Option<Self>, Failure> {
        if call.parameter(UPSTREAMS_LINK).is_some() {
            return Ok(None);
        }
        let count = call.parameter("n").map(|count| count.parse::<usize>()).transpose();
        let count =
            count.map_err(|_| Failure::new(StatusCode::BAD_REQUEST, "UNSUPPORTED", "n must be a whole number"))?;
        // GHCR takes 0 for its default size. A registry that takes it for none sends none.
        Ok(Some(Self { count: count.filter(|count| *count > 0), last: call.parameter("last").map(Cow::into_owned) }))
    }
}

/// Makes `page` the one that was asked for. `None` if it is no tag list.
fn page_of_tags(page: &mut Page, name: &str, wanted: Option<Paging>) -> Option<()> {
    let list: TagList<'_> = serde_json::from_slice(&page.body).ok()?;
    if list.name.is_none() && list.tags.is_none() {
        return None;
    }
    let mut tags = list.tags.unwrap_or_default();
    // Some registries, docker-registry 2 among them, ignore paging and send everything. Others page in an order of
    // their own or by opaque tokens, so `last` is applied here only where the answer shows that it was ignored.
    if let Some(next) = &mut page.next {
        if url::form_urlencoded::parse(next.as_bytes()).any(|(key, _)| key == "n") {
            next.push_str(&format!("&{UPSTREAMS_LINK}=1"));
        }
    } else if let Some(Paging { count, last }) = wanted {
        let has_too_many = count.is_some_and(|count| tags.len() > count);
        if let Some(last) = last.as_deref()
            && (has_too_many || tags.contains(&last))
        {
            tags.retain(|tag| *tag > last);
        }
        tags.sort_unstable();
        if let Some(count) = count.filter(|count| tags.len() > *count) {
            tags.truncate(count);
            page.next = tags.last().map(|last| format!("n={count}&last={last}"));
        }
    }
    page.body = serde_json::to_vec(&TagList { name: Some(name.into()), tags: Some(tags) }).ok()?;
    Some(())
}

async fn respond_with_referrers(page: Page, call: &Call<'_>) -> Answer {
    let wanted = call.parameter("artifactType").map(Cow::into_owned);
    let is_filtered = wanted.is_some();
    let page = edited(page, move |page| filter_referrers(page, wanted.as_deref())).await?;
    let response = respond(page, media_type::OCI_INDEX, call);
    Ok(if is_filtered {
        response.with(HeaderName::from_static("oci-filters-applied"), "artifactType")
    } else {
        response
    })
}

/// Keeps the entries of one artifact type, or all with their very bytes. `None` if `page` is no index.
fn filter_referrers(page: &mut Page, wanted: Option<&str>) -> Option<()> {
    let mut index: Value = serde_json::from_slice(&page.body).ok()?;
    let is_index = index.get("manifests").or(index.get("schemaVersion")).is_some();
    if let (Some(wanted), Some(Value::Array(entries))) = (wanted, index.get_mut("manifests")) {
        entries.retain(|entry| entry["artifactType"] == wanted);
        page.body = index.to_string().into();
    }
    is_index.then_some(())
}

/// The upstream's link names the upstream, so only its query is kept.
fn respond(mut page: Page, content_type: &'static str, call: &Call<'_>) -> Response {
    let next = page.next.take();
    let response = Response::bytes(content_type, Bytes::from_owner(page));
    let Some(query) = next else { return response };
    let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key != "ns").collect();
    let link = call.link(call.head.uri.path(), pairs.iter().map(|(key, value)| (&**key, &**value)));
    response.with(header::LINK, format!(r#"<{link}>; rel="next""#))
}
