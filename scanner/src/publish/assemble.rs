//! Gathers images that were built apart under one new index.

use std::collections::{BTreeMap, HashSet};

use super::destination::Destination;
use super::index::{AssembleOptions, Piece, assemble, remove_replaced};
use crate::Error;
use crate::oci::attachment::Labels;
use crate::oci::{Content, Descriptor, Document};
use crate::rules::Image;
use crate::source::store::Joined;
use crate::source::{Progress, Source, Store};

impl Source {
    /// One index of the images in `sources`, each of which has a name for error messages. The entries of a source
    /// that is an index itself are taken over, with its attestations. The result is ready to be checked and copied to
    /// `destination`, and unless `options` say to replace, is the same in whichever order the sources come.
    ///
    /// # Errors
    ///
    /// A source is no image or lacks a part, or two images are for the same platform.
    pub async fn assemble(
        sources: &[(String, Self)],
        options: &AssembleOptions,
        destination: &Destination,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let mut assembly = Assembly::default();
        for (name, source) in sources {
            let pieces = assembly.add(name, source, destination, progress).await.map_err(|error| error.about(name))?;
            if options.replace {
                remove_replaced(&mut assembly.pieces, &pieces, options);
            }
            assembly.pieces.extend(pieces);
        }
        let Assembly { mut parts, pieces, annotations } = assembly;
        let root = assemble(pieces, &annotations, options)?;
        destination.expect(&root)?;
        // The sources' own indexes are no part of the new one, unless it has come out the same as one of them.
        parts.documents.retain(|digest, (document, _)| {
            digest == root.digest() || !matches!(document.content(), Content::Index(_))
        });
        parts.documents.entry(root.digest().clone()).or_insert((root.clone(), None));
        Ok(Self::new(Store::Joined(parts.into()), root))
    }
}

#[derive(Default)]
struct Assembly {
    parts: Joined,
    pieces: Vec<Piece>,
    annotations: Vec<BTreeMap<String, String>>,
}

impl Assembly {
    async fn add(
        &mut self,
        name: &str,
        source: &Source,
        destination: &Destination,
        progress: &dyn Progress,
    ) -> Result<Vec<Piece>, Error> {
        let prepared = {
            let mut parts = Joined::default();
            let root = source.gather(&mut parts, destination, progress).await?;
            source.with_parts(Store::Joined(parts.into()), root)
        };
        let image = prepared.image(&[]).await?;
        let root = prepared.gather(&mut self.parts, destination, progress).await?;

        let mut pieces = Vec::new();
        let mut seen_indexes = HashSet::new();
        let mut pending = vec![root.descriptor()];
        while let Some(entry) = pending.pop() {
            let Some((document, _)) = self.parts.documents.get(&entry.digest) else { continue };
            match document.content() {
                Content::Index(_) if seen_indexes.contains(&entry.digest) => {}
                Content::Index(entries) => {
                    seen_indexes.insert(entry.digest);
                    self.annotations.push(Labels::of(document).annotations);
                    pending.extend(entries.iter().cloned());
                }
                _ => pieces.push(piece(entry, document, &image, name)),
            }
        }
        Ok(pieces)
    }
}

fn piece(listed: Descriptor, manifest: &Document, image: &Image, source: &str) -> Piece {
    let variant = image.variants().into_iter().find(|variant| variant.digest() == Some(manifest.digest()));
    let config = variant.and_then(|variant| variant.config_platform()).cloned();
    Piece {
        entry: Descriptor { platform: listed.platform, annotations: listed.annotations, ..manifest.descriptor() },
        artifact_type: if config.is_none() { Labels::of(manifest).artifact_type } else { None },
        config,
        source: source.to_owned(),
    }
}
