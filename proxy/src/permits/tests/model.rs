//! Random callers, answers and time. Whatever anybody gets must follow from what the upstream said, and when.

use std::time::Duration;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use tokio::time::Instant;

use super::rig::{ANONYMOUS, Asked, Got, PRIVATE_GRACE, PUBLIC_GRACE, Reply, Rig, SILENCE, TAG_TTL};

#[derive(Debug, Clone, Copy)]
enum Step {
    Request(Wish),
    /// Which of the open questions, and what it gets.
    Reply(usize, Reply),
    Wait(u64),
    Push(&'static str, &'static str),
}

#[derive(Debug, Clone, Copy)]
struct Wish {
    user: &'static str,
    repository: &'static str,
    tag: &'static str,
}

fn any_step() -> impl Strategy<Value = Step> {
    let user = proptest::sample::select(&[ANONYMOUS, "a", "b"][..]);
    let repository = || proptest::sample::select(&["one", "one", "one", "two"][..]);
    let tag = || proptest::sample::select(&["v1", "v2"][..]);
    let reply = prop_oneof![5 => (0..3u8).prop_map(Reply::Yes), 2 => Just(Reply::Denied), 1 => Just(Reply::Gone), 2 => Just(Reply::Outage)];
    prop_oneof![
        8 => (user, repository(), tag()).prop_map(|(user, repository, tag)| Step::Request(Wish { user, repository, tag })),
        12 => (0..4usize, reply).prop_map(|(which, reply)| Step::Reply(which, reply)),
        3 => proptest::sample::select(&[1, 1, 3, 7, 25, 50, 280, 700][..]).prop_map(Step::Wait),
        1 => (repository(), tag()).prop_map(|(repository, tag)| Step::Push(repository, tag)),
    ]
}

/// One finished request, and all that the upstream had been asked and had said by then.
struct Moment<'a> {
    wish: Wish,
    began: Instant,
    ended: Instant,
    asked: &'a [Asked],
    pushes: &'a [(&'static str, &'static str, Instant)],
}

impl Moment<'_> {
    /// The answers about this repository that had come by the end, with their place in the order of asking.
    fn replies(&self) -> impl Iterator<Item = (usize, &Asked, Reply)> {
        self.asked.iter().enumerate().filter_map(|(order, asked)| {
            let (reply, at) = asked.reply?;
            (asked.repository == self.wish.repository && at <= self.ended).then_some((order, asked, reply))
        })
    }

    /// A caller may also have whatever an anonymous one may.
    fn speaks_for_caller(&self, asked: &Asked) -> bool {
        asked.user == self.wish.user || asked.user == ANONYMOUS
    }

    fn was_pushed_between(&self, from: Instant, to: Instant) -> bool {
        let is_this_tag = |repository, tag| (repository, tag) == (self.wish.repository, self.wish.tag);
        self.pushes.iter().any(|&(repository, tag, at)| is_this_tag(repository, tag) && from < at && at <= to)
    }

    /// The upstream gave the caller this very image for this tag within `lifetime`. It has refused that identity the tag
    /// on no later request, and its last word on a login is not a denial.
    fn caller_was_given(&self, image: u8, lifetime: impl Fn(&str) -> Duration) -> bool {
        self.replies().any(|(order, yes, reply)| {
            let is_refused_since = self.replies().any(|(later, asked, reply)| {
                later > order
                    && (asked.user, asked.tag) == (yes.user, yes.tag)
                    && matches!(reply, Reply::Denied | Reply::Gone)
            });
            reply == Reply::Yes(image)
                && yes.tag == self.wish.tag
                && self.speaks_for_caller(yes)
                && self.ended - yes.at < lifetime(yes.user)
                && !is_refused_since
                && (yes.user == ANONYMOUS || !self.is_rejected(yes.user))
        })
    }

    /// In any repository.
    fn is_rejected(&self, user: &str) -> bool {
        let replies = self.asked.iter().filter(|asked| asked.user == user).filter_map(|asked| asked.reply);
        let mut words =
            replies.filter(|(reply, at)| *at <= self.ended && matches!(reply, Reply::Yes(_) | Reply::Denied));
        words.next_back().is_some_and(|(reply, _)| reply == Reply::Denied)
    }

    /// The newest word on the tag is `image`, is younger than `lifetime`, and no push has come since.
    fn tag_was_last(&self, image: u8, lifetime: Duration) -> bool {
        let yeses =
            self.replies().filter(|(_, asked, reply)| asked.tag == self.wish.tag && matches!(reply, Reply::Yes(_)));
        yeses.last().is_some_and(|(_, yes, reply)| {
            reply == Reply::Yes(image) && self.ended - yes.at < lifetime && !self.was_pushed_between(yes.at, self.ended)
        })
    }

    /// The upstream failed this very caller, during the request or lately after a wait. Or it was lately silent to
    /// anyone for the whole limit.
    fn upstream_was_down(&self) -> bool {
        let is_recent = |time: Instant| time <= self.ended && self.ended - time < Duration::from_secs(62);
        self.asked.iter().any(|asked| {
            let is_own = (asked.user, asked.repository) == (self.wish.user, self.wish.repository);
            let has_failed = asked.reply.is_some_and(|(reply, at)| {
                reply == Reply::Outage && is_recent(at) && (at >= self.began || at - asked.at >= Duration::from_secs(2))
            });
            let was_silent =
                is_recent(asked.at + SILENCE) && asked.reply.is_none_or(|(_, at)| at >= asked.at + SILENCE);
            (is_own && has_failed) || was_silent
        })
    }

    /// The upstream gave `image` to the caller, and was asked only after the request had begun.
    fn caller_was_answered(&self, image: u8) -> bool {
        self.replies().any(|(_, asked, reply)| {
            reply == Reply::Yes(image)
                && asked.tag == self.wish.tag
                && self.speaks_for_caller(asked)
                && asked.at >= self.began
        })
    }

    fn allows(&self, got: Got) -> bool {
        let grace = |user: &str| if user == ANONYMOUS { PUBLIC_GRACE } else { PRIVATE_GRACE };
        match got {
            Got::Fresh(image) => self.caller_was_given(image, |_| TAG_TTL) && self.tag_was_last(image, TAG_TTL),
            Got::Stale(image) => {
                self.caller_was_given(image, grace)
                    && self.tag_was_last(image, Duration::MAX)
                    && self.upstream_was_down()
            }
            Got::Answered(image) => self.caller_was_answered(image),
            Got::Failed(_) => true,
        }
    }
}

