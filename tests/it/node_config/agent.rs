//! Runs the node agent as the chart does.

use std::process::Command;

use crate::support::binary::{BINARY, Sandbox};
use crate::support::eventually;
use crate::support::programs::Daemon;

/// An agent's settings. Its node is `node-1`, and its `config_path` is `certs.d` in the sandbox.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub mirror: &'a str,
    pub registries: &'a str,
    pub ca: Option<&'a str>,
    pub force: bool,
}

pub struct Agent<'a> {
    sandbox: &'a Sandbox,
    options: Options<'a>,
    pub daemon: Daemon,
}

impl<'a> Agent<'a> {
    pub fn start(sandbox: &'a Sandbox, options: Options<'a>) -> Self {
        Self { sandbox, options, daemon: Daemon::start(command(sandbox, options, "--watch")) }
    }

    /// What the pod's readiness probe would say.
    pub fn is_ready(&self) -> bool {
        command(self.sandbox, self.options, "--check").output().unwrap().status.success()
    }

    pub fn wait_until_ready(&self) {
        eventually("the agent is ready", || self.is_ready());
    }

    pub fn wait_for_log(&self, part: &str) {
        eventually(part, || self.daemon.log().replace('\\', "/").contains(part));
    }

    /// As the kubelet stops it. On Windows a test has no signal to send, so it kills the agent and cleans up after it.
    pub fn stop(mut self) {
        if cfg!(windows) {
            drop(self.daemon);
            assert!(command(self.sandbox, self.options, "--remove").output().unwrap().status.success());
        } else {
            self.daemon.terminate();
            assert!(self.daemon.wait().success());
        }
    }
}

fn command(sandbox: &Sandbox, options: Options<'_>, mode: &str) -> Command {
    let mut command =
        sandbox.command(BINARY, &["node-config", mode, "--host=ltsc2022", "--node=NODE-1", "--out-dir=certs.d"]);
    command.args(["--mirror", options.mirror, "--upstream", options.registries]);
    command.args(options.ca.map(|path| format!("--copy-ca={path}")));
    command.args(options.force.then_some("--force"));
    command
}
