//! Tag lists and referrers, which come in pages.

use bytes::Bytes;
use http::{Method, header};
use serde::Deserialize;
use url::Url;

use super::repository::Repository;
use super::request::Request;
use crate::oci::{Descriptor, Digest, Version, media_type};
use crate::{Error, ErrorKind};

const MAX_PAGE_BYTES: u64 = 16 << 20;
pub(super) const MAX_PAGES: usize = 1000;
/// Several times what the largest public repositories have.
const MAX_TAGS: usize = 50_000;
/// ECR refuses more, and ACR sends a tenth of this unless it is asked.
const TAGS_IN_A_PAGE: &str = "1000";

/// Go writes an empty list as `null`.
#[derive(Deserialize)]
struct TagPage {
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ReferrerPage {
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Debug, Default)]
pub(crate) struct TagList {
    /// In the registry's order.
    pub(crate) tags: Vec<String>,
    pub(crate) is_whole: bool,
}

impl Repository {
    /// The tags, as far as they fit `max_pages` and [`MAX_TAGS`]. What is no valid tag is left out.
    pub(crate) async fn tags(&self, max_pages: usize) -> Result<TagList, Error> {
        let mut url = self.url("tags/list").await?;
        url.query_pairs_mut().append_pair("n", TAGS_IN_A_PAGE);
        let mut tags = Vec::new();
        for _ in 0..max_pages {
            let (bytes, next) = self.page(url, "application/json", "the tag list").await?;
            let page: TagPage =
                serde_json::from_slice(&bytes).map_err(|_| Error::invalid("the tag list is malformed"))?;
            let is_tag = |tag: &String| matches!(tag.parse(), Ok(Version::Tag(_)));
            tags.extend(page.tags.into_iter().flatten().filter(is_tag).take(MAX_TAGS - tags.len()));
            if tags.len() == MAX_TAGS {
                break;
            }
            let Some(next) = next else { return Ok(TagList { tags, is_whole: true }) };
            url = next;
        }
        Ok(TagList { tags, is_whole: false })
    }

    /// What the referrers API lists for `subject`. A registry without that API lists nothing.
    pub(crate) async fn referrers(&self, subject: &Digest, max: usize) -> Result<Vec<Descriptor>, Error> {
        let mut url = self.url(&format!("referrers/{subject}")).await?;
        let mut referrers = Vec::new();
        for number in 0..MAX_PAGES {
            let (bytes, next) = match self.page(url, media_type::OCI_INDEX, "the list of referrers").await {
                Err(error) if number == 0 && is_unknown_route(&error) => return Ok(referrers),
                // The first page has shown that there are more.
                Err(error) if number > 0 && error.is_refusal() => return Err(Error::invalid(error.to_string())),
                answer => answer?,
            };
            let page: ReferrerPage =
                serde_json::from_slice(&bytes).map_err(|_| Error::invalid("the list of referrers is malformed"))?;
            referrers.extend(page.manifests.unwrap_or_default());
            if referrers.len() > max {
                return Err(Error::invalid(format!("it has more than the limit of {max} referrers")));
            }
            let Some(next) = next else { return Ok(referrers) };
            url = next;
        }
        Err(Error::invalid(format!("the list of referrers has more than the limit of {MAX_PAGES} pages")))
    }

    /// One page, and the URL of the next.
    async fn page(&self, url: Url, accept: &str, what: &str) -> Result<(Bytes, Option<Url>), Error> {
        let response = self.send(Request::new(Method::GET, url.clone()).header(header::ACCEPT, accept)).await?;
        // A registry behind a proxy links to itself by a name that is not ours, so only the query is taken.
        let next = response.next_query().map(|query| {
            let mut next = url.clone();
            next.set_query(Some(query));
            next
        });
        let bytes = response.bytes(MAX_PAGE_BYTES, what).await?;
        Ok((bytes, next.filter(|next| *next != url)))
    }
}

/// The specification asks for 404, and registries from before it answer an unknown route in these ways too.
fn is_unknown_route(error: &Error) -> bool {
    error.kind == ErrorKind::NotFound || matches!(error.status, Some(400 | 405 | 406 | 501))
}
