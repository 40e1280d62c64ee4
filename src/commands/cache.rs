use std::path::{Path, PathBuf};

use imgcompat_common::text::{printable, size};
use imgcompat_proxy::{ByteSize, CacheFolder, Usage};
use imgcompat_scanner::Error;

use crate::config::Settings;
use crate::input::usage;
use crate::output::{self, Status, counted};
use crate::progress::Bars;

/// Show, verify or prune a mirror's cache folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imgcompat cache verify --cache-dir /var/cache/imgcompat")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The cache folder [default: the one that `serve` would use]
    #[arg(long, global = true, env = "IMGCOMPAT_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show how much is cached. This is the default
    #[command(after_help = "Example:\n  imgcompat cache usage")]
    Usage,
    /// Check every cached file against its digest, and remove the damaged ones. Exits 1 if there were any
    #[command(after_help = "Example:\n  imgcompat cache verify")]
    Verify,
    /// Remove unfinished downloads and the least recently used files. The mirror must be stopped
    #[command(after_help = "Example:\n  imgcompat cache prune --cache-size 10GiB")]
    Prune {
        /// How much to keep; 0 empties the cache [default: the size that `serve` would use]
        #[arg(long, env = "IMGCOMPAT_CACHE_SIZE", value_name = "SIZE")]
        cache_size: Option<ByteSize>,
    },
}

pub(crate) fn run(args: Args, config: Option<&Path>) -> Result<Status, Error> {
    let path = match args.cache_dir {
        Some(path) => path,
        None => Settings::load(config)?.serve.cache_folder()?,
    };
    if !path.is_dir() {
        return Err(usage(
            format_args!("there is no cache folder {}", path.display()),
            "pass the --cache-dir that `serve` was given",
        ));
    }
    let cache = CacheFolder::new(&path);
    let amount = |usage: Usage| format!("{}, {}", counted(usage.objects as usize, "object"), size(usage.bytes));
    let mut status = Status::Passed;
    match args.action.unwrap_or(Action::Usage) {
        Action::Usage => {}
        Action::Verify => {
            let bar = Bars::default().add("verifying", cache.usage()?.bytes);
            let damaged = cache.verify(|bytes| bar.inc(bytes))?;
            drop(bar);
            let lines: String =
                damaged.iter().map(|digest| format!("Removed {digest}, which did not match its digest\n")).collect();
            output::print(if damaged.is_empty() { "Every object matches its digest\n" } else { &lines })?;
            status = if damaged.is_empty() { Status::Passed } else { Status::Failed };
        }
        Action::Prune { cache_size } => {
            let limit = match cache_size {
                Some(size) => size,
                None => Settings::load(config)?.serve.cache_size,
            };
            let removed = cache.prune(limit.0)?;
            output::print(&format!("Removed {}\n", amount(removed)))?;
        }
    }
    output::print(&format!("{} holds {}\n", printable(&path.to_string_lossy()), amount(cache.usage()?)))?;
    Ok(status)
}
