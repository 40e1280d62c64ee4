//! One image that a file names, on one host.

use std::sync::Arc;

use super::Context;
use super::places::Place;
use super::settings::Setting;
use crate::host::{Host, Pool};
use crate::oci::Platform;
use crate::report::{Container, Finding, Report, Workload};
use crate::start::Launch;

/// One image that a file names, on one host.
#[derive(Debug)]
pub(crate) struct ImageUse {
    pub(crate) workload: Workload,
    pub(crate) container: Container,
    pub(crate) pool: Option<Arc<Pool>>,
    pub(crate) host: Option<Host>,
    /// How to judge it, or the report where there is no image to read.
    pub(crate) plan: Result<Plan, Box<Report>>,
    /// The findings that follow from the file alone.
    pub(crate) remarks: Vec<Finding>,
    /// Set where nobody said which of the hosts it is meant for.
    pub(crate) matrix: Option<Matrix>,
    /// It is in a Dockerfile that a search came upon, so the flags of its real build are not known.
    pub(crate) lacks_flags: bool,
}

/// The builds of one family make the same thing for different hosts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Matrix {
    pub(crate) family: String,
    pub(crate) member: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub(crate) role: Role,
    /// How the container is started. For a base, that is the one which is built on it.
    pub(crate) launch: Arc<Launch>,
    /// The platform that the file asks for, whatever the host's is.
    pub(crate) platform: Option<Platform>,
    pub(crate) settings: Vec<Setting>,
    pub(crate) is_host_process: bool,
}

impl Plan {
    pub(super) fn new(role: Role, context: &Context<'_>) -> Self {
        Self {
            role,
            launch: Arc::default(),
            platform: None,
            settings: Vec::new(),
            is_host_process: context.host_process,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Role {
    /// The host pulls and runs it.
    Container,
    /// The builder pulls it, and the host runs what is built on it.
    Base { from: FromLine, builder: Option<Host> },
    /// The host is the builder, and runs a `RUN` step in it. There is no `FROM` to change if the result is built on
    /// this base too: what suits the builder would then not suit the hosts.
    BuildStage(Option<FromLine>),
    /// The build for the host needs it, in another stage or for `--from`. It is reported only if something is amiss.
    Input { pulled_for: PulledFor, builder: Option<Host> },
}

/// The platform for which BuildKit takes an image.
#[derive(Debug, Clone)]
pub(crate) enum PulledFor {
    Host,
    Named(Platform),
    /// That of a builder that is not known.
    Builder,
}

/// A `FROM` instruction, less its image.
#[derive(Debug, Clone)]
pub(crate) struct FromLine {
    pub(super) platform: Option<String>,
    pub(super) stage: Option<String>,
}

impl FromLine {
    pub(crate) fn with_image(&self, image: &str) -> String {
        let platform = self.platform.as_ref().map(|platform| format!("--platform={platform} ")).unwrap_or_default();
        let stage = self.stage.as_ref().map(|stage| format!(" AS {stage}")).unwrap_or_default();
        format!("FROM {platform}{image}{stage}")
    }
}

impl ImageUse {
    pub(super) fn new(workload: Workload, container: Container, place: Place, plan: Result<Plan, Box<Report>>) -> Self {
        let (host, plan) = match place.host {
            Ok(host) => (Some(host), plan),
            Err(why) => (None, Err(Report::for_unknown_host(&why).into())),
        };
        Self {
            workload,
            container,
            pool: place.pool,
            host,
            plan,
            remarks: Vec::new(),
            matrix: None,
            lacks_flags: false,
        }
    }

    /// One whose report is the same on any host.
    pub(super) fn settled(workload: Workload, container: Container, report: Report) -> Self {
        let plan = Err(report.into());
        Self {
            workload,
            container,
            pool: None,
            host: None,
            plan,
            remarks: Vec::new(),
            matrix: None,
            lacks_flags: false,
        }
    }

    /// The same for a whole file.
    pub(super) fn of_file(file: &str, report: Report) -> Self {
        Self::settled(Workload::of_file(Workload::FILE, file, file), Container::default(), report)
    }

    /// The image's name, with its variables filled in. Empty if that could not be done.
    pub(crate) fn image(&self) -> &str {
        &self.container.image
    }

    pub(crate) fn role(&self) -> Option<&Role> {
        self.plan.as_ref().ok().map(|plan| &plan.role)
    }
}
