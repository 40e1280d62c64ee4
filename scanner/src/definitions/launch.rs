//! How a Compose service or an ECS task starts its container.

use serde_json::Value;

use crate::report::Purpose;
use crate::start::{self, Launch, Word};
use crate::yaml::{items, scalar};

/// Docker on Windows refuses a container that has one of these.
const ONLY_FOR_LINUX: [&str; 9] = [
    "privileged",
    "read_only",
    "cpuset",
    "cpu_period",
    "mem_reservation",
    "memswap_limit",
    "oom_kill_disable",
    "pids_limit",
    "ulimits",
];

/// `expand` fills in the variables of a value.
pub(super) fn of_service(service: &Value, expand: &dyn Fn(&str) -> Word) -> Launch {
    let word = |value: &Value| expand(&scalar(value));
    let given = |key: &str| Some(&service[key]).filter(|value| !value.is_null());
    // Compose splits a text into words itself, and starts no shell.
    let words = |value: &Value| match value {
        Value::Array(list) => list.iter().map(word).collect(),
        text => word(text).and_then(|line| start::plain_words(&line)).unwrap_or(vec![None]),
    };
    let is_set = |key: &&str| match &service[key] {
        Value::Object(fields) => !fields.is_empty(),
        value => word(value).is_some_and(|text| !matches!(&*text, "" | "0" | "false")),
    };
    let mut launch = Launch {
        entrypoint: given("entrypoint").map(words),
        arguments: given("command").map(words),
        user: given("user").map(word).filter(|user| user.as_deref() != Some("")),
        working_dir: given("working_dir").map(word),
        groups: items(&service["group_add"]).iter().filter_map(|id| word(id)?.parse().ok()).collect(),
        has_unseen_variables: given("env_file").is_some(),
        not_for_windows: ONLY_FOR_LINUX.into_iter().find(is_set),
        ..Launch::default()
    };
    if launch.groups.len() < items(&service["group_add"]).len() {
        launch.user = Some(None);
    }
    if service["healthcheck"]["disable"] != "true" {
        launch.probes.extend(health_check(&service["healthcheck"]["test"], &word));
    }

    for (name, value) in service["environment"].as_object().into_iter().flatten() {
        launch.set(name, || word(value).filter(|_| !value.is_null()));
    }

    for volume in items(&service["volumes"]) {
        launch.mounts.push(if volume.is_object() {
            word(&volume["target"])
        } else {
            word(volume).map(|text| target_of(&text))
        });
    }
    for item in items(&service["configs"]).iter().chain(items(&service["secrets"])) {
        let target = word(item.get("target").or(item.get("source")).unwrap_or(item));
        launch.mounts.push(target.map(|path| format!("/{}", path.trim_start_matches('/'))));
    }
    let in_memory = items(&service["tmpfs"]).iter().chain(given("tmpfs").filter(|value| value.is_string()));
    launch.mounts.extend(in_memory.map(|value| Some(word(value)?.split(':').next()?.to_owned())));
    // Another service or container may bring any command or mount.
    if given("extends").is_some() || given("volumes_from").is_some() {
        launch.mounts.push(None);
    }
    launch
}

/// Of `[SOURCE:]TARGET[:MODE]`, where each path may have a drive.
fn target_of(volume: &str) -> String {
    let parts = Vec::from_iter(volume.split(':'));
    parts.iter().rfind(|part| part.starts_with(['/', '\\'])).map_or(volume, |path| path).to_owned()
}

pub(super) fn of_task_container(definition: &Value, expand: &dyn Fn(&str) -> Word) -> Launch {
    let word = |value: &Value| expand(&scalar(value));
    let words =
        |key: &str| Some(Vec::from_iter(items(&definition[key]).iter().map(word))).filter(|words| !words.is_empty());
    let given = |key: &str| definition[key].as_str().filter(|text| !text.is_empty()).map(expand);
    let mounts = items(&definition["mountPoints"]).iter().chain(items(&definition["linuxParameters"]["tmpfs"]));
    let mut launch = Launch {
        entrypoint: words("entryPoint"),
        arguments: words("command"),
        probes: Vec::from_iter(health_check(&definition["healthCheck"]["command"], &word)),
        user: given("user"),
        working_dir: given("workingDirectory"),
        has_unseen_variables: !items(&definition["environmentFiles"]).is_empty(),
        mounts: mounts.map(|mount| word(&mount["containerPath"])).collect(),
        not_for_windows: ["privileged", "readonlyRootFilesystem"].into_iter().find(|key| definition[key] == true),
        ..Launch::default()
    };
    launch.mounts.extend(items(&definition["volumesFrom"]).first().map(|_| None));
    for variable in items(&definition["environment"]).iter().chain(items(&definition["secrets"])) {
        launch.set(&scalar(&variable["name"]), || word(variable.get("value")?));
    }
    launch
}

/// Only the form with no shell, since which shell that is depends on the image.
fn health_check(test: &Value, word: &dyn Fn(&Value) -> Word) -> Option<(Purpose, Vec<Word>)> {
    let (form, words) = items(test).split_first()?;
    (form == "CMD").then(|| (Purpose::HealthCheck, words.iter().map(word).collect()))
}
