//! Plays one history, and judges each step by what direct access gives at that moment.

use super::client::Client;
use super::story::{Caller, Content, Name, Node, Step, Story, Weather};
use super::upstream::Upstream;
use crate::support::binary::{BINARY, Mirror, Sandbox};
use crate::support::images::{Image, Layer, digest};

/// A user name and a password.
pub type Login = Option<(&'static str, String)>;

/// Real programs that take the place of [`Client`] for whole pulls and pushes. Each says whether it exited with 0.
pub trait Programs {
    /// The digest that the node ends with. It falls back to the upstream.
    fn pull(&self, mirror: &Mirror, upstream: &str, name: Name, login: Login, host: Option<&str>) -> Option<String>;
    fn push(&self, gateway: &Mirror, name: Name, login: Login, image: &Image) -> bool;
    fn retag(&self, gateway: &Mirror, name: Name, login: Login) -> bool;
}

/// What was seen, or else the violation.
type Judged = Result<&'static str, String>;

pub struct Play<'a> {
    story: &'a Story,
    programs: Option<&'a dyn Programs>,
    mirror: Option<Mirror>,
    /// After a wait in vain the mirror answers at once, until a probe tells it better.
    may_know_an_outage: bool,
    upstream: Upstream,
    sandbox: Sandbox,
}

impl Node {
    fn host(self) -> Option<&'static str> {
        match self {
            Self::Unknown => None,
            Self::Linux => Some("linux/amd64"),
            Self::Windows => Some("ltsc2022"),
        }
    }

    fn variant_in(self, index: &Image) -> &Image {
        &index.children[if self == Self::Windows { 2 } else { 0 }]
    }

    fn would_pick_wrongly(self, index: &Image) -> bool {
        self == Self::Windows && index.children[2].entry["platform"].get("os.version").is_none()
    }
}

impl<'a> Play<'a> {
    pub fn new(story: &'a Story, programs: Option<&'a dyn Programs>) -> Self {
        let upstream = Upstream::start(story.dialect);
        let mut play =
            Self { story, programs, mirror: None, may_know_an_outage: false, upstream, sandbox: Sandbox::new() };
        play.restart();
        play
    }

    /// `kill -9`, and a start with the default settings.
    fn restart(&mut self) {
        self.mirror = None;
        self.may_know_an_outage = false;
        self.upstream.conditions().has_challenged = false;
        let binary = std::env::var("IMGCOMPAT_TEST_MIRROR").unwrap_or(BINARY.into());
        let mut command = self.sandbox.command(&binary, &["serve", "--upstream", &self.upstream.registry.url()]);
        if self.story.is_gateway {
            command.args(["--gate-host", "linux/amd64"]);
        }
        self.mirror = Some(self.sandbox.start_mirror(command));
    }

    fn mirror(&self) -> &Mirror {
        self.mirror.as_ref().unwrap()
    }

    pub fn step(&mut self, step: Step) -> Judged {
        match step {
            Step::Pull(name, caller, node) => return self.pull(name, caller, node),
            Step::Fetch(repository, caller, number) => {
                let Some(part) = self.upstream.part(repository, number) else { return Ok("changes") };
                return self.fetch(
                    &mut self.client(caller, Node::Unknown),
                    &format!("/v2/{repository}/{part}"),
                    caller,
                );
            }
            Step::PushThrough(name, caller, content) => return self.push(name, caller, content),
            Step::Retag(name, caller) => return self.retag(name, caller),
            Step::Push(name, content) => {
                let image = self.upstream.next_image(name, content);
                self.upstream.registry.put(&format!("{}:{}", name.repository, name.tag), &image);
            }
            Step::DeleteTag(name) => self.upstream.delete_tag(name),
            Step::CollectGarbage(repository) => self.upstream.collect_garbage(repository),
            Step::ToggleBlock(name) => self.upstream.toggle_block(name),
            Step::TogglePrivate(repository) => self.upstream.toggle_private(repository),
            Step::ChangePassword => self.upstream.change_password(),
            Step::Change(weather) => {
                self.upstream.conditions().weather = weather;
                self.may_know_an_outage |= weather == Weather::Silent;
            }
            Step::Restart => self.restart(),
        }
        Ok("changes")
    }

