//! Routes a request, admits its client, hands it to its endpoint, and logs what became of it.

use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use imgcompat_scanner::oci::Version;
use imgcompat_scanner::registry::{ByteStream, Credential};

use super::call::{Call, NODE_NAME, Peer, Trace};
use super::listings::Listings;
use super::login::Logins;
use super::pushes::Pushes;
use super::range::Wanted;
use super::refusals::Refusals;
use super::reply::{Answer, Failure, Reply, Response};
use super::route::{Resource, Route};
use super::{blobs, manifests};
use crate::access::{Admission, Sealer};
use crate::budget::Budget;
use crate::config::Config;
use crate::gate::Gate;
use crate::metrics::{Metrics, RequestLabels};
use crate::mirror::{Decision, History, Mirror};
use crate::nodes::Nodes;
use crate::permits::{Scope, Trust};
use crate::upstream::Upstreams;

const API_VERSION: HeaderName = HeaderName::from_static("docker-distribution-api-version");
const NAMESPACE: HeaderName = HeaderName::from_static("oci-namespace");
/// In client time-outs. A request may wait out another's question to the upstream, and then its own.
const LATER_RANGE_PATIENCE: u32 = 3;

/// What the API is put in front of.
pub(crate) struct Parts {
    pub(crate) config: Arc<Config>,
    pub(crate) mirror: Arc<Mirror>,
    pub(crate) gate: Option<Gate>,
    pub(crate) upstreams: Arc<Upstreams>,
    pub(crate) history: Arc<History>,
    pub(crate) nodes: Arc<Nodes>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) sealer: Arc<Sealer>,
    pub(crate) budget: Arc<Budget>,
}

pub(crate) struct Api {
    config: Arc<Config>,
    mirror: Arc<Mirror>,
    upstreams: Arc<Upstreams>,
    history: Arc<History>,
    nodes: Arc<Nodes>,
    metrics: Arc<Metrics>,
    sealer: Arc<Sealer>,
    logins: Logins,
    refusals: Refusals,
    listings: Listings,
    /// `None` if the mirror is read-only.
    pushes: Option<Pushes>,
}

impl Api {
    pub(crate) fn new(parts: Parts) -> Self {
        let Parts { config, mirror, gate, upstreams, history, nodes, metrics, admission, sealer, budget } = parts;
        let logins = Logins {
            config: config.clone(),
            mirror: mirror.clone(),
            upstreams: upstreams.clone(),
            admission,
            sealer: sealer.clone(),
        };
        let pushes = gate.map(|gate| Pushes {
            gate,
            mirror: mirror.clone(),
            upstreams: upstreams.clone(),
            sealer: sealer.clone(),
            budget,
        });
        let listings = Listings::new(config.silence_limit());
        Self {
            config,
            mirror,
            upstreams,
            history,
            nodes,
            metrics,
            sealer,
            logins,
            refusals: Refusals::new(),
            listings,
            pushes,
        }
    }

    pub(crate) async fn handle(&self, head: &http::request::Parts, body: Option<ByteStream>, peer: &Peer) -> Response {
        let call = Call::new(head, peer, &self.config.trusted_proxies);
        let path = head.uri.path();
        let path: Cow<'_, str> =
            if path.contains('%') { path.replace("%3A", ":").replace("%3a", ":").into() } else { path.into() };
        let route = Route::of(&path);
        let mut trace = Trace::default();

        let answer = self.dispatch(&call, &route, body, &mut trace);
        // containerd does not fall back from a mirror that is silent. It neither pushes through one, nor lists tags.
        let may_hold_up_a_pull = head.method.is_safe() && !matches!(route, Route::Repository(_, Resource::Tags));
        let answer = if may_hold_up_a_pull {
            // It takes all ranges of a layer from one host, so an error for a later one only fails the pull.
            let is_later_range =
                matches!(Wanted::of(call.header(header::RANGE), u64::MAX), Wanted::Part(range) if range.start > 0);
            let timeout = self.config.client_timeout() * if is_later_range { LATER_RANGE_PATIENCE } else { 1 };
            let late = |_| Err(Failure::unavailable(format!("the upstream did not answer within {timeout:?}")));
            tokio::time::timeout_at(call.started + timeout, answer).await.unwrap_or_else(late)
        } else {
            answer.await
        };
        let response = match answer {
            Ok(response) => response,
            Err(failure) => {
                trace.failure = Some(failure.cause.clone().unwrap_or_else(|| failure.message.clone()));
                self.logins.respond_to_failure(&call, &route, failure)
            }
        };
        self.record(&call, &route, response.status(), &trace);
        response.with(API_VERSION, const { HeaderValue::from_static("registry/2.0") })
    }

