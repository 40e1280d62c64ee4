//! `--cluster` against a scripted API server: rights, proxies and logins. `real::cluster` has the real one.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::logins::credentials::docker_config;
use crate::support::RUNTIME;
use crate::support::images::*;
use crate::support::kubernetes::{ApiServer, NAMESPACE, node, pod};
use crate::support::registry::Registry;

/// Has one ltsc2022 node, and `objects`.
fn api_server(objects: &[Value]) -> ApiServer {
    ApiServer::with(&[objects, &[node("win22", LTSC2022)]].concat())
}

#[test]
fn controllers_that_may_not_be_listed_are_reported_and_the_rest_is_judged() {
    let registry = Registry::with(&Image::of(LTSC2022));
    let server = api_server(&[pod("web", &[&registry.name("app:v1")], json!({}))]);
    server.forbid("cronjobs");
    let sandbox = server.sandbox();
    sandbox.imgcompat(&["check", "--cluster"]).succeeds().says(&[
        "CronJob *",
        "forbidden",
        "1 passed, 0 failed, 1 not judged",
    ]);
    sandbox.imgcompat(&["check", "--cluster", "--strict"]).exits(1);
}

#[test]
fn a_file_gets_the_pull_secrets_of_its_service_account_in_the_contexts_namespace() {
    let registry = Registry::with(&Image::of(LTSC2022));
    registry.make_private("app", "team", "password");
    let account = json!({"kind": "ServiceAccount", "metadata": {"namespace": NAMESPACE, "name": "web"}, "imagePullSecrets": [{"name": "login"}]});
    let secret = json!({"kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": "login"}, "data": {".dockerconfigjson": STANDARD.encode(docker_config(&registry, "team", "password").to_string())}});
    let server = api_server(&[account, secret]);
    let sandbox = server.sandbox();
    let check = |account: &str| {
        let pod = pod("web", &[&registry.name("app:v1")], json!({"serviceAccountName": account}));
        sandbox.imgcompat(&["check", "-f", &sandbox.write("pod.json", pod.to_string()), "--cluster"])
    };
    check("web").succeeds();
    check("other").exits(2).says(&["no access"]);
}

/// A SOCKS5 proxy that takes every connection to `target`, whichever IPv4 address it asks for. Returns its address.
fn socks_proxy(target: String) -> String {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let relay = async move |mut client: TcpStream| {
        let mut greeting = [0; 2];
        client.read_exact(&mut greeting).await?;
        client.read_exact(&mut vec![0; greeting[1].into()]).await?;
        client.write_all(&[5, 0]).await?;
        client.read_exact(&mut [0; 10]).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(&target).await?).await
    };
    RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let relay = relay.clone();
            tokio::spawn(async move { relay(client).await });
        }
    });
    address
}

#[test]
fn a_kubeconfig_may_name_a_socks_proxy() {
    let server = api_server(&[]);
    let proxy = format!("socks5://{}", socks_proxy(server.url.replace("http://", "")));
    let mut sandbox =
        ApiServer::sandbox_for(json!({"server": crate::support::binary::NOWHERE, "proxy-url": proxy}), json!({}));
    sandbox.set("NO_PROXY", "");
    sandbox.imgcompat(&["check", &sandbox.layout("v1", &Image::of(LTSC2022)), "--cluster"]).succeeds().says(&["win22"]);
}

#[test]
fn a_kubeconfig_may_log_in_by_oidc() {
    let token = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(json!({"exp": 30_000_000_000u64}).to_string()));
    let server = api_server(&[]);
    let user = json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}});
    let sandbox = ApiServer::sandbox_for(json!({"server": server.url}), user);
    sandbox.imgcompat(&["check", &sandbox.layout("v1", &Image::of(LTSC2022)), "--cluster"]).succeeds();
    assert_eq!(server.last_login(), format!("Bearer {token}"));
}

#[test]
fn a_namespace_with_nothing_in_it_is_no_silent_pass() {
    let sandbox = api_server(&[]).sandbox();
    let check = |flags: &[&str]| sandbox.imgcompat(&[&["check", "--cluster", "--namespace", "shpo"], flags].concat());
    check(&[]).succeeds().says(&["Namespace shpo", "holds no workload"]);
    check(&["--strict"]).exits(1);
}
