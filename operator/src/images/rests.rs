//! Leaves a registry alone that has said 429. The nodes may share the operator's quota, and need it more.

use std::collections::HashMap;
use std::time::Duration;

use imgcompat_scanner::kube::ImageKey;
use imgcompat_scanner::oci::Reference;
use tokio::time::Instant;

const FIRST_REST: Duration = Duration::from_secs(30);
const MAX_REST: Duration = Duration::from_secs(900);
/// The longest that a registry's own `Retry-After` counts for.
const MAX_ASKED_REST: Duration = Duration::from_secs(3600);

/// Whose quota a request counts against. One tenant's spent quota must not stop the reads of the others.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Account {
    pub(super) registry: String,
    /// The namespace of the pull secrets, unless it is the operator's own login.
    tenant: Option<String>,
}

impl Account {
    pub(super) fn of(key: &ImageKey) -> Self {
        Self {
            registry: key.image.parse::<Reference>().map(|reference| reference.registry).unwrap_or_default(),
            tenant: key.pull_secrets.first().map(|(namespace, _)| namespace.clone()),
        }
    }
}

#[derive(Default)]
pub(super) struct Rests(HashMap<Account, Rest>);

struct Rest {
    until: Instant,
    length: Duration,
}

impl Rests {
    pub(super) fn is_resting(&self, account: &Account, now: Instant) -> bool {
        self.0.get(account).is_some_and(|rest| now < rest.until)
    }

    /// Each rest is twice as long as the last, unless the registry has `asked` for a time.
    pub(super) fn begin(&mut self, account: &Account, asked: Option<Duration>, now: Instant) {
        // The requests that were under way are refused too.
        if self.is_resting(account, now) {
            return;
        }
        let length = self.0.get(account).map_or(FIRST_REST, |last| MAX_REST.min(last.length * 2));
        let until = now + asked.map_or(length, |asked| asked.clamp(Duration::from_secs(1), MAX_ASKED_REST));
        self.0.insert(account.clone(), Rest { until, length });
    }

    /// For when a whole image has been read. A HEAD proves nothing, since Docker Hub counts none.
    pub(super) fn note_success(&mut self, account: &Account, now: Instant) {
        if !self.is_resting(account, now) {
            self.0.remove(account);
        }
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, rest| now < rest.until + MAX_REST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(image: &str, namespace: Option<&str>) -> Account {
        let pull_secrets = Vec::from_iter(namespace.map(|namespace| (namespace.to_owned(), "login".to_owned())));
        Account::of(&ImageKey { image: image.into(), pull_secrets })
    }

    #[test]
    fn rests_grow_until_an_image_is_read_and_bind_one_account_only() {
        let (mut rests, mut now, hub) = (Rests::default(), Instant::now(), account("a.test/app", None));
        for seconds in [30, 60, 120, 240, 480, 900, 900] {
            rests.begin(&hub, None, now);
            rests.begin(&hub, None, now);
            assert!(rests.is_resting(&account("a.test/other", None), now));
            assert!(!rests.is_resting(&account("a.test/app", Some("shop")), now));
            assert!(!rests.is_resting(&account("b.test/app", None), now));
            now += Duration::from_secs(seconds);
            assert!(rests.is_resting(&hub, now - Duration::from_secs(1)) && !rests.is_resting(&hub, now));
        }
        rests.note_success(&hub, now);
        rests.begin(&hub, None, now);
        assert!(!rests.is_resting(&hub, now + FIRST_REST));
    }

    #[test]
    fn a_registry_that_names_a_time_is_taken_at_its_word_for_up_to_an_hour() {
        for (asked, rested) in [(0, 1), (5, 5), (2000, 2000), (86_400, 3600)] {
            let (mut rests, now, hub) = (Rests::default(), Instant::now(), account("a.test/app", None));
            rests.begin(&hub, Some(Duration::from_secs(asked)), now);
            let end = now + Duration::from_secs(rested);
            assert!(rests.is_resting(&hub, end - Duration::from_millis(1)) && !rests.is_resting(&hub, end));
        }
    }
}
