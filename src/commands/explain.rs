use std::path::Path;

use imgcompat_common::text::{closest, printable};
use imgcompat_scanner::explain::{Diagnosis, diagnose};
use imgcompat_scanner::host::{Edition, RELEASES, Release};
use imgcompat_scanner::report::Code;
use imgcompat_scanner::{Error, rules};

use crate::config::Settings;
use crate::config::host_list::{self, Named};
use crate::input::{read_text, usage};
use crate::output::{self, BAD, BOLD, Status};

/// Explain an error message, a code from a check's report, or a host
#[derive(clap::Args)]
#[command(after_help = "\
With no argument it lists the Windows releases.

Examples:
  imgcompat explain 'no matching manifest for windows/amd64 10.0.17763'
  imgcompat explain image-newer-than-host
  imgcompat explain 'Microsoft Windows [Version 10.0.17763.1039]'
  kubectl describe pod web-0 | imgcompat explain -")]
pub(crate) struct Args {
    /// An error message, a code, `codes` for all codes, a host, or - to read an error or a host from standard input
    #[arg(value_name = "ERROR|CODE|HOST|-")]
    topic: Vec<String>,
}

pub(crate) fn run(args: Args, config: Option<&Path>) -> Result<Status, Error> {
    let topic = args.topic.join(" ");
    if topic.is_empty() {
        return output::print(&releases()).map(|()| Status::Passed);
    }
    let print = |explanation: &str, status| output::print(&output::fitted(explanation)).map(|()| status);
    if topic == "codes" {
        return print(&Code::ALL.iter().map(|code| described(*code)).collect::<Vec<_>>().join("\n"), Status::Passed);
    }
    if let Ok(code) = topic.parse() {
        return print(&described(code), Status::Passed);
    }
    let text = if topic == "-" { read_text("-".as_ref())? } else { topic.clone() };
    let diagnoses = diagnose(&text);
    if !diagnoses.is_empty() {
        return print(&diagnosed(&diagnoses), Status::Passed);
    }

    // What is left can only be hosts, which the config file's pools may name.
    let settings = Settings::load(config)?;
    match host_list::expand(&text, &settings.pools) {
        Ok(hosts) => print(&hosts.into_iter().map(host).collect::<Vec<_>>().join("\n"), Status::Passed),
        Err(_) if topic == "-" => print(
            "No known image or compatibility error is in this text. `imgcompat check` tests an image directly.\n",
            Status::Failed,
        ),
        Err(error) => Err(with_suggestion(error, &topic, &settings)),
    }
}

fn with_suggestion(error: Error, topic: &str, settings: &Settings) -> Error {
    if let Some(code) = closest(topic, Code::ALL.iter().map(|code| code.name())) {
        let message = format!("`{}` is no host, and no finding code either", printable(topic));
        return usage(message, &format!("did you mean `{code}`?"));
    }
    if host_list::suggestion(topic, &settings.pools).is_some() {
        return error;
    }
    if Path::new(topic).is_file() {
        return usage(format_args!("{topic} is a file"), "to explain the text in it, run `imgcompat explain - < FILE`");
    }
    usage(
        format_args!("this is no known error, and no finding code either. {error}"),
        "paste the whole error, or test the image with `imgcompat check`. `imgcompat explain codes` lists the codes",
    )
}

fn described(code: Code) -> String {
    format!("{BOLD}{code}{BOLD:#}\n  {}\n", code.description())
}

fn releases() -> String {
    let row = |release: &Release| {
        vec![
            format!("10.0.{}", release.build),
            release.name.replace(", version", ""),
            release.aliases.join(", "),
            release.serviced_until.into(),
        ]
    };
    output::table(["Version", "Release", "Also known as", "Ends"].map(String::from).into(), RELEASES.iter().map(row))
}

fn host(mut named: Named) -> String {
    named.assume_runtime();
    let host = &named.reading.host;
    let runtimes: Vec<String> = host.runtimes().iter().map(ToString::to_string).collect();
    let mut lines = vec![
        format!("{BOLD}{}{BOLD:#}", host.name()),
        format!("  read as: {host}"),
        format!("  runtimes: {}", runtimes.join(", ")),
    ];
    if let Some(windows) = host.windows() {
        let bases: Vec<&str> = rules::runnable_bases(host).iter().filter_map(|release| release.base_tag).collect();
        lines.push(format!("  edition: {}", if windows.edition == Edition::Client { "client" } else { "server" }));
        lines.push(format!("  isolation: {}", windows.isolation()));
        lines.push(format!(
            "  runs images built on: {}",
            if bases.is_empty() { "no base image".into() } else { bases.join(", ") }
        ));
        let release = Release::find(windows.version.build, windows.edition);
        lines.push(release.map_or("  it is no known release, and is judged by the general rule".into(), |release| {
            format!("  serviced until: {}", release.serviced_until)
        }));
    }
    lines.extend(named.reading.notes.iter().map(|note| format!("  note: {}", printable(note))));
    lines.join("\n") + "\n"
}

fn diagnosed(diagnoses: &[Diagnosis]) -> String {
    let section = |found: &Diagnosis| {
        let code = found.code.map(|code| format!(" [{code}]")).unwrap_or_default();
        format!("{BAD}{}{BAD:#}{code}, line {}: {}\n  help: {}\n", found.kind, found.line, found.meaning, found.help)
    };
    let mut sections: Vec<String> = diagnoses.iter().map(section).collect();
    if let [first, second, ..] = diagnoses {
        sections.push(format!("The {} came first, before the {}. Start with it.\n", first.kind, second.kind));
    }
    sections.join("\n")
}
