//! No stored object is changed, and what 0.2.0 changed is reported.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::assert_has;
use crate::support::images::*;
use crate::support::kubernetes::{child_of, workload};

#[test]
fn a_daemon_set_is_left_as_written_and_gets_a_warning_and_an_event_with_its_patch() {
    let rig = Rig::new(&[]);
    let webhook = &rig.operator.webhook;
    let image = rig.image("agent", &["linux/amd64", "linux/arm64", LTSC2019]);
    let original = workload("DaemonSet", "agent", &[&image], json!({}));
    let admitted = webhook.create(&original);
    assert_eq!(admitted.object, original);
    assert_has(&admitted.warning, &["does not run on Windows Server 2022", "--patch"]);
    let its_pod = child_of(&original, "Pod", "agent-x");
    assert_eq!(webhook.create(&its_pod).object, its_pod);

    rig.server.put(&original);
    let message = rig.event("agent", "ImageIncompatible", r#"operator: NotIn, values: ["10.0.20348", "10.0.26100"]"#);
    assert_has(&message, &["add a variant"]);
    assert!(!message.contains("The webhook keeps"), "{message}");

    let selecting = workload("DaemonSet", "agent", &[&image], json!({"nodeSelector": {OS: "linux"}}));
    for old in [&original, &as_0_2_0_left(&original)] {
        assert_eq!(webhook.update(old, &selecting).object, selecting);
        assert_eq!(webhook.update(old, &as_0_2_0_left(&selecting)).object, as_0_2_0_left(&selecting));
    }
}

/// For an image that was built for Linux alone.
fn as_0_2_0_left(written: &Value) -> Value {
    let on_architectures = json!({"key": ARCH, "operator": "In", "values": ["amd64", "arm64"]});
    let record = json!({"os": "linux", "terms": [[on_architectures]], "images": ["agent"]});
    let mut edited = written.clone();
    let template = &mut edited["spec"]["template"];
    template["metadata"]["annotations"] = json!({"imgcompat/placement": record.to_string()});
    template["spec"]["nodeSelector"] = json!({OS: "linux"});
    template["spec"]["affinity"] = affinity(json!([{"matchExpressions": [on_architectures]}]));
    edited
}

#[test]
fn an_edit_by_0_2_0_is_reported_until_it_is_taken_out() {
    let rig = Rig::new(&OFTEN);
    let written = workload("DaemonSet", "agent", &[&rig.image("agent", &["linux/amd64", "linux/arm64"])], json!({}));
    let edited = as_0_2_0_left(&written);
    let mut its_pod = child_of(&edited, "Pod", "agent-x");
    its_pod["spec"]["nodeName"] = "amd".into();
    its_pod["spec"]["affinity"] =
        affinity(json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["amd"]}]}]));
    rig.server.put(&edited);
    rig.server.put(&its_pod);
    assert_has(&rig.event("agent", "ImageIncompatible", "[os-mismatch]"), &["an edit by the operator 0.2.0"]);

    rig.image("agent", &["linux/amd64", "linux/arm64", LTSC2019, LTSC2022]);
    assert_has(&rig.event("agent", "ImageIncompatible", "[placement-outdated]"), &["kubectl replace"]);
    rig.check(&[]).exits(1).says(&["error[placement-outdated]", "Windows Server 2019", "Windows Server 2025"]);

    rig.server.put(&written);
    rig.event("agent", "ImageCompatible", "");
    rig.check(&["--strict"]).succeeds();
}
