//! Random orders of outside edits, kills, a full disk and a mirror that comes and goes. A twin folder gets the same
//! edits and no agent, and is the judge. `IMGCOMPAT_TEST_ORDERS=0..10000` runs other seeds than CI does.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use toml::{Table, Value};

use super::disk::Step;
use super::{Ca, Entry, Fallback, Foreign, Root, Setup, Target};

const FOLDERS: [&str; 3] = ["one.test", "two.test", "_default"];
const MIRROR: &str = "https://mirror.test";
const STEPS: usize = 16;

type Interference = Box<dyn FnMut(Step) -> io::Result<()>>;

thread_local!(static INTERFERENCE: RefCell<Option<Interference>> = const { RefCell::new(None) });

pub(super) fn interfere(step: Step) -> io::Result<()> {
    INTERFERENCE.with_borrow_mut(|interference| interference.as_mut().map_or(Ok(()), |interfere| interfere(step)))
}

struct Killed;

#[derive(Debug, Clone)]
enum Edit {
    Append(String),
    Prepend(String),
    /// Before the first host, which is between our comments.
    Insert(String),
    Replace(String),
    Delete,
    Close,
    AddCertificate,
    Reformat,
}

impl Edit {
    fn apply(&self, folder: &Path) {
        let file = folder.join("hosts.toml");
        let text = fs::read_to_string(&file).ok();
        if !matches!(self, Self::Delete | Self::Close | Self::Reformat) {
            fs::create_dir_all(folder).unwrap();
        }
        match (self, text) {
            (Self::Append(more), _) | (Self::Insert(more), None) => {
                OpenOptions::new().append(true).create(true).open(file).unwrap().write_all(more.as_bytes()).unwrap()
            }
            (Self::Prepend(more), text) => fs::write(file, format!("{more}{}", text.unwrap_or_default())).unwrap(),
            (Self::Insert(more), Some(mut text)) => {
                text.insert_str(text.find("[host").unwrap_or(text.len()), more);
                fs::write(file, text).unwrap();
            }
            (Self::Replace(text), _) => {
                fs::write(folder.join("new"), text).unwrap();
                fs::rename(folder.join("new"), file).unwrap();
            }
            (Self::AddCertificate, _) => fs::write(folder.join("ca.crt"), "PEM").unwrap(),
            (Self::Delete, Some(_)) => fs::remove_file(file).unwrap(),
            (Self::Close, Some(_)) => fs::set_permissions(file, Permissions::from_mode(0o600)).unwrap(),
            (Self::Reformat, Some(text)) => fs::write(file, reformatted(&text.parse().unwrap(), "")).unwrap(),
            (Self::Delete | Self::Close | Self::Reformat, None) => {}
        }
    }
}

/// As a TOML library writes it: with no comments, in another order, and with other quotes.
fn reformatted(table: &Table, path: &str) -> String {
    fn literal(value: &Value) -> String {
        match value {
            Value::Array(items) => format!("[\n{}]", String::from_iter(items.iter().map(|item| literal(item) + ",\n"))),
            Value::String(text) => format!("'{text}'"),
            other => other.as_bool().unwrap().to_string(),
        }
    }
    let keys = table.iter().filter(|(_, value)| !value.is_table());
    let mut text = String::from_iter(keys.map(|(key, value)| format!("{key} = {}\n", literal(value))));
    for (key, inner) in table.iter().filter_map(|(key, value)| Some((key, value.as_table()?))) {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.'{key}'") };
        text += &format!("\n[{path}]\n{}", reformatted(inner, &path));
    }
    text
}

/// The text and the mode of each file.
fn files(root: &Path) -> BTreeMap<PathBuf, (String, u32)> {
    let mut found = BTreeMap::new();
    for file in fs::read_dir(root).unwrap().flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap()) {
        let path = file.unwrap().path();
        let mode = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
        found.insert(path.strip_prefix(root).unwrap().to_owned(), (fs::read_to_string(&path).unwrap(), mode));
    }
    found
}

/// What others have written, each piece of which has a number of its own.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.starts_with("piece"))
}

fn settings(text: &str) -> Table {
    let mut table: Table = text.parse().unwrap();
    table.retain(|_, value| value.as_table().is_none_or(|inner| !inner.is_empty()));
    table
}

