//! Repositories as teams keep them: matrices, Compose projects, mirrors and images from the .NET SDK.

mod builds;
mod compose;
pub mod dotnet;
mod mirrors;
mod search;

use crate::support::binary::{Run, Sandbox};
use crate::support::images::*;
use crate::support::registry::Registry;

struct Repository {
    sandbox: Sandbox,
    registry: Registry,
}

impl Repository {
    fn new() -> Self {
        let registry = Registry::start();
        registry.put("base:ltsc2019", &Image::of(LTSC2019));
        registry.put("base:ltsc2022", &Image::of(LTSC2022));
        registry.put("both:latest", &Image::index_of(&[LTSC2022, LTSC2019]));
        registry.put("tools:latest", &Image::index_of(&["linux/amd64", "linux/arm64"]));
        registry.put("tools:amd64", &Image::index_of(&["linux/amd64"]));
        Self { sandbox: Sandbox::new(), registry }
    }

    /// `REGISTRY` in `text` stands for the test registry.
    fn write(&self, name: &str, text: &str) -> &Self {
        self.sandbox.write(name, text.replace("REGISTRY", &self.registry.address));
        self
    }

    /// Paths in its output have slashes on any system.
    fn check(&self, arguments: &str) -> Run {
        let line = format!("check {arguments}").replace("REGISTRY", &self.registry.address);
        let mut run = self.sandbox.imgcompat(&line.split_whitespace().collect::<Vec<_>>());
        if cfg!(windows) {
            run.stdout = run.stdout.replace(r"\\", "/").replace('\\', "/");
        }
        run
    }

    /// Each result as `FILE:LINE IMAGE HOST VERDICT`, with the Windows build or the architecture for the host.
    fn results(&self, arguments: &str) -> Vec<String> {
        let output = self.check(&format!("{arguments} --format json")).json();
        let summary = |result: &serde_json::Value| {
            let text = |value: &serde_json::Value| value.as_str().unwrap_or("-").to_owned();
            let host = result["host"]["osVersion"].as_str().or(result["host"]["architecture"].as_str());
            let place = format!("{}:{}", text(&result["workload"]["file"]), result["workload"]["line"]);
            let image = text(&result["image"]).replace(&format!("{}/", self.registry.address), "");
            format!("{place} {image} {} {}", host.unwrap_or("-").trim_start_matches("10.0."), text(&result["verdict"]))
        };
        output["results"].as_array().unwrap().iter().map(summary).collect()
    }
}

const BY_RELEASE: &str = "ARG RELEASE=ltsc2022\nFROM REGISTRY/base:${RELEASE}\n";
