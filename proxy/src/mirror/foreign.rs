//! Brings foreign layers inside, for nodes that reach nothing but the mirror.
//!
//! containerd follows a layer's `urls` around any mirror, so manifests are served without them, under new digests.
//! Such a digest, and each such layer, has an `origin` record that names the upstream's manifest behind it.
//! The record only says where to look: permission is the caller's right to that manifest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_scanner::oci::{Content, Descriptor, Digest, Document, Manifest, Platform, Version};
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::Value;
use url::Url;

use super::blobs::Allowed;
use super::{Mirror, Scope, Served, Trust, weight};
use crate::cache::Origin;
use crate::upstream::matches_host;

const REWRITE_MEMORY: u64 = 8 << 20;
const REWRITE_TTL: Duration = Duration::from_secs(600);

/// By repository and original digest. `None` where there is nothing to rewrite.
pub(super) type Rewrites = moka::sync::Cache<(Arc<str>, Digest), Option<Arc<Document>>>;

pub(super) fn rewrites() -> Rewrites {
    let weigher = |_: &_, document: &Option<Arc<Document>>| document.as_deref().map_or(512, weight);
    moka::sync::Cache::builder().max_capacity(REWRITE_MEMORY).weigher(weigher).time_to_live(REWRITE_TTL).build()
}

fn is_listed(hosts: &[String], url: &Url) -> bool {
    hosts.iter().any(|pattern| matches_host(pattern, &url[url::Position::BeforeHost..url::Position::AfterPort]))
}

fn gone() -> Error {
    Error::new(ErrorKind::NotFound, "the manifest that this came from does not lead to it any more")
}

impl Mirror {
    /// A manifest by a digest that is the upstream's, or one of our making.
    pub(crate) async fn manifest_by_digest(
        self: &Arc<Self>,
        scope: &Scope,
        digest: &Digest,
        trust: Trust,
    ) -> Result<Served, Error> {
        let rewritten = async |source: Digest| {
            let original = self.manifest(scope, &Version::Digest(source), trust).await?;
            Some(self.without_foreign_urls(scope, original).await?)
                .filter(|served| served.document.digest() == digest)
                .ok_or_else(gone)
        };
        let version = Version::Digest(digest.clone());
        self.own_or_upstream(scope, digest, |source| Box::pin(rewritten(source)), self.manifest(scope, &version, trust))
            .await
    }

    /// A blob of the upstream's, or a foreign layer.
    pub(crate) async fn blob(self: &Arc<Self>, scope: &Scope, digest: &Digest, trust: Trust) -> Result<Allowed, Error> {
        let foreign = |source| Box::pin(self.foreign_blob(scope, digest, source));
        self.own_or_upstream(scope, digest, foreign, self.upstream_blob(scope, digest, trust)).await
    }

