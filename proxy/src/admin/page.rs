//! Gathers what the status page shows. Its markup is in `templates/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use askama::Template;
use imgcompat_common::admin::Page;
use imgcompat_common::text::size;
use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{Fleet, Node};

use super::parts::Admin;
use super::warnings::warnings;
use crate::nodes::Contact;

const NAMES_SHOWN: usize = 6;

#[derive(Template)]
#[template(path = "page.html")]
struct Body<'a> {
    admin: &'a Admin,
    warnings: Vec<String>,
    nodes: usize,
    pulling_nodes: usize,
    agents: usize,
    silent_nodes: SilentNodes,
    fleet: Fleet,
}

/// The names of the nodes that never asked, by whether their agent is in touch, and by platform. A node whose runtime
/// does not read hosts.toml looks healthy everywhere else.
type SilentNodes = BTreeMap<(bool, String), Vec<String>>;

pub(super) fn render(admin: &Admin) -> askama::Result<Page> {
    let nodes = admin.nodes.all();
    let body = Body {
        admin,
        warnings: warnings(admin),
        nodes: nodes.len(),
        pulling_nodes: nodes.iter().filter(|(_, contact)| contact.has_pulled).count(),
        agents: nodes.iter().filter(|(_, contact)| contact.has_agent()).count(),
        silent_nodes: silent_nodes(&nodes),
        fleet: Fleet::new(nodes.iter().map(|(node, _)| Node::clone(node)).collect()),
    };
    let style = include_str!("../../templates/page.css");
    Ok(Page { title: "imgcompat mirror", style, refreshes: true, body: body.render()? })
}

fn silent_nodes(nodes: &[(Arc<Node>, Contact)]) -> SilentNodes {
    let mut groups = SilentNodes::new();
    for (node, contact) in nodes.iter().filter(|(_, contact)| !contact.has_pulled) {
        let platform = node.host.as_ref().map_or_else(|_| "unknown".into(), Host::name);
        groups.entry((contact.has_agent(), platform)).or_default().push(node.name.clone());
    }
    groups
}

/// Messages put backticks around what is to be typed. Each piece comes with whether it is such code.
fn pieces(message: &str) -> Vec<(&str, bool)> {
    let count = message.split('`').count();
    message.split('`').enumerate().map(|(index, piece)| (piece, index % 2 == 1 && index + 1 < count)).collect()
}

fn bytes(count: impl std::borrow::Borrow<u64>) -> String {
    size(*count.borrow())
}