struct Node {
    random: Rng,
    setup: Setup,
    twin: PathBuf,
    pieces: usize,
    /// The most open mode that each piece has had in the twin.
    modes: BTreeMap<String, u32>,
    /// Folders whose file has been reformatted or written into, so that only its meaning can come back.
    rearranged: Vec<&'static str>,
    /// Folders whose file has been deleted. Nothing tells whether they would exist without us.
    emptied: Vec<&'static str>,
    history: Vec<String>,
}

impl Node {
    fn new(seed: u64, home: &Path) -> Self {
        let mut random = Rng::with_seed(seed);
        let (root, twin, ca) = (home.join("certs.d"), home.join("twin"), home.join("ca.pem"));
        fs::write(&ca, "-----BEGIN CERTIFICATE-----").unwrap();
        let names = &["one.test", "two.test", "*.test"][..random.usize(2..=3)];
        let targets = names.iter().map(|name| Target::new(&name.parse().unwrap(), false).unwrap()).collect();
        let (ca, node) = (random.bool().then_some(Ca::Copied(ca)), random.bool().then(|| "node".into()));
        let entry = Entry { mirror: MIRROR.into(), ca, host: None, node, fallback: Fallback::Upstream };
        let foreign = if random.u8(..4) == 0 { Foreign::Replace } else { Foreign::Merge };
        for folder in [&root, &twin] {
            fs::create_dir(folder).unwrap();
        }
        let setup = Setup { root: Root(root), entry, targets, foreign };
        let (rearranged, emptied, history) = Default::default();
        let mut node = Self { random, setup, twin, pieces: 0, modes: BTreeMap::new(), rearranged, emptied, history };
        for _ in 0..node.random.usize(..5) {
            node.edit();
        }
        node
    }

    fn piece(&mut self) -> String {
        self.pieces += 1;
        format!("piece{}", self.pieces)
    }

    fn edit(&mut self) {
        let (piece, folder) = (self.piece(), FOLDERS[self.random.usize(..FOLDERS.len())]);
        let host = format!("\n[host.\"https://{piece}.test\"]\ncapabilities = [\"pull\"]\n");
        let twins_text = fs::read_to_string(self.twin.join(folder).join("hosts.toml"));
        let edit = match self.random.u8(..11) {
            0 | 1 => Edit::Append(format!("\n# {piece}\n")),
            2 => Edit::Append(host),
            3 => Edit::Prepend(format!("# {piece}\n")),
            4 => Edit::Insert(host),
            5 => Edit::Replace(format!("server = 'https://{piece}.test'\r\n{host}").trim_end().into()),
            // A file that was set aside comes back after a delete, on purpose.
            6 if self.setup.foreign == Foreign::Merge => Edit::Delete,
            7 => Edit::Close,
            8 => Edit::AddCertificate,
            // A file of comments would become empty, which containerd treats as none, and so does the agent.
            _ if twins_text.is_ok_and(|text| settings(&text).is_empty()) => Edit::Append(host),
            _ => Edit::Reformat,
        };
        match edit {
            Edit::Reformat | Edit::Insert(_) => self.rearranged.push(folder),
            Edit::Delete => self.emptied.push(folder),
            _ => {}
        }
        edit.apply(&self.setup.root.0.join(folder));
        edit.apply(&self.twin.join(folder));
        self.history.push(format!("{folder}: {edit:?}"));
    }

