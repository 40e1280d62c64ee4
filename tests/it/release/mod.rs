//! A release: `assemble`, `push` and what they report, against the scripted registry.

mod assemble;
mod attachments;
mod check_table;
mod docker;
mod gateway;
mod publish;
mod push;
mod reports;

use crate::support::binary::{Run, Sandbox};
use crate::support::registry::{Act, Reply};

fn push(sandbox: &Sandbox, source: &str, destination: &str, flags: &[&str]) -> Run {
    sandbox.imgcompat(&[&["push", source, destination, "--host", "ltsc2019"], flags].concat())
}

/// An answer with an error of the registry protocol.
fn complaint(status: u16, code: &str, message: &str) -> Act {
    let body = serde_json::json!({"errors": [{"code": code, "message": message}]});
    Act::Reply(Reply(status, Vec::new(), body.to_string().into()))
}
