//! What the scripted registry sees, and what its script can make it do.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

const CHUNK: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub headers: http::HeaderMap,
    /// From the query, and from a form in the body.
    pub fields: HashMap<String, String>,
    pub body: Bytes,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn is(&self, method: &str, path_part: &str) -> bool {
        self.method == method && self.path.contains(path_part)
    }
}

#[derive(Clone)]
pub struct Reply(pub u16, pub Vec<(&'static str, String)>, pub Bytes);

#[derive(Clone)]
pub enum Act {
    Normally,
    Reply(Reply),
    Hang,
    Delay(Duration),
    IgnoreRange,
    Corrupt,
    Endless,
    CutAfter(usize),
    /// Sends this many bytes, and the rest once the gate is opened.
    PauseAfter(usize, Gate),
    BytesPerSecond(u64),
    /// The first act's answer, sent with no length.
    Chunked(Box<Act>),
    /// The first act's answer, edited. A `content-length` among its headers replaces the true one.
    Edited(Box<Act>, Edit),
    /// The act, after a wait.
    Late(Duration, Box<Act>),
    /// The act's answer is made at once, and sent when the gate is opened.
    Held(Gate, Box<Act>),
}

type Edit = Arc<dyn Fn(&mut Reply) + Send + Sync>;

impl Reply {
    pub fn remove_header(&mut self, name: &str) {
        self.1.retain(|(other, _)| *other != name);
    }

    pub fn set_header(&mut self, name: &'static str, value: impl ToString) {
        self.remove_header(name);
        self.1.push((name, value.to_string()));
    }
}

impl Act {
    pub fn status(status: u16) -> Self {
        Self::Reply(error(status))
    }

    pub fn json(value: Value) -> Self {
        Self::Reply(Reply(200, Vec::new(), value.to_string().into()))
    }

    pub fn with_header(status: u16, name: &'static str, value: impl Into<String>) -> Self {
        Self::Reply(Reply(status, vec![(name, value.into())], Bytes::new()))
    }

    /// What a proxy gives for every URL while its registry is down.
    pub fn page(content_type: &str, body: impl Into<Bytes>) -> Self {
        Self::Reply(Reply(200, vec![("content-type", content_type.into())], body.into()))
    }

    pub fn edited(self, edit: impl Fn(&mut Reply) + Send + Sync + 'static) -> Self {
        Self::Edited(Box::new(self), Arc::new(edit))
    }

    pub fn without_header(self, name: &'static str) -> Self {
        self.edited(move |reply| reply.remove_header(name))
    }

    pub fn chunked(self) -> Self {
        Self::Chunked(Box::new(self))
    }

    pub fn after(self, delay: Duration) -> Self {
        Self::Late(delay, Box::new(self))
    }

    pub fn held_by(self, gate: Gate) -> Self {
        Self::Held(gate, Box::new(self))
    }

    /// This for requests that match, and the normal answer for the rest.
    pub fn on(self, method: &'static str, path_part: &str) -> impl Fn(&Seen) -> Self + Send + Sync + 'static {
        let path_part = path_part.to_owned();
        move |seen| if seen.is(method, &path_part) { self.clone() } else { Self::Normally }
    }
}

#[derive(Clone)]
pub struct Gate {
    lock: Arc<Semaphore>,
    arrivals: Arc<AtomicUsize>,
}

impl Gate {
    pub fn closed() -> Self {
        Self { lock: Arc::new(Semaphore::new(0)), arrivals: Arc::default() }
    }

    pub fn open(&self) {
        self.lock.close();
    }

    /// How many answers have come to it.
    pub fn arrivals(&self) -> usize {
        self.arrivals.load(SeqCst)
    }

    pub(super) async fn pass(&self) {
        self.arrivals.fetch_add(1, SeqCst);
        self.lock.acquire().await.ok();
    }
}

pub(super) fn error(status: u16) -> Reply {
    Reply(
        status,
        Vec::new(),
        json!({"errors": [{"code": "TEST", "message": format!("scripted {status}")}]}).to_string().into(),
    )
}

pub(super) fn paced(content: Bytes, act: Act) -> BoxStream<'static, io::Result<Bytes>> {
    let started = tokio::time::Instant::now();
    let step = move |sent: usize| {
        let (content, act) = (content.clone(), act.clone());
        async move {
            let mut end = content.len().min(sent + CHUNK);
            match act {
                Act::CutAfter(limit) | Act::PauseAfter(limit, _) if sent < limit => end = end.min(limit),
                Act::CutAfter(_) if sent < end => {
                    // Lets what was sent leave the buffer first.
                    tokio::time::sleep(Duration::from_millis(5)).await;
                    return Err(io::Error::other("cut"));
                }
                Act::PauseAfter(_, gate) => gate.pass().await,
                Act::BytesPerSecond(rate) => {
                    end = end.min(sent + rate as usize);
                    tokio::time::sleep_until(started + Duration::from_secs_f64(sent as f64 / rate as f64)).await
                }
                _ => {}
            }
            Ok((sent < end).then(|| (content.slice(sent..end), end)))
        }
    };
    stream::try_unfold(0, step).boxed()
}
