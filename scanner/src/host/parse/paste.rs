//! The whole output of a tool that describes one machine: `docker info`, `systeminfo`, `ver`, `kubectl describe node`.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::description::describe;
use super::properties;
use crate::text::{excerpt, pattern};

/// `systeminfo` translates its keys and the middle of this value, so its lines are known by their values.
static SYSTEMINFO_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(10\.0\.\d{5}) [^\d]+ \d{5}$"));
static SYSTEMINFO_TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(x64|arm64)-"));
static SYSTEMINFO_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^microsoft (windows\W(?:server|1[01]))"));
/// The banner of `cmd`, whose second line is a copyright notice.
static BANNER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^\s*(microsoft windows \[[^\]]+\])\s+(?:\(c\)|©)"));

/// A line's key without its spaces, and its value. Both are in lower case.
struct Field {
    key: String,
    value: String,
}

fn field(line: &str) -> Option<Field> {
    let (key, value) = line.split_once(':')?;
    Some(Field { key: key.to_lowercase().replace([' ', '\t'], ""), value: value.trim().to_lowercase() })
}

impl Field {
    fn is_dockers(&self) -> bool {
        matches!(self.key.as_str(), "kernelversion" | "ostype" | "operatingsystem")
    }

    fn is_systeminfos(&self) -> bool {
        SYSTEMINFO_VERSION.is_match(&self.value)
    }
}

pub(super) fn is_paste(text: &str) -> bool {
    let text = text.trim();
    let has_fields = text.lines().filter_map(field).any(|field| field.is_dockers() || field.is_systeminfos());
    text.starts_with('{')
        || BANNER.is_match(text)
        || (text.contains('\n') && (has_fields || properties::spelling_of(text).is_some()))
}

/// The one-line spelling of the machine that `text` describes.
pub(super) fn spelling_of(text: &str) -> Result<String, String> {
    static OPTIONS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:;\s*\w+\s*=[^;\n]*)+;?$"));

    let text = text.trim();
    let (text, options) = text.split_at(OPTIONS.find(text).map_or(text.len(), |options| options.start()));
    if text.starts_with('{') {
        return Ok(from_docker(&json_fields(text)?, options)? + options);
    }
    if let Some(banner) = BANNER.captures(text) {
        let rest = &text[banner[1].len()..];
        if rest.lines().filter_map(field).any(|field| field.is_dockers() || field.is_systeminfos()) {
            return Err(SEVERAL.into());
        }
        refuse_other_hosts(rest, options)?;
        return Ok(format!("{}{options}", &banner[1]));
    }

    let fields: Vec<Field> = text.lines().filter_map(field).collect();
    // Each tool prints the system's version once, also where two outputs have run together in one line.
    static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)kernel version:|10\.0\.\d{5} [^\d\n]+ \d{5}"));
    if VERSION.find_iter(text).count() > 1 {
        return Err(SEVERAL.into());
    }
    let spelling = match (fields.iter().any(Field::is_dockers), fields.iter().any(Field::is_systeminfos)) {
        (true, true) => return Err(SEVERAL.into()),
        (true, false) => from_docker(&fields, options)?,
        (false, true) => from_systeminfo(&fields)?,
        (false, false) => return Ok(properties::spelling_of(text).ok_or("it names no Windows version")?? + options),
    };
    refuse_other_hosts(text, options)?;
    Ok(spelling + options)
}

pub(super) const SEVERAL: &str = "it holds the output of more than one command. Give each as a host of its own";

/// Most of a paste is passed over, so a host that was put before, after or inside it would be lost.
fn refuse_other_hosts(text: &str, options: &str) -> Result<(), String> {
    const MAX_EDGE: usize = 200;
    if text.contains("\"OSType\"") || text.contains("Microsoft Windows [") {
        return Err(SEVERAL.into());
    }
    // The values of these lines are read in full.
    let is_read = |line: &&str| {
        field(line).is_some_and(|field| {
            field.is_systeminfos()
                || field.key == "architecture"
                || (field.is_dockers() && (field.value.starts_with("10.0") || field.value.contains("windows ")))
        })
    };
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let gaps = |line: &str| line.match_indices([' ', '\t', ',']).map(|(index, _)| index).collect::<Vec<_>>();

    let mut suspects: Vec<&str> = lines.iter().copied().filter(|line| !line.contains(": ")).collect();
    if let Some(first) = lines.first() {
        // Up to the key only: in "OS Name: Windows Server 2019 Standard" the value starts like a host.
        let key_end = first.rfind(':').unwrap_or(first.len()).min(MAX_EDGE);
        suspects.extend(gaps(first).into_iter().filter(|gap| *gap < key_end).map(|gap| &first[..gap]));
    }
    if let Some(last) = lines.last().filter(|line| !is_read(line)) {
        suspects.extend(gaps(last).into_iter().filter(|gap| last.len() - gap < MAX_EDGE).map(|gap| &last[gap + 1..]));
    }
    let is_host = |text: &str| describe(text).is_ok() || describe(&format!("{text}{options}")).is_ok();
    match suspects.iter().find(|text| text.len() < MAX_EDGE && is_host(text)) {
        Some(other) => {
            Err(format!("`{}` stands beside a tool's output. Give it as a host of its own", excerpt(other, 60)))
        }
        None => Ok(()),
    }
}

