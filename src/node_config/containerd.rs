//! Reads containerd's own settings, to tell whether it looks at our files at all. They are never written.

use std::fmt;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::input::read_text;

/// The table of its image settings, by the version of the file.
const PLUGINS: [&str; 3] = ["cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images"];

/// Each says what to set.
pub(crate) enum Doubt {
    Unread(String),
    /// It depends on containerd's version.
    MaybeUnread(String),
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unread(why) | Self::MaybeUnread(why)) = self;
        f.write_str(why)
    }
}

/// `None` if containerd reads `folder`, or if its settings are not at hand.
pub(super) fn doubt_about(folder: &Path, is_windows: bool) -> Option<Doubt> {
    let folder = std::path::absolute(folder).ok()?;
    let of_installer = std::env::var_os("ProgramFiles")
        .filter(|_| cfg!(windows))
        .map(|programs| Path::new(&programs).join("containerd"));
    let homes = [folder.parent().map(Path::to_owned), of_installer];
    let file = homes.into_iter().flatten().map(|home| home.join("config.toml")).find(|file| file.is_file())?;
    let files = with_imports(&file)?;
    let version = files[0].get("version").and_then(Value::as_integer).unwrap_or(1);
    // A later file overrides an earlier one.
    let plugins =
        || files.iter().rev().flat_map(|file| PLUGINS.iter().rev().filter_map(|name| file.get("plugins")?.get(name)));
    let path = plugins()
        .find_map(|plugin| plugin.get("registry")?.get("config_path")?.as_str().filter(|path| !path.is_empty()));

    let plugin = PLUGINS[version.clamp(1, 3) as usize - 1];
    let shown = folder.display();
    let cure = format!(
        "In {}, set `config_path = '{shown}'` under `[plugins.\"{plugin}\".registry]`, and restart containerd",
        file.display()
    );
    let as_list = |what: &str| {
        Doubt::MaybeUnread(format!(
            "containerd 2.1 and later may not read {shown}, since its config_path is {what}. {cure}"
        ))
    };
    let Some(path) = path else {
        return Some(match version {
            3.. if !is_windows => as_list("a list by default"),
            _ => Doubt::Unread(format!("containerd does not read {shown}, since it has no config_path. {cure}")),
        });
    };
    let listed: Vec<PathBuf> = std::env::split_paths(path).collect();
    let is_same = |other: &PathBuf| {
        *other == folder || other.canonicalize().is_ok_and(|other| folder.canonicalize().ok() == Some(other))
    };
    if !listed.iter().any(is_same) {
        return Some(Doubt::Unread(format!(
            "containerd does not read {shown}, since its config_path is '{path}'. {cure}"
        )));
    }
    // The transfer service takes a list for one folder. These settings turn that service off.
    let pulls_locally = plugins().any(|plugin| {
        let tables = [Some(plugin), plugin.get("containerd")].into_iter().flatten();
        let mut flags =
            tables.flat_map(|table| ["use_local_image_pull", "discard_unpacked_layers"].map(|key| table.get(key)));
        flags.any(|flag| flag.and_then(Value::as_bool) == Some(true))
    });
    (listed.len() > 1 && !pulls_locally).then(|| as_list("a list"))
}

/// `None` if one of them cannot be seen from here.
fn with_imports(file: &Path) -> Option<Vec<Table>> {
    let read = |path: &Path| read_text(path).ok()?.parse::<Table>().ok();
    let (first, home) = (read(file)?, file.parent()?);
    let mut imported = Vec::new();
    for pattern in first.get("imports").and_then(Value::as_array).into_iter().flatten() {
        let pattern = home.join(pattern.as_str()?);
        if !pattern.starts_with(home) && !pattern.parent()?.is_dir() {
            return None;
        }
        for path in glob::glob(pattern.to_str()?).ok()? {
            imported.push(read(&path.ok()?)?);
        }
    }
    Some([vec![first], imported].concat())
}
