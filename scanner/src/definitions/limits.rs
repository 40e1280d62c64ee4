//! Bounds that no real file comes near. Variables and hosts multiply what a file holds, so its size alone is not enough.

use crate::Error;
use crate::text::size;

/// For a Dockerfile, a Compose file, its `.env` and a task definition.
pub(super) const FILE_BYTES: usize = 4 << 20;
/// Stages, services or containers in one file, and uses of variables that a `FROM` can depend on.
pub(super) const ITEMS: usize = 1000;
pub(super) const ENV_VARIABLES: usize = 10_000;
/// In one Compose project.
pub(super) const VALUES: usize = 1_000_000;
/// Of `include`, of `extends`, and of builds that start from one another.
pub(super) const DEPTH: usize = 16;
pub(super) const PLATFORMS: usize = 64;
/// How many arguments or variables are tried as the cure for one image.
pub(super) const SETTINGS: usize = 32;

const HELP: &str = "check that it is the file you meant, or split it";

pub(super) fn check_size(what: &str, bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() > FILE_BYTES {
        return Err(Error::invalid(format!("{what} is over the limit of {}", size(FILE_BYTES as u64))).with_help(HELP));
    }
    Ok(())
}

pub(super) fn check_count(count: usize, limit: usize, plural: &str) -> Result<(), Error> {
    if count > limit {
        return Err(Error::invalid(format!("it has more than the limit of {limit} {plural}")).with_help(HELP));
    }
    Ok(())
}