/// The fields of `docker info --format json`.
fn json_fields(text: &str) -> Result<Vec<Field>, String> {
    let info: Value = serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
    let mut fields = Vec::new();
    for key in ["KernelVersion", "OperatingSystem", "OSType", "Architecture", "ServerVersion", "Isolation"] {
        fields.extend(info[key].as_str().and_then(|value| field(&format!("{key}:{value}"))));
    }
    let driver_status = info["DriverStatus"].as_array().into_iter().flatten();
    fields.extend(driver_status.filter_map(|pair| field(&format!("{}:{}", pair[0].as_str()?, pair[1].as_str()?))));
    fields.retain(|field| !field.value.is_empty());
    Ok(fields)
}

/// The one value that the chosen fields have.
fn only<'a>(values: impl Iterator<Item = &'a str>) -> Result<Option<&'a str>, String> {
    let values: Vec<&str> = values.collect();
    if values.windows(2).any(|pair| pair[0] != pair[1]) {
        return Err(SEVERAL.into());
    }
    Ok(values.first().copied())
}

/// `kubectl describe node` and `nerdctl info` use most of Docker's keys. What `options` state beats the paste.
fn from_docker(fields: &[Field], options: &str) -> Result<String, String> {
    let get = |key: &str| only(fields.iter().filter(|field| field.key == key).map(|field| field.value.as_str()));
    let kernel = get("kernelversion")?.unwrap_or_default();
    let system = get("operatingsystem")?.unwrap_or_default();
    let os = get("ostype")?.unwrap_or(system);
    let architecture = get("architecture")?.unwrap_or_default();

    let is_windows = os.contains("windows") || kernel.starts_with("10.0");
    let mut spelling = match (is_windows, architecture) {
        (true, _) => format!("windows {system} {} ({kernel}) {architecture}", get("osimage")?.unwrap_or_default()),
        (false, "") => return Err("the output has no Architecture line".into()),
        (false, _) => format!("linux/{architecture}"),
    };

    let options = options.to_lowercase();
    if let Some(isolation) = get("defaultisolation")?.or(get("isolation")?)
        && is_windows
        && !options.contains("isolation")
        && !options.contains("guest")
    {
        spelling += &format!("; isolation={isolation}");
    }
    let has_containerd_store = get("driver-type")?.is_some_and(|kind| kind.contains("containerd"));
    let runtime = match (get("containerruntimeversion")?, get("serverversion")?) {
        (Some(runtime), _) => Some(runtime.to_owned()),
        // Only nerdctl prints a namespace, and its server is containerd.
        (None, Some(version)) if get("namespace")?.is_some() => Some(format!("containerd/{version}")),
        (None, Some(version)) if has_containerd_store => Some(format!("docker-containerd/{version}")),
        (None, Some(version)) => Some(format!("docker/{version}")),
        (None, None) => get("ostype")?.map(|_| "docker".to_owned()),
    };
    if let Some(runtime) = runtime
        && !options.contains("runtime")
    {
        spelling += &format!("; runtime={runtime}");
    }
    Ok(spelling)
}

fn from_systeminfo(fields: &[Field]) -> Result<String, String> {
    let mut spelling = "windows".to_owned();
    for shape in [&SYSTEMINFO_NAME, &SYSTEMINFO_VERSION, &SYSTEMINFO_TYPE] {
        let parts = fields.iter().filter_map(|field| Some(shape.captures(&field.value)?.get(1)?.as_str()));
        spelling += &format!(" {}", only(parts)?.unwrap_or_default());
    }
    Ok(spelling)
}