    /// One round of the agent, with at most one mishap.
    fn run_agent(&mut self) {
        let (is_up, mishap) = (self.random.bool(), ["none", "kill", "full disk", "race"][self.random.usize(..4)]);
        let mut countdown = self.random.usize(..24);
        self.history.push(format!("mirror up: {is_up}, mishap: {mishap} at {countdown}"));
        let (piece, folder) = (self.piece(), FOLDERS[self.random.usize(..FOLDERS.len())]);
        let places = [self.setup.root.0.join(folder), self.twin.join(folder)];
        INTERFERENCE.set(Some(Box::new(move |step| {
            countdown = countdown.wrapping_sub(1);
            match mishap {
                "full disk" if step == Step::TakesSpace => return Err(io::ErrorKind::StorageFull.into()),
                "kill" if countdown == 0 => resume_unwind(Box::new(Killed)),
                "race" if countdown == 0 && places[0].join("hosts.toml").exists() => {
                    places.iter().for_each(|place| Edit::Append(format!("\n# {piece}\n")).apply(place));
                }
                _ => {}
            }
            Ok(())
        })));
        let round = || {
            if is_up {
                [self.setup.withdraw_unlisted(), self.setup.repair()].into()
            } else {
                vec![self.setup.withdraw()]
            }
        };
        let outcome = catch_unwind(AssertUnwindSafe(round));
        INTERFERENCE.set(None);

        let errors: Vec<String> = match outcome {
            Ok(changes) => changes.iter().flat_map(|changes| &changes.errors).map(ToString::to_string).collect(),
            Err(cause) if cause.is::<Killed>() => return,
            Err(cause) => resume_unwind(cause),
        };
        assert!(errors.is_empty() || mishap == "full disk", "{errors:?}");
        for target in self.setup.targets.iter().filter(|_| errors.is_empty() || !is_up) {
            let text =
                fs::read_to_string(self.setup.root.0.join(&target.folder).join("hosts.toml")).unwrap_or_default();
            let first_host = text.lines().find(|line| line.starts_with("[host.")).unwrap_or("");
            assert!(if is_up { first_host.contains(MIRROR) } else { !text.contains(MIRROR) }, "{text}");
        }
    }

    fn assert_nothing_is_lost_opened_or_broken(&mut self) {
        let (real, twin) = (files(&self.setup.root.0), files(&self.twin));
        for (path, (text, mode)) in &twin {
            let ours = ["", ".imgcompat-original"].map(|end| real.get(Path::new(&format!("{}{end}", path.display()))));
            for piece in pieces(text) {
                *self.modes.entry(piece.into()).or_default() |= mode;
                assert!(ours.iter().flatten().any(|(text, _)| pieces(text).any(|own| own == piece)), "{piece} is lost");
            }
        }
        for (path, (text, mode)) in &real {
            assert!(pieces(text).all(|piece| mode & !self.modes[piece] == 0), "{} is too open", path.display());
            if path.ends_with("hosts.toml") {
                let ca = path.with_file_name("imgcompat-ca.pem");
                assert!(!text.contains("imgcompat-ca.pem") || real.contains_key(&ca), "{} is missing", ca.display());
                settings(text);
            }
        }
    }

    fn assert_removal_leaves_the_twin(&self) {
        assert!(self.setup.root.remove_all().errors.is_empty());
        let (real, twin) = (files(&self.setup.root.0), files(&self.twin));
        assert_eq!(Vec::from_iter(real.keys()), Vec::from_iter(twin.keys()));
        for ((path, (text, mode)), (expected, twins_mode)) in real.iter().zip(twin.values()) {
            assert_eq!(mode & !twins_mode, 0, "{}", path.display());
            if path.ends_with("hosts.toml") && self.rearranged.iter().any(|folder| path.starts_with(folder)) {
                assert_eq!(settings(text), settings(expected));
                assert!(
                    pieces(expected).all(|piece| pieces(text).any(|own| own == piece)) && !text.contains("imgcompat")
                );
            } else {
                assert_eq!(text, expected);
            }
        }
        let names = |root: &Path| {
            let mut names = super::folder::names_in(root).unwrap();
            names.retain(|name| !self.emptied.contains(&name.as_str()));
            names
        };
        assert_eq!(names(&self.setup.root.0), names(&self.twin));
    }
}

#[test]
fn whatever_happens_the_folder_stays_whole_and_comes_back_as_it_would_be_without_us() {
    let seeds = std::env::var("IMGCOMPAT_TEST_ORDERS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let home = tempfile::tempdir().unwrap();
        let mut node = Node::new(seed, home.path());
        let played = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..STEPS {
                node.assert_nothing_is_lost_opened_or_broken();
                if node.random.u8(..5) < 2 { node.edit() } else { node.run_agent() }
            }
            node.assert_nothing_is_lost_opened_or_broken();
            node.assert_removal_leaves_the_twin();
        }));
        let (history, force) = (node.history.join("\n"), node.setup.foreign == Foreign::Replace);
        assert!(played.is_ok(), "seed {seed}, force: {force}\n{history}\n{:#?}", files(&node.setup.root.0));
    }
}
