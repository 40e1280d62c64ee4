//! The settings that send Docker, CRI-O and Podman to the mirror. They are printed, and never written.

use imgcompat_scanner::Error;
use imgcompat_scanner::registry::Registry;
use serde_json::json;

use super::entry::{Entry, Target};

pub(crate) fn for_other_runtimes(entry: &Entry, targets: &[Target]) -> Result<String, Error> {
    let mut text = docker(&entry.mirror);
    if entry.host.as_ref().is_none_or(|host| host.windows().is_none()) {
        let names: Vec<_> = targets.iter().map(|target| target.name.clone()).collect();
        text += &cri_o(&Registry::name_for(&entry.mirror)?, &names, entry.mirror.starts_with("http:"));
    }
    Ok(text)
}

fn docker(mirror: &str) -> String {
    let settings = json!({"registry-mirrors": [mirror]});
    format!(
        "# ---- Docker: daemon.json. It covers Docker Hub only, which has to be the mirror's first upstream.\n{settings}\n"
    )
}

/// CRI-O sends no `ns`, so the upstream's name goes in the path. The mirror takes `__` there for a port's colon.
fn cri_o(authority: &str, names: &[String], is_plain: bool) -> String {
    let entry = |name: &String| {
        if name.contains(['*', '[']) {
            return format!("# {name} cannot stand in a path, so name each such registry by its host.\n\n");
        }
        let (path, insecure) = (name.replace(':', "__"), if is_plain { "insecure = true\n" } else { "" });
        format!(
            "[[registry]]\nlocation = \"{name}\"\n[[registry.mirror]]\nlocation = \"{authority}/{path}\"\n{insecure}\n"
        )
    };
    let entries: String = names.iter().map(entry).collect();
    format!("\n# ---- CRI-O and Podman: /etc/containers/registries.conf.d/imgcompat.conf\n{entries}")
}
