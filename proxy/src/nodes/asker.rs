//! The node behind a request, and a connection's memory of it.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use imgcompat_scanner::platform::Host;

use super::directory::Described;
use crate::lock;

pub(crate) struct Asker {
    pub(crate) name: Option<String>,
    pub(crate) host: Host,
    /// `host` as text.
    pub(crate) spelling: String,
}

/// What a request tells of its node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Clues<Text> {
    /// The `X-Imgcompat-Host` header.
    pub(crate) header: Option<Text>,
    pub(crate) user_agent: Text,
    pub(crate) address: IpAddr,
}

/// Who last asked on one connection. The next request nearly always has the same clues.
#[derive(Default)]
pub(crate) struct LastAsker(Mutex<Option<Identified>>);

struct Identified {
    clues: Clues<String>,
    revision: u64,
    asker: Option<Arc<Asker>>,
}

impl Identified {
    fn holds_for(&self, clues: Clues<&str>, revision: u64) -> bool {
        let Clues { header, user_agent, address } = &self.clues;
        self.revision == revision && clues == Clues { header: header.as_deref(), user_agent, address: *address }
    }
}

impl LastAsker {
    /// The last asker if the clues and the `revision` of the known nodes are the same, and else what `deduce` gives.
    pub(super) fn or_else(
        &self,
        clues: Clues<&str>,
        revision: u64,
        deduce: impl FnOnce() -> Option<Described>,
    ) -> Option<Arc<Asker>> {
        let mut last = lock(&self.0);
        if let Some(known) = last.as_ref().filter(|known| known.holds_for(clues, revision)) {
            return known.asker.clone();
        }
        let asker = deduce().map(|Described { name, host }| Arc::new(Asker { name, spelling: host.to_string(), host }));
        let Clues { header, user_agent, address } = clues;
        let clues = Clues { header: header.map(str::to_owned), user_agent: user_agent.to_owned(), address };
        *last = Some(Identified { clues, revision, asker: asker.clone() });
        asker
    }
}
