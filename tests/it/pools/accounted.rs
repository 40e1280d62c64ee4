//! Each object that makes pods is judged, or is listed with the way to judge it.

use super::*;
use crate::support::assert_has;
use crate::support::kubernetes::ApiServer;

fn custom(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "shop", "uid": name}, "spec": spec})
}

#[test]
fn what_a_controller_renders_is_listed_with_the_command_that_renders_it() {
    let shop = Shop::new();
    let chart = json!({"spec": {"chart": "redis", "version": ">=18", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}});
    for (object, command) in [
        (
            custom(
                "helm.toolkit.fluxcd.io/v2",
                "HelmRelease",
                "cache",
                json!({"chart": chart, "values": {"image": "a"}}),
            ),
            "`helm template cache charts/redis --version '>=18' --namespace shop --values ITS-VALUES.yaml | imgcompat",
        ),
        (
            custom("argoproj.io/v1alpha1", "Application", "a;b", json!({"source": {}})),
            "`argocd app manifests 'a;b' | imgcompat",
        ),
        (custom("argoproj.io/v1alpha1", "ApplicationSet", "all", json!({})), "argocd app manifests"),
        (
            custom("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", json!({"path": "./apps"})),
            "flux build kustomization apps",
        ),
        (custom("monitoring.coreos.com/v1", "Prometheus", "main", json!({"replicas": 2})), "--cluster"),
    ] {
        let objects = [object, shop.deployment("web", "windows", on_windows())];
        let output = shop.check(&objects, &format!("{MOVE} --format json")).succeeds().json();
        assert_eq!(output["skipped"].as_array().unwrap().len(), 1);
        assert_eq!(codes(&output["skipped"][0], "warning"), ["not-judged"]);
        shop.check(&objects, MOVE).succeeds().says(&[command, "1 not judged", "that could be judged"]);
        shop.check(&objects[..1], "").exits(2).says(&[command]);
    }
}

#[test]
fn a_template_stops_no_run_however_it_is_named_or_written() {
    let shop = Shop::new();
    shop.sandbox.write("k8s/web.json", shop.deployment("web", "old", on_windows()).to_string());
    shop.sandbox.write("k8s/chart/Chart.yaml", "apiVersion: v2\nname: chart\n");
    let start = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: a\nspec:\n  template:\n    spec:\n";
    let containers = "      containers:\n        - name: a\n";
    let templates = [
        ("k8s/chart/templates/a.yaml", format!("{{{{- if .Values.on }}}}\n{start}{{{{- end }}}}\n")),
        ("k8s/chart/templates/b.yaml", format!("{start}      containers: {{{{ toYaml .Values.containers }}}}\n")),
        (
            "k8s/loose.yaml",
            format!("{start}{containers}          image: {{{{ .Values.image }}}}:{{{{ .Values.tag }}}}\n"),
        ),
        ("k8s/quoted.yaml", format!("{start}{containers}          image: \"{{{{ .Values.image }}}}\"\n")),
        ("k8s/bare.yaml", format!("{start}{containers}          image: {{{{ .Values.image }}}}\n")),
    ];
    let check = |paths: &[&str]| {
        let flags = ["--nodes", "nodes.json", "--upgrade", "ltsc2019=ltsc2025"];
        shop.sandbox.imgcompat(&[&["check", "-f"], paths, &flags].concat()).exits(1).says(&["image-older-than-host"])
    };
    for (path, text) in &templates {
        shop.sandbox.write(path, text);
        check(&["k8s/web.json", path]).says(&["not-judged", "helm template", "1 not judged"]);
    }
    let said = check(&["k8s"]).stdout.replace('\\', "/").replace('\'', "");
    assert_has(&said, &templates.each_ref().map(|(path, _)| *path));
    assert_has(&said, &["helm template ./k8s/chart |"]);
}

/// A ScaledJob, a Rollout and each kind of workflow, all with the image `old` on Windows.
fn of_keda_and_argo(registry: &Registry) -> Vec<Value> {
    let (old, linux) = (registry.name("old:v1"), registry.name("linux:v1"));
    let template = workload("Job", "a", &[&old], on_windows())["spec"]["template"].take();
    let workflow = json!({
        "nodeSelector": {OS: "linux"},
        "arguments": {"parameters": [{"name": "image", "value": old}]},
        "templates": [
            {"name": "prepare", "script": {"image": linux}},
            {"name": "run", "nodeSelector": {OS: "windows"}, "container": {"image": "{{workflow.parameters.image}}"}},
        ],
    });
    let argo = |kind, name, spec| custom("argoproj.io/v1alpha1", kind, name, spec);
    vec![
        custom("keda.sh/v1alpha1", "ScaledJob", "queue", json!({"jobTargetRef": {"template": template}})),
        argo("Rollout", "canary", json!({"template": template})),
        argo("Workflow", "once", workflow.clone()),
        argo("CronWorkflow", "nightly", json!({"workflowSpec": workflow})),
        argo("WorkflowTemplate", "shared", workflow),
    ]
}

#[test]
fn the_workloads_of_keda_and_argo_are_judged_with_no_pod_in_files_in_a_cluster_and_by_the_operator() {
    let shop = Shop::with(&[pool("system", "linux/amd64"), pool("win22", LTSC2022)]);
    let objects = of_keda_and_argo(&shop.registry);
    let expected = ["queue", "canary", "once", "nightly", "shared"].map(|name| format!("{name} image-older-than-host"));
    assert_eq!(shop.failures(&objects, "--strict"), expected);

    let server = ApiServer::with(&[objects, vec![pool("system", "linux/amd64"), pool("win22", LTSC2022)]].concat());
    assert_eq!(failures(&server.sandbox().imgcompat(&["check", "--cluster", "--format", "json"]).json()), expected);
    server.operator(&shop.registry, &[]).wait_for_workloads("failing", 5);
    server.forbid("scaledjobs");
    server.sandbox().imgcompat(&["check", "--cluster"]).says(&["ScaledJob *", "1 not judged"]);
}

#[test]
fn what_a_workflow_leaves_open_is_said() {
    let shop = Shop::new();
    let inline =
        json!({"name": "step", "container": {"image": shop.registry.name("linux:v1")}, "nodeSelector": {OS: "linux"}});
    let templates = json!([{"name": "a", "container": {"image": "{{inputs.parameters.image}}"}}, {"steps": [[{"inline": inline}]]}]);
    let objects = [
        custom("argoproj.io/v1alpha1", "Workflow", "open", json!({"templates": templates})),
        custom("argoproj.io/v1alpha1", "Workflow", "refers", json!({"workflowTemplateRef": {"name": "shared"}})),
    ];
    let output = shop.check(&objects, "--format json").succeeds().json();
    assert_eq!((output["results"].as_array().unwrap().len(), output["skipped"].as_array().unwrap().len()), (1, 2));
}
