use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use http::header::{self, HeaderName};
use http::request::Parts;
use http::uri::Authority;
use tokio::time::Instant;

use crate::cache::CacheOutcome;
use crate::config::Network;
use crate::mirror::Decision;
use crate::nodes::{Asker, LastAsker, Nodes, Sender};

const NODE_HOST: HeaderName = HeaderName::from_static("x-imgcompat-host");
pub(super) const NODE_NAME: HeaderName = HeaderName::from_static("x-imgcompat-node");

/// The other end of a connection.
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    /// `address` as the log shows it.
    address_text: String,
    is_tls: bool,
    /// It showed a certificate from the client CA.
    pub(super) has_certificate: bool,
    pub(super) connected: Instant,
    last_asker: LastAsker,
}

impl Peer {
    pub(crate) fn plain(address: IpAddr) -> Self {
        let (address_text, last_asker) = (address.to_string(), LastAsker::default());
        Self { address, address_text, is_tls: false, has_certificate: false, connected: Instant::now(), last_asker }
    }

    pub(crate) fn over_tls(address: IpAddr, has_certificate: bool) -> Self {
        Self { is_tls: true, has_certificate, ..Self::plain(address) }
    }
}

/// One request, without its body.
pub(super) struct Call<'a> {
    pub(super) head: &'a Parts,
    pub(super) peer: &'a Peer,
    /// The client's address and scheme, as far back as trusted proxies vouch for them.
    pub(super) address: IpAddr,
    pub(super) is_tls: bool,
    pub(super) started: Instant,
}

/// What became of a request, for its log line.
#[derive(Default)]
pub(super) struct Trace {
    pub(super) image: Option<String>,
    pub(super) asker: Option<Arc<Asker>>,
    pub(super) decision: Option<Decision>,
    pub(super) cache: Option<CacheOutcome>,
    /// Why it was not served.
    pub(super) failure: Option<String>,
}

impl<'a> Call<'a> {
    pub(super) fn new(head: &'a Parts, peer: &'a Peer, trusted: &[Network]) -> Self {
        let mut call = Self { head, peer, address: peer.address, is_tls: peer.is_tls, started: Instant::now() };
        if !Network::any_contains(trusted, peer.address) {
            return call;
        }
        let last = |name| {
            head.headers
                .get_all(name)
                .iter()
                .filter_map(|value| value.to_str().ok())
                .flat_map(|value| value.split(','))
                .rev()
        };
        call.is_tls = last("x-forwarded-proto").next().map_or(peer.is_tls, |scheme| scheme.trim() == "https");
        // Each proxy appends whom it heard from, so anything left of the first stranger is that stranger's claim.
        for hop in last("x-forwarded-for") {
            call.address =
                hop.trim().parse::<IpAddr>().map_or(IpAddr::from([0, 0, 0, 0]), |address| address.to_canonical());
            if !Network::any_contains(trusted, call.address) {
                break;
            }
        }
        call
    }

    pub(super) fn address_text(&self) -> Cow<'a, str> {
        if self.address == self.peer.address {
            Cow::Borrowed(&self.peer.address_text)
        } else {
            self.address.to_string().into()
        }
    }

    pub(super) fn asker(&self, nodes: &Nodes) -> Option<Arc<Asker>> {
        let sender = Sender {
            host: self.header(NODE_HOST),
            name: self.header(NODE_NAME),
            user_agent: self.user_agent(),
            address: self.address,
        };
        nodes.identify(sender, &self.peer.last_asker)
    }

    pub(super) fn header(&self, name: HeaderName) -> Option<&'a str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub(super) fn user_agent(&self) -> &'a str {
        self.header(header::USER_AGENT).unwrap_or("")
    }

    pub(super) fn is_containerds_head(&self) -> bool {
        self.is_head() && self.user_agent().contains("containerd")
    }

    pub(super) fn is_head(&self) -> bool {
        self.head.method == http::Method::HEAD
    }

    pub(super) fn parameters(&self) -> url::form_urlencoded::Parse<'a> {
        url::form_urlencoded::parse(self.head.uri.query().unwrap_or("").as_bytes())
    }

    pub(super) fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        self.parameters().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The mirror's own URL, as the client knows it.
    pub(super) fn origin(&self) -> String {
        let authority =
            self.head.uri.authority().cloned().or_else(|| self.header(header::HOST)?.parse::<Authority>().ok());
        format!(
            "{}://{}",
            if self.is_tls { "https" } else { "http" },
            authority.as_ref().map_or("localhost", Authority::as_str)
        )
    }

    /// A link to `path` with these parameters, for the same upstream as this request.
    pub(super) fn link<'p>(&self, path: &str, parameters: impl IntoIterator<Item = (&'p str, &'p str)>) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(parameters).extend_pairs(self.parameter("ns").map(|name| ("ns", name))).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }
}
