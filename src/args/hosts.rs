//! The flags that say which hosts are meant.

use std::path::{Path, PathBuf};

use imgcompat_scanner::Error;
use imgcompat_scanner::cluster::Cluster;
use imgcompat_scanner::host::{Host, Isolation, Runtime, split_hosts};
use imgcompat_scanner::kube::{Fleet, NodeList};

use crate::config::Settings;
use crate::config::host_list::{self, Named, Pools};
use crate::input::{about, read, usage};
use crate::output::print_note;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Hosts")]
pub(crate) struct HostArgs {
    /// A kind of node: ltsc2022, 10.0.17763, linux/arm64, `this` for this machine, or a name from [pools] in the config file. Repeats [env: IMGCOMPAT_HOST]
    #[arg(long = "host", value_name = "HOST")]
    hosts: Vec<String>,
    /// Take the hosts from saved `kubectl get nodes` output: JSON, YAML or -o wide. Or from a list of pools, by Karpenter, AKS, EKS or GKE. Repeats
    #[arg(long, value_name = "FILE")]
    nodes: Vec<PathBuf>,
    /// Take the hosts from the nodes of the kubeconfig's current cluster
    #[arg(long)]
    cluster: bool,
    /// How Windows hosts isolate their containers, unless a --host says so itself
    #[arg(long, value_name = "process|hyperv")]
    isolation: Option<Isolation>,
    /// The hosts' container runtime, such as containerd/1.7.14 or docker/20.10, unless a --host names its own
    #[arg(long, value_name = "NAME/VERSION")]
    runtime: Option<Runtime>,
    /// The config file's hosts, for where no flag and no variable gives any. `None` if the command takes none there.
    #[arg(skip)]
    configured: Option<Vec<String>>,
}

impl HostArgs {
    pub(crate) fn uses_cluster(&self) -> bool {
        self.cluster
    }

    pub(crate) fn use_cluster(&mut self) {
        self.cluster = true;
    }

    /// Whether a flag gives hosts.
    pub(crate) fn are_given(&self) -> bool {
        !self.hosts.is_empty() || !self.nodes.is_empty() || self.cluster
    }

    fn in_environment(&self) -> Option<String> {
        std::env::var("IMGCOMPAT_HOST").ok().filter(|hosts| !self.are_given() && !hosts.trim().is_empty())
    }

    /// The lists of hosts that the config file has for an image with these `names`, unless something beats them.
    pub(crate) fn configured_for(&self, names: &[&str], settings: &Settings) -> Vec<String> {
        if self.are_given() || self.in_environment().is_some() { Vec::new() } else { settings.check.hosts_for(names) }
    }

    /// These flags, with the config file's hosts for an image with these `names` behind them.
    pub(crate) fn for_image(&self, names: &[&str], settings: &Settings) -> Self {
        Self { configured: Some(self.configured_for(names, settings)), ..self.clone() }
    }

    /// The hosts in `lists` from the config file, whichever ones these flags give.
    pub(crate) fn fleet_of(&self, lists: &[String], settings: &Settings) -> Result<Fleet, Error> {
        let hosts = configured(lists, settings, self.runtime)?;
        Ok(Fleet::with_settings(hosts, NodeList::default(), self.runtime, self.isolation))
    }

    /// The fleet, which is empty if no host was given, and the cluster if it came from one.
    pub(crate) async fn optional_fleet(&self, settings: &Settings) -> Result<(Fleet, Option<Cluster>), Error> {
        let mut hosts = named(self.hosts.iter().chain(&self.in_environment()), settings, self.runtime)?;
        hosts.extend(configured(self.configured.as_deref().unwrap_or_default(), settings, self.runtime)?);

        let mut listed = NodeList::default();
        for path in &self.nodes {
            listed.extend(NodeList::parse(&read(path)?).map_err(about(path.display()))?);
        }
        let cluster = if self.cluster { Some(Cluster::connect().await?) } else { None };
        if let Some(cluster) = &cluster {
            listed.nodes.extend(cluster.nodes().await?);
            match cluster.nodes_to_come().await {
                Ok(nodes) => listed.nodes.extend(nodes),
                Err(error) => print_note(&format!("going on without Karpenter's pools: {error}")),
            }
        }
        Ok((Fleet::with_settings(hosts, listed, self.runtime, self.isolation), cluster))
    }

