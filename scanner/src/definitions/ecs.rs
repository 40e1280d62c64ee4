//! ECS task definitions.

use serde_json::Value;

use super::places::{Place, no_host};
use super::variables::{Syntax, Unresolved, expand};
use super::{Context, ImageUse, Plan, Role};
use crate::Error;
use crate::host::{Cpu, Host, System};
use crate::report::{Container, Finding, Report, Workload};
use crate::text::excerpt;
use crate::yaml::{IMAGE_LINE, items, scalar};

/// The definition itself, also from within what `aws ecs describe-task-definition` prints.
pub(super) fn task_in(document: &Value) -> Option<&Value> {
    [document, &document["taskDefinition"]].into_iter().find(|task| task["containerDefinitions"].is_array())
}

pub(super) fn uses(file: &str, task: &Value, context: &Context<'_>) -> Result<Vec<ImageUse>, Error> {
    let family = scalar(&task["family"]);
    let workload = Workload::of_file(Workload::TASK_DEFINITION, if family.is_empty() { file } else { &family }, file);
    let containers = items(&task["containerDefinitions"]);
    if containers.is_empty() {
        return Err(Error::invalid("the task definition has no container").with_help("add one with an image"));
    }
    let field = |name: &str| filled_in(&scalar(&task["runtimePlatform"][name]), context);
    let mut own_host = match (field("operatingSystemFamily"), field("cpuArchitecture")) {
        (Ok(system), Ok(cpu)) => own_host(&system, &cpu)?,
        (Err(report), _) | (_, Err(report)) => {
            return Ok(vec![ImageUse::settled(workload, Container::default(), *report)]);
        }
    };

    let mut remarks = Vec::new();
    let is_for_fargate = items(&task["requiresCompatibilities"]).iter().any(|kind| kind == "FARGATE");
    if own_host.is_none() && is_for_fargate {
        own_host = Some(Host::new(System::Linux, Cpu::default()));
        remarks.push(Finding::assumed(
            "the task has no runtimePlatform, so Fargate runs it on linux/amd64. For a Windows image, set \
             runtimePlatform.operatingSystemFamily, such as WINDOWS_SERVER_2022_CORE",
        ));
    }

    // ECS places a task only on its own platform. Hosts of that platform may say more, such as their revision.
    let pools = context.fleet.pools().iter();
    let may_place = |host: &Host| own_host.as_ref().is_none_or(|own| is_same_platform(own, host));
    let mut places: Vec<Place> =
        pools.filter(|pool| pool.host.as_ref().ok().is_none_or(may_place)).map(Place::of_pool).collect();
    if places.is_empty() {
        let own_host = own_host.ok_or_else(no_host)?;
        if !context.fleet.pools().is_empty() && remarks.is_empty() {
            remarks.push(Finding::assumed(&format!(
                "ECS runs this task only on its runtimePlatform, {}, so it was judged there and not on the hosts given",
                own_host.name()
            )));
        }
        places.push(Place::of_host(own_host));
    }

    let mut uses = Vec::new();
    for definition in containers {
        let written = scalar(&definition["image"]).trim().to_owned();
        let launch = super::launch::of_task_container(definition, &|text| filled_in(text, context).ok());
        let (image, plan) = match filled_in(&written, context) {
            Ok(image) if image.is_empty() => (image, Err(Report::unresolved("it names no image", "add one").into())),
            Ok(image) => (image, Ok(Plan { launch: launch.into(), ..Plan::new(Role::Container, context) })),
            Err(report) => (written, Err(report)),
        };
        let container = Container { name: scalar(&definition["name"]), image, line: definition[IMAGE_LINE].as_u64() };
        for place in &places {
            let new = ImageUse::new(workload.clone(), container.clone(), place.clone(), plan.clone());
            uses.push(ImageUse { remarks: remarks.clone(), ..new });
        }
    }
    Ok(uses)
}

/// ECS has no variables. But pipelines keep templates for `envsubst`, for CodeDeploy and for other tools.
fn filled_in(text: &str, context: &Context<'_>) -> Result<String, Box<Report>> {
    let render = "check the definition once it is filled in";
    if text.contains('<') || text.contains("{{") {
        return Err(Report::unresolved(&format!("{} is a placeholder", excerpt(text, 200)), render).into());
    }
    expand(text, Syntax::Compose, &|name| (context.environment)(name).map(Ok)).map_err(|why| match why {
        Unresolved::Unset(name) => {
            let help = format!("set {name} in the environment, or {render}");
            Report::unresolved(&format!("the variable {name} is not set"), &help).into()
        }
        Unresolved::Malformed(why) => Report::unresolved(&why, render).into(),
    })
}

/// Either field may be left out. ECS then takes Linux, or x86-64.
fn own_host(system: &str, cpu: &str) -> Result<Option<Host>, Error> {
    if system.is_empty() && cpu.is_empty() {
        return Ok(None);
    }
    let unknown = |field: &str, value: &str, example: &str| {
        Error::invalid(format!("the {field} {} is not known", excerpt(value, 100)))
            .with_help(format!("write it as ECS does, such as {example}"))
    };
    let mut host = Host::new(System::Linux, Cpu::default());
    if !system.is_empty() && !system.eq_ignore_ascii_case("linux") {
        host = system.parse().map_err(|_| unknown("operatingSystemFamily", system, "WINDOWS_SERVER_2022_CORE"))?;
    }
    if !cpu.is_empty() {
        host.cpu = Cpu::new(cpu, "");
    }
    if !host.cpu.is_known() {
        return Err(unknown("cpuArchitecture", cpu, "X86_64 or ARM64"));
    }
    Ok(Some(host))
}

fn is_same_platform(one: &Host, other: &Host) -> bool {
    one.windows_build() == other.windows_build() && one.cpu.architecture() == other.cpu.architecture()
}
