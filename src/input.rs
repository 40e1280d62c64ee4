//! Files and standard input, and errors about what the user gave.

use std::fmt::Display;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use imgcompat_scanner::text::size;
use imgcompat_scanner::{Error, ErrorKind, limits};

pub(crate) fn usage(message: impl Display, help: &str) -> Error {
    Error::new(ErrorKind::Invalid, message.to_string()).with_help(help)
}

/// Says which file or image an error is about.
pub(crate) fn about(subject: impl Display) -> impl Fn(Error) -> Error {
    move |error| error.about(&subject)
}

pub(crate) fn unusable(action: &str, path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Local, format!("cannot {action} {}: {cause}", path.display()))
        .with_help("check the path and its permissions")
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
    let failed = |cause| unusable("read", path, &cause);
    let mut source: Box<dyn Read> = if path == "-" {
        claim_stdin()?;
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(failed)?)
    };
    let (mut bytes, limit) = (Vec::new(), limits::KUBERNETES_FILE_BYTES);
    // In steps, since a vector that doubles would ask for twice the limit.
    loop {
        let step = bytes.len().clamp(64 << 10, 32 << 20);
        bytes.reserve_exact(step);
        let count = source.by_ref().take(step as u64).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() as u64 > limit {
            return Err(usage(format_args!("{} is over the limit of {}", path.display(), size(limit)), "split it"));
        }
        if count < step {
            return Ok(bytes);
        }
    }
}
