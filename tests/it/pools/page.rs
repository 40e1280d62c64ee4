//! The operator's account of the same. `real::browser` has its page.

use super::*;
use crate::operator::rig::Rig;
use crate::support::eventually;
use crate::support::kubernetes::{ApiServer, child_of};

#[test]
fn the_operators_json_is_the_commands_and_takes_the_pages_filters() {
    let rig = Rig::with(&[pool("system", "linux/amd64"), pool("win19", LTSC2019), pool("spare", LTSC2019)], &[]);
    let mut careless = workload("Deployment", "careless", &[&rig.image("linux", &["linux/amd64"])], json!({}));
    careless["metadata"]["labels"] = json!({"team": "search"});
    let mut web = workload("Deployment", "web", &[&rig.image("old", &[LTSC2019])], in_pool("win19"));
    web["metadata"]["namespace"] = "front".into();
    let waiting = workload("Deployment", "waiting", &[&rig.image("old", &[LTSC2019])], in_pool("gone"));
    [careless, web, waiting].iter().for_each(|object| rig.server.put(object));
    ["failing", "passing", "unschedulable"].into_iter().for_each(|state| rig.operator.wait_for_workloads(state, 1));

    let served =
        |query: &str| serde_json::from_str::<Value>(&rig.operator.admin_page(&format!("/audit.json?{query}"))).unwrap();
    let comparable = |mut output: Value| {
        for result in output["results"].as_array_mut().unwrap() {
            // The operator asks registries for no more than a node would, and has no use for today's date.
            result.as_object_mut().unwrap().retain(|key, _| !["suggestions", "download"].contains(&key.as_str()));
            result["findings"].as_array_mut().unwrap().retain(|finding| finding["severity"] != "note");
        }
        output
    };
    assert_eq!(comparable(served("")), comparable(rig.check(&["--format", "json"]).json()));
    for (query, expected) in [
        ("namespace=front", "web"),
        ("pool=spare", "careless"),
        ("state=passing", "web"),
        ("search=SEARCH", "careless careless"),
    ] {
        let output = served(query);
        let names =
            output["results"].as_array().unwrap().iter().map(|result| result["workload"]["name"].as_str().unwrap());
        assert_eq!(Vec::from_iter(names).join(" "), expected, "{query}");
    }
}

#[test]
fn the_list_of_warnings_is_true_after_a_deletion_a_finished_job_and_a_restart() {
    let shop = Shop::new();
    let server = ApiServer::with(&[pool("win22", LTSC2022)]);
    let [stays, deleted, mended, unseen] =
        ["stays", "deleted", "mended", "unseen"].map(|name| shop.deployment(name, "old", json!({})));
    let mut job = shop.workload("Job", "job", "old", json!({}));
    job["apiVersion"] = "batch/v1".into();
    let mut pod = child_of(&job, "Pod", "job-0");
    [&stays, &deleted, &mended, &unseen, &job, &pod].into_iter().for_each(|object| server.put(object));
    let wait_for = |expected: &[&str]| {
        eventually(&format!("the warnings are on {expected:?}"), || {
            let events = server.all("events").into_iter().filter(|event| event["reason"] == "ImageIncompatible");
            let mut names =
                Vec::from_iter(events.map(|event| event["involvedObject"]["name"].as_str().unwrap().to_owned()));
            names.sort();
            names == expected
        });
    };
    let operator = server.operator(&shop.registry, &[]);
    wait_for(&["deleted", "job", "mended", "stays", "unseen"]);
    server.delete(&deleted);
    job["status"] = json!({"conditions": [{"type": "Failed", "status": "True"}]});
    pod["status"] = json!({"phase": "Failed"});
    [&job, &pod].into_iter().for_each(|object| server.put(object));
    wait_for(&["mended", "stays", "unseen"]);

    drop(operator);
    server.delete(&unseen);
    server.put(&shop.deployment("mended", "new", json!({})));
    let _restarted = server.operator(&shop.registry, &[]);
    wait_for(&["stays"]);
}
