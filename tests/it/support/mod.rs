//! What the tests and the benchmark share: made-up images, a scripted registry, and the binary under test.

mod acts;
pub mod attachments;
pub mod binary;
pub mod bucket;
pub mod executables;
pub mod http;
pub mod images;
pub mod kubernetes;
pub mod programs;
pub mod registry;
pub mod stalling;
pub mod tls;
pub mod uploads;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Waits for something that is bound to happen. The limit only ends a hang, and measures nothing.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !has_happened() {
        assert!(Instant::now() < deadline, "this never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}

/// A small seeded generator, so that a failure can be run again.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A block of noise, repeated with its position stamped in, so that misplaced bytes show.
    pub fn bytes(&mut self, length: usize) -> bytes::Bytes {
        let block: Vec<u8> = (0..512).flat_map(|_| self.next().to_le_bytes()).collect();
        let mut bytes = block.repeat(length.div_ceil(block.len()));
        for (place, part) in bytes.chunks_mut(block.len()).enumerate() {
            part[8..16].copy_from_slice(&(place as u64).to_le_bytes());
        }
        bytes.truncate(length);
        bytes.into()
    }
}

/// `text` as Windows PowerShell's `>` saves it.
pub fn as_powershell_saves(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}
