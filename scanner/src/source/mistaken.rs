//! Says what a file is that was given as an image and is none.

use serde_json::Value;

use crate::definitions::looks_like_dockerfile;
use crate::{Error, ErrorKind, Need, text};

/// Enough to get past a licence header.
pub(super) const HEAD_BYTES: u64 = 64 << 10;

pub(super) const NAME_THE_IMAGE: &str =
    "name the image in its registry, layout or archive, or give its index or its config";
const CHECK_ITS_PODS: &str = "check the pods in it";
const CHECK_ITS_IMAGES: &str = "check the images in it";

fn definitions(kind: ErrorKind, message: &str, help: &str) -> Error {
    Error::new(kind, message).with_help(help).needing(Need::FileCheck)
}

fn nodes(kind: ErrorKind) -> Error {
    Error::new(kind, "this is a list of nodes, not an image").with_help("take the hosts from it").needing(Need::Fleet)
}

/// For input that is neither a tar archive nor JSON. `head` is its beginning.
pub(super) fn other_input(head: &[u8]) -> Error {
    let text = text::decode(head);
    let starts_a_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    let (message, help) = if text.trim().is_empty() {
        ("the input is empty", "check the command that was to write it")
    } else if head.starts_with(&[0xFF, 0xFE]) && text.contains("ustar") {
        (
            "this is a tar archive that was saved as UTF-16 text",
            "write archives with `docker save -o FILE`: PowerShell's > damages them",
        )
    } else if text.trim_start().starts_with("```") {
        ("the input begins with a Markdown code fence", "remove the lines of backticks")
    } else if looks_like_dockerfile(&text) {
        return definitions(
            ErrorKind::Invalid,
            "this is a Dockerfile, not an image",
            "check the base in its FROM line",
        );
    } else if text.contains("kind: Node\n") || (starts_a_line("NAME") && text.contains("STATUS")) {
        return nodes(ErrorKind::Invalid);
    } else if starts_a_line("kind:") || starts_a_line("apiVersion:") {
        return definitions(ErrorKind::Invalid, "this is Kubernetes YAML, not an image", CHECK_ITS_PODS);
    } else if starts_a_line("services:") {
        return definitions(ErrorKind::Invalid, "this is a Compose file, not an image", CHECK_ITS_IMAGES);
    } else {
        ("the input is neither a tar archive nor JSON", NAME_THE_IMAGE)
    };
    Error::invalid(message).with_help(help)
}

/// For a JSON object that describes no image.
pub(super) fn other_json(object: &Value) -> Error {
    let has = |key: &str| object.get(key).is_some();
    let (message, help) = if has("Config") && has("Layers") {
        (
            "this is the manifest.json of a `docker save` archive, which names no platform",
            "give the whole archive, or the folder that it was unpacked to",
        )
    } else if has("Os") && has("Layers") {
        (
            "this is the output of `skopeo inspect`, which shows one variant and no Windows version",
            "name the image itself, or give the output of `skopeo inspect --raw` for an index, or else of `--config`",
        )
    } else if object["kind"] == "Node" || object["kind"] == "NodeList" || object["items"][0]["kind"] == "Node" {
        return nodes(ErrorKind::NotAnImage);
    } else if has("kind") {
        return definitions(ErrorKind::NotAnImage, "this is Kubernetes JSON, not an image", CHECK_ITS_PODS);
    } else if has("containerDefinitions") || has("taskDefinition") {
        return definitions(ErrorKind::NotAnImage, "this is an ECS task definition, not an image", CHECK_ITS_IMAGES);
    } else if has("State") && has("Image") {
        ("this describes a container, not an image", "give the output of `docker image inspect`")
    } else {
        ("this JSON is neither an image index, a manifest nor a config", NAME_THE_IMAGE)
    };
    Error::new(ErrorKind::NotAnImage, message).with_help(help)
}
