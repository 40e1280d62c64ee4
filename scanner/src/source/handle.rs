//! The handle to an image that has been found.

use std::fmt;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::base_version::{set_version, unversioned};
use super::opened::Opened;
use super::parts::Parts;
use super::{Depth, Fetch, Location, Opener, Progress, Reader, Store, archive, daemon, read_for_hosts};
use crate::Error;
use crate::host::{Host, WindowsVersion};
use crate::oci::{Content, Digest, Document};
use crate::registry::{Client, Repository};
use crate::rules::{self, Image, ImageName, VersionFrom};
use crate::start::Launch;

const BLOBS_AT_ONCE: usize = 4;

/// An image that has been found. Its tag is resolved once, so what is checked is what gets copied.
pub struct Source {
    opened: Opened,
    /// What advice calls it.
    pub(crate) name: ImageName,
    /// Finds the base of a Windows variant that states no version.
    bases: Option<Reader>,
    /// For such a variant whose base is not found.
    given_version: Option<WindowsVersion>,
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.opened {
            Opened::Whole { root, .. } => f.debug_tuple("Source").field(root.digest()).finish(),
            Opened::Facts(image) => f.debug_tuple("Source").field(image).finish(),
        }
    }
}

impl Source {
    /// Finds the image at `location`.
    pub async fn open(location: &Location, client: &Client, depth: Depth) -> Result<Self, Error> {
        let bases = Some(Reader::new(client.clone()));
        let opened = match location.clone() {
            Location::Registry(reference) => {
                let version = &reference.version;
                let open = |route: Repository| async move { Ok((route.manifest(version).await?, route)) };
                let (root, repository) = client.first_answer(&reference, open).await?;
                return Ok(Self { name: location.image_name(), bases, ..Self::in_repository(repository, root) });
            }
            Location::Path { path, name } => spawn_blocking(move || archive::open_path(&path, name.as_deref(), depth)),
            Location::Stdin => spawn_blocking(move || archive::open_stream(std::io::stdin(), None, depth)),
            Location::Daemon(name) => spawn_blocking(move || daemon::open(&name, depth)),
        };
        Ok(Self { opened: opened.await??, name: location.image_name(), bases, given_version: None })
    }

    /// Takes `version` for each Windows variant that states none, and whose base is not found.
    #[must_use]
    pub fn with_os_version(self, version: WindowsVersion) -> Self {
        Self { given_version: Some(version), ..self }
    }

    /// The image whose top document is `root`, and whose other parts are in `repository`.
    pub fn in_repository(repository: Repository, root: Document) -> Self {
        Self::new(Store::Registry(Box::new(repository)), root)
    }

    /// The facts needed to judge the image on `hosts`: children for other systems are not read.
    /// With no hosts, every child is.
    pub async fn image(&self, hosts: &[Host]) -> Result<Image, Error> {
        match &self.opened {
            Opened::Facts(image) => Ok(image.clone()),
            Opened::Whole { store, root } => {
                let mut image = read_for_hosts(store, root, hosts).await?;
                if let Some(reader) = &self.bases {
                    reader.add_base_versions(&mut image).await;
                }
                if let Some(version) = self.given_version {
                    for variant in unversioned(&mut image) {
                        set_version(variant, version.to_string(), VersionFrom::User);
                    }
                }
                if store.is_legacy() {
                    image.forget_digests();
                }
                Ok(image)
            }
        }
    }

    /// Adds to each variant that would run on one of `hosts` whether it starts in each of these ways.
    pub(crate) async fn open_layers(
        &self,
        opener: &Opener<'_>,
        image: &mut Image,
        hosts: &[Host],
        launches: &[Arc<Launch>],
    ) -> Result<(), Error> {
        let Opened::Whole { store, .. } = &self.opened else { return Ok(()) };
        let questions = rules::start_questions(image, hosts, launches);
        for (variant, questions) in image.variants_mut().into_iter().zip(questions) {
            let answers = opener.starts(store, variant, &questions).await?;
            variant.starts = questions.into_iter().zip(answers).collect();
        }
        Ok(())
    }

    /// Reads every blob of one variant and keeps none, which fills a mirror. Returns how many bytes that was.
    pub async fn read_through(&self, variant: &Digest, progress: &dyn Progress) -> Result<u64, Error> {
        let (store, _) = self.whole()?;
        let Parts { blobs, .. } = Parts::under(&store.manifest(variant).await?, store, &[]).await?;
        let read = async |blob| {
            let mut content = store.open_with_progress(blob, progress).await?;
            while content.try_next().await?.is_some() {}
            Ok::<(), Error>(())
        };
        let reads: Vec<_> = blobs.iter().map(|blob| read(blob).boxed()).collect();
        stream::iter(reads).buffer_unordered(BLOBS_AT_ONCE).try_collect::<()>().await?;
        Ok(blobs.iter().map(|blob| blob.size).sum())
    }

    /// The digest of its top manifest or index. Old Docker archives and lone JSON files have none.
    pub fn digest(&self) -> Option<&Digest> {
        match &self.opened {
            Opened::Whole { store, root } if !store.is_legacy() => Some(root.digest()),
            _ => None,
        }
    }

    /// Whether its top document is an index.
    pub fn is_index(&self) -> bool {
        match &self.opened {
            Opened::Whole { root, .. } => matches!(root.content(), Content::Index(_)),
            Opened::Facts(image) => image.is_index(),
        }
    }

    pub(crate) fn new(store: Store, root: Document) -> Self {
        Self { opened: Opened::Whole { store, root }, name: ImageName::Unknown, bases: None, given_version: None }
    }

    /// The same image in another form.
    pub(crate) fn with_parts(&self, store: Store, root: Document) -> Self {
        Self {
            name: self.name.clone(),
            bases: self.bases.clone(),
            given_version: self.given_version,
            ..Self::new(store, root)
        }
    }

    pub(crate) fn is_in_daemon(&self) -> bool {
        matches!(&self.name, ImageName::Local(name) if name.starts_with("docker-daemon:"))
    }

    pub(crate) fn whole(&self) -> Result<(&Store, &Document), Error> {
        match &self.opened {
            Opened::Whole { store, root } => Ok((store, root)),
            Opened::Facts(_) => Err(Error::invalid("this is one JSON file, and not the whole image")
                .with_help("name the image in its registry, layout or archive")),
        }
    }
}
