//! Passes a blob through to one client, from that client's own request to the upstream.

use bytes::Bytes;
use imgcompat_scanner::Error;
use imgcompat_scanner::oci::{Digest, Hasher};

use crate::budget::Share;
use crate::upstream::BlobReader;

/// What hyper reads ahead from the upstream, and the piece that is on its way to the client.
pub(crate) const BUFFER_BYTES: u64 = 704 << 10;

pub(crate) struct Direct {
    _share: Share,
    reader: BlobReader,
    /// Only a client that reads all of the blob can be protected by its digest.
    check: Option<Check>,
}

pub(crate) struct Check {
    pub(crate) digest: Digest,
    /// Has been given all that the client got before.
    pub(crate) hasher: Hasher,
    /// Bytes still to come, if that is known.
    pub(crate) remaining: Option<u64>,
}

pub(crate) enum Next {
    Bytes(Bytes),
    End,
    /// The last bytes are withheld, so that wrong ones never look complete.
    Mismatch,
}

impl Direct {
    pub(crate) fn new(reader: BlobReader, check: Option<Check>, share: Share) -> Self {
        Self { _share: share, reader, check }
    }

    pub(crate) async fn next(&mut self) -> Result<Next, Error> {
        let chunk = self.reader.next().await?;
        // The client has bytes from this reader now, and nothing else to fall back on.
        self.reader.persist();
        if let Some(check) = &mut self.check {
            if let Some(bytes) = &chunk {
                check.hasher.update(bytes);
                check.remaining = check.remaining.map(|remaining| remaining.saturating_sub(bytes.len() as u64));
            }
            let is_last = chunk.is_none() || check.remaining == Some(0);
            if is_last && check.hasher.clone().finish() != check.digest {
                return Ok(Next::Mismatch);
            }
        }
        Ok(chunk.map_or(Next::End, Next::Bytes))
    }
}
