use std::path::{Path, PathBuf};

use imgcompat_proxy::UpstreamConfig;
use imgcompat_scanner::platform::{Cpu, Host, System};
use imgcompat_scanner::registry::Registry;
use imgcompat_scanner::{Error, text};
use serde_json::json;

use crate::input::{read, usage};
use crate::output::{self, Status};
use crate::settings::Settings;

const CA_COPY: &str = "imgcompat-ca.pem";
const MARK: &str = "# Written by imgcompat node-config.";

/// Write containerd's hosts.toml for a mirror, and print the Docker and CRI-O equivalents
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  imgcompat node-config --mirror https://10.0.0.10:5000 --host ltsc2022 --upstream mcr.microsoft.com --out-dir certs.d")]
pub(crate) struct Args {
    /// The mirror, as nodes reach it. Nodes have no cluster DNS
    #[arg(long, env = "IMGCOMPAT_MIRROR", value_name = "URL")]
    mirror: String,
    /// What the node is, sent as a header; `this` means the machine that runs the command.
    /// Leave it out where the mirror knows nodes by address
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
    /// A registry to send through the mirror. Repeats [default: the ones that `serve` would mirror]
    #[arg(long = "upstream", value_name = "[NAME=]URL", value_delimiter = ',')]
    upstreams: Vec<UpstreamConfig>,
    /// Write the files below this folder, containerd's config_path, instead of printing them
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Replace hosts.toml files that this command did not write
    #[arg(long, requires = "out_dir")]
    force: bool,
    /// The path, on the node, of the CA that signed the mirror's certificate
    #[arg(long, value_name = "PATH")]
    ca: Option<String>,
    /// Copy this CA file beside each hosts.toml, and use that
    #[arg(long, value_name = "FILE", requires = "out_dir", conflicts_with = "ca")]
    copy_ca: Option<PathBuf>,
    /// Never go to the upstream directly. The node then cannot pull while the mirror is down
    #[arg(long)]
    no_fallback: bool,
}

pub(crate) fn run(args: Args, mut settings: Settings) -> Result<Status, Error> {
    let authority = Registry::name_for(&args.mirror)?;
    let mirror = with_scheme(args.mirror.trim_end_matches('/'));
    let host = args.host.as_deref().map(host_named).transpose()?;
    if !args.upstreams.is_empty() {
        settings.serve.upstreams.clone_from(&args.upstreams);
    }
    let (mut files, mut names) = (Vec::new(), Vec::new());
    for upstream in settings.serve.upstreams_or_well_known() {
        let name = upstream.client_name()?;
        let folder = folder_name(&name);
        // Left out, containerd fills in the image's own registry.
        let server =
            Some(&upstream.url).filter(|url| url.contains("://") && !name.contains('*') && name != "docker.io");
        if !files.iter().any(|(known, _)| *known == folder) {
            files.push((folder, hosts_toml(&args, &mirror, server, host.as_ref())));
        }
        names.push(name);
    }

    let is_windows = host.as_ref().is_some_and(|host| host.windows().is_some());
    let containerd = match &args.out_dir {
        Some(root) => write_all(root, &files, &args)?,
        None => files
            .iter()
            .map(|(folder, content)| format!("# ---- {}\n{content}\n", usual_path(folder, is_windows)))
            .collect(),
    };
    let cri_o = if is_windows { String::new() } else { cri_o(&authority, &names, mirror.starts_with("http:")) };
    output::print(&format!("{containerd}{}{cri_o}", docker(&mirror))).map(|()| Status::Passed)
}

fn with_scheme(address: &str) -> String {
    let is_loopback = ["127.", "localhost", "[::1]"].iter().any(|start| address.starts_with(start));
    if address.contains("://") {
        address.to_owned()
    } else {
        format!("{}://{address}", if is_loopback { "http" } else { "https" })
    }
}

fn host_named(name: &str) -> Result<Host, Error> {
    let spelling = match name {
        "this" if !cfg!(windows) => return Ok(Host::new(System::Linux, Cpu::new(std::env::consts::ARCH, ""))),
        // Without the revision, so that the file outlasts the monthly updates.
        "this" => {
            let version = text::decode(&std::process::Command::new("cmd").args(["/c", "ver"]).output()?.stdout);
            let build = version.parse::<Host>().ok().and_then(|host| Some(host.windows()?.version.build));
            build.map_or(version, |build| format!("windows/{}:{build}; isolation=process", std::env::consts::ARCH))
        }
        _ => name.to_owned(),
    };
    crate::hosts::parse(&spelling)
}

