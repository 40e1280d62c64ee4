use std::sync::Arc;
use std::time::Instant;

use imgcompat_scanner::registry::{Credential, Login, Registry, Repository};
use imgcompat_scanner::{Error, ErrorKind, oci};

use super::record::{Key, Subject, Who};
use crate::access::Sealer;
use crate::upstream::Upstream;

/// One repository of one upstream, as one caller. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Scope(Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) upstream: Arc<Upstream>,
    /// The repository's name at the upstream.
    pub(crate) name: String,
    /// The repository's name in records.
    pub(crate) repository: Arc<str>,
    /// Who the caller may be at the upstream, in the order to try. There are one or two.
    pub(crate) identities: Vec<Identity>,
    credential: Credential,
    pub(super) logged_in: Instant,
    /// With the mirror's client certificate only where its identity is lent.
    registry: Arc<Registry>,
}

/// Somebody who has been admitted.
pub(crate) struct Caller {
    /// Theirs at the upstream.
    pub(crate) credential: Credential,
    /// When a client that went to the upstream directly would have got its token.
    pub(crate) logged_in: Instant,
}

/// One way for a caller to appear at the upstream.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(super) who: Who,
    login: Login,
}

impl std::ops::Deref for Scope {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Scope {
    pub(crate) fn new(upstream: Arc<Upstream>, name: &str, caller: Caller, sealer: &Sealer) -> Result<Self, Error> {
        let Caller { credential, logged_in } = caller;
        if !oci::is_repository_name(name) {
            return Err(Error::new(ErrorKind::Invalid, "the repository name is not valid"));
        }
        let name = oci::canonical_repository(&upstream.name, name);

        // A login goes first, so that a pull counts against its rate limit and not the shared anonymous one.
        let mut identities = Vec::with_capacity(2);
        let lent = upstream.lent_for(&name);
        if let Some(own) = lent {
            identities.push(Identity { who: Who::Mirror, login: Login::Keychain(own.keychain.clone()) });
        }
        if credential != Credential::Anonymous {
            let who = Who::Caller(sealer.fingerprint(&credential).into());
            identities.push(Identity { who, login: Login::Fixed(credential.clone()) });
        }
        // A keychain ends by trying without credentials itself.
        if lent.is_none() {
            identities.push(Identity { who: Who::Public, login: Login::Fixed(Credential::Anonymous) });
        }
        let registry = Arc::clone(lent.map_or(&upstream.registry, |own| &own.registry));
        let repository = [&upstream.address, "/", &name].concat().into();
        Ok(Self(Arc::new(Parts { upstream, name, repository, identities, credential, logged_in, registry })))
    }

    pub(super) fn is_anonymous(&self) -> bool {
        self.identities.iter().all(|identity| identity.who == Who::Public)
    }

    /// Whether the upstream challenges every request that has no token.
    pub(crate) fn issues_tokens(&self) -> bool {
        self.registry.issues_tokens() || self.upstream.registry.issues_tokens()
    }

    /// The repository as clients know it, with its registry.
    pub(crate) fn full_name(&self) -> String {
        self.name_with("", "")
    }

    /// The same, followed by a tag or a digest.
    pub(crate) fn name_with(&self, separator: &str, version: &str) -> String {
        [&self.upstream.name, "/", &self.name, separator, version].concat()
    }

    /// The repository as one of the caller's identities. It waits out no failure, since a client is waiting.
    pub(crate) fn reader(&self, identity: &Identity) -> Repository {
        let repository = self.registry.repository(&self.name, identity.login.clone()).without_retries();
        if identity.who == Who::Mirror { repository } else { repository.logged_in_at(self.logged_in) }
    }

    pub(crate) fn anonymous_reader(&self) -> Repository {
        self.upstream.registry.repository(&self.name, Login::Fixed(Credential::Anonymous))
    }

    /// The repository as the caller alone. Neither the mirror's login nor its certificate is ever used to write.
    pub(crate) fn writer(&self, mount_from: Option<&str>) -> Repository {
        let repository = self.upstream.registry.repository(&self.name, Login::Fixed(self.credential.clone()));
        repository.for_push(mount_from).logged_in_at(self.logged_in)
    }

    /// Equal for two requests only if they ask the same `question` here with the same identities.
    pub(crate) fn name_of_request(&self, question: [&str; 2]) -> String {
        let who = |index: usize| self.identities.get(index).map_or("", |identity| identity.who.as_str());
        [&self.upstream.name, &*self.repository, who(0), who(1), question[0], question[1]].join(" ")
    }

    /// Equal only for one identity in one repository.
    pub(crate) fn name_of_reader(&self, identity: &Identity) -> Arc<str> {
        [&*self.repository, identity.who.as_str()].join(" ").into()
    }

    /// The key of a record about this repository.
    pub(crate) fn key(&self, subject: Subject) -> Key {
        Key::new(Arc::clone(&self.repository), subject)
    }

    /// The key of the grant that says that the upstream accepts a login at all.
    pub(super) fn login_key(&self, who: &Who) -> Key {
        Key::new(Arc::clone(&self.upstream.address), Subject::Grant(who.clone()))
    }

    /// The grants without which no receipt of `who` counts here.
    pub(super) fn grant_keys(&self, who: &Who) -> impl Iterator<Item = Key> {
        let login = (*who != Who::Public).then(|| self.login_key(who));
        login.into_iter().chain([self.key(Subject::Grant(who.clone()))])
    }
}
