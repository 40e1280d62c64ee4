use std::sync::Arc;
use std::time::Instant;

use http::Method;
use http::header;
use tokio::sync::OnceCell;
use url::Url;

use super::endpoint::Registry;
use super::last_answer::LastAnswer;
use super::listings::MAX_PAGES;
use super::request::Request;
use super::response::Response;
use super::retry::Retries;
use super::session::{Login, Session};
use crate::oci::{Digest, Document, Version, media_type};
use crate::{Error, ErrorKind, limits};

/// One repository of a registry, used as one login. Cheap to clone.
#[derive(Clone)]
pub struct Repository {
    pub(super) session: Session,
    /// Read once, for [`Self::tagged`].
    known_tags: Arc<OnceCell<Vec<String>>>,
}

impl Registry {
    /// The repository `name`, used as `login`.
    pub fn repository(self: &Arc<Self>, name: &str, login: Login) -> Repository {
        Repository::new(Arc::clone(self), &format!("{}{name}", self.prefix), login)
    }
}

impl Repository {
    fn new(registry: Arc<Registry>, name: &str, login: Login) -> Self {
        let session = Session {
            origin: Arc::clone(&registry),
            registry,
            repository: name.to_owned(),
            login,
            scope: format!("repository:{name}:pull"),
            retries: Retries::Brief,
            working_source: Arc::default(),
            logged_in: None,
            last_answer: None,
        };
        Self { session, known_tags: Arc::default() }
    }

    pub(super) fn through(mut self, mirror: Arc<Registry>) -> Self {
        self.session.registry = mirror;
        self
    }

    /// The same repository with the right to push, and to mount blobs from the repository `mount_from`.
    pub fn for_push(mut self, mount_from: Option<&str>) -> Self {
        let source = mount_from.map(|name| format!(" repository:{name}:pull")).unwrap_or_default();
        self.session.scope = format!("repository:{}:pull,push{source}", self.session.repository);
        self.session.working_source = Arc::default();
        self
    }

    /// The same repository, for a caller that has something better to do than wait out a failure.
    pub fn without_retries(self) -> Self {
        self.with_retries(Retries::Never)
    }

    /// The same repository, for a caller who brought the login at `time`. A token outlives the rights behind it, so
    /// none is used that was issued before then.
    #[must_use]
    pub fn logged_in_at(mut self, time: Instant) -> Self {
        self.session.logged_in = Some(time);
        self
    }

    /// The same repository, which tells `last_answer` whenever the registry sends something.
    #[must_use]
    pub fn reporting_to(mut self, last_answer: LastAnswer) -> Self {
        self.session.last_answer = Some(last_answer);
        self
    }

    pub(super) fn with_retries(mut self, retries: Retries) -> Self {
        self.session.retries = retries;
        self
    }

    /// Its path within the registry, such as `team/web`.
    pub(crate) fn name(&self) -> &str {
        &self.session.repository
    }

    /// The host and port of its registry.
    pub(crate) fn registry_name(&self) -> &str {
        &self.session.origin.name
    }

    /// Another repository of the same registry, used as the same login.
    pub(crate) fn neighbour(&self, name: &str) -> Self {
        let neighbour = Self::new(Arc::clone(&self.session.registry), name, self.session.login.clone());
        neighbour.with_retries(self.session.retries)
    }

