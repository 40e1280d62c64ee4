//! How many look-ups may be under way, so that one namespace's images, or one registry's, hold up no other's.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// What some look-ups have in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Share {
    Reviews,
    ReviewsOf { namespace: String },
    Rechecks,
    RechecksAt { registry: String },
    RechecksOf { namespace: String },
    RechecksOfAt { namespace: String, registry: String },
}

impl Share {
    fn size(&self) -> usize {
        match self {
            Self::Reviews => 2048,
            Self::ReviewsOf { .. } => 128,
            Self::Rechecks => 256,
            Self::RechecksAt { .. } => 32,
            Self::RechecksOf { .. } => 16,
            Self::RechecksOfAt { .. } => 4,
        }
    }
}

#[derive(Default)]
pub(super) struct Shares(Mutex<HashMap<Share, Arc<Semaphore>>>);

impl Shares {
    /// `None` if a share is spent. A review has no time to wait for one.
    pub(super) fn for_review(&self, namespace: &str) -> Option<Vec<OwnedSemaphorePermit>> {
        let shares = [Share::ReviewsOf { namespace: namespace.into() }, Share::Reviews];
        shares.into_iter().map(|share| self.get(share).try_acquire_owned().ok()).collect()
    }

    pub(super) async fn for_recheck(&self, namespace: String, registry: String) -> Vec<OwnedSemaphorePermit> {
        // The narrowest comes first, so that a long queue holds nothing of what others need.
        let shares = [
            Share::RechecksOfAt { namespace: namespace.clone(), registry: registry.clone() },
            Share::RechecksOf { namespace },
            Share::RechecksAt { registry },
            Share::Rechecks,
        ];
        let mut permits = Vec::new();
        for share in shares {
            permits.extend(self.get(share).acquire_owned().await);
        }
        permits
    }

    pub(super) fn forget_idle(&self) {
        self.0.lock().retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
    }

    fn get(&self, share: Share) -> Arc<Semaphore> {
        let size = share.size();
        Arc::clone(self.0.lock().entry(share).or_insert_with(|| Arc::new(Semaphore::new(size))))
    }
}
