//! `imgcompat.toml`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use imgcompat_common::text;
use imgcompat_scanner::{Error, registry};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::check_table::CheckTable;
use super::host_list::{self, Pools};
use crate::input::{about, read_settings, usage};

const FILE_NAME: &str = "imgcompat.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// Where these came from, if anywhere.
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
    /// Names for sets of hosts.
    pub(crate) pools: Pools,
    /// `serve.gate-hosts`. It may name pools and `this`, which the mirror's library does not know.
    #[serde(skip)]
    pub(crate) gate_hosts: Vec<String>,
    pub(crate) check: CheckTable,
    pub(crate) registries: HashMap<String, registry::Settings>,
    pub(crate) serve: imgcompat_proxy::Config,
}

/// The lists of hosts in the file, with their places in it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct HostLists {
    pools: BTreeMap<String, Vec<Spanned<String>>>,
    serve: GateHosts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct GateHosts {
    gate_hosts: Vec<Spanned<String>>,
}

impl Settings {
    pub(crate) fn load(given: Option<&Path>) -> Result<Self, Error> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user_folder = variable(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" })
            .or_else(|| Some(std::env::home_dir()?.join(".config")));
        let mut usual = in_repository().chain(user_folder.map(|folder| folder.join("imgcompat").join(FILE_NAME)));
        let Some(path) = given.map(Path::to_owned).or_else(|| usual.find(|path| path.is_file())) else {
            return Ok(Self::default());
        };

        let source = text::decode(&read_settings(&path)?);
        let place = |offset: usize| {
            let before = source.get(..offset).unwrap_or("");
            let line = before.matches('\n').count() + 1;
            let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
            format!("{}:{line}:{column}", path.display())
        };
        let (mut settings, lists) = Self::parse(&source).map_err(|error| {
            let place = place(error.span().map_or(0, |span| span.start));
            let help = if source.contains('\u{a0}') {
                "it has no-break spaces, as text copied from a web page does: replace them with plain ones"
            } else {
                "correct that line. Windows paths go in 'single quotes', and docs/configuration.md lists every key"
            };
            usage(format_args!("{place}: {}", error.message().replace('\n', ". ")), help)
        })?;
        for list in lists.pools.values().flatten().chain(&lists.serve.gate_hosts).chain(settings.check.host_lists()) {
            host_list::expand_configured(list.get_ref(), &settings.pools)
                .map_err(|error| error.about(place(list.span().start)))?;
        }
        settings.gate_hosts = lists.serve.gate_hosts.into_iter().map(Spanned::into_inner).collect();
        settings.anchor_paths(path.parent().unwrap_or(Path::new(""))).map_err(about(path.display()))?;
        settings.file = Some(path);
        Ok(settings)
    }

    fn parse(source: &str) -> Result<(Self, HostLists), toml::de::Error> {
        let mut table = DeTable::parse(source)?;
        if let Some(DeValue::Table(serve)) = table.get_mut().get_mut("serve").map(Spanned::get_mut) {
            serve.remove("gate-hosts");
        }
        Ok((Self::deserialize(toml::de::Deserializer::from(table))?, toml::from_str(source)?))
    }

    /// A relative path in the file means the same from whichever folder the command is run in.
    fn anchor_paths(&mut self, folder: &Path) -> Result<(), Error> {
        let serve = &mut self.serve;
        let optional = [
            &mut serve.cache_dir,
            &mut serve.nodes,
            &mut serve.secret_file,
            &mut serve.clients.token_file,
            &mut serve.clients.htpasswd,
        ]
        .into_iter()
        .chain(serve.upstreams.iter_mut().map(|upstream| &mut upstream.auth_file))
        .chain(
            self.registries.values_mut().flat_map(|own| [&mut own.ca_file, &mut own.client_cert, &mut own.client_key]),
        );
        let tls =
            serve.tls.iter_mut().flat_map(|tls| [&mut tls.cert, &mut tls.key].into_iter().chain(&mut tls.client_ca));
        for path in optional.flatten().chain(tls).chain(self.check.files.iter_mut().map(|file| &mut file.path)) {
            // Between double quotes, TOML reads the `\t` of "C:\temp" as a tab.
            if path.to_string_lossy().contains(char::is_control) {
                let message = format!("the path {} holds a control character, made by a backslash", path.display());
                return Err(usage(message, "put Windows paths in 'single quotes'"));
            }
            *path = folder.join(&*path);
        }
        Ok(())
    }
}

/// Where the file may be: here, and in a Git repository in each folder up to its root.
fn in_repository() -> impl Iterator<Item = PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let levels = here.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    (0..=levels).map(|level| PathBuf::from_iter(std::iter::repeat_n("..", level)).join(FILE_NAME))
}
