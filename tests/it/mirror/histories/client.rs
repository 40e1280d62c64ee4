//! A client that logs in, pulls and pushes as containerd and crane do, and is the same towards mirror and upstream.

use crate::support::http::{Answer, Request, get};
use crate::support::images::Image;
use crate::support::registry::basic;

/// One pull or push. Like a real client, it keeps its token for that long.
pub struct Client {
    origin: String,
    login: Option<(&'static str, String)>,
    headers: Vec<(&'static str, &'static str)>,
    authorization: Option<String>,
}

impl Client {
    pub fn new(
        origin: String,
        login: Option<(&'static str, String)>,
        headers: Vec<(&'static str, &'static str)>,
    ) -> Self {
        Self { origin, login, headers, authorization: None }
    }

    /// Sends its password unasked, so that the mirror sees no anonymous request first.
    pub fn logged_in(mut self) -> Self {
        self.authorization = self.login.as_ref().map(|(user, password)| basic(user, password));
        self
    }

    /// `path` starts with `/v2/`.
    pub fn send(&mut self, method: &str, path: &str, edit: impl Fn(Request) -> Request) -> Answer {
        let request = self
            .headers
            .iter()
            .fold(get(format!("{}{path}", self.origin)), |request, (name, value)| request.header(name, value));
        let request = edit(request.method(method));
        if let Some(authorization) = &self.authorization {
            return request.header("authorization", authorization).send();
        }
        let answer = request.clone().send();
        self.authorization = self.answer_to(answer.header("www-authenticate"));
        match &self.authorization {
            Some(authorization) => request.header("authorization", authorization).send(),
            None => answer,
        }
    }

    pub fn get(&mut self, path: &str) -> Answer {
        self.send("GET", path, |request| request)
    }

    fn answer_to(&self, challenge: &str) -> Option<String> {
        let password = self.login.as_ref().map(|(user, password)| basic(user, password));
        if challenge.starts_with("Basic") {
            return password;
        }
        let mut request = get(format!("{}?scope=any", challenge.split('"').nth(1)?));
        if let Some(password) = &password {
            request = request.header("authorization", password);
        }
        let answer = request.send();
        (answer.status == 200).then(|| format!("Bearer {}", answer.json()["access_token"].as_str().unwrap()))
    }

    /// Whether it would exit with 0. It sends nothing that a HEAD says is there.
    pub fn push(&mut self, repository: &str, tag: &str, image: &Image) -> bool {
        self.get("/v2/");
        if self.has(&format!("/v2/{repository}/manifests/{tag}"), &image.digest) {
            return true;
        }
        for child in &image.children {
            if self.has(&format!("/v2/{repository}/manifests/{}", child.digest), &child.digest) {
                continue;
            }
            for blob in &child.blobs {
                if self.has(&format!("/v2/{repository}/blobs/{}", blob.digest()), blob.digest()) {
                    continue;
                }
                let begun = self.send("POST", &format!("/v2/{repository}/blobs/uploads/"), |request| request);
                let finish = format!("{}?digest={}", begun.header("location"), blob.digest());
                if begun.status != 202 || self.send("PUT", &finish, |request| request.body(&*blob.bytes)).status != 201
                {
                    return false;
                }
            }
            if !self.put_manifest(repository, &child.digest, child.media_type(), &child.bytes) {
                return false;
            }
        }
        self.put_manifest(repository, tag, image.media_type(), &image.bytes)
    }

    /// Whether it would exit with 0.
    pub fn retag(&mut self, repository: &str, from: &str, to: &str) -> bool {
        self.get("/v2/");
        let read = self.get(&format!("/v2/{repository}/manifests/{from}"));
        read.status == 200 && self.put_manifest(repository, to, read.header("content-type"), &read.body)
    }

    fn has(&mut self, path: &str, digest: &str) -> bool {
        let answer = self.send("HEAD", path, |request| request);
        answer.status == 200 && answer.digest() == digest
    }

    fn put_manifest(&mut self, repository: &str, version: &str, media_type: &str, bytes: &[u8]) -> bool {
        let path = format!("/v2/{repository}/manifests/{version}");
        self.send("PUT", &path, |request| request.header("content-type", media_type).body(bytes)).status == 201
    }
}
