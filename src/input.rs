//! Files and standard input, and errors about what the user gave.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use imgcompat_common::text;
use imgcompat_scanner::input::read_all;
use imgcompat_scanner::{Error, ErrorKind};

/// The most that a ConfigMap holds.
pub(crate) const MAX_SETTINGS_BYTES: u64 = 1 << 20;

pub(crate) fn usage(message: impl Display, help: &str) -> Error {
    Error::new(ErrorKind::Invalid, message.to_string()).with_help(help)
}

/// For the flags that say where to listen.
pub(crate) fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse()
        .map_err(|_| "write an IP address and a port: 127.0.0.1:5000 for this machine alone, or 0.0.0.0:5000 for any")
}

/// Says which file or image an error is about.
pub(crate) fn about(subject: impl Display) -> impl Fn(Error) -> Error {
    move |error| error.about(&subject)
}

/// Standard input can feed one thing only. A second reader would silently get nothing.
pub(crate) fn claim_stdin() -> Result<(), Error> {
    static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
    if IS_CLAIMED.swap(true, Ordering::Relaxed) {
        return Err(usage("standard input is named twice", "put one of the two in a file"));
    }
    if io::stdin().is_terminal() {
        crate::output::print_note("reading standard input; end it with Ctrl-D, or Ctrl-Z on Windows");
    }
    Ok(())
}

/// The bytes of a file, or of standard input for `-`.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    read_all(open(path)?, name_of(path))
}

/// The same for a file of settings. TOML takes many times its size once it is parsed.
pub(crate) fn read_settings(path: &Path) -> Result<Vec<u8>, Error> {
    let bytes = read_all(open(path)?.take(MAX_SETTINGS_BYTES + 1), name_of(path))?;
    if bytes.len() as u64 > MAX_SETTINGS_BYTES {
        let message = format!("{} is over the limit of {}", name_of(path).display(), text::size(MAX_SETTINGS_BYTES));
        return Err(usage(message, "check that it is the file you meant"));
    }
    Ok(bytes)
}

fn name_of(path: &Path) -> &Path {
    if path == "-" { Path::new("standard input") } else { path }
}

fn open(path: &Path) -> Result<Box<dyn Read>, Error> {
    if path == "-" {
        claim_stdin()?;
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|cause| Error::file("read", path, &cause))?))
}

/// What [`read`] gives, as text, however it was saved.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    Ok(text::decode(&read(path)?))
}

/// Replaces each of `names` that is a pattern with the files that it matches, as Windows' shells leave to the program.
/// One that matches nothing stays, to be reported as missing.
pub(crate) fn expand_wildcards<T: AsRef<Path> + From<String> + Clone>(names: &[T]) -> Vec<T> {
    let mut expanded = Vec::new();
    for name in names {
        let matches = matching_files(name.as_ref());
        if matches.is_empty() {
            expanded.push(name.clone());
        }
        expanded.extend(matches.into_iter().map(T::from));
    }
    expanded
}

fn matching_files(pattern: &Path) -> Vec<String> {
    let Some(text) = pattern.to_str().filter(|text| text.contains(['*', '?']) && !pattern.exists()) else {
        return Vec::new();
    };
    let options = glob::MatchOptions {
        case_sensitive: !cfg!(windows),
        require_literal_separator: true,
        require_literal_leading_dot: true,
    };
    let paths = glob::glob_with(text, options).into_iter().flatten().flatten();
    paths.map(|path| path.display().to_string()).collect()
}
