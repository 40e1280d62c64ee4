//! The registry of one history. It also notes what it has told the mirror, by which an outage is judged.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;

use super::story::{Caller, Content, Dialect, Name, REPOSITORIES, Weather};
use crate::support::images::*;
use crate::support::registry::{Act, Auth, Registry, Reply, Seen, basic};

pub struct Conditions {
    pub weather: Weather,
    /// Since its last start, the mirror has been told how to log in.
    pub has_challenged: bool,
    password_changes: usize,
    /// Paths.
    blocked: HashSet<String>,
    /// By path, the digest that the mirror was last given there without a login.
    told_in_public: HashMap<String, String>,
    /// The same with any login.
    told_last: HashMap<String, String>,
}

pub struct Upstream {
    pub registry: Registry,
    conditions: Arc<Mutex<Conditions>>,
    /// By repository and tag, every image that it was meant to have.
    images: HashMap<(&'static str, &'static str), Vec<Image>>,
    image_count: usize,
}

impl Upstream {
    pub fn start(dialect: Dialect) -> Self {
        let registry = Registry::start();
        registry.state().auth = if dialect == Dialect::Basic { Auth::Basic } else { Auth::Bearer };
        registry.state().users.extend([("owner".into(), "owner-0".into()), ("stranger".into(), "stranger".into())]);
        let conditions = Arc::new(Mutex::new(Conditions {
            weather: Weather::Fine,
            has_challenged: false,
            password_changes: 0,
            blocked: HashSet::new(),
            told_in_public: HashMap::new(),
            told_last: HashMap::new(),
        }));
        let script = Script { registry: registry.clone(), conditions: Arc::clone(&conditions), dialect };
        registry.script(move |seen| script.act(seen));
        Self { registry, conditions, images: HashMap::new(), image_count: 0 }
    }

    pub fn conditions(&self) -> MutexGuard<'_, Conditions> {
        self.conditions.lock().unwrap()
    }

    /// A user name and a password.
    pub fn login_of(&self, caller: Caller) -> Option<(&'static str, String)> {
        let changes = self.conditions().password_changes;
        match caller {
            Caller::Anonymous => None,
            Caller::Owner => Some(("owner", format!("owner-{changes}"))),
            Caller::Revoked => Some(("owner", format!("owner-{}", changes.wrapping_sub(1)))),
            Caller::Stranger => Some(("stranger", "stranger".into())),
        }
    }

    pub fn change_password(&self) {
        self.conditions().password_changes += 1;
        let (user, password) = self.login_of(Caller::Owner).unwrap();
        self.registry.state().users.insert(user.into(), password);
    }

    pub fn toggle_private(&self, repository: &str) {
        let owners = &mut self.registry.state().owners;
        if owners.remove(repository).is_none() {
            owners.insert(repository.into(), "owner".into());
        }
    }

    pub fn toggle_block(&self, Name { repository, tag }: Name) {
        let Some(digest) = self.registry.digest_of(repository, tag) else { return };
        let paths = [tag, &digest].map(|version| format!("/v2/{repository}/manifests/{version}"));
        let blocked = &mut self.conditions().blocked;
        if blocked.contains(&paths[0]) { blocked.clear() } else { blocked.extend(paths) }
    }

    pub fn delete_tag(&self, Name { repository, tag }: Name) {
        self.registry.state().manifests.entry(repository.into()).or_default().remove(tag);
    }

    pub fn collect_garbage(&self, repository: &str) {
        let tagged = self.registry.tags(repository).into_iter().map(|tag| self.registry.digest_of(repository, &tag));
        let kept: HashSet<String> = tagged.flat_map(|digest| parts_of(self.image(&digest.unwrap()))).collect();
        let mut state = self.registry.state();
        let manifests = state.manifests.entry(repository.into()).or_default();
        manifests.retain(|name, _| !name.contains(':') || kept.contains(&format!("manifests/{name}")));
        state.blobs.retain(|(home, digest), _| home != repository || kept.contains(&format!("blobs/{digest}")));
    }

    /// The image to push next. Its children are for Linux, Server 2019 and Server 2022.
    pub fn next_image(&mut self, name: Name, content: Content) -> Image {
        self.image_count += 1;
        let earlier = self.images.entry((name.repository, name.tag)).or_default();
        let variant = |platform: &str| {
            let own = format!("\0{} {platform} {}", self.registry.address, self.image_count);
            Image::build(platform, &[Layer::of(&[("own", Item::File(own.as_bytes()))])], json!({}))
        };
        let [linux, older, newer] = ["linux/amd64", LTSC2019, LTSC2022].map(variant);
        let image = match (content, &earlier[..]) {
            (Content::Rollback, [.., before, _]) => before.clone(),
            (Content::Unsound, _) => Image::index([linux, older.labelled("windows"), newer.labelled("windows")]),
            _ => Image::index([linux, older, newer]),
        };
        earlier.push(image.clone());
        image
    }

    /// The index that has `digest`, or a child that has.
    pub fn image(&self, digest: &str) -> &Image {
        self.images.values().flatten().find(|image| image.all().iter().any(|part| part.digest == digest)).unwrap()
    }

    /// A path below the repository. It favours the Linux variant, which most pulls take.
    pub fn part(&self, repository: &str, number: usize) -> Option<String> {
        let mut histories = Vec::from_iter(self.images.iter().filter(|((home, _), _)| *home == repository));
        histories.sort_by_key(|(name, _)| **name);
        let images = histories.into_iter().flat_map(|(_, images)| images);
        let parts =
            Vec::from_iter(images.flat_map(|image| {
                [parts_of(&image.children[0]), vec![format!("manifests/{}", image.digest)]].concat()
            }));
        parts.get(number % parts.len().max(1)).cloned()
    }

    /// Whether the mirror was given `digest` at `path` without a login, and has heard nothing else of it since.
    pub fn was_told_in_public(&self, path: &str, digest: &str) -> bool {
        let conditions = self.conditions();
        [&conditions.told_in_public, &conditions.told_last]
            .iter()
            .all(|told| told.get(path).is_some_and(|told| told == digest))
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.registry.stop();
    }
}

