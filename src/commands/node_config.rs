use std::path::{Path, PathBuf};

use imgcompat_common::text;
use imgcompat_proxy::UpstreamConfig;
use imgcompat_scanner::Error;
use imgcompat_scanner::host::{Host, Isolation, System};
use imgcompat_scanner::kube::Node;

use crate::config::Settings;
use crate::node_config::{self, Ca, Entry, Fallback, Foreign, Root, Setup, Target};
use crate::output::{self, Status};

/// Set up a node to pull through a mirror
#[derive(clap::Args)]
#[command(after_help = "\
It prints containerd's hosts.toml files, or writes them below --out-dir. It also prints settings for Docker and CRI-O.

Examples:
  imgcompat node-config --mirror https://10.0.0.10:5000 --host ltsc2022 --upstream mcr.microsoft.com --out-dir certs.d
  imgcompat node-config --mirror https://10.0.0.10:5000 --host this --out-dir /etc/containerd/certs.d --watch
  imgcompat node-config --remove --out-dir /etc/containerd/certs.d")]
pub(crate) struct Args {
    /// The mirror's address as the node reaches it. A node cannot look up a Service's name
    #[arg(long, env = "IMGCOMPAT_MIRROR", value_name = "URL", required_unless_present_any = ["remove", "mirror_file"])]
    mirror: Option<String>,
    /// Read the mirror's address from this file instead. With --watch, the file may come late, and may change
    #[arg(long, value_name = "FILE")]
    mirror_file: Option<PathBuf>,
    /// Tell the mirror what kind of node this is, such as ltsc2022, or `this` for this machine.
    /// Not needed if the mirror runs with --cluster or --nodes
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
    /// Tell the mirror this node's name, so that it can look the node up
    #[arg(long, env = "IMGCOMPAT_NODE", value_name = "NAME", value_parser = node_name)]
    node: Option<String>,
    /// A registry to send through the mirror. Repeats [default: the ones that `serve` would mirror]
    #[arg(long = "upstream", value_name = "[NAME=]URL", value_delimiter = ',')]
    upstreams: Vec<UpstreamConfig>,
    /// Write the files below this folder, containerd's config_path, instead of printing them.
    /// In a hosts.toml that is there already, the mirror goes first and the rest stays
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Replace hosts.toml files that this command did not write. --remove brings them back
    #[arg(long, requires = "out_dir")]
    force: bool,
    /// The path, on the node, of the CA that signed the mirror's certificate
    #[arg(long, value_name = "PATH")]
    ca: Option<String>,
    /// Copy this CA file beside each hosts.toml, and use that
    #[arg(long, value_name = "FILE", requires = "out_dir", conflicts_with = "ca")]
    copy_ca: Option<PathBuf>,
    /// Never pull from a registry directly. The node then cannot pull while the mirror is down
    #[arg(long)]
    no_fallback: bool,
    /// Stay running, keep the mirror in the files only while it answers, and take it out when stopped
    #[arg(long, group = "mode", requires = "out_dir", conflicts_with = "no_fallback")]
    watch: bool,
    /// Take the mirror out again, and restore the files: those of each --upstream, or else all
    #[arg(long, group = "mode", requires = "out_dir")]
    remove: bool,
    /// Write nothing. Exit with 1 unless the mirror is ready, and the files in --out-dir are up to date
    #[arg(long, group = "mode")]
    check: bool,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    Node::canonical_name(text).ok_or("give the name that `kubectl get nodes` shows")
}

