//! How a blob is divided, and how far each piece has come. Clients read whatever is there, and say where they wait.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::cache::bucket::checksums::BLOCK_BYTES;

/// The stores behind registries limit each connection, so ranges in parallel are what makes a cold pull fast.
pub(crate) const MAX_CONNECTIONS: usize = 12;
const MIN_MIDDLING_BYTES: u64 = (2 << 20) + 1;
const MIN_LARGE_BYTES: u64 = 32 << 20;
const MIN_PIECE_BYTES: u64 = 4 << 20;
/// A client that asks for the end of a piece waits for all of it.
const MAX_PIECE_BYTES: u64 = 32 << 20;
/// A manifest may state any size.
const MAX_PIECES: u64 = 4096;

/// Which blobs are worth more than one request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Split {
    OnlyLarge,
    /// A manifest has just named the blob, so a node is waiting for the slowest of its layers.
    MiddlingToo,
}

impl Split {
    /// The length of each piece, from the first on and without end.
    fn lengths(self, size: u64) -> impl Iterator<Item = u64> {
        let connections = MAX_CONNECTIONS as u64;
        let (first, longest) = if size >= MIN_LARGE_BYTES {
            // A client reads from the front, and would idle until the first round of pieces ends. So they begin short.
            // Two rounds for each connection keep the request count modest.
            (BLOCK_BYTES, size.div_ceil(2 * connections).clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES).max(size / MAX_PIECES))
        } else if size >= MIN_MIDDLING_BYTES && self == Self::MiddlingToo {
            // One round, since a second trip to the upstream would cost more than it gains.
            (size.div_ceil(connections), size.div_ceil(connections))
        } else {
            (size.max(1), size.max(1))
        };
        let step = (longest / connections).max(BLOCK_BYTES);
        let next = move |length: &u64| Some(length.saturating_add(step).min(longest));
        std::iter::successors(Some(first), next).map(|length| length.next_multiple_of(BLOCK_BYTES))
    }

    /// The length of the first piece, if there are several.
    pub(crate) fn first_of_several(self, size: u64) -> Option<u64> {
        self.lengths(size).next().filter(|length| *length < size)
    }
}

pub(super) struct Piece {
    /// The next offset to write.
    position: AtomicU64,
    end: u64,
    is_awaited: AtomicBool,
}

impl Piece {
    pub(super) fn rest(&self) -> Range<u64> {
        self.position.load(Acquire)..self.end
    }

    pub(super) fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited.load(Relaxed)
    }

    /// Once that many more bytes are in the file.
    pub(super) fn advance(&self, bytes: u64) {
        self.position.fetch_add(bytes, Release);
    }
}

pub(crate) struct Pieces {
    pub(super) list: Vec<Piece>,
}

impl Pieces {
    /// A blob of unknown size is one piece with no end.
    pub(super) fn new(size: Option<u64>, split: Split) -> Self {
        let piece = |start: u64, end| Piece { position: start.into(), end, is_awaited: false.into() };
        let Some(size) = size else { return Self { list: vec![piece(0, u64::MAX)] } };
        let (mut list, mut start) = (Vec::new(), 0);
        for length in split.lengths(size) {
            if start == size {
                break;
            }
            let end = start.saturating_add(length).min(size);
            list.push(piece(start, end));
            start = end;
        }
        Self { list }
    }

    fn from(&self, offset: u64) -> &[Piece] {
        &self.list[self.list.partition_point(|piece| piece.end <= offset)..]
    }

    /// The first byte from `offset` on that is not in the file yet, or the blob's end.
    pub(crate) fn next_gap(&self, offset: u64) -> u64 {
        let pieces = self.from(offset);
        let unfinished = pieces.iter().map(Piece::rest).find(|rest| !rest.is_empty());
        unfinished.map(|rest| rest.start).or(pieces.last().map(|last| last.end)).unwrap_or(0).max(offset)
    }

    /// Has the piece with `offset` fetched before those that nobody waits for.
    pub(crate) fn hasten(&self, offset: u64) {
        self.from(offset).iter().take(1).for_each(|piece| piece.is_awaited.store(true, Relaxed));
    }

    pub(super) fn unfinished(&self) -> usize {
        self.list.iter().filter(|piece| !piece.is_done()).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_can_be_read_ends_at_the_first_gap() {
        const MIB: u64 = 1 << 20;
        let pieces = Pieces::new(Some(3 * MIB + 5), Split::MiddlingToo);
        pieces.list[0].advance(10);
        pieces.list[2].advance(MIB);
        pieces.list[3].advance(2);
        let gaps = [0, 10, 500, MIB, 2 * MIB, 3 * MIB + 4].map(|offset| pieces.next_gap(offset));
        assert_eq!(gaps, [10, 10, 500, MIB, 3 * MIB + 2, 3 * MIB + 4]);
        pieces.list[3].advance(3);
        assert_eq!(pieces.next_gap(2 * MIB), 3 * MIB + 5);
    }
}
