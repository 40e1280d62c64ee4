//! A request's body, within the budget and the limit on idleness.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::Version;
use http_body_util::{BodyDataStream, BodyExt};
use hyper::body::{Body, Incoming};
use imgcompat_scanner::registry::ByteStream;
use imgcompat_scanner::{Error, ErrorKind};

use crate::activity::Activity;
use crate::budget::{Budget, Share};

/// What hyper reads ahead from the client, and queues for the upstream.
const BUFFER_BYTES: u64 = 768 << 10;
/// What an HTTP/2 client may send before any of it is read.
pub(super) const HTTP2_WINDOW_BYTES: u32 = 1 << 20;

struct Upload {
    chunks: BodyDataStream<Incoming>,
    activity: Arc<Activity>,
    idle_timeout: Duration,
    _share: Share,
}

pub(super) async fn accept(
    body: Incoming,
    version: Version,
    activity: Arc<Activity>,
    budget: &Arc<Budget>,
    idle_timeout: Duration,
) -> Result<ByteStream, Error> {
    let window = if version == Version::HTTP_2 { HTTP2_WINDOW_BYTES.into() } else { 0 };
    let bytes = body.size_hint().upper().unwrap_or(u64::MAX).min(BUFFER_BYTES + window);
    let _share = budget.take(bytes as usize).await?;
    let next = async |mut upload: Upload| {
        let turn = upload.activity.clients_turn();
        let chunk = tokio::time::timeout(upload.idle_timeout, upload.chunks.try_next()).await.ok().and_then(Result::ok);
        drop(turn);
        let chunk = chunk.ok_or_else(|| Error::new(ErrorKind::Invalid, "the client stopped sending"))?;
        Ok(chunk.map(|chunk| (chunk, upload)))
    };
    Ok(stream::try_unfold(Upload { chunks: body.into_data_stream(), activity, idle_timeout, _share }, next).boxed())
}