    /// For `/readyz`: the refusal that every pull from this client would get. A client that could log in has none.
    pub(crate) async fn refusal_of_node(&self, head: &http::request::Parts, peer: &Peer) -> Option<Response> {
        let call = Call::new(head, peer, &self.config.trusted_proxies);
        match self.logins.admit(&call).await {
            Err(failure) if failure.status == StatusCode::FORBIDDEN => Some(failure.into_response()),
            _ => {
                self.nodes.note_agent(call.header(NODE_NAME), call.address);
                None
            }
        }
    }

    /// Every future but a manifest's is boxed, or each request would carry around the largest of them.
    async fn dispatch(
        &self,
        call: &Call<'_>,
        route: &Route<'_>,
        body: Option<ByteStream>,
        trace: &mut Trace,
    ) -> Answer {
        let (name, resource) = match route {
            Route::Repository(name, resource) => (*name, resource),
            Route::Health => return Ok(Response::bytes("text/plain", "ok\n")),
            Route::Token => return Box::pin(self.logins.issue_token(call, body)).await,
            Route::Base => return Box::pin(self.logins.ping(call)).await,
            Route::BadDigest => {
                return Err(Failure::new(StatusCode::BAD_REQUEST, "DIGEST_INVALID", "the digest is not valid"));
            }
            Route::BadTag => {
                return Err(Failure::new(StatusCode::NOT_FOUND, "MANIFEST_UNKNOWN", "the tag is not valid"));
            }
            Route::Unknown => {
                return Err(Failure::new(StatusCode::NOT_FOUND, "UNSUPPORTED", "there is no such endpoint"));
            }
        };
        let mut caller = self.logins.admit(call).await?;
        // A tag begins a pull, and a client without a login would get a new token for that.
        if caller.credential == Credential::Anonymous && matches!(resource, Resource::Manifest(Version::Tag(_))) {
            caller.logged_in = call.started.into_std();
        }
        let namespace = call.parameter("ns");
        let (upstream, repository) = self
            .upstreams
            .resolve(namespace.as_deref(), name)
            .map_err(|error| Failure::from_error(&error, "NAME_UNKNOWN"))?;
        let scope = Scope::new(upstream, repository, caller, &self.sealer)
            .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, "NAME_INVALID", error.to_string()))?;
        trace.image = Some(match resource {
            Resource::Manifest(Version::Tag(tag)) => scope.name_with(":", tag),
            Resource::Manifest(Version::Digest(digest)) | Resource::Blob(digest) | Resource::Referrers(digest) => {
                scope.name_with("@", digest.as_str())
            }
            Resource::Tags | Resource::Upload(_) => scope.full_name(),
        });

        // Each pull of a private image begins without credentials. That needs no trip to the upstream, as long as the
        // client is sure to come back with a token, which is then asked about like any other.
        if self.logins.will_fetch_token(call) && self.mirror.permits().needs_login(&scope) {
            return Err(Failure::unauthorized("this repository needs a login"));
        }
        let is_read = matches!(call.head.method, Method::GET | Method::HEAD);
        trace.asker = call.asker(&self.nodes).filter(|_| is_read && !self.is_pusher(call, resource));
        let trust = self.trust_for(call, resource, trace);
        let answer = match (resource, &self.pushes) {
            (Resource::Manifest(version), _) if is_read => {
                manifests::get(&self.mirror, &self.refusals, call, &scope, version, trust, trace).await
            }
            (Resource::Blob(digest), _) if is_read => {
                Box::pin(blobs::get(&self.mirror, call, &scope, digest, trust, trace)).await
            }
            (Resource::Tags, _) if is_read => Box::pin(self.listings.tags(call, &scope)).await,
            (Resource::Referrers(digest), None) if is_read => {
                Box::pin(self.listings.referrers_or_their_tag(call, &scope, digest)).await
            }
            // A pusher that saw the API here would stop keeping up the tag that stands in for it upstream.
            (Resource::Referrers(digest), Some(_)) if is_read => {
                Box::pin(self.listings.referrers(call, &scope, digest)).await
            }
            (_, None) => Err(Failure::unsupported("this mirror is read-only; `serve --gate-host` lets pushes through")),
            (Resource::Upload(session), Some(pushes)) => {
                Box::pin(pushes.upload(call, &scope, name, *session, body)).await
            }
            (Resource::Manifest(version), Some(pushes)) if call.head.method == Method::PUT => {
                Box::pin(pushes.put_manifest(call, &scope, name, version, body, trace)).await
            }
            (_, Some(_)) => Err(Failure::unsupported("the gateway passes on pushes, and nothing else that writes")),
        };
        let response = answer.map_err(|failure| self.logins.challenge_in_place_of(failure, call, &scope))?;
        Ok(match namespace {
            Some(namespace) => response.with(NAMESPACE, &*namespace),
            None => response,
        })
    }

    /// A node's containerd can push too. It sends HEAD for a pull only to resolve a name, and then accepts every type.
    /// When it pushes, it names the one type that it has.
    fn is_pusher(&self, call: &Call<'_>, resource: &Resource<'_>) -> bool {
        if self.pushes.is_none() || !call.is_head() {
            return false;
        }
        let names_one_type =
            call.header(header::ACCEPT).is_some_and(|types| types.matches("application/").count() == 1);
        names_one_type || !matches!(resource, Resource::Manifest(_))
    }

    /// A pusher skips what a HEAD says is there, and copies what a tag says. At a gateway, anyone but a node that is
    /// pulling may be one.
    fn trust_for(&self, call: &Call<'_>, resource: &Resource<'_>, trace: &Trace) -> Trust {
        let may_be_acted_on = call.is_head() || matches!(resource, Resource::Manifest(Version::Tag(_)));
        if self.pushes.is_some() && may_be_acted_on && trace.asker.is_none() {
            Trust::Never
        } else {
            Trust::AsConfigured
        }
    }

    fn record(&self, call: &Call<'_>, route: &Route<'_>, status: StatusCode, trace: &Trace) {
        let kind = route.kind();
        let status = status.as_u16();
        self.metrics.requests.get_or_create(&RequestLabels { kind, status }).inc();
        if let Some(outcome) = trace.cache {
            self.metrics.lookups.count(outcome.name());
        }
        let decision = trace.decision.as_ref();
        if let Some(decision) = decision {
            self.metrics.decisions.count(decision.name());
        }
        self.metrics.observe_latency(kind, call.started.elapsed());
        if let (Some(decision), Some(image), Some(asker)) = (decision, &trace.image, &trace.asker)
            && let Some(node) = &asker.name
        {
            self.history.add_node(image, &asker.host, decision.name(), node);
        }
        let variant = if let Some(Decision::Variant(digest)) = decision { Some(digest.as_str()) } else { None };
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    method = call.head.method.as_str(),
                    kind,
                    status,
                    client = &*call.address_text(),
                    node = trace.asker.as_ref().and_then(|asker| asker.name.as_deref()),
                    host = trace.asker.as_ref().map(|asker| asker.spelling.as_str()),
                    image = trace.image.as_deref(),
                    decision = decision.map(Decision::name),
                    variant,
                    cache = trace.cache.map(|outcome| outcome.name()),
                    reason = trace.failure.as_deref().or(decision.and_then(Decision::reason)),
                    ms = call.started.elapsed().as_millis() as u64,
                    "request"
                )
            };
        }
        if status >= 500 || decision.is_some_and(Decision::is_trouble) {
            log!(warn);
        } else if *route == Route::Health {
            log!(debug);
        } else {
            log!(info);
        }
    }
}
