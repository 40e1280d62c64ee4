//! Files that name images in a language that is not read, and how to get one that is.

use super::kind::{START_BYTES, file_name};
use crate::text::decode;

/// A kind of file that is not read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Foreign {
    /// What it is.
    pub why: &'static str,
    /// The command that makes something that is read.
    pub help: &'static str,
    /// Most files of the kind name no image. One that does has one of these words.
    pub(super) signs: &'static [&'static str],
}

const DOTNET: Foreign = Foreign {
    why: "it is a .NET project, whose base image the SDK chooses",
    help: "check the image that it makes: `dotnet publish -t:PublishContainer -p:ContainerArchiveOutputPath=image.tar.gz`, \
           and then `imgcompat check image.tar.gz`",
    signs: &["<Container", "EnableSdkContainerSupport", "PublishContainer", "DefaultContainer", "NET.Build.Containers"],
};
const BAKE: Foreign = Foreign {
    why: "it is a bake file, whose variables and matrices were not worked out",
    help: "check what it resolves to: `docker buildx bake --print | imgcompat check -f -`",
    signs: &["target \"", "\"target\""],
};
const TERRAFORM: Foreign = Foreign {
    why: "it is Terraform, which is not read",
    help: "check what it has deployed: `aws ecs describe-task-definition --task-definition NAME | imgcompat check -f -`, \
           or `imgcompat check --cluster`",
    signs: &["container_definitions", "container {"],
};
const CLOUDFORMATION: Foreign = Foreign {
    why: "it is a CloudFormation template, which is not read",
    help: "check what it has deployed: `aws ecs describe-task-definition --task-definition NAME | imgcompat check -f -`",
    signs: &["AWS::ECS::TaskDefinition"],
};
const BICEP: Foreign = Foreign {
    why: "it is Bicep, which is not read",
    help: "check its images by name: `imgcompat check IMAGE`",
    signs: &["image:"],
};
const CHART: Foreign = Foreign {
    why: "it is a Helm chart, whose templates were not rendered",
    help: "check what it renders: `helm template CHART | imgcompat check -f -`",
    signs: &[""],
};

impl Foreign {
    pub(super) fn by_name(path: &str) -> Option<&'static Self> {
        let name = file_name(path);
        match name.rsplit_once('.')?.1 {
            "csproj" | "fsproj" | "vbproj" | "pubxml" | "sln" | "slnx" => Some(&DOTNET),
            "hcl" if name.contains("bake") => Some(&BAKE),
            "tf" => Some(&TERRAFORM),
            "bicep" => Some(&BICEP),
            _ => (name == "chart.yaml").then_some(&CHART),
        }
    }

    /// What the file `path` is, if it is of such a kind.
    pub fn of(path: &str, bytes: &[u8]) -> Option<&'static Self> {
        if let Some(foreign) = Self::by_name(path) {
            return Some(foreign);
        }
        let start = decode(&bytes[..bytes.len().min(START_BYTES)]);
        let has = |word: &str| start.contains(word);
        let starts_a_line = |word: &str| start.lines().any(|line| line.starts_with(word));
        // A Kubernetes object may hold any text, and so may a here-document.
        if has("apiVersion") || starts_a_line("FROM ") || starts_a_line("services:") {
            None
        } else if has("AWSTemplateFormatVersion") || (has("Resources") && has("AWS::")) {
            Some(&CLOUDFORMATION)
        } else if start.trim_start().starts_with('<') && has("<Project") {
            Some(&DOTNET)
        } else if starts_a_line("resource \"") {
            Some(&TERRAFORM)
        } else {
            // Bake's own JSON has these, and what it prints has not.
            let is_unresolved = has("\"target\"")
                && has("\"dockerfile")
                && ["\"variable\"", "\"inherits\"", "\"matrix\""].into_iter().any(has);
            (starts_a_line("target \"") || is_unresolved).then_some(&BAKE)
        }
    }
}
