//! S3 and Azure Blob, through object_store. Credentials and endpoints come from each cloud's usual variables.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use imgcompat_common::text::root_cause;
use imgcompat_scanner::registry::ByteStream;
use imgcompat_scanner::{Error, ErrorKind};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ClientConfigKey, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;

use super::storage::{Stat, Storage};
use crate::config::misconfigured;

const PART_BYTES: usize = 8 << 20;
/// The default of 30 s would cut a large range short. Stalls are caught sooner by the caller.
const REQUEST_TIMEOUT: &str = "5m";

struct Cloud {
    store: Arc<dyn ObjectStore>,
    signer: Arc<dyn Signer>,
    prefix: String,
}

impl Cloud {
    fn new(store: impl ObjectStore + Signer, prefix: &str) -> Self {
        let store = Arc::new(store);
        Self { store: Arc::clone(&store) as _, signer: store, prefix: prefix.into() }
    }

    fn path(&self, key: &str) -> Path {
        Path::from(format!("{}/{key}", self.prefix))
    }
}

pub(crate) fn open(url: &str) -> Result<Box<dyn Storage>, Error> {
    let help = "write s3://BUCKET/PREFIX or az://CONTAINER/PREFIX, and set AWS_REGION or AZURE_STORAGE_ACCOUNT_NAME";
    let unusable = |why: String| misconfigured(format!("the bucket is unusable: {why}"), help);
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    let cloud = match scheme {
        _ if name.is_empty() => return Err(unusable("its URL names no bucket".into())),
        "s3" => {
            let builder = AmazonS3Builder::from_env()
                .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT);
            builder.with_bucket_name(name).with_retry(retry).build().map(|store| Cloud::new(store, prefix))
        }
        "az" => {
            let builder = MicrosoftAzureBuilder::from_env()
                .with_config(AzureConfigKey::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT);
            builder.with_container_name(name).with_retry(retry).build().map(|store| Cloud::new(store, prefix))
        }
        _ => return Err(unusable(format!("{scheme}:// is not a known kind"))),
    };
    Ok(Box::new(cloud.map_err(|error| unusable(error.to_string()))?))
}

/// Only the first words of the cause are kept: what follows may quote a signed URL or a response.
fn failed(error: impl std::error::Error + 'static) -> Error {
    let cause = root_cause(&error);
    Error::new(ErrorKind::Unavailable, cause.split(['?', '<', '{']).next().unwrap_or_default())
}

impl Storage for Cloud {
    fn stat(&self, key: String) -> BoxFuture<'_, Result<Option<Stat>, Error>> {
        Box::pin(async move {
            match self.store.head(&self.path(&key)).await {
                Ok(object) => {
                    let version = format!("{} {}", object.e_tag.unwrap_or_default(), object.last_modified);
                    Ok(Some(Stat { size: object.size, version }))
                }
                // S3 says 403 for a missing key to those who may not list the bucket.
                Err(object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. }) => Ok(None),
                Err(error) => Err(failed(error)),
            }
        })
    }

    fn signed_url(&self, key: String, lifetime: Duration) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(async move {
            Ok(self.signer.signed_url(http::Method::GET, &self.path(&key), lifetime).await.map_err(failed)?.into())
        })
    }

    fn read(&self, key: String, range: Range<u64>) -> BoxFuture<'static, Result<ByteStream, Error>> {
        let (store, path) = (Arc::clone(&self.store), self.path(&key));
        let options = GetOptions::new().with_range(Some(range));
        async move { Ok(store.get_opts(&path, options).await.map_err(failed)?.into_stream().map_err(failed).boxed()) }
            .boxed()
    }

    fn write(&self, key: String, mut content: ByteStream) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let mut writer =
                BufWriter::with_capacity(Arc::clone(&self.store), self.path(&key), PART_BYTES).with_max_concurrency(2);
            let copy = async {
                while let Some(chunk) = content.try_next().await? {
                    writer.put(chunk).await.map_err(failed)?;
                }
                Ok(())
            };
            if let Err(error) = copy.await {
                // Parts that are never completed are billed until they are removed.
                writer.abort().await.ok();
                return Err(error);
            }
            writer.shutdown().await.map_err(failed)
        })
    }
}