    fn client(&self, caller: Caller, node: Node) -> Client {
        let mut headers = vec![("user-agent", "containerd/v1.7.27")];
        headers.extend(node.host().map(|host| ("x-imgcompat-host", host)));
        let client = Client::new(self.mirror().url(), self.upstream.login_of(caller), headers);
        if caller == Caller::Owner && self.story.owner_logs_in_unasked { client.logged_in() } else { client }
    }

    fn direct_digest(&self, path: &str, caller: Caller) -> Option<String> {
        let answer = Client::new(self.upstream.registry.url(), self.upstream.login_of(caller), Vec::new()).get(path);
        (answer.status == 200).then(|| digest(&answer.body))
    }

    /// A caller whose login is refused could also have come without it.
    fn allowed_digest(&self, path: &str, caller: Caller) -> Option<String> {
        self.direct_digest(path, caller).or_else(|| self.direct_digest(path, Caller::Anonymous))
    }

    fn is_outage(&self) -> bool {
        let weather = self.upstream.conditions().weather;
        self.may_know_an_outage || !matches!(weather, Weather::Fine | Weather::Slow(_) | Weather::WritesUnconfirmed)
    }

    /// Whether the mirror has to succeed wherever direct access does. A node waits only so long for it.
    fn must_answer(&self) -> bool {
        let weather = self.upstream.conditions().weather;
        !self.is_outage() && !matches!(weather, Weather::Slow(delay) if delay.as_secs() > 0)
    }

    /// Judges that `caller` was given `digest` for `path`.
    fn judge(&self, path: &str, digest: &str, caller: Caller) -> Judged {
        match self.allowed_digest(path, caller) {
            Some(direct) if direct == digest => Ok("answers as the upstream's"),
            _ if self.is_outage() && self.upstream.was_told_in_public(path, digest) => {
                Ok("public answers in an outage")
            }
            Some(direct) => Err(format!("wrong image: {path} gave {digest}, and directly {direct}")),
            None => Err(format!("leak: {path} gave {digest}, and is refused directly")),
        }
    }

    fn judge_tag(&self, path: &str, digest: &str, caller: Caller, node: Node) -> Judged {
        let index = self.upstream.image(digest);
        let is_steered = digest != index.digest;
        if is_steered && (!node.would_pick_wrongly(index) || digest != node.variant_in(index).digest) {
            return Err(format!("wrong image: {path} was steered to {digest} without need"));
        }
        let seen = self.judge(path, &index.digest, caller)?;
        if !is_steered && node.would_pick_wrongly(index) && self.must_answer() {
            return Err(format!("wrong image: {path} was not steered"));
        }
        Ok(if is_steered { "steered answers" } else { seen })
    }

    fn judge_failure(&self, path: &str, caller: Caller, status: u16) -> Judged {
        match self.direct_digest(path, caller) {
            None => Ok("refusals as the upstream's"),
            Some(_) if !self.must_answer() => Ok("failures in an outage"),
            Some(_) => Err(format!("failure: {path} gave {status}, and works directly")),
        }
    }

    fn fetch(&self, client: &mut Client, path: &str, caller: Caller) -> Judged {
        let answer = client.get(path);
        if answer.status == 200 {
            self.judge(path, &digest(&answer.body), caller)
        } else {
            self.judge_failure(path, caller, answer.status)
        }
    }

