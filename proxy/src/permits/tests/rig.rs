use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use imgcompat_scanner::oci::{Digest, Version};
use imgcompat_scanner::registry::Credential;
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::access::Sealer;
use crate::config::{Config, Interval};
use crate::metrics::Metrics;
use crate::permits::clock::Clock;
use crate::permits::record::Who;
use crate::permits::{
    Caller, Ledger, Permit, Permits, Proof, Request, Scope, SingleFlight, Subject, Ticket, Trust, Value,
};
use crate::tasks::Tasks;
use crate::upstream::Upstreams;

pub(super) const TAG_TTL: Duration = Duration::from_secs(30);
pub(super) const AUTH_TTL: Duration = Duration::from_secs(60);
pub(super) const PRIVATE_GRACE: Duration = Duration::from_secs(300);
pub(super) const PUBLIC_GRACE: Duration = Duration::from_secs(900);
pub(super) const SILENCE: Duration = Duration::from_secs(9);
pub(super) const ANONYMOUS: &str = "";

/// What the upstream says. A number stands for an image.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Reply {
    Yes(u8),
    Denied,
    Gone,
    Outage,
}

/// What a caller gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Got {
    Fresh(u8),
    Stale(u8),
    Answered(u8),
    Failed(ErrorKind),
}

/// A request that has reached the upstream.
pub(super) struct Asked {
    pub(super) user: &'static str,
    pub(super) repository: &'static str,
    pub(super) tag: &'static str,
    pub(super) at: Instant,
    pub(super) reply: Option<(Reply, Instant)>,
    answer: Option<oneshot::Sender<Reply>>,
}

#[derive(Clone)]
pub(super) struct Rig {
    ledger: Arc<Ledger>,
    permits: Arc<Permits>,
    flights: Arc<SingleFlight<u8>>,
    upstreams: Arc<Upstreams>,
    pub(super) asked: Arc<Mutex<Vec<Asked>>>,
}

fn value_of(image: u8) -> Value {
    Value::Manifest { digest: Digest::of(&[image]), media_type: image.to_string().into() }
}

/// Lets every task run until it waits. The clock is paused, so this takes no time but its millisecond.
pub(super) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

impl Rig {
    pub(super) fn new() -> Self {
        let config = Arc::new(Config {
            upstreams: vec!["http://127.0.0.1:1".parse().unwrap()],
            answer_timeout: Some(Interval(SILENCE)),
            tag_ttl: Interval(TAG_TTL),
            auth_ttl: Some(Interval(AUTH_TTL)),
            private_grace: Interval(PRIVATE_GRACE),
            public_grace: Interval(PUBLIC_GRACE),
            ..Config::default()
        });
        let ledger = Arc::new(Ledger::in_memory(Clock::Since(Instant::now()), &config, Tasks::default()));
        Self {
            upstreams: Arc::new(Upstreams::new(&config, &HashMap::new()).unwrap()),
            flights: Arc::new(SingleFlight::new(&config, Tasks::default())),
            permits: Arc::new(Permits::new(config, Arc::clone(&ledger), Arc::new(Metrics::new()), Tasks::default())),
            asked: Arc::default(),
            ledger,
        }
    }

    fn scope(&self, user: &str, repository: &str) -> Scope {
        let (upstream, name) = self.upstreams.resolve(None, repository).unwrap();
        let caller = Caller { credential: Credential::from_pair(user, user), logged_in: Instant::now().into_std() };
        Scope::new(upstream, name, caller, &Sealer::new(&[1; 32]).unwrap()).unwrap()
    }

    /// Starts a request. Whatever is recorded counts as being at hand. The task also gives the time of its end.
    pub(super) async fn request(
        &self,
        user: &'static str,
        repository: &'static str,
        tag: &'static str,
    ) -> JoinHandle<(Got, Instant)> {
        let rig = self.clone();
        let task = tokio::spawn(async move {
            let scope = rig.scope(user, repository);
            let subject = Subject::Manifest(Version::Tag(tag.into()));
            let held = rig.ledger.get(&scope.key(subject.clone()));
            let image = (0..=u8::MAX).find(|image| held.as_ref().is_none_or(|held| held.value == value_of(*image)));
            let request = Request { scope: &scope, subject, held, trust: Trust::AsConfigured };
            let all_asked = Arc::clone(&rig.asked);
            let ask = move |ticket: Arc<Ticket>| {
                let user = if ticket.identity.who == Who::Public { ANONYMOUS } else { user };
                let (answer, reply) = oneshot::channel();
                let asked = Asked { user, repository, tag, at: Instant::now(), reply: None, answer: Some(answer) };
                all_asked.lock().push(asked);
                reply.map(move |reply| conclude(&ticket, reply.unwrap_or(Reply::Outage))).boxed()
            };
            let got = match rig.permits.obtain(&request, &rig.flights, ask).await {
                Ok(Permit::Fresh { .. }) => Got::Fresh(image.unwrap()),
                Ok(Permit::Stale { .. }) => Got::Stale(image.unwrap()),
                Ok(Permit::Answered { answer, .. }) => Got::Answered(answer),
                Err(error) => Got::Failed(error.kind()),
            };
            (got, Instant::now())
        });
        settle().await;
        task
    }

    /// The indexes of the questions that have no answer yet, the oldest first.
    pub(super) fn unanswered(&self) -> Vec<usize> {
        let asked = self.asked.lock();
        (0..asked.len()).filter(|index| asked[*index].reply.is_none()).collect()
    }

    pub(super) async fn reply(&self, index: usize, reply: Reply) {
        {
            let asked = &mut self.asked.lock()[index];
            asked.reply = Some((reply, Instant::now()));
            asked.answer.take().unwrap().send(reply).unwrap();
        }
        settle().await;
    }

    /// A request to which the upstream says `reply` as often as it is asked.
    pub(super) async fn pull(
        &self,
        user: &'static str,
        repository: &'static str,
        tag: &'static str,
        reply: Reply,
    ) -> Got {
        let earlier = self.asked.lock().len();
        let request = self.request(user, repository, tag).await;
        while let Some(index) = self.unanswered().into_iter().find(|index| *index >= earlier) {
            self.reply(index, reply).await;
        }
        request.await.unwrap().0
    }

    /// The same where memory would answer.
    pub(super) async fn pull_after_ttl(
        &self,
        user: &'static str,
        repository: &'static str,
        tag: &'static str,
        reply: Reply,
    ) -> Got {
        tokio::time::sleep(TAG_TTL).await;
        self.pull(user, repository, tag, reply).await
    }

    pub(super) fn push(&self, repository: &str, tag: &str) {
        self.ledger.forget_tag(&self.scope(ANONYMOUS, repository), tag);
    }
}

fn conclude(ticket: &Ticket, reply: Reply) -> Result<u8, Error> {
    let kind = match reply {
        Reply::Yes(image) => {
            ticket.record_proof(Proof::Readable(value_of(image)));
            return Ok(image);
        }
        Reply::Denied => ErrorKind::Unauthorized,
        Reply::Gone => ErrorKind::NotFound,
        Reply::Outage => ErrorKind::Unavailable,
    };
    Err(Error::new(kind, "scripted"))
}