pub(crate) async fn run(args: Args, config: Option<&Path>) -> Result<Status, Error> {
    let host = args.host.as_deref().map(host_named).transpose()?;
    let is_windows = host.as_ref().map_or(cfg!(windows), |host| host.windows().is_some());
    // The config file only says which registries are mirrored.
    let needs_config = args.upstreams.is_empty() && !args.remove;
    let mut settings = if needs_config { Settings::load(config)? } else { Settings::default() };
    if !args.upstreams.is_empty() {
        settings.serve.upstreams.clone_from(&args.upstreams);
    }
    let mut targets: Vec<Target> = Vec::new();
    for upstream in settings.serve.upstreams_or_well_known() {
        let target = Target::new(&upstream, is_windows)?;
        if targets.iter().all(|known| known.folder != target.folder) {
            targets.push(target);
        }
    }

    let root = args.out_dir.clone().map(Root);
    if let Some(root) = &root
        && args.remove
    {
        return remove(root, if args.upstreams.is_empty() { None } else { Some(&targets) });
    }
    let mut entry = entry(&args, host)?;
    if let Some(file) = args.mirror_file.as_deref().filter(|_| !args.watch) {
        match node_config::mirror_in(file) {
            Ok(mirror) => entry.mirror = mirror,
            Err(error) if args.check => return report_check(&entry, Err(error)),
            Err(error) => return Err(error),
        }
    }
    let Some(root) = root else {
        if args.check {
            return report_check(&entry, node_config::probe(&entry).await);
        }
        let file = |target: &Target| format!("# ---- {}\n{}\n", usual_path(target, is_windows), entry.printed(target));
        return print_with_equivalents(&targets.iter().map(file).collect::<String>(), &entry, &targets);
    };

    let foreign = if args.force { Foreign::Replace } else { Foreign::Merge };
    let setup = Setup { root, entry, targets, foreign };
    if args.check {
        return report_check(&setup.entry, setup.check().await);
    }
    if args.watch {
        let log = |line: &str| _ = output::print(&format!("{}\n", text::printable(line)));
        node_config::watch(setup, args.mirror_file.as_deref(), crate::signals::stop_or_hangup()?, log).await?;
        return Ok(Status::Passed);
    }
    let written = lines("Wrote", &setup.write_all()?) + "\n";
    if let Some(doubt) = setup.doubt() {
        output::print_warning(&doubt.to_string());
    }
    print_with_equivalents(&written, &setup.entry, &setup.targets)
}

fn entry(args: &Args, host: Option<Host>) -> Result<Entry, Error> {
    Ok(Entry {
        mirror: args.mirror.as_deref().map(node_config::mirror_url).transpose()?.unwrap_or_default(),
        ca: args.ca.clone().map(Ca::OnNode).or(args.copy_ca.clone().map(Ca::Copied)),
        host,
        node: args.node.clone(),
        fallback: if args.no_fallback { Fallback::Nowhere } else { Fallback::Upstream },
    })
}

fn host_named(name: &str) -> Result<Host, Error> {
    let mut host = crate::args::hosts::parse(name)?;
    let is_this_machine = name.split(';').next().is_some_and(|first| first.trim().eq_ignore_ascii_case("this"));
    if is_this_machine && let System::Windows(windows) = &mut host.system {
        // The file must outlast the monthly updates. A mirror that knows the Node takes the revision from there.
        windows.version.revision = None;
        // containerd uses process isolation on client editions too.
        windows.chosen_isolation = windows.chosen_isolation.or(Some(Isolation::Process));
    }
    Ok(host)
}

fn remove(root: &Root, only: Option<&[Target]>) -> Result<Status, Error> {
    let changes = match only {
        Some(targets) => root.remove_targets(targets),
        None => root.remove_all(),
    };
    output::print(&lines("Took the mirror out of", &changes.files))?;
    if let Some(error) = changes.errors.into_iter().next() {
        return Err(error);
    }
    if changes.files.is_empty() {
        output::print_note(&format!("there was nothing to take out below {}", root.0.display()));
    }
    Ok(Status::Passed)
}

fn report_check(entry: &Entry, outcome: Result<(), Error>) -> Result<Status, Error> {
    let (line, status) = match outcome {
        Ok(()) => (format!("{} is ready", entry.mirror), Status::Passed),
        Err(cause) => (entry.why_unused(&cause), Status::Failed),
    };
    output::print(&format!("{}\n", text::printable(&line)))?;
    Ok(status)
}

fn lines(action: &str, paths: &[PathBuf]) -> String {
    paths.iter().map(|path| format!("{action} {}\n", text::printable(&path.to_string_lossy()))).collect()
}

fn usual_path(target: &Target, is_windows: bool) -> String {
    let folder = &target.folder;
    if is_windows {
        format!(r"C:\ProgramData\containerd\certs.d\{folder}\hosts.toml")
    } else {
        format!("/etc/containerd/certs.d/{folder}/hosts.toml")
    }
}

fn print_with_equivalents(containerd: &str, entry: &Entry, targets: &[Target]) -> Result<Status, Error> {
    output::print(&format!("{containerd}{}", node_config::for_other_runtimes(entry, targets)?))?;
    Ok(Status::Passed)
}
