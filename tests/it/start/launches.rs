//! What a pod, a service or a task really runs.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::binary::Sandbox;
use crate::support::executables::Elf;
use crate::support::images::Item::{File, WithMode};
use crate::support::images::{Image, LTSC2022, Layer};
use crate::support::kubernetes::{node, pod};
use crate::support::registry::Registry;

struct Rig {
    sandbox: Sandbox,
    linux: String,
    windows: String,
}

impl Rig {
    /// The Linux image has a command that is not there, and the USER `app`.
    fn new() -> Self {
        let (registry, program) = (Registry::start(), Elf::default().bytes());
        let own = Layer::of(&[("opt/tool", File(&program)), ("opt/private", WithMode(&program, 0o700))]);
        let linux = Image::build("linux/amd64", &[debian(), own], json!({"Cmd": ["/mounted/app"], "User": "app"}));
        let windows = Image::build(LTSC2022, &[nano_server()], json!({"Cmd": ["cmd"]}));
        Self {
            sandbox: Sandbox::new(),
            linux: registry.put("linux:v1", &linux),
            windows: registry.put("windows:v1", &windows),
        }
    }

    fn check(&self, name: &str, file: &Value, flags: &[&str]) -> Answer {
        let file = self.sandbox.write(name, file.to_string());
        Answer::of(
            &self.sandbox.imgcompat(&[&["check", "-f", &file, "--format=json"], flags].concat()).json()["results"][0],
        )
    }

    fn pod(&self, image: &str, container: Value, spec: Value, flags: &[&str]) -> Answer {
        let mut pod = pod("web", &[image], spec);
        pod["spec"]["containers"][0].as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
        self.check("pod.json", &pod, flags)
    }

    fn service(&self, image: &str, mut service: Value, flags: &[&str]) -> Answer {
        service["image"] = image.into();
        self.check("compose.yaml", &json!({"services": {"web": service}}), flags)
    }
}

const LINUX: &[&str] = &["--host=linux/amd64", "--deep"];

#[test]
fn a_pod_is_judged_with_its_own_command_user_variables_mounts_and_probes() {
    let rig = Rig::new();
    let run = |container: Value| rig.pod(&rig.linux, container, json!({}), LINUX);
    run(json!({})).is("error[command-not-found]", &["/mounted/app"]);
    run(json!({"volumeMounts": [{"mountPath": "/mounted"}]})).is_not_known("a mount covers /mounted");
    run(json!({"args": ["/opt/tool"], "volumeMounts": [{"mountPath": "/data"}]})).starts();
    run(json!({"command": ["./tool"], "workingDir": "/opt"})).starts();
    run(json!({"command": ["$(PROGRAM)"]})).is_not_known("variable");
    run(json!({"command": ["tool"]})).is("error[command-not-found]", &[]);
    run(json!({"command": ["tool"], "env": [{"name": "PATH", "value": "/opt"}]})).starts();
    run(json!({"command": ["tool"], "env": [{"name": "PATH", "valueFrom": {}}]})).is_not_known("PATH");
    run(json!({"command": ["tool"], "envFrom": [{}]})).is_not_known("variables");
    run(json!({"command": ["absent"], "envFrom": [{}]})).is("error[command-not-found]", &[]);
    run(json!({"command": ["/opt/private"]})).is("warning[permission-denied]", &[]);
    run(json!({"command": ["/opt/private"], "securityContext": {"capabilities": {"drop": ["ALL"]}}}))
        .is("error[permission-denied]", &[]);
    run(json!({"command": ["/opt/private"], "securityContext": {"runAsUser": 0}})).starts();

    let curl = json!({"exec": {"command": ["curl"]}});
    run(json!({"command": ["sh"], "livenessProbe": curl})).is("error[command-not-found]", &["in the livenessProbe"]);
    run(json!({"command": ["sh"], "lifecycle": {"preStop": curl}})).is("warning[command-not-found]", &["preStop"]);
    rig.pod(&rig.windows, json!({"command": ["powershell"]}), json!({}), &["--host=ltsc2022", "--deep"])
        .is("error[command-not-found]", &["powershell"]);
}