    /// The manifest or index that has `tag`, or `None` if there is no such tag.
    pub(crate) async fn tagged(&self, tag: &str) -> Result<Option<Document>, Error> {
        match self.manifest(&Version::Tag(tag.to_owned())).await {
            Ok(document) => Ok(Some(document)),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            // Artifactory says 403 for a tag that does not exist, so only the list can show one that is withheld.
            Err(error) if error.kind == ErrorKind::Forbidden && !self.lists(tag).await? => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A repository that shows no list lists nothing.
    async fn lists(&self, tag: &str) -> Result<bool, Error> {
        let read = async || match self.tags(MAX_PAGES).await {
            Ok(list) => Ok(list.tags),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(Vec::new()),
        };
        Ok(self.known_tags.get_or_try_init(read).await?.iter().any(|known| known == tag))
    }

    /// The URL of `path` below the repository, such as `tags/list`.
    pub async fn url(&self, path: &str) -> Result<Url, Error> {
        let mut url = self.session.registry.url().await?.clone();
        url.set_path(&format!("{}{}/{path}", url.path(), self.session.repository));
        if !Arc::ptr_eq(&self.session.registry, &self.session.origin) {
            url.query_pairs_mut().append_pair("ns", &self.session.origin.name);
        }
        Ok(url)
    }

    /// Sends `request` with credentials and retries. Any answer but a success is an error.
    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        if !request.is_repeatable() {
            self.learn_how_to_write().await?;
        }
        self.session.send(&request).await
    }

    /// Sends `request` to a host outside the registry, with no credentials. `may_visit` must accept every redirect.
    pub async fn send_outside(&self, request: Request, may_visit: impl Fn(&Url) -> bool) -> Result<Response, Error> {
        let response = self.session.registry.transport.send_within(&request, may_visit).await?;
        if response.status().is_success() { Ok(response) } else { Err(response.into_error(&request.method, &[]).await) }
    }

    /// Succeeds if the registry accepts the login at all.
    pub async fn ping(&self) -> Result<(), Error> {
        self.session.send(&Request::new(Method::GET, self.session.registry.url().await?.clone())).await.map(drop)
    }

    /// Fetches a manifest or an index, and verifies it against the digest that was asked for or announced.
    pub async fn manifest(&self, version: &Version) -> Result<Document, Error> {
        let response = self.ask_for_manifest(Method::GET, version).await?;
        let expected = match version {
            Version::Digest(digest) => Some(digest.clone()),
            Version::Tag(_) => announced_digest(&response),
        };
        let content_type = response.header("content-type").map(str::to_owned);
        let is_web_page = response.is_web_page();
        let bytes = response.bytes(limits::MANIFEST_BYTES, "the manifest").await?;
        // A file server may give a real manifest any type, so the type alone does not make it a page.
        if is_web_page && !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(web_page());
        }
        Ok(Document::decode(bytes, content_type.as_deref(), expected.as_ref())?)
    }

    /// Confirms that a manifest exists, and gives its digest if the registry tells. Docker Hub does not count this as a pull.
    pub async fn manifest_digest(&self, version: &Version) -> Result<Option<Digest>, Error> {
        match self.ask_for_manifest(Method::HEAD, version).await {
            Err(error) if error.status == Some(405) => Ok(Some(self.manifest(version).await?.digest().clone())),
            answer => Ok(announced_digest(&answer?)),
        }
    }

    async fn ask_for_manifest(&self, method: Method, version: &Version) -> Result<Response, Error> {
        let request = Request::new(method, self.url(&format!("manifests/{version}")).await?);
        let answer = self.send(request.header(header::ACCEPT, media_type::accept_header())).await;
        answer.map_err(|mut error| {
            // Where manifests are redirected, the other host is the real registry, and its refusal counts.
            if error.kind == ErrorKind::Unavailable && matches!(error.status, Some(401 | 403)) && !error.is_final {
                error.kind = ErrorKind::Forbidden;
            }
            error
        })
    }

    /// Confirms that a blob exists, and gives its size.
    pub async fn blob_size(&self, digest: &Digest) -> Result<u64, Error> {
        let url = self.url(&format!("blobs/{digest}")).await?;
        match self.send(Request::new(Method::HEAD, url.clone())).await {
            Ok(response) if response.is_web_page() && announced_digest(&response).as_ref() != Some(digest) => {
                return Err(web_page());
            }
            Ok(response) => {
                if let Some(size) = response.length() {
                    return Ok(size);
                }
            }
            // ECR Public refuses HEAD where it allows GET, and so do URLs presigned for GET.
            Err(error) if matches!(error.status, Some(400 | 401 | 403 | 405 | 501)) => {}
            Err(error) => return Err(error),
        }
        let response = self.send(Request::new(Method::GET, url).header(header::RANGE, "bytes=0-0")).await?;
        let size = match response.header("content-range") {
            Some(range) => range.rsplit('/').next().and_then(|total| total.parse().ok()),
            None => response.length(),
        };
        size.ok_or_else(|| Error::invalid(format!("the registry does not tell the size of {digest}")))
    }
}

pub(super) fn web_page() -> Error {
    Error::new(ErrorKind::Unavailable, "the registry answered with a web page")
        .with_help("check the registry's name. It may also be down for maintenance, or behind a login portal")
}

fn announced_digest(response: &Response) -> Option<Digest> {
    response.header("docker-content-digest")?.parse().ok()
}
