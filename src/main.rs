//! The `imgcompat` command: arguments in, a call to the scanner, proxy or operator library, and the result out.

mod args;
mod cluster;
mod commands;
mod config;
mod files;
mod input;
mod keys;
mod logging;
mod node_config;
mod output;
mod progress;
mod signals;
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
mod static_glibc;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::{assemble, cache, check, explain, fix, inspect, operator, push, serve, warm};
use config::Settings;
use imgcompat_scanner::Error;
use output::Status;

/// Check that container images run on your Windows and Linux nodes
#[derive(Parser)]
#[command(
    version,
    after_help = "\
A host is a kind of node, such as ltsc2019 (Windows Server 2019) or linux/arm64.
An index is a multi-platform image. Each of its variants is the image for one platform.

Examples:
  imgcompat check example.azurecr.io/web:v1 --host ltsc2019
  kubectl describe pod web-0 | imgcompat explain -"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The config file [default: imgcompat.toml here or up to the repository's root, else in the user's config folder]
    #[arg(long, global = true, env = "IMGCOMPAT_CONFIG", value_name = "FILE", display_order = 900)]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    Check(Box<check::Args>),
    Inspect(inspect::Args),
    Explain(explain::Args),
    Push(push::Args),
    Assemble(assemble::Args),
    Fix(fix::Args),
    Serve(serve::Args),
    Operator(operator::Args),
    Warm(warm::Args),
    Cache(cache::Args),
    NodeConfig(commands::node_config::Args),
    /// Print a script that makes your shell complete imgcompat's commands and flags
    #[command(after_help = "Example:\n  imgcompat completions bash > /etc/bash_completion.d/imgcompat")]
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    static_glibc::use_built_in_lookups();
    let matches = without_empty_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = tokio::runtime::Runtime::new().map_err(Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A thread that is still reading a pipe or hashing must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let status = outcome.unwrap_or_else(|error| {
        output::print_error(&error);
        Status::Unchecked
    });
    ExitCode::from(match status {
        Status::Passed => 0,
        Status::Failed => 1,
        Status::Unchecked => 2,
    })
}

/// A pipeline sets a variable that it has no value for to nothing. clap would complain of a flag that nobody typed.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let unless_empty = |flag: clap::Arg| {
        let is_empty = flag.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
        if is_empty { flag.env(None) } else { flag }
    };
    command.mut_args(unless_empty).mut_subcommands(without_empty_variables)
}

/// The config file is read only by a command that uses it, so that a mistake in it stops no other.
async fn run(cli: Cli) -> Result<Status, Error> {
    let config = cli.config.as_deref();
    match cli.command {
        Command::Check(args) => check::run(*args, &Settings::load(config)?).await,
        Command::Inspect(args) => inspect::run(args, &Settings::load(config)?).await,
        Command::Explain(args) => explain::run(args, config),
        Command::Push(args) => push::run(args, &Settings::load(config)?).await,
        Command::Assemble(args) => assemble::run(args, &Settings::load(config)?).await,
        Command::Fix(args) => fix::run(args, &Settings::load(config)?).await,
        Command::Serve(args) => serve::run(args, Settings::load(config)?).await,
        Command::Operator(args) => operator::run(args, &Settings::load(config)?).await,
        Command::Warm(args) => warm::run(args, &Settings::load(config)?).await,
        Command::Cache(args) => cache::run(args, config),
        Command::NodeConfig(args) => commands::node_config::run(args, config).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "imgcompat", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Status::Passed)
        }
    }
}
