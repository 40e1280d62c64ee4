use std::ops::Range;
use std::time::Duration;

use futures_util::future::BoxFuture;
use imgcompat_scanner::Error;
use imgcompat_scanner::registry::ByteStream;

/// An object as it is now.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Stat {
    pub(crate) size: u64,
    /// It changes when the content does.
    pub(crate) version: String,
}

/// The few things that are asked of a storage service. Keys are below the bucket's prefix.
pub(crate) trait Storage: Send + Sync {
    /// `None` if there is no such object.
    fn stat(&self, key: String) -> BoxFuture<'_, Result<Option<Stat>, Error>>;
    /// A URL by which anyone can read the object for that long.
    fn signed_url(&self, key: String, lifetime: Duration) -> BoxFuture<'_, Result<String, Error>>;
    fn read(&self, key: String, range: Range<u64>) -> BoxFuture<'static, Result<ByteStream, Error>>;
    /// The object appears whole or not at all.
    fn write(&self, key: String, content: ByteStream) -> BoxFuture<'_, Result<(), Error>>;
}
