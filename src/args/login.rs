//! The flags that say how to log in to registries.

use std::collections::BTreeSet;
use std::path::PathBuf;

use imgcompat_common::text;
use imgcompat_scanner::Error;
use imgcompat_scanner::publish::Destination;
use imgcompat_scanner::registry::{Client, Credential, Keychain};
use imgcompat_scanner::source::Location;

use crate::config::Settings;
use crate::input::{read, usage};

#[derive(clap::Args)]
#[command(next_help_heading = "Registries")]
pub(crate) struct LoginArgs {
    /// Log in as this user, instead of with stored or cloud credentials
    #[arg(long, short, requires = "password_stdin", value_name = "NAME")]
    username: Option<String>,
    /// Read that user's password from standard input
    #[arg(long, requires = "username")]
    password_stdin: bool,
    /// A Docker config or Kubernetes dockerconfigjson file to look in first. Repeats
    #[arg(long = "auth-file", env = "IMGCOMPAT_AUTH_FILE", value_name = "FILE")]
    auth_files: Vec<PathBuf>,
    /// PEM certificates to trust beside the system's
    #[arg(long, env = "IMGCOMPAT_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl LoginArgs {
    pub(crate) fn has_username(&self) -> bool {
        self.username.is_some()
    }

    /// `--username` is for the destination's registry, or for that of the sources where the destination is none.
    pub(crate) fn client_for_copy<'a>(
        &self,
        settings: &Settings,
        sources: impl IntoIterator<Item = &'a Location>,
        destination: Option<&str>,
    ) -> Result<Client, Error> {
        let client = match destination.map(Destination::reference).transpose()?.flatten() {
            // A mirror may lag behind, and what it has would then be written over a newer image.
            Some(to) => self.client(settings, [to.registry.clone()])?.without_mirrors_of(&to.registry),
            None => self.client(settings, sources.into_iter().filter_map(registry_of))?,
        };
        Ok(client.patient())
    }

    /// `registries` are the ones that `--username` could be meant for. A password is never tried on more than one.
    pub(crate) fn client(
        &self,
        settings: &Settings,
        registries: impl IntoIterator<Item = String>,
    ) -> Result<Client, Error> {
        let client =
            Client::new(settings.registries.clone(), self.ca_file.clone(), Keychain::new(self.auth_files.clone())?);
        let Some(username) = &self.username else { return Ok(client) };
        let typed = read("-".as_ref())?;
        let typed = text::to_utf8(&typed);
        let password = typed.trim_end_matches(['\r', '\n']);
        if password.is_empty() {
            return Err(usage(
                "the password on standard input is empty",
                "pipe it in: echo \"$PASSWORD\" | imgcompat …",
            ));
        }
        match &Vec::from_iter(registries.into_iter().collect::<BTreeSet<_>>())[..] {
            [] => Ok(client),
            [registry] => Ok(client.with_login(registry, Credential::from_pair(username, password))),
            several => Err(usage(
                format_args!("--username could be meant for any of {}", several.join(", ")),
                "use `docker login` or --auth-file for several registries",
            )),
        }
    }
}

/// The registry that `location` is in, if it is in one.
pub(crate) fn registry_of(location: &Location) -> Option<String> {
    if let Location::Registry(reference) = location { Some(reference.registry.clone()) } else { None }
}