/// This spelling of a port is valid on Windows too, and containerd looks for it first everywhere.
fn folder_name(registry: &str) -> String {
    match registry.rsplit_once(':') {
        _ if registry.contains('*') => "_default".into(),
        Some((host, port)) if !registry.ends_with(']') => format!("{host}_{port}_"),
        _ => registry.to_owned(),
    }
}

fn usual_path(folder: &str, is_windows: bool) -> String {
    if is_windows {
        format!(r"C:\ProgramData\containerd\certs.d\{folder}\hosts.toml")
    } else {
        format!("/etc/containerd/certs.d/{folder}/hosts.toml")
    }
}

/// containerd ignores a file that it cannot parse, and pulls around the mirror. Up to 1.7.31 that includes a file with
/// no `[host]` table, and before 2.2 one with the `referrers` capability.
fn hosts_toml(args: &Args, mirror: &str, server: Option<&String>, host: Option<&Host>) -> String {
    let ca = args
        .ca
        .as_deref()
        .or(args.copy_ca.as_ref().map(|_| CA_COPY))
        .map(|path| format!("ca = {}\n", json!(path)))
        .unwrap_or_default();
    let header = |table: &str| {
        host.map(|host| format!("\n[{table}]\nX-Imgcompat-Host = {}\n", json!(host.to_string()))).unwrap_or_default()
    };
    let (mirror, capabilities) = (json!(mirror), r#"capabilities = ["pull", "resolve"]"#);
    if args.no_fallback {
        return format!("{MARK}\nserver = {mirror}\n{capabilities}\n{ca}{}\n[host]\n", header("header"));
    }
    let server = server.map(|url| format!("server = {}\n", json!(url))).unwrap_or_default();
    format!("{MARK}\n{server}\n[host.{mirror}]\n{capabilities}\n{ca}{}", header(&format!("host.{mirror}.header")))
}

fn write_all(root: &Path, files: &[(String, String)], args: &Args) -> Result<String, Error> {
    let paths: Vec<PathBuf> = files.iter().map(|(folder, _)| root.join(folder).join("hosts.toml")).collect();
    let is_foreign = |path: &&PathBuf| std::fs::read(path).is_ok_and(|old| !text::decode(&old).starts_with(MARK));
    if let Some(path) = paths.iter().find(is_foreign).filter(|_| !args.force) {
        return Err(usage(
            format_args!("{} exists, and this command did not write it", path.display()),
            "merge them by hand, or pass --force",
        ));
    }
    let ca = args.copy_ca.as_deref().map(read).transpose()?;
    let mut told = String::new();
    for (path, (_, content)) in paths.iter().zip(files) {
        ca.iter().try_for_each(|ca| write_whole(&path.with_file_name(CA_COPY), ca))?;
        write_whole(path, content.as_bytes())?;
        told.push_str(&format!("Wrote {}\n", text::printable(&path.to_string_lossy())));
    }
    Ok(told + "\n")
}

/// containerd reads these files on every pull, so it must never see half of one.
fn write_whole(path: &Path, content: &[u8]) -> Result<(), Error> {
    let draft = path.with_extension("draft");
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| std::fs::write(&draft, content))
        .and_then(|()| std::fs::rename(&draft, path))
        .map_err(|cause| Error::file("write", path, &cause))
}

fn docker(mirror: &str) -> String {
    let settings = json!({"registry-mirrors": [mirror]});
    format!(
        "# ---- Docker: daemon.json. It covers Docker Hub only, which has to be the mirror's first upstream.\n{settings}\n"
    )
}

/// CRI-O sends no `ns`, so the upstream's name goes in the path, where a port or a wildcard cannot stand.
fn cri_o(authority: &str, names: &[String], is_plain: bool) -> String {
    let entry = |name: &String| {
        let insecure = if is_plain { "insecure = true\n" } else { "" };
        format!(
            "[[registry]]\nlocation = \"{name}\"\n[[registry.mirror]]\nlocation = \"{authority}/{name}\"\n{insecure}\n"
        )
    };
    let entries: String = names.iter().filter(|name| !name.contains([':', '*'])).map(entry).collect();
    format!("\n# ---- CRI-O and Podman: /etc/containers/registries.conf.d/imgcompat.conf\n{entries}")
}
