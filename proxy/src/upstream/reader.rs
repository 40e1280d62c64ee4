//! Reads on through a blob across broken connections, by ranges where they work and by a plain GET where they do not.

use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, Bytes};
use imgcompat_scanner::{Error, ErrorKind};
use tokio::time::{Instant, timeout};

use super::blob::{BlobBody, BlobSource, ended_early};
use super::evidence::{self, NoProof};
use super::pace::Pace;

/// How long a transfer that has begun waits out an outage. Its clients hear nothing meanwhile.
const MAX_OUTAGE: Duration = Duration::from_secs(10);
const MIN_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// A new connection replaces one that lags if it is this many times as fast, over a lead within these bounds.
const MIN_SPEEDUP: u64 = 4;
const MIN_LEAD_BYTES: u64 = 32 << 10;
const MAX_LEAD_BYTES: u64 = 512 << 10;
const MAX_TRIAL_TIME: Duration = Duration::from_secs(1);

enum Arrival {
    /// `None` at the end of the answer.
    Bytes(Option<Bytes>),
    FasterAnswer(Box<BlobBody>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Requests {
    /// Another reader will get what this one cannot.
    RangesOnly,
    RangesThenPlain,
    PlainOnly,
}

pub(crate) struct BlobReader {
    source: BlobSource,
    size: Option<u64>,
    /// What is still to come. It ends at `u64::MAX` if the size is not known.
    rest: Range<u64>,
    body: Option<BlobBody>,
    requests: Requests,
    has_delivered: bool,
    /// Another reader has waited for the next range in vain.
    is_hurried: bool,
    max_outage: Duration,
    failing_since: Option<Instant>,
    pace: Pace,
}

impl BlobReader {
    /// A reader that does all it can. `body` is an answer that is already open.
    pub(crate) fn new(source: BlobSource, size: Option<u64>, body: Option<BlobBody>) -> Self {
        Self {
            source,
            size,
            rest: 0..size.unwrap_or(u64::MAX),
            body,
            requests: Requests::RangesThenPlain,
            has_delivered: false,
            is_hurried: false,
            max_outage: MAX_OUTAGE,
            failing_since: None,
            pace: Pace::new(),
        }
    }

    /// A reader that fails as soon as a range does not work.
    pub(crate) fn of_ranges(source: BlobSource, size: Option<u64>) -> Self {
        Self { requests: Requests::RangesOnly, ..Self::new(source, size, None) }
    }

    /// From now on this reader does all it can.
    pub(crate) fn persist(&mut self) {
        if self.requests == Requests::RangesOnly {
            self.requests = Requests::RangesThenPlain;
        }
    }

    /// For a reader whose clients have been promised nothing yet, and do best to hear of a failure soon.
    pub(crate) fn do_not_wait_out_outages(&mut self) {
        self.max_outage = Duration::ZERO;
    }

    /// How long it waits for a range before it tries another way as well.
    pub(crate) fn patience(&self) -> Duration {
        if self.is_hurried { Duration::ZERO } else { self.source.range_patience() }
    }

    /// Ends its patience, until one of its ranges is answered in time.
    pub(crate) fn hurry(&mut self) {
        self.is_hurried = true;
    }

    /// Reads `range` next.
    pub(crate) fn seek(&mut self, range: Range<u64>) {
        if let Some(body) = &self.body {
            let goes_on_there = body.offset == range.start && body.range_end.is_none_or(|end| range.start < end);
            let can_skip_there = body.offset < range.start && self.requests == Requests::PlainOnly;
            if !goes_on_there && !can_skip_there {
                self.body = None;
            }
        }
        self.rest = range;
    }

    /// The next bytes, or `None` at the end of the range.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            match self.read().await {
                Ok(chunk) => {
                    self.has_delivered = true;
                    self.failing_since = None;
                    return Ok(chunk);
                }
                Err(error) => {
                    self.body = None;
                    self.source.note_failure();
                    let Some(wait) = self.backoff(&error) else { return Err(error) };
                    tokio::time::sleep(wait).await;
                }
            }
        }
    }

    async fn read(&mut self) -> Result<Option<Bytes>, Error> {
        while !self.rest.is_empty() {
            let mut body = match self.body.take() {
                Some(body) => body,
                None => Box::pin(self.connect()).await?,
            };
            let unwanted = self.rest.start - body.offset;
            let chunk = match self.next_arrival(&mut body).await? {
                Arrival::Bytes(chunk) => chunk,
                Arrival::FasterAnswer(faster) => {
                    self.body = Some(*faster);
                    continue;
                }
            };
            let body = self.body.insert(body);
            let mut chunk = match chunk {
                Some(chunk) => chunk,
                None if self.size.is_none() && unwanted == 0 => return Ok(None),
                None => return Err(ended_early()),
            };
            chunk.advance(unwanted.min(chunk.len() as u64) as usize);
            let wanted = self.rest.end - self.rest.start;
            if chunk.len() as u64 > wanted {
                body.put_back(&chunk.split_off(wanted as usize));
            }
            if !chunk.is_empty() {
                self.rest.start += chunk.len() as u64;
                self.source.received.inc_by(chunk.len() as u64);
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    async fn next_arrival(&mut self, body: &mut BlobBody) -> Result<Arrival, Error> {
        let mut next = pin!(body.next());
        loop {
            let began = Instant::now();
            if let Ok(chunk) = timeout(self.pace.time_left(), &mut next).await {
                let chunk = chunk?;
                self.pace.note(began.elapsed(), chunk.as_ref().map_or(0, Bytes::len), &self.source.best_speed);
                return Ok(Arrival::Bytes(chunk));
            }
            if let Some(speed) = self.pace.end_window(self.rest.end - self.rest.start, &self.source.best_speed)
                && let Some(faster) = Box::pin(self.answer_faster_than(speed)).await
            {
                return Ok(Arrival::FasterAnswer(Box::new(faster)));
            }
        }
    }

    /// Asks for the rest again. The answer that lags stays open meanwhile, since the whole upstream may be slow.
    async fn answer_faster_than(&self, speed: u64) -> Option<BlobBody> {
        let by_range = if self.requests == Requests::PlainOnly { None } else { self.get_range().await.ok() };
        let mut body = match by_range {
            Some(body) if body.is_partial() => body,
            _ if self.requests == Requests::RangesOnly => return None,
            Some(whole) => whole,
            None => self.checked(self.source.in_time(self.source.get_whole()).await.ok()?).ok()?,
        };
        let wanted_speed = MIN_SPEEDUP * speed.max(1);
        let lead = wanted_speed.clamp(MIN_LEAD_BYTES, MAX_LEAD_BYTES);
        let overtake = async {
            body.skip_to(self.rest.start).await?;
            body.fill_buffer(lead.min(self.rest.end - self.rest.start)).await
        };
        let time = Duration::from_secs_f64(lead as f64 / wanted_speed as f64).min(MAX_TRIAL_TIME);
        timeout(time, overtake).await.ok()?.ok()?;
        Some(body)
    }

    async fn connect(&mut self) -> Result<BlobBody, Error> {
        let is_whole_blob = self.rest == (0..self.size.unwrap_or(u64::MAX));
        if is_whole_blob || self.requests == Requests::PlainOnly {
            return self.get_whole().await;
        }
        let answer =
            if self.requests == Requests::RangesOnly { self.get_range().await } else { self.range_or_plain().await };
        let error = match answer {
            Ok(body) if body.has_outrun_range => return Ok(body),
            Ok(body) if body.is_partial() => {
                self.is_hurried = false;
                return Ok(body);
            }
            Ok(_) if self.requests == Requests::RangesOnly => {
                return Err(Error::new(ErrorKind::Invalid, "the upstream ignores ranges"));
            }
            Ok(body) => {
                self.requests = Requests::PlainOnly;
                return Ok(body);
            }
            Err(error) => error,
        };
        if self.requests == Requests::RangesOnly || self.will_wait_out(&error) {
            return Err(error);
        }
        let whole = self.get_whole().await?;
        // If it was an outage that ended just now, a range saves reading all that came before.
        if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::RateLimited)
            && let Ok(body) = self.get_range().await
        {
            return Ok(body);
        }
        self.requests = Requests::PlainOnly;
        Ok(whole)
    }

    /// These statuses speak of the service and not of the range, and a plain GET would start from the first byte. So
    /// that is kept for the last attempts.
    fn will_wait_out(&self, error: &Error) -> bool {
        let failing_for = self.failing_since.map_or(Duration::ZERO, |since| since.elapsed());
        let has_time =
            failing_for + 2 * MAX_BACKOFF + error.retry_after().unwrap_or_default().min(MAX_OUTAGE) < self.max_outage;
        self.has_delivered && has_time && matches!(error.status(), Some(429 | 502..=504))
    }

    /// The answer to a range. If that is late, a plain GET races it to the range's first byte.
    async fn range_or_plain(&self) -> Result<BlobBody, Error> {
        let mut by_range = pin!(self.source.get_range(self.rest.clone()));
        let plain = async {
            tokio::time::sleep(self.patience()).await;
            let mut body = self.get_whole().await?;
            body.skip_to(self.rest.start).await?;
            body.has_outrun_range = true;
            Ok::<_, Error>(body)
        };
        tokio::select! {
            biased;
            answer = &mut by_range => self.checked(answer?),
            answer = plain => match answer {
                Ok(body) => Ok(body),
                Err(_) => self.checked(self.source.in_time(by_range).await?),
            },
        }
    }

    async fn get_range(&self) -> Result<BlobBody, Error> {
        self.checked(self.source.in_time(self.source.get_range(self.rest.clone())).await?)
    }

    async fn get_whole(&self) -> Result<BlobBody, Error> {
        let body = if self.has_delivered && self.source.has_answered() {
            // A request that was lost in an outage must not outlast it.
            self.source.in_time(self.source.get_whole()).await?
        } else {
            self.source.effort.retry(|| self.source.get_whole()).await?
        };
        self.checked(body)
    }

    fn checked(&self, body: BlobBody) -> Result<BlobBody, Error> {
        // containerd goes by the manifest's size, so an upstream gets away with stating too much.
        let is_overstated = !body.is_partial() && body.size > self.size && self.size == self.source.listed_size;
        let is_as_listed = body.size.is_some() && body.size == self.source.listed_size;
        let size = if is_overstated || is_as_listed { None } else { self.size };
        if body.is_plausible(size) { Ok(body) } else { Err(evidence::not_the("blob")) }
    }

    /// How long to wait before trying again, if at all. Until bytes have flowed, a quick failure serves a node best.
    fn backoff(&mut self, error: &Error) -> Option<Duration> {
        if !self.has_delivered || self.requests == Requests::RangesOnly || NoProof::of(error) != NoProof::Outage {
            return None;
        }
        let failing_for = match self.failing_since {
            Some(since) => since.elapsed(),
            None => {
                self.failing_since = Some(Instant::now());
                return Some(Duration::ZERO);
            }
        };
        let wait = failing_for.clamp(MIN_BACKOFF, MAX_BACKOFF).max(error.retry_after().unwrap_or_default());
        (failing_for.saturating_add(wait) < self.max_outage).then_some(wait)
    }
}