/// Returns what the callers got.
async fn play(steps: &[Step]) -> Result<Vec<Got>, TestCaseError> {
    let rig = Rig::new();
    let mut requests = Vec::new();
    let mut pushes = Vec::new();
    for step in steps {
        match *step {
            Step::Request(wish) => {
                let began = Instant::now();
                requests.push((wish, began, rig.request(wish.user, wish.repository, wish.tag).await));
            }
            Step::Reply(which, reply) => {
                let open = rig.unanswered();
                if !open.is_empty() {
                    rig.reply(open[open.len() - 1 - which % open.len()], reply).await;
                }
            }
            Step::Wait(seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
            Step::Push(repository, tag) => {
                rig.push(repository, tag);
                pushes.push((repository, tag, Instant::now()));
            }
        }
        // No two steps share an instant, and none falls on a timeout.
        tokio::time::sleep(Duration::from_millis(12)).await;
    }
    while let Some(index) = rig.unanswered().pop() {
        rig.reply(index, Reply::Outage).await;
    }
    let mut all = Vec::new();
    for (wish, began, request) in requests {
        let (got, ended) = request.await.unwrap();
        let asked = rig.asked.lock();
        prop_assert!(Moment { wish, began, ended, asked: &asked, pushes: &pushes }.allows(got), "{wish:?} got {got:?}");
        all.push(got);
    }
    Ok(all)
}

#[test]
fn nobody_reads_what_the_upstream_has_not_let_them_read_in_time() {
    let config = ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let all = Mutex::new(Vec::new());
    let outcome = TestRunner::new(config).run(&proptest::collection::vec(any_step(), 1..60), |steps| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        all.lock().extend(runtime.block_on(play(&steps))?);
        Ok(())
    });
    outcome.unwrap();

    // Refusing everybody would satisfy the model too.
    let all = all.into_inner();
    let count = |is_kind: fn(&Got) -> bool| all.iter().filter(|got| is_kind(got)).count();
    let counts = [
        count(|got| matches!(got, Got::Fresh(_))),
        count(|got| matches!(got, Got::Stale(_))),
        count(|got| matches!(got, Got::Answered(_))),
    ];
    println!("{} requests: {counts:?} fresh, stale and answered", all.len());
    assert!(counts.iter().all(|count| *count > 100), "{counts:?}");
}