    pub(crate) async fn fleet(&self, settings: &Settings) -> Result<(Fleet, Option<Cluster>), Error> {
        let (fleet, cluster) = self.optional_fleet(settings).await?;
        self.require_hosts(&fleet)?;
        Ok((fleet, cluster))
    }

    pub(crate) fn require_hosts(&self, fleet: &Fleet) -> Result<(), Error> {
        if !fleet.pools().is_empty() {
            return Ok(());
        }
        if self.cluster {
            return Err(usage("the cluster has no nodes", "check the kubeconfig's context"));
        }
        let mut help = String::from("say what your nodes are with --host ltsc2022, --nodes FILE or --cluster");
        if self.configured.is_some() {
            help += ". IMGCOMPAT_HOST, or `hosts` under [check] in imgcompat.toml, sets a default";
        }
        Err(usage("no host was given", &help))
    }
}

/// The hosts of the push gate: those of its flag, else those of the config file.
pub(crate) fn of_gate(flags: &[String], settings: &Settings) -> Result<Vec<Host>, Error> {
    if flags.is_empty() { configured(&settings.gate_hosts, settings, None) } else { named(flags, settings, None) }
}

/// As [`named`], for lists from the config file.
fn configured(lists: &[String], settings: &Settings, runtime: Option<Runtime>) -> Result<Vec<Host>, Error> {
    let mut hosts = Vec::new();
    for list in lists {
        hosts.extend(host_list::expand_configured(list, &settings.pools)?.into_iter().map(|host| told(host, runtime)));
    }
    Ok(hosts)
}

/// The hosts in some lists of spellings and pool names. `runtime` is the one that a flag gives them.
pub(crate) fn named<'a>(
    lists: impl IntoIterator<Item = &'a String>,
    settings: &Settings,
    runtime: Option<Runtime>,
) -> Result<Vec<Host>, Error> {
    let mut hosts = Vec::new();
    for list in lists {
        hosts.extend(host_list::expand(list, &settings.pools)?.into_iter().map(|host| told(host, runtime)));
    }
    Ok(hosts)
}

/// One host, or `this`. It is a node, so a name such as `windows-2022` is not taken for a CI runner's.
pub(crate) fn parse(spelling: &str) -> Result<Host, Error> {
    if split_hosts(spelling).len() > 1 {
        return Err(usage(
            format_args!("`{spelling}` names several hosts, and a node is one"),
            "give one kind of node at a time",
        ));
    }
    let mut host = host_list::read(spelling, &Pools::new())?;
    host.reading.is_runner = false;
    Ok(told(host, None))
}

/// `--host a b` leaves `b` among the images, as does a forgotten `--host`. Docker Hub could have an image of that name.
pub(crate) fn note_hosts_among_images(images: &[String]) {
    for name in images {
        let is_windows = !name.contains(['/', ':']) && name.parse::<Host>().is_ok_and(|host| host.windows().is_some());
        let is_platform = name.starts_with("linux/") && name.parse::<Host>().is_ok();
        if (is_windows || is_platform) && !Path::new(name).exists() {
            print_note(&format!("`{name}` is taken for an image. If it is a host, write --host {name}"));
        }
    }
}

/// Says on standard error what was assumed about a host.
fn told(mut host: Named, runtime: Option<Runtime>) -> Host {
    if runtime.is_none() {
        host.assume_runtime();
    }
    let spelling = host.spelling.lines().next().unwrap_or_default();
    for note in &host.reading.notes {
        print_note(&format!("host `{spelling}`: {note}"));
    }
    host.reading.host
}