    fn pull(&self, name: Name, caller: Caller, node: Node) -> Judged {
        let path = format!("/v2/{}/manifests/{}", name.repository, name.tag);
        if let Some(programs) = self.programs {
            let (upstream, login) = (&self.upstream.registry.address, self.upstream.login_of(caller));
            return match programs.pull(self.mirror(), upstream, name, login, node.host()) {
                Some(digest) => self.judge_tag(&path, &digest, caller, node),
                None => self.judge_real_failure(&path, name, caller),
            };
        }

        let mut client = self.client(caller, node);
        let answer = client.get(&path);
        if answer.status != 200 {
            return self.judge_failure(&path, caller, answer.status);
        }
        let resolved = digest(&answer.body);
        let seen = self.judge_tag(&path, &resolved, caller, node)?;
        let variant = node.variant_in(self.upstream.image(&resolved));
        let manifests = [&resolved, &variant.digest].map(|digest| format!("manifests/{digest}"));
        for part in manifests.into_iter().chain(variant.blobs.iter().map(|blob| format!("blobs/{}", blob.digest()))) {
            self.fetch(&mut client, &format!("/v2/{}/{part}", name.repository), caller)?;
        }
        Ok(seen)
    }

    /// With its fallback, a node may fail only where a direct pull does, or on a tag as it was before an outage.
    fn judge_real_failure(&self, path: &str, name: Name, caller: Caller) -> Judged {
        let Some(digest) = self.direct_digest(path, caller) else { return Ok("refusals as the upstream's") };
        if self.direct_digest(&format!("/v2/{}/manifests/{digest}", name.repository), caller).is_none() {
            return Ok("refusals as the upstream's");
        }
        if self.is_outage() && !self.upstream.was_told_in_public(path, &digest) {
            return Ok("failures in an outage");
        }
        Err(format!("failure: {path} works directly"))
    }

    fn writer(&self, caller: Caller) -> Client {
        Client::new(self.mirror().url(), self.upstream.login_of(caller), vec![("user-agent", "crane/0.20")])
    }

    fn push(&mut self, name: Name, caller: Caller, content: Content) -> Judged {
        let image = self.upstream.next_image(name, content);
        let has_succeeded = match self.programs {
            Some(programs) => programs.push(self.mirror(), name, self.upstream.login_of(caller), &image),
            None => self.writer(caller).push(name.repository, name.tag, &image),
        };
        // crane gives up on a HEAD that gets 403 or 412, also directly.
        let must_succeed =
            self.programs.is_none() && caller == Caller::Owner && self.upstream.conditions().weather == Weather::Fine;
        if has_succeeded {
            return self.judge_write(name, Some(&image.digest));
        }
        if must_succeed { Err("failure: the owner's push".into()) } else { Ok("pushes that failed") }
    }

    fn retag(&self, name: Name, caller: Caller) -> Judged {
        let (source, target) = (self.upstream.registry.digest_of(name.repository, name.tag), name.with_other_tag());
        let has_succeeded = match self.programs {
            Some(programs) => programs.retag(self.mirror(), name, self.upstream.login_of(caller)),
            None => self.writer(caller).retag(name.repository, name.tag, target.tag),
        };
        if has_succeeded { self.judge_write(target, source.as_deref()) } else { Ok("pushes that failed") }
    }

    /// A client has exited with 0, so `name` has to lead to all of the image that has `digest`.
    fn judge_write(&self, name: Name, digest: Option<&str>) -> Judged {
        let registry = &self.upstream.registry;
        let stored = registry.digest_of(name.repository, name.tag);
        let Some(digest) = digest.filter(|digest| stored.as_deref() == Some(*digest)) else {
            return Err(format!("lost push: the tag has {stored:?}, and not {digest:?}"));
        };
        for child in &self.upstream.image(digest).children {
            let has_blob =
                |blob: &Layer| registry.state().blobs.contains_key(&(name.repository.into(), blob.digest().into()));
            if registry.digest_of(name.repository, &child.digest).is_none() || !child.blobs.iter().all(has_blob) {
                return Err(format!("lost push: a part of {} is missing", child.digest));
            }
        }
        Ok("pushes that arrived")
    }
}