fn parts_of(image: &Image) -> Vec<String> {
    let of_one = |part: &Image| {
        let blobs = part.blobs.iter().map(|blob| format!("blobs/{}", blob.digest()));
        Vec::from_iter(blobs.chain([format!("manifests/{}", part.digest)]))
    };
    image.all().into_iter().flat_map(of_one).collect()
}

struct Script {
    registry: Registry,
    conditions: Arc<Mutex<Conditions>>,
    dialect: Dialect,
}

impl Script {
    fn act(&self, seen: &Seen) -> Act {
        let user = self.user_behind(seen);
        let act = self.in_fine_weather(seen, user.as_deref());
        if !seen.header("user-agent").starts_with("imgcompat/") {
            return act;
        }
        let is_anonymous =
            user.as_deref().is_none_or(str::is_empty) && !seen.header("authorization").starts_with("Basic");
        let is_read = matches!(&*seen.method, "GET" | "HEAD");
        let act = if is_read { self.noting(act, seen, is_anonymous) } else { act };
        let weather = self.conditions.lock().unwrap().weather;
        match weather {
            Weather::Slow(delay) => act.after(delay),
            Weather::Throttled => Act::with_header(429, "retry-after", "1"),
            Weather::GetsThrottled if seen.is("GET", "/manifests/") => Act::status(429),
            Weather::AnonymousThrottled if is_anonymous && is_read => Act::status(429),
            Weather::Down => Act::with_header(503, "retry-after", "1"),
            Weather::MaintenancePage => Act::page("text/html", "<html>Back soon</html>"),
            Weather::Silent => Act::Hang,
            Weather::WritesUnconfirmed if seen.is("PUT", "/manifests/") => act.edited(|reply| reply.0 = 504),
            _ => act,
        }
    }

    /// Empty for an anonymous token.
    fn user_behind(&self, seen: &Seen) -> Option<String> {
        let (state, value) = (self.registry.state(), seen.header("authorization"));
        match value.strip_prefix("Bearer ") {
            Some(token) => state.tokens.get(token).cloned(),
            None => {
                state.users.iter().find(|(user, password)| value == basic(user, password)).map(|(user, _)| user.clone())
            }
        }
    }

    fn in_fine_weather(&self, seen: &Seen, user: Option<&str>) -> Act {
        if !REPOSITORIES.iter().any(|repository| seen.path.starts_with(&format!("/v2/{repository}/"))) {
            // Clients that ask this first show a password only if it is challenged.
            let is_bare_ping = seen.path == "/v2/" && seen.header("authorization").is_empty();
            return if is_bare_ping { Act::Reply(self.challenge()) } else { Act::Normally };
        }
        let is_read = matches!(&*seen.method, "GET" | "HEAD");
        let act = if is_read || user == Some("owner") { Act::Normally } else { Act::Reply(self.challenge()) };
        let is_blocked = is_read && self.conditions.lock().unwrap().blocked.contains(&seen.path);
        let (dialect, has_token) = (self.dialect, user.is_some());
        act.edited(move |reply| {
            let status = match (reply.0, dialect) {
                (200, _) if is_blocked => 412,
                (401 | 404, Dialect::Forbidding) if has_token && is_read => 403,
                (401, Dialect::Forbidding) if has_token => 403,
                (401, Dialect::Hiding) if has_token => 404,
                _ => return,
            };
            *reply = Reply(status, Vec::new(), "{}".into());
        })
    }

    fn challenge(&self) -> Reply {
        let challenge = match self.dialect {
            Dialect::Basic => r#"Basic realm="test""#.to_owned(),
            _ => format!(r#"Bearer realm="{}/oauth2/token",service="test""#, self.registry.url()),
        };
        Reply(401, vec![("www-authenticate", challenge)], "{}".into())
    }

    fn noting(&self, act: Act, seen: &Seen, is_anonymous: bool) -> Act {
        let (conditions, path) = (Arc::clone(&self.conditions), seen.path.clone());
        let (dialect, is_bare) = (self.dialect, seen.header("authorization").is_empty());
        act.edited(move |reply| {
            let mut conditions = conditions.lock().unwrap();
            // A challenge is no refusal of a request that has no token yet, or that could not know to bring its password.
            let is_first_try = is_bare && reply.0 == 401 && (dialect != Dialect::Basic || !conditions.has_challenged);
            conditions.has_challenged |= reply.0 == 401;
            let digest = reply.1.iter().find(|(name, _)| *name == "docker-content-digest").map(|(_, digest)| digest);
            match (digest, path.rsplit_once('/')) {
                (Some(digest), Some((folder, _))) => {
                    for path in [path.clone(), format!("{folder}/{digest}")] {
                        if is_anonymous {
                            conditions.told_in_public.insert(path.clone(), digest.clone());
                        }
                        conditions.told_last.insert(path, digest.clone());
                    }
                }
                _ if reply.0 >= 400 && is_anonymous && !is_first_try => _ = conditions.told_in_public.remove(&path),
                _ => {}
            }
        })
    }
}
