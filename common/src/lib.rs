//! Plumbing that the scanner, the mirror, the operator and the command share. It knows nothing of images.

#![warn(missing_docs)]

#[cfg(feature = "server")]
pub mod admin;
pub mod cache;
#[cfg(feature = "server")]
pub mod pem;
pub mod text;

/// Where this user's programs keep what they can make again.
pub fn user_cache_folder() -> Option<std::path::PathBuf> {
    let named = std::env::var_os(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
    let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    named.filter(|value| !value.is_empty()).map(Into::into).or_else(|| Some(std::env::home_dir()?.join(in_home)))
}