#[test]
fn pods_that_differ_only_in_their_command_get_answers_of_their_own() {
    let rig = Rig::new();
    let pods = ["sh", "absent"].map(|command| {
        let mut pod = pod(command, &[&rig.linux], json!({}));
        pod["spec"]["containers"][0]["command"] = json!([command]);
        pod
    });
    let file = rig.sandbox.write("pods.json", json!(pods).to_string());
    rig.sandbox.imgcompat(&[&["check", "-f", &file], LINUX].concat()).exits(1).says(&["1 passed, 1 failed"]);
}

#[test]
fn the_kubelets_rules_on_users_need_no_layer() {
    let rig = Rig::new();
    let on_linux = |context: Value| rig.pod(&rig.linux, json!({}), json!({"securityContext": context}), &LINUX[..1]);
    on_linux(json!({"runAsNonRoot": true})).is("error[run-as-non-root]", &["USER app", "runAsUser"]);
    on_linux(json!({"runAsNonRoot": true, "runAsUser": 0})).is("error[run-as-non-root]", &["as root"]);
    on_linux(json!({"runAsNonRoot": true, "runAsUser": 1000})).starts();

    let on_windows = |spec: Value, kubelet: &str| {
        let mut node = node("win", LTSC2022);
        node["status"]["nodeInfo"]["kubeletVersion"] = kubelet.into();
        rig.pod(&rig.windows, json!({}), spec, &["--nodes", &rig.sandbox.write("nodes.json", node.to_string())])
    };
    let administrator = json!({"runAsNonRoot": true, "windowsOptions": {"runAsUserName": "containeradministrator"}});
    on_windows(json!({"securityContext": administrator}), "v1.32.0").is("error[run-as-non-root]", &["ContainerUser"]);
    on_windows(json!({"securityContext": {"runAsNonRoot": true}}), "v1.32.0").starts();
    let as_user = json!({"securityContext": {"runAsUser": 0}});
    on_windows(as_user.clone(), "v1.30.8+k3s1").is("error[not-for-windows]", &["runAsUser", "chown"]);
    on_windows(as_user.clone(), "").is("warning[not-for-windows]", &[]);
    on_windows(as_user, "v1.30.9").starts();
    on_windows(json!({"securityContext": {"runAsUser": 0}, "automountServiceAccountToken": false}), "v1.28.0").starts();
    on_windows(json!({"securityContext": {"fsGroup": 1}, "os": {"name": "windows"}}), "v1.32.0")
        .is("error[not-for-windows]", &["fsGroup"]);
}

#[test]
fn a_service_or_a_task_is_judged_as_docker_would_start_it() {
    let rig = Rig::new();
    let run = |service: Value| rig.service(&rig.linux, service, LINUX);
    run(json!({"command": "tool --name 'a b'", "environment": ["PATH=/opt"]})).starts();
    run(json!({"entrypoint": ["absent"]})).is("error[command-not-found]", &[]);
    run(json!({"volumes": ["./bin:/mounted:ro"]})).is_not_known("mount");
    run(json!({"command": "sh", "user": "nobody"})).is("error[user-not-found]", &[]);
    run(json!({"command": "sh", "privileged": true, "healthcheck": {"test": ["CMD", "curl"]}}))
        .is("warning[command-not-found]", &["health check"]);
    rig.service(&rig.windows, json!({"privileged": true}), &["--host=ltsc2022"])
        .is("error[not-for-windows]", &["`privileged`"]);
    let built = json!({"services": {"web": {"build": {"dockerfile_inline": format!("FROM {}", rig.windows)}, "read_only": true}}});
    rig.check("compose.yaml", &built, &["--host=ltsc2022"]).is("error[not-for-windows]", &["remove that setting"]);
    rig.service(&rig.windows, json!({"privileged": false}), &["--host=ltsc2022"]).starts();

    let task = |command: &str| json!({"family": "web", "containerDefinitions": [{"name": "web", "image": rig.linux, "command": [command]}]});
    rig.check("task.json", &task("sh"), LINUX).starts();
    rig.check("task.json", &task("absent"), LINUX).is("error[command-not-found]", &[]);

    rig.sandbox.write("Dockerfile", format!("FROM {}\n", rig.linux));
    rig.sandbox.imgcompat(&[&["check", "-f", "Dockerfile", "--strict"], LINUX].concat()).succeeds();
}
