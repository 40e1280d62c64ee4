//! Asks whether the mirror would serve a pull from here.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method};
use imgcompat_proxy::{READY_HEADER, REGISTRY_PORT};
use imgcompat_scanner::registry::{Credential, Login, Registry, Request, Roots, Settings};
use imgcompat_scanner::{Error, ErrorKind};

use super::entry::{Ca, Entry};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// Whether the mirror is ready. It need not admit this machine, which may be no node.
pub(crate) async fn probe(entry: &Entry) -> Result<(), Error> {
    ask(entry, Path::new(""), "readyz").await.map(drop)
}

/// Whether the mirror is ready and admits this node. As for containerd, a CA's relative path starts in `folder`.
pub(super) async fn probe_as_node(entry: &Entry, folder: &Path) -> Result<(), Error> {
    match ask(entry, folder, "readyz?from=node").await? {
        port if port == REGISTRY_PORT => Ok(()),
        _ => Err(Error::new(ErrorKind::Unavailable, "that is the mirror's admin port, which serves no pulls")),
    }
}

/// Returns which of its ports the mirror says that it is.
///
/// Each probe connects anew, as each pull does. An open connection can outlast a broken load balancer or certificate.
async fn ask(entry: &Entry, folder: &Path, path: &str) -> Result<String, Error> {
    let mut settings = Settings::default();
    settings.ca_file = match &entry.ca {
        Some(Ca::OnNode(path)) => Some(folder.join(path)),
        Some(Ca::Copied(path)) => Some(path.clone()),
        None => None,
    };
    // On Windows, containerd up to 2.2 drops the system's roots once it is given a CA.
    settings.roots =
        if entry.ca.is_some() && entry.is_for_windows() { Roots::GivenOnly } else { Roots::GivenAndSystem };
    let registry = Arc::new(Registry::new(&entry.mirror, settings, PROBE_TIMEOUT * 2)?);
    let url = format!("{}/{path}", entry.mirror.trim_end_matches("/v2"));
    let url = url.parse().map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot ask {url}: {cause}")))?;
    let mut request = Request::new(Method::GET, url);
    if let Some(node) = &entry.node {
        request = request.header(HeaderName::from_static("x-imgcompat-node"), node);
    }
    let client = registry.repository("probe", Login::Fixed(Credential::Anonymous)).without_retries();
    let Ok(answer) = tokio::time::timeout(PROBE_TIMEOUT, client.send(request)).await else {
        return Err(Error::new(ErrorKind::Unavailable, format!("no answer came within {PROBE_TIMEOUT:?}")));
    };
    // A proxy's page or another program's probe says 200 too.
    let stranger = || Error::new(ErrorKind::Unavailable, "what answers there is no mirror, or one of 0.2.0 or earlier");
    answer?.header(READY_HEADER).map(str::to_owned).ok_or_else(stranger)
}
