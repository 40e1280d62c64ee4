//! Random Compose projects, with `docker compose config` as the judge of each service's image, platform and build
//! arguments. `IMGCOMPAT_TEST_PROJECTS=0..200` runs other seeds than CI does.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;

use crate::support::binary::Sandbox;
use crate::support::registry::Registry;

const FOLDERS: [&str; 6] = ["", "app/", "lib/", "lib/app/", "sub/", "sub/app/"];
const VARIABLES: [&str; 3] = ["A", "B", "C"];

struct Generator<'a> {
    random: Rng,
    registry: &'a str,
}

impl Generator<'_> {
    fn chance(&mut self, one_in: u8) -> bool {
        self.random.u8(..one_in) == 0
    }

    fn pick<'t>(&mut self, choices: &[&'t str]) -> &'t str {
        choices[self.random.usize(..choices.len())]
    }

    /// A variable that is not set is an error of ours and empty for Compose, so each has a default.
    fn value(&mut self) -> String {
        let (name, number) = (self.pick(&VARIABLES), self.random.u8(..));
        match self.random.u8(..6) {
            0 => format!("${{{name}:-d{number}}}"),
            1 => format!("x${{{name}-d{number}}}"),
            2 => format!("y${{{name}:+on}}"),
            3 => format!("${{{name}:-${{C:-n{number}}}}}"),
            4 => number.to_string(),
            _ => format!("v{number}"),
        }
    }

    fn variables(&mut self) -> String {
        let mut text = String::from("# Settings\n");
        for name in VARIABLES {
            let value = format!("e{}", self.random.u8(..));
            text += &match self.random.u8(..8) {
                0 => format!("{name}={value}\n"),
                1 => format!("export {name}='{value}'\r\n"),
                2 => format!("{name}=\"{value}${{A:-z}}\" # Quoted\n"),
                3 => format!("{name}=\n"),
                4 => format!("{name} = {value} # Spaced\n"),
                _ => String::new(),
            };
        }
        if self.chance(5) { text + "COMPOSE_PROFILES=two,other\n" } else { text }
    }

    fn args(&mut self) -> String {
        let is_list = self.chance(2);
        let mut text = format!("      args:{}\n", if self.chance(6) { " !override" } else { "" });
        for name in &VARIABLES[..self.random.usize(1..=3)] {
            text += &match (is_list, self.chance(5)) {
                (true, true) => format!("        - {name}\n"),
                (true, false) => format!("        - {name}={}\n", self.value()),
                (false, true) => format!("        {name}:\n"),
                (false, false) => format!("        {name}: {}\n", self.value()),
            };
        }
        text
    }

    /// One that `is_whole` has an image or a build.
    fn service(&mut self, name: &str, is_whole: bool, bases: &[String]) -> String {
        let mut text = format!("  {name}:\n    labels: [{name}]\n");
        if !bases.is_empty() && self.chance(3) {
            text += &format!("    extends: {}\n", bases[self.random.usize(..bases.len())]);
        }
        // No two services have one image, since one would then take what the other builds.
        if is_whole || self.chance(3) {
            let tag = self.value();
            text += &format!("    image: {}/{name}:{tag}\n", self.registry);
        }
        match self.random.u8(..7) {
            0 => text += &format!("    build: {}\n", self.pick(&[".", "./app"])),
            1 => text += &format!("    build:\n      context: {}\n{}", self.pick(&[".", "app"]), self.args()),
            2 => text += &format!("    build:\n{}", self.args()),
            3 if !is_whole => text += "    build: !reset null\n",
            _ => {}
        }
        match self.random.u8(..8) {
            0 | 1 => text += &format!("    platform: linux/{}\n", self.pick(&["amd64", "arm64"])),
            2 if !is_whole => text += "    platform: !reset\n",
            _ => {}
        }
        if name != "s0" && self.chance(4) {
            text += &format!("    profiles: [{}]\n", self.pick(&["one", "two", "one, two"]));
        }
        text
    }

    /// Writes the project, and returns the flags for both programs.
    fn project(&mut self, sandbox: &mut Sandbox) -> Vec<&'static str> {
        for (number, folder) in FOLDERS.iter().enumerate() {
            let text =
                format!("ARG A=a\nARG B=b\nARG C=c\nFROM {}/built{number}:_${{A}}_${{B}}_${{C}}\n", self.registry);
            sandbox.write(&format!("{folder}Dockerfile"), text);
        }
        for name in [".env", "sub/.env", "ci.env"] {
            sandbox.write(name, self.variables());
        }
        let first = self.service("b0", true, &[]);
        sandbox.write("lib/common.yaml", format!("services:\n{first}{}", self.service("b1", true, &["b0".into()])));
        let mut bases = Vec::from(["b0", "b1"].map(|name| format!("{{file: lib/common.yaml, service: {name}}}")));
        let of_sub = self.service("inner", true, &["{file: ../lib/common.yaml, service: b1}".into()]);
        sandbox.write("sub/compose.yaml", format!("services:\n{of_sub}"));

        let include = self.pick(&[
            "",
            "",
            "include: [sub/compose.yaml]\n",
            "include: [{path: sub/compose.yaml, env_file: ci.env}]\n",
        ]);
        let mut main = format!("{include}services:\n");
        for name in ["s0", "s1", "s2", "s3"] {
            main += &self.service(name, true, &bases);
            bases.push(name.into());
        }
        sandbox.write("compose.yaml", main);
        for file in ["compose.override.yaml", "sub/prod.yaml"] {
            let names =
                ["s0", "s1", "s2", "s3"].into_iter().filter(|name| *name == "s1" || self.chance(2)).collect::<Vec<_>>();
            let services: String = names.iter().map(|name| self.service(name, false, &[])).collect();
            sandbox.write(file, format!("services:\n{services}"));
        }
        if self.chance(3) {
            sandbox.set(self.pick(&VARIABLES), self.pick(&["own", ""]));
        }
        let mut flags = Vec::new();
        for choice in
            [&["-f", "compose.yaml", "-f", "sub/prod.yaml"][..], &["--env-file", "ci.env"], &["--profile", "one"]]
        {
            flags.extend(choice.iter().filter({
                let is_chosen = self.chance(3);
                move |_| is_chosen
            }));
        }
        flags
    }
}