    async fn own_or_upstream<T, Own: Future<Output = Result<T, Error>>>(
        &self,
        scope: &Scope,
        digest: &Digest,
        own: impl Fn(Digest) -> Own,
        upstream: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if self.config.foreign_layer_hosts.is_empty() {
            return upstream.await;
        }
        let key = scope.record("origin", digest.as_str());
        if let Some(source) = self.records.get(&key).and_then(|record| record.value.parse().ok()) {
            match own(source).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                answer => return answer,
            }
        }
        match (upstream.await, &self.bucket) {
            // Another replica may have made it.
            (Err(error), Some(bucket)) if error.kind() != ErrorKind::Unauthorized => {
                own(bucket.hint(&key).await.ok_or(error)?).await
            }
            (answer, _) => answer,
        }
    }

    /// `served` with the URLs of its foreign layers taken out, if they lie on listed hosts.
    pub(crate) async fn without_foreign_urls(self: &Arc<Self>, scope: &Scope, served: Served) -> Result<Served, Error> {
        if self.config.foreign_layer_hosts.is_empty() {
            return Ok(served);
        }
        let key = (Arc::clone(&scope.key), served.document.digest().clone());
        let rewritten = match self.rewrites.get(&key) {
            Some(rewritten) => rewritten,
            None => {
                let mut origins = Vec::new();
                let rewritten = Box::pin(self.rewrite(scope, &served.document, &mut origins)).await?.map(Arc::new);
                if self.remember_origins(scope, &origins).await {
                    self.rewrites.insert(key, rewritten.clone());
                }
                rewritten
            }
        };
        Ok(Served { document: rewritten.unwrap_or(served.document), ..served })
    }

    /// Adds each digest that the result leads to, with the upstream's manifest behind it, to `origins`.
    async fn rewrite(
        self: &Arc<Self>,
        scope: &Scope,
        document: &Document,
        origins: &mut Vec<(Digest, Digest)>,
    ) -> Result<Option<Document>, Error> {
        let Content::Index(entries) = document.content() else { return self.rewrite_manifest(document, origins) };
        let mut replaced = HashMap::new();
        for entry in entries.iter().filter(|entry| entry.platform.as_ref().is_some_and(Platform::is_windows)) {
            let child = match self.manifest(scope, &Version::Digest(entry.digest.clone()), Trust::WhileFresh).await {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                child => child?,
            };
            replaced
                .extend(self.rewrite_manifest(&child.document, origins)?.map(|child| (entry.digest.as_str(), child)));
        }
        if replaced.is_empty() {
            return Ok(None);
        }
        let index = document.edited(|json| {
            for entry in objects(json, "manifests") {
                if let Some(child) = entry.get("digest").and_then(Value::as_str).and_then(|digest| replaced.get(digest))
                {
                    entry.insert("digest".into(), child.digest().as_str().into());
                    entry.insert("size".into(), child.bytes().len().into());
                }
            }
        })?;
        origins.push((index.digest().clone(), document.digest().clone()));
        Ok(Some(index))
    }

    /// The same input gives the same bytes, which is what lets any replica make them again.
    fn rewrite_manifest(
        &self,
        document: &Document,
        origins: &mut Vec<(Digest, Digest)>,
    ) -> Result<Option<Document>, Error> {
        let Content::Manifest(manifest) = document.content() else { return Ok(None) };
        let layers: Vec<&Digest> = self.foreign_layers(manifest).map(|(layer, _)| &layer.digest).collect();
        if layers.is_empty() {
            return Ok(None);
        }
        let rewritten = document.edited(|json| {
            for (layer, known) in
                objects(json, "layers").zip(&manifest.layers).filter(|(_, known)| layers.contains(&&known.digest))
            {
                layer.shift_remove("urls");
                layer.insert(
                    "mediaType".into(),
                    known.media_type.replace(".foreign.", ".").replace(".nondistributable.", ".").into(),
                );
            }
        })?;
        origins.extend(
            layers.into_iter().chain([rewritten.digest()]).map(|digest| (digest.clone(), document.digest().clone())),
        );
        Ok(Some(rewritten))
    }

    fn foreign_layers<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = (&'a Descriptor, Url)> {
        manifest.layers.iter().filter_map(|layer| {
            let mut urls = layer.urls.iter().filter_map(|url| Url::parse(url).ok());
            Some((layer, urls.find(|url| is_listed(&self.config.foreign_layer_hosts, url))?))
        })
    }

    /// Returns whether the other replicas, if there are any, can find them too.
    async fn remember_origins(&self, scope: &Scope, origins: &[(Digest, Digest)]) -> bool {
        let mut is_shared = true;
        for (digest, source) in origins {
            let key = scope.record("origin", digest.as_str());
            self.records.set(&key, source.as_str());
            if let Some(bucket) = &self.bucket {
                is_shared &= bucket.put_hint(&key, source).await;
            }
        }
        is_shared
    }

    async fn foreign_blob(self: &Arc<Self>, scope: &Scope, digest: &Digest, source: Digest) -> Result<Allowed, Error> {
        let served = self.manifest(scope, &Version::Digest(source), Trust::WhileFresh).await?;
        let Content::Manifest(manifest) = served.document.content() else { return Err(gone()) };
        let (layer, url) = self.foreign_layers(manifest).find(|(layer, _)| layer.digest == *digest).ok_or_else(gone)?;

        // Anyone can push a manifest that names another tenant's layer. So the URL has to deliver it once itself.
        let proof = format!("foreign {} {digest} {}", Digest::of(url.as_str().as_bytes()).hex(), layer.size);
        let unproven = self.records.get(&proof).is_none().then(|| {
            let (records, key) = (Arc::clone(&self.records), proof.clone());
            (proof, Arc::new(move || records.set(&key, "")) as _)
        });
        let config = Arc::clone(&self.config);
        let blob = scope
            .repository(0)
            .blob(digest, layer.size)
            .at(url, move |url| is_listed(&config.foreign_layer_hosts, url));
        Ok(Allowed { origin: Origin { blob, unproven }, is_stale: served.outcome == "stale", identity: None })
    }
}

fn objects<'a>(json: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut serde_json::Map<String, Value>> {
    json.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}
