//! What the chart renders, with no cluster.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::binary::{Run, Sandbox};
use crate::support::programs::certificate;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/imgcompat");

fn template(sandbox: &Sandbox, values: &Value, flags: &[&str]) -> Run {
    let file = sandbox.write("values.json", values.to_string());
    sandbox.run("helm", &[&["template", "imgcompat", CHART, "--values", &file], flags].concat())
}

/// The rendered objects.
pub struct Objects(Vec<Value>);

impl Objects {
    pub fn of(values: &Value, flags: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let yaml = template(&sandbox, values, flags).succeeds().stdout;
        // This is kubectl's one way to turn YAML into JSON with no server.
        let convert = ["annotate", "--local", "--filename", "-", "--output", "json", "absent-"];
        let json = sandbox.feed("kubectl", &convert, yaml.as_bytes()).succeeds().stdout;
        Self(serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect())
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> &Value {
        self.find(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    fn pod(&self, kind: &str, name: &str) -> &Value {
        &self.get(kind, name)["spec"]["template"]["spec"]
    }

    fn config(&self) -> &str {
        self.get("ConfigMap", "imgcompat")["data"]["imgcompat.toml"].as_str().unwrap()
    }
}

fn with_agents(mirror_url: &str) -> Value {
    json!({"nodeConfig": {"mirrorUrl": mirror_url, "linux": {"enabled": true}, "windows": {"enabled": true}}})
}

fn some_ca() -> String {
    let sandbox = Sandbox::new();
    certificate(&sandbox, "ca", None);
    sandbox.read("ca.crt")
}

/// Fails unless `whole` has everything that `part` has.
#[track_caller]
fn assert_within(part: &Value, whole: &Value, path: &str) {
    match (part, whole) {
        (Value::Object(part), _) => {
            for (key, value) in part {
                assert_within(value, &whole[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(part), Value::Array(whole)) if part.len() <= whole.len() => {
            for (part, whole) in part.iter().zip(whole) {
                assert_within(part, whole, path);
            }
        }
        _ => assert_eq!(part, whole, "{path}"),
    }
}

#[test]
#[ignore = "needs real programs"]
fn each_value_reaches_its_object() {
    let ca = some_ca();
    let values = json!({
        "image": {"repository": "registry.test/mirror", "tag": 7, "pullPolicy": "Always"},
        "imagePullSecrets": [{"name": "pull"}],
        "replicas": 3,
        "resources": {"requests": {"cpu": 1}},
        "nodeSelector": {"pool": "infra"},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "upstreams": [{"url": "https://a.test:8443", "name": "inner", "ownIdentity": ["team/*"]}, {"url": "*.azurecr.io"}],
        "ownIdentitySecret": "login",
        "allowedClients": ["192.0.2.0/24"],
        "steer": "when-needed",
        "enforce": true,
        "foreignLayerHosts": ["layers.test"],
        "bucket": "s3://layers/mirror",
        "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
        "extraConfig": "tag-ttl = '1m'\ndrain-timeout = '20s'\n[registries.'a.test:8443']\nplain-http = false",
        "cache": {"size": "9GiB", "persistence": {"enabled": true, "size": "10Gi", "storageClass": "fast"}},
        "tls": {"secretName": "certificate"},
        "service": {"type": "LoadBalancer", "port": 443, "loadBalancerIP": "192.0.2.10", "clusterIP": "192.0.2.11", "annotations": {"a": "b"}},
        "workloadIdentity": {"azureClientId": "id", "awsRoleArn": "arn"},
        "rbac": {"audit": false, "readPullSecrets": true},
        "nodeConfig": {
            "mirrorUrl": "https://192.0.2.10", "caCertificate": ca, "force": true,
            "linux": {"enabled": true, "configPath": "/etc/other"},
            "windows": {"enabled": true, "configPath": r"D:\other", "image": "registry.test/host-process:1"},
        },
    });
    let new = Objects::of(&values, &[]);
    let own = json!({"url": "https://a.test:8443", "name": "inner", "own-identity": ["team/*"]});
    let serve = json!({
        "cache-size": "9GiB", "steer": "when-needed", "enforce": true, "foreign-layer-hosts": ["layers.test"],
        "clients": {"allow": ["192.0.2.0/24"]}, "bucket": "s3://layers/mirror", "tag-ttl": "1m", "drain-timeout": "20s",
        "upstreams": [own, {"url": "*.azurecr.io"}],
    });
    let config = json!({"serve": serve, "registries": {"a.test:8443": {"plain-http": false}}});
    assert_within(&config, &toml::from_str(new.config()).unwrap(), "imgcompat.toml");

    let container = json!({
        "image": "registry.test/mirror:7", "imagePullPolicy": "Always", "env": values["env"], "resources": values["resources"],
    });
    let pod = json!({
        "imagePullSecrets": values["imagePullSecrets"], "nodeSelector": values["nodeSelector"],
        "tolerations": values["tolerations"], "containers": [container],
    });
    let claim = json!({"spec": {"resources": {"requests": {"storage": "10Gi"}}, "storageClassName": "fast"}});
    let set = json!({"replicas": 3, "template": {"spec": pod}, "volumeClaimTemplates": [claim]});
    assert_within(&set, &new.get("StatefulSet", "imgcompat")["spec"], "StatefulSet");
    let volumes = new.pod("StatefulSet", "imgcompat")["volumes"].to_string();
    assert_has(&volumes, &[r#""secretName":"certificate""#, r#""secretName":"login""#]);

    let service = json!({"type": "LoadBalancer", "loadBalancerIP": "192.0.2.10", "clusterIP": "192.0.2.11", "ports": [{"port": 443}]});
    let service = json!({"metadata": {"annotations": {"a": "b"}}, "spec": service});
    assert_within(&service, new.get("Service", "imgcompat"), "Service");
    let identity = json!({"azure.workload.identity/client-id": "id", "eks.amazonaws.com/role-arn": "arn"});
    assert_within(&identity, &new.get("ServiceAccount", "imgcompat")["metadata"]["annotations"], "ServiceAccount");
    let rules = new.get("ClusterRole", "default-imgcompat")["rules"].to_string();
    assert!(rules.contains("secrets") && !rules.contains("pods"), "{rules}");

    let linux = new.pod("DaemonSet", "imgcompat-linux-nodes").to_string();
    let windows = new.pod("DaemonSet", "imgcompat-windows-nodes").to_string();
    assert_has(&linux, &["registry.test/mirror:7", "/etc/other", "--force", "--copy-ca"]);
    assert_has(&windows, &["registry.test/host-process:1", r"D:\\other", "--force", "--copy-ca", "imgcompat.exe"]);
    for agent in [linux, windows] {
        assert_has(
            &agent,
            &["https://192.0.2.10", "inner,*.azurecr.io", "imgcompat-given-ca", r#""operator":"Exists""#],
        );
    }
    assert_eq!(new.get("ConfigMap", "imgcompat-given-ca")["data"]["ca.crt"], ca);
}

#[test]
#[ignore = "needs real programs"]
fn as_it_comes_it_has_tls_no_public_address_and_the_same_rendering_each_time() {
    let objects = Objects::of(&json!({}), &[]);
    assert_eq!(objects.0, Objects::of(&json!({}), &[]).0);
    assert!(objects.0.iter().all(|object| object["kind"] != "Secret" || object["data"].is_null()));
    assert_has(objects.config(), &["tls.cert"]);
    assert_has(&objects.pod("DaemonSet", "imgcompat-linux-nodes").to_string(), &["--copy-ca", "--mirror-file"]);
    assert_eq!(objects.get("Service", "imgcompat")["spec"]["type"], "ClusterIP");

    let objects = Objects::of(&json!({"nodeConfig": {"windows": {"enabled": true}}}), &[]);
    let internal = json!({
        "networking.gke.io/load-balancer-type": "Internal",
        "service.beta.kubernetes.io/aws-load-balancer-scheme": "internal",
        "service.beta.kubernetes.io/azure-load-balancer-internal": "true",
    });
    let service = json!({"metadata": {"annotations": internal}, "spec": {"type": "LoadBalancer"}});
    assert_within(&service, objects.get("Service", "imgcompat"), "Service");
    let image = |kind: &str, name: &str| &objects.pod(kind, name)["containers"][0]["image"];
    assert_eq!(image("DaemonSet", "imgcompat-windows-nodes"), image("StatefulSet", "imgcompat"));
}

#[test]
#[ignore = "needs real programs"]
fn the_cache_is_never_larger_than_its_claim() {
    for (claim, size) in [("100Gi", "90GiB"), ("1Ti", "90GiB"), ("10Gi", "9216MiB"), ("1G", "858MiB")] {
        let objects = Objects::of(&json!({"cache": {"persistence": {"size": claim}}}), &[]);
        assert_has(objects.config(), &[&format!("cache-size = \"{size}\"")]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn with_cert_manager_each_issuer_leads_to_the_next() {
    let mut values = with_agents("http://mirror.test:5000");
    values["existingSecret"] = "key".into();
    values["tls"] = json!({"certManager": {"enabled": true}, "hosts": ["fd00::1"]});
    let objects = Objects::of(&values, &[]);
    assert_eq!(objects.0, Objects::of(&values, &[]).0);

    let own = &objects.get("Certificate", "imgcompat")["spec"];
    assert_eq!((&own["dnsNames"][0], &own["ipAddresses"]), (&json!("mirror.test"), &json!(["fd00::1"])));
    let secret = format!(r#""secretName":{}"#, own["secretName"]);
    assert_has(&objects.pod("StatefulSet", "imgcompat").to_string(), &[&secret, r#""secretName":"key""#]);
    for agent in ["imgcompat-linux-nodes", "imgcompat-windows-nodes"] {
        assert_has(&objects.pod("DaemonSet", agent).to_string(), &[&secret, "https://mirror.test:5000"]);
    }
    let issuer_of =
        |certificate: &Value| &objects.get("Issuer", certificate["issuerRef"]["name"].as_str().unwrap())["spec"];
    let ca = &objects.get("Certificate", "imgcompat-ca")["spec"];
    assert_eq!(issuer_of(own)["ca"]["secretName"], ca["secretName"]);
    assert_eq!(issuer_of(ca), &json!({"selfSigned": {}}));

    values["tls"]["certManager"]["issuerRef"] = json!({"kind": "ClusterIssuer", "name": "company"});
    let objects = Objects::of(&values, &[]);
    assert!(objects.0.iter().all(|object| object["kind"] != "Issuer"));
    assert_has(&objects.pod("DaemonSet", "imgcompat-linux-nodes").to_string(), &["SSL_CERT_DIR", "/etc/ssl/certs"]);
}

#[test]
#[ignore = "needs real programs"]
fn a_wrong_value_is_refused_by_name() {
    let sandbox = Sandbox::new();
    for (values, said) in [
        (json!({"tls": {"secretname": "x"}}), "secretname"),
        (json!({"replica": 2}), "replica"),
        (json!({"steer": "sometimes"}), "steer"),
        (json!({"tagTtl": "soon"}), "tagTtl"),
        (json!({"upstreams": [{"name": "no-url"}]}), "url"),
        (json!({"upstreams": [{"url": "a.test", "ownIdentity": "team/*"}]}), "ownIdentity"),
        (json!({"upstreams": [{"url": "*.a.test", "caCertificate": some_ca()}]}), "extraCaCertificates"),
        (json!({"nodeConfig": {"caCertificate": "ca.crt"}}), "caCertificate"),
        (json!({"tls": {"secretName": "x"}, "nodeConfig": {"windows": {"enabled": true}}}), "nodeConfig.mirrorUrl"),
        (
            json!({"nodeConfig": {"windows": {"enabled": true, "image": "a.test/windows-host-process-containers-base-image"}}}),
            "imgcompat.exe",
        ),
        (json!({"cache": {"persistence": {"size": "large"}}}), "cache.persistence.size"),
        (json!({"tls": {"secretName": "x", "certManager": {"enabled": true}}}), "only one of"),
    ] {
        template(&sandbox, &values, &[]).fails().says(&[said]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn the_status_page_is_closed_to_other_namespaces_and_a_drain_is_never_blocked() {
    let objects = Objects::of(&json!({"networkPolicy": {"adminNamespaces": ["observability"]}}), &[]);
    let selector = &objects.get("StatefulSet", "imgcompat")["spec"]["selector"];
    let namespaces = json!([{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["observability"]}]);
    let admin_peers = json!([{"podSelector": {}}, {"namespaceSelector": {"matchExpressions": namespaces}}]);
    let policy = &objects.get("NetworkPolicy", "imgcompat")["spec"];
    assert_eq!(&policy["podSelector"], selector);
    assert_eq!(
        policy["ingress"],
        json!([{"ports": [{"port": 5000}]}, {"ports": [{"port": 9090}], "from": admin_peers}])
    );
    assert_eq!(
        objects.get("PodDisruptionBudget", "imgcompat")["spec"],
        json!({"maxUnavailable": 1, "selector": selector})
    );
}

#[test]
#[ignore = "needs real programs"]
fn extras_reach_the_mirrors_pod_and_the_mirror_can_be_left_out() {
    let values = json!({
        "podAnnotations": {"note": "pod"},
        "podLabels": {"team": "platform", "app.kubernetes.io/component": "other"},
        "serviceAccountAnnotations": {"note": "account"},
        "affinity": {"podAntiAffinity": {}},
        "topologySpreadConstraints": [{"maxSkew": 2}],
        "extraVolumes": [{"name": "tokens", "secret": {"secretName": "tokens"}}],
        "extraVolumeMounts": [{"name": "tokens", "mountPath": "/tokens"}],
        "extraCaCertificates": some_ca(),
        "cache": {"persistence": {"enabled": false}},
    });
    let objects = Objects::of(&values, &[]);
    let pod = &objects.get("StatefulSet", "imgcompat")["spec"]["template"];
    let labels = json!({"team": "platform", "app.kubernetes.io/component": "mirror"});
    assert_within(&json!({"annotations": {"note": "pod"}, "labels": labels}), &pod["metadata"], "metadata");
    assert_eq!(pod["spec"]["topologySpreadConstraints"], values["topologySpreadConstraints"]);
    assert_has(
        &pod.to_string(),
        &["podAntiAffinity", "/tokens", r#""secretName":"tokens""#, "emptyDir", "SSL_CERT_DIR"],
    );
    assert_eq!(objects.get("ServiceAccount", "imgcompat")["metadata"]["annotations"]["note"], "account");

    let mut values = with_agents("https://elsewhere.test");
    values["mirror"] = json!({"enabled": false});
    let mut kinds: Vec<_> = Objects::of(&values, &[]).0.iter().map(|object| object["kind"].to_string()).collect();
    kinds.sort();
    assert_eq!(kinds.concat(), r#""DaemonSet""DaemonSet""Pod""#);
}

#[test]
#[ignore = "needs real programs"]
fn the_values_for_each_cloud_avoid_its_traps() {
    let for_cloud = |name: &str, values: &Value| {
        let file = format!("{CHART}/values-{name}.yaml");
        Sandbox::new().run("helm", &["lint", "--strict", CHART, "--values", &file]).succeeds();
        let objects = Objects::of(values, &["--values", &file]);
        assert!(objects.get("Service", "imgcompat")["spec"].get("loadBalancerIP").is_none());
        assert!(
            objects.get("StatefulSet", "imgcompat")["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"]
                .is_string()
        );
        objects
    };
    let annotation = |objects: &Objects, name: &str| {
        let annotations = &objects.get("Service", "imgcompat")["metadata"]["annotations"];
        annotations[format!("service.beta.kubernetes.io/{name}")].as_str().unwrap().to_owned()
    };

    let aks = for_cloud("aks", &json!({}));
    let address = annotation(&aks, "azure-load-balancer-ipv4");
    assert_has(&aks.pod("DaemonSet", "imgcompat-windows-nodes").to_string(), &[&format!("https://{address}:5000")]);
    assert_has(&aks.pod("StatefulSet", "imgcompat").to_string(), &[&format!("--tls-host={address}")]);

    let eks = for_cloud("eks", &with_agents("https://name.elb.test:5000"));
    assert_eq!(annotation(&eks, "aws-load-balancer-type"), "external");
    assert_eq!(annotation(&eks, "aws-load-balancer-target-group-attributes"), "preserve_client_ip.enabled=false");
    assert_has(&eks.pod("StatefulSet", "imgcompat").to_string(), &["--tls-host=name.elb.test"]);
}

#[test]
#[ignore = "needs real programs"]
fn the_operator_fails_open_comes_before_eks_and_has_few_rights() {
    let mut values = json!({"mirror": {"enabled": false}, "operator": {"enabled": true}});
    let objects = Objects::of(&values, &["--namespace", "zoo"]);
    assert_eq!(objects.0, Objects::of(&values, &["--namespace", "zoo"]).0);
    assert!(objects.0.iter().all(|object| object["kind"] != "StatefulSet"));
    assert_eq!(objects.get("Deployment", "imgcompat-operator")["spec"]["replicas"], 2);

    let name = "imgcompat-operator.zoo.imgcompat";
    let configuration = objects.get("MutatingWebhookConfiguration", name);
    assert!(configuration["metadata"]["name"].as_str() < Some("vpc-resource-mutating-webhook"));
    let webhook = &configuration["webhooks"][0];
    assert_within(&json!({"failurePolicy": "Ignore", "reinvocationPolicy": "IfNeeded"}), webhook, name);
    assert!(webhook["clientConfig"]["caBundle"].is_null());
    assert_has(&webhook["namespaceSelector"].to_string(), &[r#"["kube-system","zoo"]"#]);
    let rights = |objects: &Objects| objects.get("ClusterRole", name)["rules"].to_string();
    assert!(!rights(&objects).contains("secrets") && !rights(&objects).contains("delete"));

    values["operator"]["certManager"] = json!({"enabled": true});
    let objects = Objects::of(&values, &["--namespace", "zoo"]);
    assert!(!rights(&objects).contains("secrets") && objects.find("Role", "imgcompat-operator").is_none());
    let annotations = &objects.get("MutatingWebhookConfiguration", name)["metadata"]["annotations"];
    assert_eq!(annotations["cert-manager.io/inject-ca-from"], "zoo/imgcompat-operator");
    let certificate = &objects.get("Certificate", "imgcompat-operator")["spec"];
    assert_eq!(certificate["dnsNames"], json!(["imgcompat-operator.zoo.svc"]));
    let secret = format!(r#""secretName":{}"#, certificate["secretName"]);
    assert_has(&objects.pod("Deployment", "imgcompat-operator").to_string(), &[&secret, "--tls-cert"]);
}

#[test]
#[ignore = "needs real programs"]
fn pages_are_for_port_forward_unless_opened_and_the_operators_values_reach_it() {
    let rendered = |values: Value| {
        let objects = Objects::of(&values, &[]);
        format!("{}{}", objects.config(), objects.pod("Deployment", "imgcompat-operator"))
    };
    let plain = rendered(json!({"operator": {"enabled": true}}));
    assert_has(&plain, &["local-page = true", "--local-page"]);
    let operator = json!({"enabled": true, "pools": ["ltsc2022", "linux/arm64"], "tolerateWindowsTaints": false});
    let changed = rendered(json!({"operator": operator, "openPages": true}));
    assert_has(&changed, &["local-page = false", "--pool=ltsc2022", "--pool=linux/arm64", "--no-tolerations"]);
    assert!(!changed.contains("--local-page") && !plain.contains("--no-tolerations"));
}
