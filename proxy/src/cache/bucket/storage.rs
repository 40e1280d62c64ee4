use std::ops::Range;

use futures_util::future::BoxFuture;
use imgcompat_scanner::Error;
use imgcompat_scanner::registry::ByteStream;

/// The few things that are asked of a storage service. Keys are below the bucket's prefix.
pub(crate) trait Storage: Send + Sync {
    /// The size of an object, if it exists.
    fn size(&self, key: String) -> BoxFuture<'_, Result<Option<u64>, Error>>;
    fn read(&self, key: String, range: Range<u64>) -> BoxFuture<'static, Result<ByteStream, Error>>;
    /// The object appears whole or not at all.
    fn write(&self, key: String, content: ByteStream) -> BoxFuture<'_, Result<(), Error>>;
}
