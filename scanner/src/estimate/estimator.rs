use std::sync::Arc;

use jiff::Timestamp;

use super::layers::{Held, Holdings, estimate};
use super::node_images::{NodeImages, held};
use crate::host::{Host, Runtime};
use crate::report::{Report, Verdict};
use crate::rules::{Image, also_fetched};
use crate::source::Reader;

/// What the nodes are known or said to hold, and how much a pull may add.
#[derive(Clone, Default)]
pub(crate) struct Estimator {
    pub(crate) node_images: Arc<NodeImages>,
    /// Images that every node is said to hold, each with its name.
    pub(crate) cached: Vec<Arc<(String, Image)>>,
    pub(crate) max_download: Option<u64>,
}

impl Estimator {
    /// Gives a report that passes the size of its download.
    /// `pool` is the host as its nodes report it, before a pod or a service chose its isolation.
    pub(crate) async fn add_to(&self, report: &mut Report, reader: &Reader, image: &Image, pool: &Host) {
        if report.verdict != Verdict::Compatible {
            return;
        }
        let Some(variant) = image.selected_in(report) else { return };
        let mut everywhere: Vec<Held> = self.cached.iter().filter_map(|named| held(&named.0, &named.1, pool)).collect();
        let mut holdings = match image.digest().and_then(|digest| self.node_images.name_everywhere(pool, digest)) {
            Some(name) => {
                everywhere.push(Held { name: name.clone(), variant: variant.clone().into() });
                Holdings::default()
            }
            None => self.node_images.on(pool, reader).await,
        };
        holdings.add_to_every_node(everywhere);
        // Only for a runtime that is known: with none named, the estimate is that of the variant.
        let extras = pool.runtime.filter(|runtime| *runtime != Runtime::Containerd(None));
        let extras = extras.map(|runtime| also_fetched(image, pool, runtime)).unwrap_or_default();
        estimate(report, variant, &extras, &holdings, self.max_download, Timestamp::now());
    }
}
