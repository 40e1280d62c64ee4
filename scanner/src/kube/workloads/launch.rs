//! How a pod starts one of its containers.

use serde_json::Value;

use crate::report::Purpose;
use crate::start::{Launch, Word};
use crate::yaml::{at, items, scalar};

const PROBES: [(Purpose, &[&str]); 5] = [
    (Purpose::PostStart, &["lifecycle", "postStart"]),
    (Purpose::StartupProbe, &["startupProbe"]),
    (Purpose::LivenessProbe, &["livenessProbe"]),
    (Purpose::ReadinessProbe, &["readinessProbe"]),
    (Purpose::PreStop, &["lifecycle", "preStop"]),
];
/// The API server refuses these in a `securityContext` once `os.name` is `windows`.
const ONLY_FOR_LINUX: [&str; 14] = [
    "runAsUser",
    "runAsGroup",
    "privileged",
    "readOnlyRootFilesystem",
    "allowPrivilegeEscalation",
    "capabilities",
    "procMount",
    "seccompProfile",
    "appArmorProfile",
    "seLinuxOptions",
    "fsGroup",
    "fsGroupChangePolicy",
    "supplementalGroups",
    "sysctls",
];
/// Admission mounts tokens there, in nearly every pod.
const TOKENS: &str = "/var/run/secrets/";

pub(super) fn launch(container: &Value, spec: &Value) -> Launch {
    let contexts = [&container["securityContext"], &spec["securityContext"]];
    let security = |path: &[&str]| {
        contexts.iter().map(|context| at(context, path)).find(|value| !value.is_null()).unwrap_or(&Value::Null)
    };
    let is_set = |key: &&str| {
        contexts
            .iter()
            .any(|context| !context[key].is_null() && context[key].as_array().is_none_or(|list| !list.is_empty()))
    };
    let groups =
        items(security(&["supplementalGroups"])).iter().chain([security(&["runAsGroup"]), security(&["fsGroup"])]);
    let probe = |(purpose, path): (Purpose, &[&str])| Some((purpose, words(&at(container, path)["exec"]["command"])?));
    let mounts = items(&container["volumeMounts"]).iter().map(|mount| scalar(&mount["mountPath"]));
    let dropped =
        Vec::from_iter(items(security(&["capabilities", "drop"])).iter().map(|name| scalar(name).to_uppercase()));
    let mut launch = Launch {
        entrypoint: words(&container["command"]),
        arguments: words(&container["args"]),
        probes: PROBES.into_iter().filter_map(probe).collect(),
        user: Some(security(&["runAsUser"])).filter(|id| !id.is_null()).map(|id| id.as_u64().map(|id| id.to_string())),
        windows_user: security(&["windowsOptions", "runAsUserName"]).as_str().map(str::to_owned),
        groups: groups.filter_map(|id| id.as_u64()?.try_into().ok()).collect(),
        working_dir: container["workingDir"].as_str().filter(|path| !path.is_empty()).map(|path| Some(path.to_owned())),
        has_unseen_variables: !items(&container["envFrom"]).is_empty(),
        mounts: mounts.filter(|path| !path.starts_with(TOKENS)).map(Some).collect(),
        is_pod: true,
        keeps_capabilities: !dropped.iter().any(|name| name == "ALL" || name.ends_with("DAC_OVERRIDE")),
        host_process: security(&["windowsOptions", "hostProcess"]) == true,
        must_not_be_root: security(&["runAsNonRoot"]) == true,
        not_for_windows: ONLY_FOR_LINUX.into_iter().filter(|_| spec["os"]["name"] == "windows").find(is_set),
        variables: Vec::new(),
    };
    for variable in items(&container["env"]) {
        launch.set(&scalar(&variable["name"]), || word(&variable["value"]).filter(|_| variable["valueFrom"].is_null()));
    }
    launch
}

/// Kubernetes takes an empty list for none.
fn words(list: &Value) -> Option<Vec<Word>> {
    (!items(list).is_empty()).then(|| items(list).iter().map(word).collect())
}

/// The kubelet fills in `$(NAME)`.
fn word(value: &Value) -> Word {
    Some(scalar(value)).filter(|text| !text.contains("$("))
}

/// The kubelet gives a pod's token to the one user that all its containers run as. Whether there is a token may be up
/// to a ServiceAccount.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum TokenOwner {
    #[default]
    Unchanged,
    MayChange,
    Changes,
}

impl TokenOwner {
    pub(super) fn of(spec: &Value, launches: &[std::sync::Arc<Launch>]) -> Self {
        let user = launches.first().and_then(|first| first.user.as_ref());
        if user.is_none() || launches.iter().any(|launch| launch.user.as_ref() != user) {
            return Self::Unchanged;
        }
        let mut sources = items(&spec["volumes"]).iter().flat_map(|volume| items(&volume["projected"]["sources"]));
        let has_token = sources.any(|source| source["serviceAccountToken"].is_object());
        match spec["automountServiceAccountToken"].as_bool() {
            Some(false) if !has_token => Self::Unchanged,
            None if !has_token && spec["serviceAccountName"].is_string() => Self::MayChange,
            _ => Self::Changes,
        }
    }
}
