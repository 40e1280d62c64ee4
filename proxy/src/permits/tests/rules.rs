use std::time::Duration;

use imgcompat_scanner::ErrorKind;
use tokio::time::{Instant, sleep};

use super::rig::Reply::{Denied, Gone, Outage, Yes};
use super::rig::{ANONYMOUS, AUTH_TTL, Got, PRIVATE_GRACE, PUBLIC_GRACE, Rig, SILENCE, TAG_TTL};

const MOMENT: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn a_yes_holds_for_its_ttl_then_for_its_grace_and_then_no_more() {
    for (user, grace) in [("owner", PRIVATE_GRACE), (ANONYMOUS, PUBLIC_GRACE)] {
        let rig = Rig::new();
        assert_eq!(rig.pull(user, "app", "v1", Yes(1)).await, Got::Answered(1));
        sleep(TAG_TTL - MOMENT).await;
        assert_eq!(rig.pull(user, "app", "v1", Denied).await, Got::Fresh(1));
        sleep(grace - TAG_TTL).await;
        assert_eq!(rig.pull(user, "app", "v1", Outage).await, Got::Stale(1));
        sleep(MOMENT).await;
        assert_eq!(rig.pull(user, "app", "v1", Outage).await, Got::Failed(ErrorKind::Unavailable));
    }
}

#[tokio::test(start_paused = true)]
async fn another_callers_pulls_do_not_prolong_a_grant() {
    let rig = Rig::new();
    rig.pull("revoked", "app", "v1", Yes(1)).await;
    sleep(AUTH_TTL).await;
    rig.pull("owner", "app", "v1", Yes(1)).await;
    assert_eq!(rig.pull("revoked", "app", "v1", Denied).await, Got::Failed(ErrorKind::Unauthorized));
    assert_eq!(rig.pull("revoked", "app", "v1", Outage).await, Got::Failed(ErrorKind::Unavailable));
}

