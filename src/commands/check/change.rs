//! The flags that ask about a fleet as it will be.

use imgcompat_common::text::closest;
use imgcompat_scanner::Error;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{Change, Fleet, Move, Nodes};

use crate::args::hosts;
use crate::config::Settings;
use crate::config::host_list::expand;
use crate::input::usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Planning a change of pools")]
pub(super) struct ChangeArgs {
    /// Check as if these nodes were gone: a pool's name, LABEL=VALUE or a host. Repeats
    #[arg(long, value_name = "POOL", value_delimiter = ',')]
    retire: Vec<String>,
    /// Check as if this pool were there, with the other labels and the taints of a retired pool of its OS. Repeats
    #[arg(long, value_name = "NAME=HOST")]
    add_pool: Vec<String>,
    /// Check as if the nodes had moved to another Windows release under the same names, as in ltsc2019=ltsc2025. Repeats
    #[arg(long, value_name = "FROM=TO")]
    upgrade: Vec<String>,
}

/// The nodes to judge on.
pub(super) enum Outlook {
    AsItIs(Box<Fleet>),
    Changed(Box<Move>),
}

impl Outlook {
    pub(super) fn fleet(&self) -> &Fleet {
        match self {
            Self::AsItIs(fleet) => fleet,
            Self::Changed(change) => change.after(),
        }
    }

    pub(super) fn change(&self) -> Option<&Move> {
        match self {
            Self::AsItIs(_) => None,
            Self::Changed(change) => Some(change),
        }
    }
}

impl ChangeArgs {
    pub(super) fn are_given(&self) -> bool {
        !(self.retire.is_empty() && self.add_pool.is_empty() && self.upgrade.is_empty())
    }

    pub(super) fn outlook(&self, today: Fleet, settings: &Settings) -> Result<Outlook, Error> {
        if !self.are_given() {
            return Ok(Outlook::AsItIs(today.into()));
        }
        let mut change = Change::default();
        for text in &self.retire {
            change.retired.extend(retired(text.trim(), &today, settings));
        }
        change.added = self.add_pool.iter().map(|text| added(text)).collect::<Result<_, _>>()?;
        change.upgraded = self.upgrade.iter().map(|text| upgraded(text)).collect::<Result<_, _>>()?;
        Ok(Outlook::Changed(Move::new(today, &change)?.into()))
    }
}

/// What is nothing else is taken for a name, so that the error lists the pools.
fn retired(text: &str, fleet: &Fleet, settings: &Settings) -> Vec<Nodes> {
    if let Some((key, value)) = text.split_once('=').filter(|(key, _)| !key.contains(';')) {
        return vec![Nodes::Labelled(key.trim().into(), value.trim().into())];
    }
    // A mistyped name such as `win2022` may happen to spell a host, and would then retire other pools too.
    let names = || fleet.pools().iter().flat_map(|pool| &pool.names).map(String::as_str);
    let is_plainly_a_host =
        text.starts_with("ltsc") || text.contains(['/', '.', ' ']) || settings.pools.contains_key(text);
    let is_name = names().any(|name| name == text) || (!is_plainly_a_host && closest(text, names()).is_some());
    match expand(text, &settings.pools) {
        Ok(hosts) if !is_name => hosts.into_iter().map(|host| Nodes::Like(host.reading.host)).collect(),
        _ => vec![Nodes::InPool(text.into())],
    }
}

fn added(text: &str) -> Result<(String, Host), Error> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match text.split_once('=') {
        Some((name, host)) if is_name(name.trim()) && !host.is_empty() => Ok((name.trim().into(), hosts::parse(host)?)),
        _ => Err(usage(format_args!("--add-pool {text} is not NAME=HOST"), "write it as in --add-pool win25=ltsc2025")),
    }
}

fn upgraded(text: &str) -> Result<(Host, Host), Error> {
    let help = "write two Windows releases, as in --upgrade ltsc2019=ltsc2025";
    let Some((from, to)) = text.split_once('=').filter(|(from, to)| !from.is_empty() && !to.is_empty()) else {
        return Err(usage(format_args!("--upgrade {text} is not FROM=TO"), help));
    };
    let from: Host = from.parse().map_err(|why| usage(why, help))?;
    let to: Host = to.parse().map_err(|why| usage(why, help))?;
    if from.windows().is_none() || to.windows().is_none() {
        return Err(usage(format_args!("--upgrade {text} is not between Windows releases"), help));
    }
    Ok((from, to))
}
