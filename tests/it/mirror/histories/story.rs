//! What happens in one history, made from its seed.

use std::time::Duration;

use crate::support::Random;

pub const REPOSITORIES: [&str; 2] = ["one", "two"];
const TAGS: [&str; 2] = ["a", "b"];
const STEPS: usize = 20;

/// How a registry asks for logins, and how it refuses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Basic,
    /// With tokens, which outlive the password that got them.
    Bearer,
    /// It gives anyone a token, and says 403 to that for what is private or does not exist.
    Forbidding,
    /// The same, with 404.
    Hiding,
}

/// What the mirror's requests meet. Direct ones never do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Weather {
    Fine,
    Slow(Duration),
    Throttled,
    /// As Docker Hub, which counts no HEAD.
    GetsThrottled,
    AnonymousThrottled,
    Down,
    MaintenancePage,
    Silent,
    /// A manifest is stored, and the answer is 504.
    WritesUnconfirmed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Caller {
    Anonymous,
    Owner,
    /// The owner, with the password from before the last change.
    Revoked,
    /// Has a login, and owns nothing.
    Stranger,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Node {
    Unknown,
    Linux,
    Windows,
}

#[derive(Debug, Clone, Copy)]
pub struct Name {
    pub repository: &'static str,
    pub tag: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub enum Content {
    New,
    /// New, in an index from which a Windows node would pick wrongly.
    Unsound,
    /// What the tag had before.
    Rollback,
}

#[derive(Debug, Clone, Copy)]
pub enum Step {
    Push(Name, Content),
    DeleteTag(Name),
    /// The registry drops all that no tag leads to.
    CollectGarbage(&'static str),
    /// A policy refuses the tag's image with 412, or stops doing so.
    ToggleBlock(Name),
    TogglePrivate(&'static str),
    ChangePassword,
    Change(Weather),
    Restart,
    Pull(Name, Caller, Node),
    /// One part of one of the images that the repository has ever had, by its digest.
    Fetch(&'static str, Caller, usize),
    PushThrough(Name, Caller, Content),
    /// Gives the image of this tag the other tag too, through the gateway.
    Retag(Name, Caller),
}

impl Name {
    pub fn with_other_tag(self) -> Self {
        Self { tag: if self.tag == TAGS[0] { TAGS[1] } else { TAGS[0] }, ..self }
    }
}

#[derive(Debug)]
pub struct Story {
    pub dialect: Dialect,
    pub is_gateway: bool,
    /// As Docker does after its ping. containerd waits for a challenge.
    pub owner_logs_in_unasked: bool,
    pub steps: Vec<Step>,
}

impl Story {
    pub fn generate(seed: u64) -> Self {
        let mut random = Random(seed);
        let dialect = random.pick(&[Dialect::Basic, Dialect::Bearer, Dialect::Forbidding, Dialect::Hiding]);
        let is_gateway = random.below(2) == 0;
        let first = Name { repository: REPOSITORIES[0], tag: TAGS[0] };
        let mut steps =
            vec![Step::Push(first, Content::New), Step::Pull(first, Caller::Anonymous, any_node(&mut random))];
        while steps.len() < STEPS {
            add_steps(&mut steps, &mut random, is_gateway);
        }
        Self { dialect, is_gateway, owner_logs_in_unasked: random.below(2) == 0, steps }
    }
}

fn any_node(random: &mut Random) -> Node {
    random.pick(&[Node::Unknown, Node::Linux, Node::Windows])
}

/// Most of it concerns one tag, since a fault needs several steps to meet.
fn add_steps(steps: &mut Vec<Step>, random: &mut Random, is_gateway: bool) {
    let repository = REPOSITORIES[usize::from(random.below(8) == 0)];
    let name = Name { repository, tag: TAGS[usize::from(random.below(4) == 0)] };
    let caller = random.pick(&[Caller::Anonymous, Caller::Anonymous, Caller::Owner, Caller::Revoked, Caller::Stranger]);
    let writer = random.pick(&[Caller::Owner, Caller::Owner, Caller::Owner, Caller::Revoked]);
    let content = random.pick(&[Content::New, Content::New, Content::Unsound, Content::Rollback, Content::Rollback]);
    let pull = Step::Pull(name, caller, any_node(random));
    let fetch = Step::Fetch(repository, caller, random.below(1000));
    let weather = random.pick(&[
        Weather::Fine,
        Weather::Fine,
        Weather::Fine,
        Weather::Slow(Duration::from_millis(30)),
        Weather::Throttled,
        Weather::GetsThrottled,
        Weather::AnonymousThrottled,
        Weather::Down,
        Weather::MaintenancePage,
        Weather::WritesUnconfirmed,
    ]);
    // These two take seconds, so they are rare and short.
    let briefly = |weather, step| [Step::Change(weather), step, Step::Change(Weather::Fine)];
    match random.below(200) {
        0..16 => steps.push(Step::Push(name, content)),
        16..32 => steps.extend([Step::Push(name, content), Step::Pull(name, Caller::Owner, any_node(random))]),
        32..37 => steps.push(Step::DeleteTag(name)),
        37..43 => steps.push(Step::CollectGarbage(repository)),
        43..48 => steps.push(Step::ToggleBlock(name)),
        48..62 => steps.push(Step::TogglePrivate(repository)),
        62..70 => steps.push(Step::ChangePassword),
        70..100 => steps.push(Step::Change(weather)),
        100..106 => steps.push(Step::Restart),
        106 => steps.extend(briefly(Weather::Slow(Duration::from_millis(2200)), fetch)),
        107 => steps.extend(briefly(Weather::Silent, pull)),
        108..124 if is_gateway => steps.push(Step::PushThrough(name, writer, content)),
        124..130 if is_gateway => steps.push(Step::Retag(name, writer)),
        130..150 => steps.push(fetch),
        // The cache then holds an image that came after the rights changed.
        150..158 => steps.extend([
            Step::TogglePrivate(repository),
            Step::Push(name, Content::New),
            Step::Pull(name, Caller::Owner, any_node(random)),
            Step::Change(weather),
            pull,
        ]),
        _ => steps.push(pull),
    }
}