#[tokio::test(start_paused = true)]
async fn a_strangers_refusal_erases_nothing() {
    let rig = Rig::new();
    rig.pull("owner", "app", "v1", Yes(1)).await;
    for reply in [Denied, Gone] {
        rig.pull("stranger", "app", "v1", reply).await;
        assert_eq!(rig.pull("owner", "app", "v1", Outage).await, Got::Fresh(1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_older_yes_undoes_neither_a_refusal_nor_a_push() {
    let rig = Rig::new();
    rig.pull("revoked", "app", "v2", Yes(2)).await;
    let slow = rig.request("revoked", "app", "v1").await;
    rig.pull("revoked", "app", "v3", Denied).await;
    rig.reply(1, Yes(1)).await;
    assert_eq!(slow.await.unwrap().0, Got::Answered(1));
    assert_eq!(rig.pull("revoked", "app", "v2", Outage).await, Got::Failed(ErrorKind::Unavailable));

    let rig = Rig::new();
    let _slow = rig.request(ANONYMOUS, "app", "v1").await;
    rig.push("app", "v1");
    sleep(MOMENT).await;
    assert_eq!(rig.pull(ANONYMOUS, "app", "v1", Yes(2)).await, Got::Answered(2));
    rig.reply(0, Yes(1)).await;
    assert_eq!(rig.pull(ANONYMOUS, "app", "v1", Outage).await, Got::Fresh(2));
}

#[tokio::test(start_paused = true)]
async fn an_older_refusal_does_not_undo_a_yes() {
    let rig = Rig::new();
    let _slow = rig.request(ANONYMOUS, "app", "v1").await;
    rig.pull(ANONYMOUS, "app", "v2", Yes(2)).await;
    rig.reply(0, Denied).await;
    assert_eq!(rig.pull(ANONYMOUS, "app", "v2", Outage).await, Got::Fresh(2));
}

#[tokio::test(start_paused = true)]
async fn memory_gives_nobody_what_was_given_only_to_another() {
    let rig = Rig::new();
    for user in [ANONYMOUS, "guest"] {
        rig.pull(user, "app", "v1", Yes(1)).await;
    }
    rig.pull("owner", "app", "v2", Yes(2)).await;
    for user in [ANONYMOUS, "guest"] {
        assert!(matches!(rig.pull(user, "app", "v2", Outage).await, Got::Failed(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_login_that_is_rejected_anywhere_has_no_grace_anywhere() {
    let rig = Rig::new();
    rig.pull("owner", "app", "v1", Yes(1)).await;
    assert_eq!(rig.pull_after_ttl("owner", "app", "v1", Outage).await, Got::Stale(1));
    rig.pull("owner", "other", "v1", Denied).await;
    assert_eq!(rig.pull("owner", "app", "v1", Outage).await, Got::Failed(ErrorKind::Unavailable));
}

#[tokio::test(start_paused = true)]
async fn slow_is_not_down_and_only_the_first_request_waits_for_silence() {
    let rig = Rig::new();
    for repository in ["app", "other"] {
        rig.pull(ANONYMOUS, repository, "v1", Yes(1)).await;
    }
    sleep(TAG_TTL).await;
    let slow = rig.request(ANONYMOUS, "app", "v1").await;
    sleep(SILENCE - MOMENT).await;
    rig.reply(2, Yes(2)).await;
    assert_eq!(slow.await.unwrap().0, Got::Answered(2));

    sleep(TAG_TTL).await;
    let mut waits = Vec::new();
    for (repository, image) in [("app", 2), ("app", 2), ("other", 1), ("app", 2), ("other", 1)] {
        let started = Instant::now();
        assert_eq!(rig.request(ANONYMOUS, repository, "v1").await.await.unwrap().0, Got::Stale(image));
        waits.push(started.elapsed());
    }
    assert!(waits[0] >= SILENCE && waits[1..].iter().sum::<Duration>() < MOMENT, "{waits:?}");
    assert_eq!(rig.unanswered().len(), 2, "the request that waited, and one probe");

    sleep(MOMENT).await;
    assert_eq!(rig.pull(ANONYMOUS, "app", "v1", Yes(3)).await, Got::Answered(3));
}

#[tokio::test(start_paused = true)]
async fn one_callers_silence_does_not_shorten_anothers_wait() {
    let rig = Rig::new();
    for user in ["failing", "healthy"] {
        rig.pull(user, "app", "v1", Yes(1)).await;
    }
    sleep(AUTH_TTL).await;
    let failing = rig.request("failing", "app", "v1").await;
    rig.pull("healthy", "app", "v2", Yes(2)).await;
    assert_eq!(failing.await.unwrap().0, Got::Stale(1));

    let healthy = rig.request("healthy", "app", "v1").await;
    sleep(SILENCE - MOMENT).await;
    rig.reply(4, Yes(3)).await;
    assert_eq!(healthy.await.unwrap().0, Got::Answered(3));
}

#[tokio::test(start_paused = true)]
async fn those_who_come_while_a_question_is_on_its_way_share_the_next() {
    for wait in [Duration::ZERO, 2 * MOMENT] {
        let rig = Rig::new();
        let first = rig.request(ANONYMOUS, "app", "v1").await;
        let later = [rig.request(ANONYMOUS, "app", "v1").await, rig.request(ANONYMOUS, "app", "v1").await];
        assert_eq!(rig.unanswered(), [0]);
        sleep(wait).await;
        assert_eq!(rig.unanswered().len(), if wait.is_zero() { 1 } else { 2 });

        rig.reply(0, Yes(1)).await;
        assert_eq!(rig.unanswered(), [1]);
        rig.reply(1, Yes(2)).await;
        assert_eq!(first.await.unwrap().0, Got::Answered(1));
        for request in later {
            assert_eq!(request.await.unwrap().0, Got::Answered(2));
        }
    }
}
