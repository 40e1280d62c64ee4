//! A stand-in for S3, for the faults that a real one will not show. It takes objects that come in one PUT.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::binary::Sandbox;
use super::images::{Layer, digest};
use super::registry::{Act, Registry, Reply, Seen};

#[derive(Clone)]
pub struct Bucket {
    pub server: Registry,
    objects: Arc<Mutex<HashMap<String, Bytes>>>,
}

impl Bucket {
    /// Mirrors in `sandbox` use it from now on.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let bucket = Self { server: Registry::start(), objects: Arc::default() };
        bucket.script(|_| Act::Normally);
        sandbox.set("AWS_ENDPOINT_URL", &bucket.server.url());
        sandbox.set("AWS_ALLOW_HTTP", "true");
        sandbox.set("AWS_ACCESS_KEY_ID", "mirror");
        sandbox.set("AWS_SECRET_ACCESS_KEY", "password");
        sandbox.set("IMGCOMPAT_BUCKET", "s3://layers/shared");
        bucket
    }

    /// The path of a layer's object.
    pub fn path_of(layer: &Layer) -> String {
        format!("/layers/shared/v1/objects/sha256/{}", &layer.digest()[7..])
    }

    /// Stores `content` as the layer, with nothing beside it, as the first release did.
    pub fn put(&self, layer: &Layer, content: Bytes) {
        self.objects.lock().unwrap().insert(Self::path_of(layer), content);
    }

    pub fn put_checksums(&self, layer: &Layer, json: Bytes) {
        self.objects.lock().unwrap().insert(Self::path_of(layer).replace("/objects/", "/checksums/"), json);
    }

    pub fn get(&self, layer: &Layer) -> Option<Bytes> {
        self.objects.lock().unwrap().get(&Self::path_of(layer)).cloned()
    }

    /// The script says how each answer is sent, or gives one of its own.
    pub fn script(&self, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) {
        let objects = Arc::clone(&self.objects);
        self.server.script(move |seen| match script(seen) {
            Act::Reply(reply) => Act::Reply(reply),
            act => {
                let answer = answer(&mut objects.lock().unwrap(), seen);
                act.edited(move |reply| *reply = answer.clone())
            }
        });
    }
}

fn answer(objects: &mut HashMap<String, Bytes>, seen: &Seen) -> Reply {
    let content = if seen.method == "PUT" { Some(&seen.body) } else { objects.get(&seen.path) };
    let tag = format!("\"{}\"", digest(content.map_or(&[], |bytes| bytes)));
    let headers = vec![("etag", tag), ("last-modified", "Sat, 01 Jan 2000 00:00:00 GMT".into())];
    if seen.method == "PUT" {
        objects.insert(seen.path.clone(), seen.body.clone());
        return Reply(200, headers, Bytes::new());
    }
    let Some(object) = objects.get(&seen.path) else { return Reply(404, Vec::new(), Bytes::new()) };
    let Some((first, last)) = seen.header("range").strip_prefix("bytes=").and_then(|range| range.split_once('-'))
    else {
        return Reply(200, headers, object.clone());
    };
    let mut reply = Reply(206, headers, object.slice(first.parse::<usize>().unwrap()..=last.parse().unwrap()));
    reply.set_header("content-range", format!("bytes {first}-{last}/{}", object.len()));
    reply
}