/// Each image with each architecture. The Dockerfiles make their base's name of their folder and their arguments.
fn by_compose(config: &Value, sandbox: &Sandbox, registry: &str) -> BTreeSet<(String, String)> {
    let mut found = BTreeSet::new();
    for service in config["services"].as_object().unwrap().values() {
        let build = &service["build"];
        let image = match FOLDERS.iter().position(|folder| build["context"] == sandbox.path(folder)) {
            Some(number) => {
                let values =
                    VARIABLES.map(|name| build["args"][name].as_str().map_or(name.to_lowercase(), str::to_owned));
                format!("{registry}/built{number}:_{}", values.join("_"))
            }
            None => service["image"].as_str().unwrap().to_owned(),
        };
        let platform = service["platform"].as_str().unwrap_or("");
        let architectures =
            ["amd64", "arm64"].into_iter().filter(|name| platform.is_empty() || platform.ends_with(name));
        found.extend(architectures.map(|name| (image.clone(), name.to_owned())));
    }
    found
}

#[test]
#[ignore = "needs real programs"]
fn each_active_service_has_the_image_the_platform_and_the_arguments_that_compose_gives_it() {
    let seeds = std::env::var("IMGCOMPAT_TEST_PROJECTS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let registry = Registry::start();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut sandbox = Sandbox::new();
        let flags = Generator { random: Rng::with_seed(seed), registry: &registry.address }.project(&mut sandbox);
        let config = sandbox.run(
            &super::rig::in_tools("builders/bin/docker-compose"),
            &[&flags[..], &["-p", "shop", "config", "--format", "json"]].concat(),
        );
        let expected = by_compose(&config.succeeds().json(), &sandbox, &registry.address);

        let file = if flags.contains(&"-f") { "--no-suggest" } else { "--file=compose.yaml" };
        let own = ["check", file, "--host=linux/amd64,linux/arm64", "--format=json"];
        let output = sandbox.imgcompat(&[&own[..], &flags].concat()).json();
        let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
        let results = output["results"].as_array().unwrap().iter();
        let found =
            BTreeSet::from_iter(results.map(|result| (text(&result["image"]), text(&result["host"]["architecture"]))));
        let files = sandbox.run("sh", &["-c", "tail -n 99 *.yaml */*.yaml .env */.env ci.env"]).stdout;
        assert_eq!(found, expected, "seed {seed} with {flags:?}:\n{files}");
    }
}
