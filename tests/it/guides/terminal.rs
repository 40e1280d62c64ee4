//! The reader's terminal, in `testdata/shop` and with the sample images loaded. It needs no shell.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::page::{Page, ROOT};
use crate::support::binary::{BINARY, Sandbox, files_in};
use crate::support::registry::Registry;

/// The page that loads the sample images.
pub const SETUP: &str = "docs/guides/README.md";
pub const SAMPLES: &str = "testdata/shop";
const SAMPLE_REGISTRY: &str = "localhost:5001";

/// The first comes as the years pass, and the second when the machine is slow.
const UNSTEADY_LINES: [&str; 2] = ["note[end-of-servicing]", "note: still "];

pub struct Terminal<'a> {
    sandbox: &'a Sandbox,
    pub registry: Registry,
    /// What the page calls that registry.
    pub registry_name: &'static str,
    last_status: i32,
}

impl<'a> Terminal<'a> {
    pub fn open(sandbox: &'a Sandbox) -> Self {
        let mut terminal =
            Self { sandbox, registry: Registry::start(), registry_name: SAMPLE_REGISTRY, last_status: 0 };
        terminal.copy_from_checkout(SAMPLES);
        for command in Page::read(SETUP).lines_in("sh").into_iter().filter(|line| line.starts_with("imgcompat ")) {
            let printed = terminal.run(command);
            assert_eq!((terminal.last_status, &*printed), (0, ""), "{command}");
        }
        terminal
    }

    /// Puts `folder` at the same place in the sandbox, with the stand-in's address wherever a file names the registry.
    pub fn copy_from_checkout(&self, folder: &str) {
        for file in files_in(Path::new(ROOT).join(folder)) {
            let content = match String::from_utf8(std::fs::read(&file).unwrap()) {
                Ok(text) => text.replace(SAMPLE_REGISTRY, &self.registry.address).into_bytes(),
                Err(binary) => binary.into_bytes(),
            };
            self.sandbox.write(file.strip_prefix(ROOT).unwrap().to_str().unwrap(), content);
        }
    }

    /// Returns what the screen shows. Of a shell's syntax it knows `|`, `> FILE`, `$(cat FILE)` and `echo $?`.
    pub fn run(&mut self, line: &str) -> String {
        let line = self.substituted(&line.replace(self.registry_name, &self.registry.address));
        let (pipeline, target) = line.split_once(" > ").map_or((&*line, None), |(start, file)| (start, Some(file)));
        let screen = File::create(self.sandbox.path("screen")).unwrap();
        let commands: Vec<&str> = pipeline.split(" | ").collect();
        let mut input = self.sandbox.write("keyboard", "");
        for (index, command) in commands.iter().enumerate() {
            let pipe = self.sandbox.path(&format!("pipe{index}"));
            let output = match target {
                _ if index + 1 < commands.len() => File::create(&pipe),
                Some(file) => File::create(self.path(file)),
                None => screen.try_clone(),
            };
            self.last_status = self.execute(command, File::open(input).unwrap(), output.unwrap(), &screen);
            input = pipe;
        }

        let printed = self.sandbox.read("screen").replace(&self.registry.address, self.registry_name);
        let is_steady = |line: &&str| !UNSTEADY_LINES.iter().any(|start| line.trim_start().starts_with(start));
        printed.lines().filter(is_steady).map(|line| format!("{}\n", line.trim_end())).collect()
    }

    fn path(&self, file: &str) -> String {
        self.sandbox.path(&format!("{SAMPLES}/{file}"))
    }

    fn substituted(&self, line: &str) -> String {
        let line = line.replace("$?", &self.last_status.to_string());
        let Some((before, rest)) = line.split_once("$(cat ") else { return line };
        let (file, after) = rest.split_once(')').unwrap();
        format!("{before}{}{after}", std::fs::read_to_string(self.path(file)).unwrap().trim_end())
    }

    fn execute(&self, command: &str, input: File, mut output: File, screen: &File) -> i32 {
        let is_shell_syntax = |c: char| "$`'\"\\<>|&;*?(){}[]#~".contains(c);
        let mut words = Vec::new();
        for word in command.split_whitespace() {
            let quoted = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
            assert!(
                quoted.is_some() || !word.contains(is_shell_syntax),
                "a shell would read this differently: {command}"
            );
            words.push(quoted.unwrap_or(word));
        }
        let program = match words[..] {
            ["echo", word] => return writeln!(output, "{word}").map(|()| 0).unwrap(),
            ["cat", file] => return output.write_all(&std::fs::read(self.path(file)).unwrap()).map(|()| 0).unwrap(),
            ["imgcompat", ..] => BINARY,
            [program @ ("kubectl" | "helm"), ..] => program,
            _ => panic!("this test cannot run: {command}"),
        };
        let mut process = self.sandbox.command(program, &words[1..]);
        // Lines break at the same words in each run, since a port that the system hands out always has five digits.
        process.current_dir(self.path("")).env("COLUMNS", "104");
        let status = process.stdin(input).stdout(output).stderr(screen.try_clone().unwrap()).status();
        status.unwrap_or_else(|error| panic!("cannot run {program}: {error}")).code().unwrap()
    }
}
