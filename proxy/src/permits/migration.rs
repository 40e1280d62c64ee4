//! Gives receipts to the records of a journal that has none, as versions up to 0.2.0 wrote it.
//!
//! Such a journal says when each identity was last let into a repository. What was recorded there by then is taken as
//! given to that identity, and what came later is not: the repository may have been closed in between.

use std::collections::HashMap;
use std::sync::Arc;

use super::clock::Millis;
use super::record::{Key, Record, Subject, Who};
use super::records::Records;
use crate::upstream::Upstreams;

/// Logins that were last accepted before `logins_expire` get none.
pub(super) fn add_receipts(records: &Records, upstreams: &Upstreams, logins_expire: Millis) {
    let mut grants: HashMap<Arc<str>, Vec<(Who, Millis)>> = HashMap::new();
    for (key, grant) in records.snapshot() {
        let Subject::Grant(who) = &key.subject else { continue };
        let Some(upstream) = upstreams.of_repository(&key.repository) else { continue };
        // Those versions showed the client certificate for every caller, so their "public" may be private.
        if upstream.has_client_certificate() && *who != Who::Mirror {
            continue;
        }
        if *who != Who::Public {
            if grant.confirmed < logins_expire {
                continue;
            }
            records.set(Key::new(Arc::clone(&upstream.address), key.subject.clone()), grant.clone());
        }
        grants.entry(key.repository).or_default().push((who.clone(), grant.confirmed));
    }

    for (key, record) in records.snapshot() {
        if !matches!(key.subject, Subject::Manifest(_) | Subject::Blob(_)) || key.given_to.is_some() {
            continue;
        }
        let was_only_public = records.get(&Key::new(Arc::clone(&key.repository), Subject::Logins)).is_none();
        for (who, granted) in grants.get(&key.repository).into_iter().flatten() {
            if was_only_public || record.confirmed <= *granted {
                records.set(key.receipt_of(who), Record { value: record.value.clone(), confirmed: *granted });
            }
        }
    }
}
