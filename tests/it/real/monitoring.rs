//! The alert rules and the dashboard, against promtool and a real Prometheus, and what is told of certificates.

use serde_json::{Value, json};

use super::chart::Objects;
use crate::support::binary::{NOWHERE, Sandbox};
use crate::support::http::get;
use crate::support::images::{Image, LTSC2019};
use crate::support::kubernetes::{node, node_list};
use crate::support::programs::{Daemon, certificate, free_address};
use crate::support::registry::Registry;
use crate::support::{assert_has, eventually};

fn rendered() -> Objects {
    let on = json!({"enabled": true, "labels": {"release": "metrics"}});
    Objects::of(&json!({"monitoring": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on}}), &[])
}

#[test]
#[ignore = "needs real programs"]
fn the_service_monitor_selects_the_admin_port_alone() {
    let objects = rendered();
    let monitor = objects.get("ServiceMonitor", "imgcompat");
    let admin = objects.get("Service", "imgcompat-admin");
    assert_eq!(monitor["metadata"]["labels"]["release"], "metrics");
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], admin["metadata"]["labels"]);
    assert_ne!(admin["metadata"]["labels"], objects.get("Service", "imgcompat")["metadata"]["labels"]);
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], admin["spec"]["ports"][0]["name"]);
}

#[test]
#[ignore = "needs real programs"]
fn an_expired_certificate_makes_the_mirror_unready_until_it_is_renewed() {
    let sandbox = Sandbox::new();
    certificate(&sandbox, "ca", None);
    certificate(&sandbox, "server", Some("ca"));
    let expire = "x509 -in server.crt -key server.key -days 0 -out served.crt";
    sandbox.run("openssl", &expire.split(' ').collect::<Vec<_>>()).succeeds();
    sandbox.write("imgcompat.toml", "serve.tls = { cert = 'served.crt', key = 'server.key' }");
    let mirror = sandbox.serve(&["--upstream", NOWHERE]);
    let expiry = || mirror.metric("tls_certificate_expiry_timestamp_seconds");
    let first_expiry = expiry();
    eventually("it is not ready", || mirror.metric("ready") == 0);
    assert_has(&mirror.admin_page("/"), &["Not ready: its certificate has expired"]);

    // A load balancer's health check connects and leaves. That is no failed handshake.
    drop(std::net::TcpStream::connect(&mirror.address).unwrap());
    sandbox.write("served.crt", sandbox.read("server.crt"));
    eventually("it is ready", || mirror.metric("ready") == 1);
    assert!(expiry() > first_expiry + 86_400);
    assert_has(&mirror.admin_page("/"), &["needs attention", "The certificate expires on"]);
    assert_eq!(mirror.metric(r#"tls_handshake_failures_total{reason="other"}"#), 0);
}

/// Each row is a series, its values when all is well, its values in trouble, and the alert that it then raises.
const SERIES: [(&str, &str, &str, &str); 13] = [
    ("imgcompat_ready{}", "1x50", "0x50", "MirrorDown ReplicaNotReady"),
    ("up{}", "1x50", "0x50", "ReplicaNotReady"),
    (
        r#"kube_daemonset_status_number_unavailable{daemonset="imgcompat-windows-nodes",}"#,
        "0x50",
        "2x50",
        "AgentsNotReady",
    ),
    ("imgcompat_node_agents{}", "3x50", "0x50", ""),
    ("imgcompat_nodes_seen{}", "1x50", "0x50", "NoNodePulls"),
    (r#"imgcompat_tls_handshake_failures_total{reason="untrusted",}"#, "4x50", "0+9x50", "HandshakesFailing"),
    ("imgcompat_tls_certificate_expiry_timestamp_seconds{}", "0x50", "900000x50", "CertificateExpiring"),
    ("imgcompat_node_watch_up{}", "1x50", "0x50", "NodeWatchFailing"),
    ("imgcompat_node_watch_failures_total{}", "1x50", "0+1x50", ""),
    (r#"imgcompat_upstream_failures_total{upstream="quay.io",}"#, "2x50", "0+1x50", "UpstreamFailing"),
    (r#"imgcompat_requests_total{kind="blob",status="200",}"#, "0+100x50", "0x50", "PullsFailing"),
    (r#"imgcompat_requests_total{kind="blob",status="503",}"#, "0+1x50", "0+50x50", "PullsFailing"),
    (r#"imgcompat_decisions_total{decision="refused",}"#, "5x50", "0+1x50", "ImagesRefused"),
];

/// A promtool test in which only the series at `troubled` is in trouble, for 25 hours.
fn promtool_case(troubled: Option<usize>) -> Value {
    let mut series = Vec::new();
    for (index, (name, well, trouble, _)) in SERIES.iter().enumerate() {
        let values = if troubled == Some(index) { trouble } else { well };
        let name = name.replace('}', r#"job="imgcompat-admin"}"#);
        series.push(json!({"series": name, "values": values.replace("x50", "x750")}));
    }
    let firing = troubled.map_or("", |index| SERIES[index].3).split_whitespace();
    let expected: Vec<_> =
        firing.map(|name| json!({"labels": format!(r#"{{alertname="Imgcompat{name}"}}"#), "value": 1})).collect();
    let query = r#"group by (alertname) (ALERTS{alertstate="firing"})"#;
    json!({"interval": "2m", "input_series": series, "promql_expr_test": [{"expr": query, "eval_time": "25h", "exp_samples": expected}]})
}

#[test]
#[ignore = "needs real programs"]
fn each_alert_fires_for_its_own_trouble_and_for_no_other() {
    let sandbox = Sandbox::new();
    let objects = rendered();
    let rules = &objects.get("PrometheusRule", "imgcompat")["spec"];
    sandbox.write("rules.json", rules.to_string());
    sandbox.run("promtool", &["check", "rules", "--lint-fatal", "rules.json"]).succeeds();

    let cases: Vec<_> = (0..SERIES.len()).map(Some).chain([None]).map(promtool_case).collect();
    sandbox.write(
        "test.json",
        json!({"rule_files": ["rules.json"], "evaluation_interval": "5m", "tests": cases}).to_string(),
    );
    sandbox.run("promtool", &["test", "rules", "test.json"]).succeeds();

    let metrics = sandbox.serve(&["--upstream", NOWHERE]).admin_page("/metrics");
    for (series, ..) in SERIES.iter().filter(|(series, ..)| series.starts_with("imgcompat_")) {
        assert_has(&metrics, &[&format!("\n{}", series.split('{').next().unwrap())]);
    }
    let manual = include_str!("../../../docs/monitoring.md");
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        assert!(SERIES.iter().any(|row| row.3.contains(&name["Imgcompat".len()..])), "{name} is not tested");
        assert_has(manual, &[name]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn every_query_of_the_dashboard_gives_a_number() {
    let (sandbox, image) = (Sandbox::new(), Image::of(LTSC2019));
    certificate(&sandbox, "ca", None);
    certificate(&sandbox, "server", Some("ca"));
    sandbox.write("imgcompat.toml", "serve.tls = { cert = 'server.crt', key = 'server.key' }");
    sandbox.write("nodes.json", node_list(&[node("win19", LTSC2019)]));
    let registry = Registry::with(&image);
    let mirror = sandbox.mirror(&registry, &["--nodes", "nodes.json"]);
    let pull = || {
        for path in ["manifests/v1".to_owned(), format!("blobs/{}", image.blobs[1].digest())] {
            let url = format!("https://{}/v2/app/{path}", mirror.address);
            sandbox
                .run("curl", &["--fail", "--cacert", "ca.crt", "-H", "X-Imgcompat-Node: win19", "-o", "pulled", &url])
                .succeeds();
        }
    };

    let scrape =
        json!({"job_name": "mirror", "scrape_interval": "1s", "static_configs": [{"targets": [mirror.admin]}]});
    sandbox.write("prometheus.json", json!({"scrape_configs": [scrape]}).to_string());
    let address = free_address();
    let flags =
        ["--config.file=prometheus.json", "--storage.tsdb.path=tsdb", &format!("--web.listen-address={address}")];
    let _prometheus = Daemon::listening_at(sandbox.command("prometheus", &flags), &address);
    eventually("Prometheus is ready", || get(format!("http://{address}/-/ready")).status() == 200);
    let values_of = |query: &str| -> Vec<f64> {
        let query = query.replace("$job", "mirror").replace("$__rate_interval", "5m").replace("$__range", "6h");
        let url = url::Url::parse_with_params(&format!("http://{address}/api/v1/query"), [("query", &query)]).unwrap();
        let answer: Value = serde_json::from_str(&get(url.to_string()).send().text()).unwrap();
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        let samples = answer["data"]["result"].as_array().unwrap().iter();
        samples.map(|sample| sample["value"][1].as_str().unwrap().parse().unwrap()).collect()
    };
    eventually("the mirror is scraped", || values_of("imgcompat_ready") == [1.0]);
    pull();
    pull();
    eventually("the pulls are scraped", || values_of("imgcompat_saved_bytes_total > 0").len() == 1);

    let objects = rendered();
    let dashboard = objects.get("ConfigMap", "imgcompat-dashboard")["data"]["imgcompat-mirror.json"].as_str().unwrap();
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let mut by_title = std::collections::HashMap::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let values = values_of(target["expr"].as_str().unwrap());
            assert!(!values.is_empty() && values.iter().all(|value| value.is_finite()), "{target}: {values:?}");
            by_title.insert(panel["title"].as_str().unwrap(), values[0]);
        }
    }
    assert_eq!([by_title["Ready replicas"], by_title["Nodes known"], by_title["Nodes that pulled"]], [1.0; 3]);
    assert!(by_title["Bytes saved"] > 0.0);
    // The certificate was made for two days.
    assert!((86_400.0..=2.0 * 86_400.0).contains(&by_title["Certificate expires in"]));
}

#[test]
#[ignore = "needs real programs"]
fn each_of_the_operators_alerts_fires_on_its_own_trouble() {
    let values = json!({"operator": {"enabled": true}, "monitoring": {"prometheusRule": {"enabled": true}}});
    let sandbox = Sandbox::new();
    sandbox
        .write("rules.json", Objects::of(&values, &[]).get("PrometheusRule", "imgcompat-operator")["spec"].to_string());
    let series = [
        (
            r#"workload_failing{namespace="shop",kind="Job",name="a",code="os-mismatch"}"#,
            "0x90",
            "1x90",
            "WorkloadFailing",
        ),
        // The webhook makes up for this one.
        (
            r#"workload_failing{namespace="shop",kind="Job",name="b",code="os-mismatch"}"#,
            "1x90",
            "0x90",
            "WorkloadFailing",
        ),
        (r#"workload_placed{namespace="shop",kind="Job",name="b"}"#, "1x90", "1x90", "WorkloadFailing"),
        (r#"unreadable_workloads{cause="no-access"}"#, "0x90", "6x90", "ImagesUnreadable"),
        ("ready", "1x90", "0x90", "OperatorDown"),
        ("unseen_pods_total", "3x90", "0+1x90", "PodsUnseen"),
        ("certificate_expiry_timestamp_seconds", "9000000x90", "900000x90", "OperatorCertificateExpiring"),
        ("failing_watches", "0x90", "1x90", "OperatorWatchFailing"),
    ];
    let case = |(.., alert): (&str, &str, &str, &str)| {
        let inputs = series.map(|(name, well, trouble, own)| {
            json!({"series": format!("imgcompat_operator_{name}"), "values": if own == alert { trouble } else { well }})
        });
        let firing = json!([{"labels": format!(r#"{{alertname="Imgcompat{alert}"}}"#), "value": 1}]);
        let query = json!({"expr": r#"count by (alertname) (ALERTS{alertstate="firing"})"#, "eval_time": "80m", "exp_samples": firing});
        json!({"interval": "1m", "input_series": inputs, "promql_expr_test": [query]})
    };
    sandbox.write("cases.json", json!({"rule_files": ["rules.json"], "tests": series.map(case)}).to_string());
    sandbox.run("promtool", &["test", "rules", "cases.json"]).succeeds();
}
