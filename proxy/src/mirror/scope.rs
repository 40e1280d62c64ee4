use std::sync::Arc;

use imgcompat_scanner::registry::{Credential, Login, Repository};
use imgcompat_scanner::{Error, ErrorKind, oci};

use crate::access::Sealer;
use crate::upstream::Upstream;

pub(super) const PUBLIC: &str = "public";
const MIRROR: &str = "mirror";

/// One repository of one upstream, as one caller. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Scope(Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) upstream: Arc<Upstream>,
    /// The repository's name at the upstream.
    pub(crate) name: String,
    /// The repository's name in records.
    pub(super) key: Arc<str>,
    /// Who the caller may be at the upstream, in the order to try. There are one or two.
    pub(super) identities: Vec<Identity>,
    credential: Credential,
}

pub(super) struct Identity {
    /// Its name in records: `public`, `mirror`, or a keyed hash of the caller's credential.
    pub(super) who: String,
    login: Login,
}

impl std::ops::Deref for Scope {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Scope {
    /// The caller must have been admitted.
    pub(crate) fn new(
        upstream: Arc<Upstream>,
        name: &str,
        credential: Credential,
        sealer: &Sealer,
    ) -> Result<Self, Error> {
        if !oci::is_repository_name(name) {
            return Err(Error::new(ErrorKind::Invalid, "the repository name is not valid"));
        }
        let name = if upstream.name == "docker.io" && !name.contains('/') {
            format!("library/{name}")
        } else {
            name.to_owned()
        };
        let own = (credential != Credential::Anonymous)
            .then(|| Identity { who: sealer.fingerprint(&credential), login: Login::Fixed(credential.clone()) });
        // A login goes first, so that a pull counts against its rate limit and not the shared anonymous one.
        let identities = match upstream.lent_keychain(&name) {
            Some(keychain) => [Identity { who: MIRROR.into(), login: Login::Keychain(keychain.clone()) }]
                .into_iter()
                .chain(own)
                .collect(),
            None => own
                .into_iter()
                .chain([Identity { who: PUBLIC.into(), login: Login::Fixed(Credential::Anonymous) }])
                .collect(),
        };
        let key = [&upstream.address, "/", &name].concat().into();
        Ok(Self(Arc::new(Parts { upstream, name, key, identities, credential })))
    }

    /// The repository as clients know it, with its registry.
    pub(crate) fn full_name(&self) -> String {
        self.name_with("", "")
    }

    /// The same, followed by a tag or a digest.
    pub(crate) fn name_with(&self, separator: &str, version: &str) -> String {
        [&self.upstream.name, "/", &self.name, separator, version].concat()
    }

    /// The repository as the identity at `place`.
    pub(super) fn repository(&self, place: usize) -> Repository {
        self.upstream.registry.repository(&self.name, self.identities[place].login.clone())
    }

    /// The repository as each identity that may read for the caller.
    pub(crate) fn readers(&self) -> impl Iterator<Item = Repository> {
        (0..self.identities.len()).map(|place| self.repository(place))
    }

    /// The repository as the caller alone. The mirror's own login is never used to write.
    pub(crate) fn writer(&self, mount_from: Option<&str>) -> Repository {
        self.upstream.registry.repository(&self.name, Login::Fixed(self.credential.clone())).for_push(mount_from)
    }

    /// A key that is equal for two requests only if they ask the same `question` here with the same identities.
    pub(crate) fn key_for(&self, question: [&str; 2]) -> String {
        let who = |place: usize| self.identities.get(place).map_or("", |identity| &identity.who);
        [&self.upstream.name, &*self.key, who(0), who(1), question[0], question[1]].join(" ")
    }

    /// The key of a record about this repository.
    pub(super) fn record(&self, kind: &str, subject: &str) -> String {
        [kind, " ", &self.key, " ", subject].concat()
    }
}
