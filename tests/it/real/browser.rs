//! The operator's page in Chromium, which is driven by WebDriver.

use serde_json::{Value, json};

use crate::operator::rig::{OS, Rig};
use crate::pools::pool;
use crate::support::binary::Sandbox;
use crate::support::http::get;
use crate::support::images::*;
use crate::support::kubernetes::workload;
use crate::support::programs::{Daemon, free_address};
use crate::support::{assert_has, eventually};

struct Browser {
    session: String,
    _driver: Daemon,
}

fn post(url: String, body: &Value) -> Value {
    let answer = get(url).method("POST").body(body.to_string()).send().json()["value"].take();
    assert!(answer["error"].is_null(), "{answer}");
    answer
}

impl Browser {
    fn start(sandbox: &Sandbox) -> Self {
        let address = free_address();
        let port = format!("--port={}", address.rsplit(':').next().unwrap());
        let driver = Daemon::listening_at(sandbox.command("chromedriver", &[&port]), &address);
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &format!("--user-data-dir={}", sandbox.path("profile")),
        ];
        let wishes = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}});
        let id = post(format!("http://{address}/session"), &wishes)["sessionId"].take();
        Self { session: format!("http://{address}/session/{}", id.as_str().unwrap()), _driver: driver }
    }

    fn open(&self, url: &str) {
        post(format!("{}/url", self.session), &json!({"url": url}));
    }

    fn act(&self, path: &str, action: &str, body: &Value) {
        let found = post(format!("{}/element", self.session), &json!({"using": "xpath", "value": path}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        post(format!("{}/element/{id}/{action}", self.session), body);
    }

    fn click(&self, path: &str) {
        self.act(path, "click", &json!({}));
    }

    fn value_of(&self, expression: &str) -> Value {
        post(format!("{}/execute/sync", self.session), &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits for a table with these rows, which have the first line of each cell.
    #[track_caller]
    fn shows(&self, expected: &[&str]) {
        let rows = "[...document.querySelectorAll('tr')].map(row => [...row.cells].map(cell => cell.innerText.split('\\n')[0]).join('|'))";
        eventually(&format!("the rows are {expected:?}"), || self.value_of(rows) == json!(expected));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        get(&self.session).method("DELETE").try_start().ok();
    }
}

#[test]
#[ignore = "needs real programs"]
fn the_page_shows_namespaces_against_pools_and_its_filters_narrow_it_and_its_json() {
    let rig = Rig::with(
        &[pool("system", "linux/amd64"), pool("win19", LTSC2019), pool("win22", LTSC2022)],
        &["--mode", "warn"],
    );
    let mut api =
        workload("Deployment", "api", &[&rig.image("linux", &["linux/amd64"])], json!({"nodeSelector": {OS: "linux"}}));
    api["metadata"]["namespace"] = "back".into();
    let mut web =
        workload("Deployment", "web", &[&rig.image("old", &[LTSC2019])], json!({"nodeSelector": {OS: "windows"}}));
    web["metadata"]["labels"] = json!({"team": "<i>shop</i>"});
    [api, web].iter().for_each(|object| rig.server.put(object));
    ["failing", "passing"].into_iter().for_each(|state| rig.operator.wait_for_workloads(state, 1));

    let browser = Browser::start(&rig.operator.sandbox);
    browser.open(&format!("http://{}/", rig.operator.admin));
    let (head, web) = ("Workload|State|system|win19|win22", "Deployment shop/web team <i>shop</i>|failing|");
    let api = "Deployment back/api|passing|runs||";
    browser.shows(&[head, "shop", &format!("{web}|runs|fails"), "back", api]);
    assert_ne!(browser.value_of("getComputedStyle(document.querySelector('td.failing')).fontWeight"), "400");

    browser.click("//select[@name='namespace']/option[.='back']");
    browser.click("//button");
    browser.shows(&[head, "back", api]);
    browser.click("//select[@name='namespace']/option[.='All']");
    browser.click("//select[@name='pool']/option[.='win22']");
    browser.click("//button");
    browser.shows(&["Workload|State|win22", "shop", &format!("{web}fails")]);

    let markup = "\"><script>document.title='x'</script>";
    browser.act("//input", "value", &json!({"text": format!("{markup}\n")}));
    browser.shows(&[]);
    assert_eq!(
        browser.value_of("[document.querySelector('input').value, document.scripts.length]"),
        json!([markup, 0])
    );
    browser.act("//input", "clear", &json!({}));
    browser.click("//button");
    browser.shows(&["Workload|State|win22", "shop", &format!("{web}fails")]);
    browser.click("//a[.='JSON']");
    eventually("the JSON is shown", || browser.value_of("document.contentType") == "application/json");
    assert_has(
        browser.value_of("document.body.innerText").as_str().unwrap(),
        &["\"pools\":[\"win22\"]", "image-older-than-host"],
    );
}
