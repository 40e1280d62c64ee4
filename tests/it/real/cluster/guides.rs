//! The guides that use kubectl and helm. No kubelet runs here, so the test starts the operator that the chart installs.

use super::ApiServer;
use crate::guides::guides;
use crate::guides::terminal::{SAMPLES, Terminal};
use crate::support::binary::Sandbox;
use crate::support::eventually;

#[test]
#[ignore = "needs real programs"]
fn each_guide_for_a_cluster_shows_what_its_commands_print() {
    let (for_a_cluster, _) = guides();
    assert!(!for_a_cluster.is_empty());
    for page in for_a_cluster {
        let (server, operator_home) = (ApiServer::start(), Sandbox::new());
        let mut terminal = Terminal::open(&server.sandbox);
        terminal.copy_from_checkout("deploy/helm/imgcompat");
        server.kubectl(&["create", "--validate=false", "--filename", &format!("{SAMPLES}/nodes.yaml")]).succeeds();

        let mut operators = Vec::new();
        page.follow(|step| {
            if step.command.starts_with("kubectl get events") {
                let events = ["get", "events", "--field-selector=reason=ImageIncompatible", "--output=name"];
                eventually("the audit writes an Event", || !server.kubectl(&events).stdout.is_empty());
            }
            let printed = terminal.run(&step.command);
            if step.runs("helm") {
                operators.push(server.start_operator(&terminal.registry, &operator_home));
            }
            printed
        });
    }
}
