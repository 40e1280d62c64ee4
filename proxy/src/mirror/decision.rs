use std::sync::Arc;

use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::{Host, Report};

/// What a node gets for a tag.
#[derive(Clone)]
pub(crate) enum Decision {
    /// The upstream's manifest or index, which runs, or of which too little is known.
    Original,
    /// One child of the index.
    Variant(Digest),
    /// The original, which will pull and then not start as an ordinary container.
    Warn(Arc<str>),
    Refuse(Refusal),
    /// The original, because judging failed or took too long, for this reason.
    Unjudged(Arc<str>),
}

#[derive(Clone)]
pub(crate) struct Refusal {
    pub(crate) reason: Arc<str>,
    /// The same for a pod's event, where the kubelet and containerd have both named the image already.
    pub(crate) without_image: Arc<str>,
    /// The Windows build that the image is nearest to running on.
    pub(crate) image_build: Option<u32>,
}

impl Refusal {
    pub(crate) fn new(report: &Report, image_name: &str, host: &Host) -> Self {
        let (reason, without_image) = (report.summary(image_name, host), report.predicate(&host.name()));
        Self { reason: reason.into(), without_image: without_image.into(), image_build: None }
    }
}

impl Decision {
    /// Its name in logs and metrics.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Original => "original",
            Self::Variant(_) => "steered",
            Self::Warn(_) => "warned",
            Self::Refuse(_) => "refused",
            Self::Unjudged(_) => "unjudged",
        }
    }

    /// Whether somebody should look at it.
    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::Warn(_) | Self::Refuse(_))
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        match self {
            Self::Warn(reason) | Self::Unjudged(reason) | Self::Refuse(Refusal { reason, .. }) => Some(reason),
            Self::Original | Self::Variant(_) => None,
        }
    }
}
