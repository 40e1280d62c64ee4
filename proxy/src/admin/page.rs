//! The status page: one HTML document with no script and no outside file.

use std::collections::BTreeMap;
use std::sync::Arc;

use imgcompat_scanner::host::Host;
use imgcompat_scanner::kube::{Fleet, Node};
use imgcompat_scanner::text::size;

use super::concerns::concerns;
use super::html::{Html, badge, names, prose, table, text, tile, time};
use super::parts::Admin;
use crate::mirror::Event;
use crate::nodes::Contact;

type Nodes = [(Arc<Node>, Contact)];

pub(super) fn render(admin: &Admin) -> String {
    let nodes = admin.nodes.all();
    let mut sections = vec![
        health(admin),
        tiles(admin, &nodes),
        events("Refusals and warnings", "None so far.", admin.history.trouble()),
    ];
    if !nodes.is_empty() {
        sections.push(silent_nodes(&nodes));
    }
    sections.extend([
        pools(admin, &nodes),
        upstreams(admin),
        events("Recent decisions", "No known node has asked for a tag yet.", admin.history.routine()),
        fills(admin),
    ]);
    format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\
         <meta http-equiv=\"refresh\" content=\"30\"><title>imgcompat mirror</title><style>{}</style>\
         <h1>imgcompat mirror <small>{}</small></h1>{}</html>",
        include_str!("page.css"),
        env!("CARGO_PKG_VERSION"),
        sections.into_iter().map(|section| section.0).collect::<String>()
    )
}

fn health(admin: &Admin) -> Html {
    let concerns = concerns(admin);
    let (class, headline) = match admin.health.why_not_ready() {
        Some(reason) => ("bad", format!("Not ready: {reason}")),
        None if concerns.is_empty() => ("good", "Healthy".into()),
        None => ("warn", "Serving, but needs attention".into()),
    };
    let items: String = concerns.iter().map(|concern| format!("<li>{}</li>", prose(concern).0)).collect();
    Html(format!(
        r#"<div class="health {class}"><b>{}</b><ul>{items}</ul><small>Figures are this replica's, since it started at {} UTC.</small></div>"#,
        text(headline).0,
        time(admin.health.started).0
    ))
}

fn tiles(admin: &Admin, nodes: &Nodes) -> Html {
    let metrics = &admin.metrics;
    let decisions = |name| metrics.decisions.get(name);
    let seen = nodes.iter().filter(|(_, contact)| contact.has_pulled).count();
    let agents = nodes.iter().filter(|(_, contact)| contact.has_agent()).count();
    let nodes_tile = match nodes.len() {
        0 => tile("Nodes that pulled", "–", "no nodes are listed"),
        known => tile("Nodes that pulled", &format!("{seen} of {known}"), &format!("{agents} with an agent in touch")),
    };
    let tiles = [
        nodes_tile,
        tile(
            "Bytes saved",
            &size(metrics.saved_bytes()),
            &format!("{} served, {} fetched", size(metrics.served_bytes.get()), size(metrics.upstream_bytes.get())),
        ),
        tile(
            "Steered",
            &decisions("steered").to_string(),
            &format!("{} warned, {} refused", decisions("warned"), decisions("refused")),
        ),
        tile(
            "Cache",
            &size(metrics.cache_bytes.get().unsigned_abs()),
            &format!("of {}, in {} objects", size(admin.config.cache_size.0), metrics.cache_objects.get()),
        ),
    ];
    Html(format!(r#"<div class="tiles">{}</div>"#, tiles.map(|tile| tile.0).concat()))
}

fn events(title: &'static str, if_none: &'static str, events: impl IntoIterator<Item = Event>) -> Html {
    let row = |event: Event| {
        let platform = text(event.host.name()).0;
        let nodes = if event.nodes.is_empty() {
            Html(platform)
        } else {
            Html(format!("{}<small>{platform}</small>", names(&event.nodes).0))
        };
        // The image and the platform have their own columns.
        let headline_end = format!("{}: ", event.host.name());
        let reason = event.detail.split_once(&headline_end).map_or(&*event.detail, |(_, reason)| reason);
        [time(event.time), text(&event.image), nodes, badge(event.decision), prose(reason)]
    };
    table(title, if_none, ["Time (UTC)", "Image", "Nodes", "Decision", "Reason"], events.into_iter().map(row))
}

/// A node whose runtime does not read hosts.toml looks healthy everywhere else.
fn silent_nodes(nodes: &Nodes) -> Html {
    let mut groups: BTreeMap<(bool, String), Vec<String>> = BTreeMap::new();
    for (node, contact) in nodes.iter().filter(|(_, contact)| !contact.has_pulled) {
        let platform = node.host.as_ref().map_or_else(|_| "unknown".into(), Host::name);
        groups.entry((contact.has_agent(), platform)).or_default().push(node.name.clone());
    }
    let rows = groups.into_iter().map(|((has_agent, platform), nodes)| {
        let advice = if has_agent {
            "The agent reaches the mirror. If a new image was pulled there, check containerd's `config_path`."
        } else {
            "No agent is in touch. Check that the node is pointed at the mirror and can reach it."
        };
        [names(&nodes), text(platform), prose(advice)]
    });
    table(
        "Nodes that never asked",
        "Every node has pulled through the mirror.",
        ["Nodes", "Platform", "What to check"],
        rows,
    )
}

fn pools(admin: &Admin, nodes: &Nodes) -> Html {
    let fleet = Fleet::new(nodes.iter().map(|(node, _)| Node::clone(node)).collect());
    let runtime = |host: &Host| text(host.runtime.map_or(String::new(), |runtime| runtime.to_string()));
    let mut rows = Vec::new();
    for pool in fleet.pools() {
        rows.push(match &pool.host {
            Ok(host) => [text(host.name()), runtime(host), names(&pool.nodes)],
            Err(why) => [prose(why), text(""), names(&pool.nodes)],
        });
    }
    for entry in admin.nodes.ranges() {
        rows.push([text(entry.host.name()), runtime(&entry.host), text(entry.range.0.to_string())]);
    }
    let if_none = "No nodes are listed. They are known by their X-Imgcompat-Host header.";
    table("Pools", if_none, ["Platform", "Runtime", "Nodes"], rows)
}

fn upstreams(admin: &Admin) -> Html {
    let rows = admin.upstreams.all().into_iter().map(|upstream| {
        let health = upstream.health();
        let state = match (&health.failure, health.last_answer.is_some()) {
            (Some(_), _) => badge("failing"),
            (None, true) => badge("answering"),
            (None, false) => text("not asked yet"),
        };
        [text(&upstream.name), state, prose(&health.failure.unwrap_or_default())]
    });
    table("Upstreams", "No wildcard has been matched yet.", ["Name", "Health", "Last failure"], rows)
}

fn fills(admin: &Admin) -> Html {
    let rows = admin.cache.progress().into_iter().map(|(digest, done, total)| {
        let bar = Html(format!(r#"<progress value="{done}" max="{total}"></progress>"#));
        [text(digest.short()), bar, text(format!("{} of {}", size(done), size(total)))]
    });
    table("Fills in progress", "Nothing is being fetched.", ["Blob", "Progress", "Ready"], rows)
}
