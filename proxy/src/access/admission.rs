use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_common::text;
use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::registry::Credential;
use tokio::sync::Semaphore;

use super::seal::Sealer;
use crate::config::{Config, Network, misconfigured};
use crate::watched::{Unusable, Watched};

/// What a client shows to get in.
pub(crate) struct Presented<'a> {
    pub(crate) address: IpAddr,
    pub(crate) has_certificate: bool,
    /// The `X-Imgcompat-Token` header.
    pub(crate) token: Option<&'a str>,
    pub(crate) credential: Credential,
}

const BAD_ACCOUNT: &str = "a line is not NAME:BCRYPT-HASH";

/// An htpasswd file.
#[derive(Default)]
struct Accounts {
    hashes: HashMap<String, String>,
    /// Such a line admits nobody, and leaves the others as they are.
    has_bad_line: bool,
}

pub(crate) struct Admission {
    is_open: bool,
    allow: Vec<Network>,
    /// Hashed, so that looking one up takes the same time however much of a guess is right.
    tokens: Option<Watched<HashSet<Digest>>>,
    accounts: Option<Watched<Accounts>>,
    /// bcrypt is slow by design: right passwords are remembered, and wrong ones get one core at most.
    verified: Cache<(String, String), ()>,
    verifying: Arc<Semaphore>,
}

impl Admission {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let clients = &config.clients;
        let tokens = |bytes: &[u8]| Ok(lines(bytes).iter().map(|token| Digest::of(token.as_bytes())).collect());
        let watch_tokens = |path| Watched::file(path, tokens, Unusable::ReplaceWith(HashSet::new));
        let watch_accounts = |path: &Path| {
            let watched =
                Watched::file(path, |bytes| Ok(Accounts::parse(bytes)), Unusable::ReplaceWith(Accounts::default))?;
            if watched.get().has_bad_line {
                return Err(misconfigured(BAD_ACCOUNT, "write the file with `htpasswd -B`").about(path.display()));
            }
            Ok(watched)
        };
        Ok(Self {
            is_open: !config.restricts_clients(),
            allow: clients.allow.clone(),
            tokens: clients.token_file.as_deref().map(watch_tokens).transpose()?,
            accounts: clients.htpasswd.as_deref().map(watch_accounts).transpose()?,
            verified: Cache::new(Bounds::of(1024).max_idle(Duration::from_secs(3600))),
            verifying: Arc::new(Semaphore::new(1)),
        })
    }

    /// Whether a client that is turned away could get in by logging in.
    pub(crate) fn has_logins(&self) -> bool {
        self.tokens.is_some() || self.accounts.is_some()
    }

    /// If the client is admitted, the credential that is theirs at the upstream. A login to the mirror itself is never that.
    pub(crate) async fn admit(&self, client: Presented<'_>, sealer: &Sealer) -> Option<Credential> {
        let credential = client.credential;
        let is_known = self.is_open
            || client.has_certificate
            || Network::any_contains(&self.allow, client.address)
            || client.token.is_some_and(|token| self.is_token(token));
        if self.is_token(credential.secret()) {
            return Some(Credential::Anonymous);
        }
        let account =
            self.accounts.as_ref().and_then(|accounts| accounts.get().hashes.get(credential.username()).cloned());
        if let Some(hash) = account {
            let is_admitted = is_known || self.verify(&credential, hash, sealer).await;
            return is_admitted.then_some(Credential::Anonymous);
        }
        // Clients get bearer tokens only from us. One that is neither sealed nor in the token file has expired, and the
        // client has to be told so, in order to fetch another.
        if matches!(credential, Credential::RegistryToken(_)) {
            return None;
        }
        is_known.then_some(credential)
    }

    fn is_token(&self, text: &str) -> bool {
        self.tokens.as_ref().is_some_and(|tokens| tokens.get().contains(&Digest::of(text.as_bytes())))
    }

    async fn verify(&self, credential: &Credential, hash: String, sealer: &Sealer) -> bool {
        let key = (sealer.fingerprint(credential), hash.clone());
        if self.verified.get(&key).is_some() {
            return true;
        }
        let turn = Arc::clone(&self.verifying).acquire_owned().await;
        // Another request may have verified the same password meanwhile.
        if self.verified.contains_key(&key) {
            return true;
        }
        let password = credential.secret().to_owned();
        let check = move || {
            // bcrypt goes on when a client hangs up, so the turn stays with the work, and not with the request.
            let _turn = turn;
            bcrypt::verify(password, &hash).unwrap_or(false)
        };
        let is_right = tokio::task::spawn_blocking(check).await.unwrap_or(false);
        if is_right {
            self.verified.insert(key, ());
        }
        is_right
    }

    pub(crate) fn refresh_files(&self) {
        if let Some(tokens) = &self.tokens {
            tokens.refresh();
        }
        if self.accounts.as_ref().is_some_and(|accounts| accounts.refresh() && accounts.get().has_bad_line) {
            tracing::warn!("in htpasswd, {BAD_ACCOUNT}, and admits nobody");
        }
    }

    /// What is wrong with the files.
    pub(crate) fn faults(&self) -> Vec<String> {
        let mut faults = Vec::from_iter(self.tokens.as_ref().and_then(Watched::fault));
        if let Some(accounts) = &self.accounts {
            faults.extend(accounts.fault());
            faults.extend(accounts.get().has_bad_line.then(|| format!("in htpasswd, {BAD_ACCOUNT}")));
        }
        faults
    }
}

fn lines(bytes: &[u8]) -> Vec<String> {
    text::decode(bytes)
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
        .collect()
}

impl Accounts {
    fn parse(bytes: &[u8]) -> Self {
        let mut accounts = Self::default();
        for line in lines(bytes) {
            match line.split_once(':') {
                Some((name, hash)) if !name.is_empty() && hash.starts_with("$2") => {
                    accounts.hashes.insert(name.to_owned(), hash.to_owned());
                }
                _ => accounts.has_bad_line = true,
            }
        }
        accounts
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_client_that_hangs_up_does_not_free_its_turn_at_bcrypt() {
        let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        let _context = runtime.enter();
        let admission = Admission::new(&Config::default()).unwrap();
        let sealer = Sealer::new(&[7; 32]).unwrap();
        // With the one thread taken, the check cannot end before we have looked.
        let (release, released) = std::sync::mpsc::channel::<()>();
        runtime.spawn_blocking(move || released.recv());

        let guess = Credential::from_pair("alice", "guess");
        assert_eq!(admission.verify(&guess, "$2b$04$".into(), &sealer).now_or_never(), None);
        assert_eq!(admission.verifying.available_permits(), 0);
        drop(release);
        assert!(runtime.block_on(admission.verifying.acquire()).is_ok());
    }
}
