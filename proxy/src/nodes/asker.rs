//! The node behind a request, and a connection's memory of it.

use std::net::IpAddr;
use std::sync::Arc;

use imgcompat_scanner::host::Host;
use parking_lot::Mutex;

pub(crate) struct Asker {
    pub(crate) name: Option<String>,
    pub(crate) host: Host,
    /// `host` as text.
    pub(crate) spelling: String,
}

/// What a request tells of its node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sender<Text> {
    /// The `X-Imgcompat-Host` header.
    pub(crate) host: Option<Text>,
    /// The `X-Imgcompat-Node` header.
    pub(crate) name: Option<Text>,
    pub(crate) user_agent: Text,
    pub(crate) address: IpAddr,
}

impl Sender<String> {
    fn borrowed(&self) -> Sender<&str> {
        let Self { host, name, user_agent, address } = self;
        Sender { host: host.as_deref(), name: name.as_deref(), user_agent, address: *address }
    }
}

impl Sender<&str> {
    fn owned(self) -> Sender<String> {
        let Self { host, name, user_agent, address } = self;
        Sender { host: host.map(Into::into), name: name.map(Into::into), user_agent: user_agent.into(), address }
    }
}

/// Who last asked on one connection. The next request nearly always has the same sender.
#[derive(Default)]
pub(crate) struct LastAsker(Mutex<Option<Identified>>);

struct Identified {
    sender: Sender<String>,
    revision: u64,
    asker: Option<Arc<Asker>>,
}

impl LastAsker {
    /// The last asker if the sender and the `revision` of the known nodes are the same, and else what `deduce` gives.
    pub(super) fn or_else(
        &self,
        sender: Sender<&str>,
        revision: u64,
        deduce: impl FnOnce() -> Option<Asker>,
    ) -> Option<Arc<Asker>> {
        let mut last = self.0.lock();
        if let Some(last) = &*last
            && last.revision == revision
            && last.sender.borrowed() == sender
        {
            return last.asker.clone();
        }
        let asker = deduce().map(Arc::new);
        *last = Some(Identified { sender: sender.owned(), revision, asker: asker.clone() });
        asker
    }
}
