//! `warm --on-nodes`: has the kubelets pull, through pods that are made with the user's own rights.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use http::Method;
use imgcompat_common::text::{excerpt, printable};
use imgcompat_scanner::cluster::{Cluster, Resource};
use imgcompat_scanner::kube::{PullPod, PullState};
use imgcompat_scanner::{Error, ErrorKind};
use serde_json::{Value, json};

use super::lease::Leases;
use super::variants::{Wanted, judge_all};
use crate::output::{self, BAD, GOOD, Status, counted};
use crate::signals::stop_or_hangup;

/// A pod is looked at often while it is new, since an image that the node has takes only a moment.
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(3);
/// A kubelet reports on a pod before it pulls anything.
const KUBELET_TIMEOUT: Duration = Duration::from_secs(60);
const EVENTS_INTERVAL: Duration = Duration::from_secs(15);
/// A sandbox often fails once or twice, while the pod waits for an address.
const MAX_SANDBOX_FAILURES: u64 = 5;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(15);

pub(super) async fn pull(
    images: &[Wanted<'_>],
    cluster: &Cluster,
    parallel: usize,
    timeout: Duration,
) -> Result<Status, Error> {
    let mut worst = Status::Passed;
    let mut pulls = Vec::new();
    for (image, judged) in images.iter().zip(judge_all(images).await) {
        match judged {
            Ok(judged) if judged.usable.is_empty() => {
                output::print(&judged.misses_in_words())?;
                worst = Status::Failed;
            }
            Ok(judged) => pulls.extend(judged.usable.iter().map(|(pull, _)| *pull)),
            // A node may have a login, or a way to the registry, that the user lacks.
            Err(error) => {
                output::print_note(&format!("{} is pulled unchecked: {error}", image.name));
                pulls.extend(&image.pulls);
            }
        }
    }
    let by_node = PullPod::by_node(pulls);
    if by_node.is_empty() {
        output::print_note("there is no node to pull on");
        return Ok(worst);
    }

    let name = format!("imgcompat-warm-{:012x}", fastrand::u64(..1 << 48));
    let run = Run {
        cluster,
        name: &name,
        timeout,
        leases: Leases::new(cluster, &name),
        pods: RefCell::default(),
        pods_made: Cell::default(),
        tally: RefCell::default(),
    };
    let node_count = by_node.len();
    let stop = stop_or_hangup()?;
    let work = stream::iter(by_node).for_each_concurrent(parallel, |(node, pods)| run.pull_on(node, pods));
    let is_stopped = tokio::select! {
        () = work => false,
        () = stop => true,
        () = run.leases.renew() => false,
        () = run.show_progress(node_count) => false,
    };
    run.clean_up().await;
    if is_stopped {
        return Err(Error::new(ErrorKind::Local, "stopped before all was pulled").with_help("run it again to go on"));
    }
    let tally = run.tally.take();
    let failed = if tally.failed == 0 { String::new() } else { format!(", and {} failed", tally.failed) };
    output::print(&format!("{} done on {}{failed}\n", counted(tally.pulled, "pull"), counted(node_count, "node")))?;
    Ok(worst.max(tally.worst.unwrap_or(Status::Passed)))
}

struct Run<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    timeout: Duration,
    leases: Leases<'a>,
    /// The path of each pod that may exist.
    pods: RefCell<BTreeSet<String>>,
    pods_made: Cell<usize>,
    tally: RefCell<Tally>,
}

#[derive(Default)]
struct Tally {
    pulled: usize,
    failed: usize,
    nodes_done: usize,
    nodes_busy: BTreeSet<String>,
    worst: Option<Status>,
}

impl Run<'_> {
    async fn pull_on(&self, node: &str, pods: Vec<PullPod<'_>>) {
        self.tally.borrow_mut().nodes_busy.insert(node.into());
        // An identity that may list nodes may not be allowed to get one.
        let object = self.cluster.node(node).await.unwrap_or_default();
        let conditions = object["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
        let is_down = conditions.iter().any(|condition| condition["type"] == "Ready" && condition["status"] != "True");
        for mut pod in pods {
            if object["spec"]["unschedulable"] == true {
                output::print_note(&format!("{node} is cordoned, and is left alone"));
                break;
            }
            if is_down {
                pod.images().for_each(|image| self.fail(node, image, "the node is not ready", Status::Failed));
                continue;
            }
            match self.create(&mut pod).await {
                Ok(path) => {
                    self.follow(&pod, &path).await;
                    self.delete(&path).await;
                }
                Err(error) => {
                    pod.images().for_each(|image| self.fail(node, image, &error.to_string(), Status::Unchecked))
                }
            }
        }
        let mut tally = self.tally.borrow_mut();
        tally.nodes_busy.remove(node);
        tally.nodes_done += 1;
    }

    /// Returns the pod's path.
    async fn create(&self, pod: &mut PullPod<'_>) -> Result<String, Error> {
        let name = format!("{}-{}", self.name, self.pods_made.replace(self.pods_made.get() + 1));
        let pods = self.cluster.path(Resource::PODS, pod.namespace);
        let path = format!("{pods}/{name}");
        // It is noted first, since a request that is given up may still take effect.
        self.pods.borrow_mut().insert(path.clone());
        loop {
            let mut object = pod.template(self.name, (self.timeout_of(pod) + KUBELET_TIMEOUT).as_secs());
            object["metadata"]["ownerReferences"] = self.leases.owners(pod.namespace, &object).await;
            object["metadata"]["name"] = name.as_str().into();
            (object["apiVersion"], object["kind"]) = ("v1".into(), "Pod".into());
            match self.cluster.send(Method::POST, &pods, Some(&object)).await {
                Ok(_) => return Ok(path),
                Err(error) if error.status() == Some(403) && pod.amend(&error.to_string()) => {}
                Err(error) => {
                    if error.status().is_some_and(|status| status < 500) {
                        self.pods.borrow_mut().remove(&path);
                    }
                    return Err(error);
                }
            }
        }
    }

    /// A kubelet pulls a pod's images one after the other, and reports only at the end.
    fn timeout_of(&self, pod: &PullPod<'_>) -> Duration {
        self.timeout.saturating_mul(u32::try_from(pod.images().count()).unwrap_or(u32::MAX))
    }

    /// Reports each image as soon as its pull has ended.
    async fn follow(&self, pod: &PullPod<'_>, path: &str) {
        let (node, started) = (&pod.node.name, Instant::now());
        let mut open = Vec::from_iter(pod.images().map(Some));
        let mut events_read = started;
        let why = loop {
            tokio::time::sleep((started.elapsed() / 10).clamp(FIRST_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
            let object = match self.cluster.send(Method::GET, path, None).await {
                Ok(object) => object,
                Err(error) if error.kind() == ErrorKind::NotFound => break "something else deleted the pod".into(),
                Err(error) if error.kind() == ErrorKind::Unavailable && started.elapsed() < self.timeout_of(pod) => {
                    continue;
                }
                Err(error) => break error.to_string(),
            };
            let states = pod.states(&object);
            for (image, state) in open.iter_mut().zip(&states) {
                match (state, *image) {
                    (PullState::Pulled, Some(name)) => self.succeed(node, name, started.elapsed()),
                    (PullState::Failed(why), Some(name)) => self.fail(node, name, why, Status::Failed),
                    _ => continue,
                }
                *image = None;
            }
            if open.iter().all(Option::is_none) {
                return;
            }
            if states.contains(&PullState::Unseen) && started.elapsed() > KUBELET_TIMEOUT.min(self.timeout_of(pod)) {
                break "the node's kubelet has not taken the pod".into();
            }
            if started.elapsed() > self.timeout_of(pod) {
                break format!("the pull had not ended after {} s, see --timeout", started.elapsed().as_secs());
            }
            if events_read.elapsed() > EVENTS_INTERVAL {
                events_read = Instant::now();
                if let Some(why) = self.sandbox_failure(&object).await {
                    break why;
                }
            }
        };
        open.into_iter().flatten().for_each(|image| self.fail(node, image, &why, Status::Failed));
    }

    /// A pod that gets no sandbox pulls nothing, and only its events say so.
    async fn sandbox_failure(&self, pod: &Value) -> Option<String> {
        let (namespace, name) = (pod["metadata"]["namespace"].as_str()?, pod["metadata"]["name"].as_str()?);
        let events = self.cluster.path(Resource::EVENTS, namespace);
        let path = format!("{events}?fieldSelector=involvedObject.name%3D{name},reason%3DFailedCreatePodSandBox");
        let list = self.cluster.send(Method::GET, &path, None).await.ok()?;
        let events = list["items"].as_array()?;
        let count: u64 =
            events.iter().map(|event| event["count"].as_u64().unwrap_or(1).min(MAX_SANDBOX_FAILURES)).sum();
        Some(events.last()?["message"].as_str()?.to_owned()).filter(|_| count >= MAX_SANDBOX_FAILURES)
    }

    fn succeed(&self, node: &str, image: &str, time: Duration) {
        self.tally.borrow_mut().pulled += 1;
        let (node, image) = (printable(node), printable(image));
        output::print(&format!("{GOOD}✓{GOOD:#} {node} has {image} ({} s)\n", time.as_secs())).ok();
    }

    fn fail(&self, node: &str, image: &str, why: &str, status: Status) {
        let mut tally = self.tally.borrow_mut();
        tally.failed += 1;
        tally.worst = tally.worst.max(Some(status));
        let (node, image) = (printable(node), printable(image));
        output::print(&format!("{BAD}✗{BAD:#} {node} did not pull {image}: {}\n", excerpt(why, 1000))).ok();
    }

    /// Never returns.
    async fn show_progress(&self, node_count: usize) {
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let tally = self.tally.borrow();
            let busy = excerpt(&Vec::from_iter(tally.nodes_busy.iter().map(String::as_str)).join(", "), 200);
            output::print_note(&format!(
                "{} of {} done. Pulling on {busy}",
                tally.nodes_done,
                counted(node_count, "node")
            ));
        }
    }

    async fn delete(&self, path: &str) {
        // Nothing in it runs, so there is nothing to wait for.
        let deleted = self.cluster.send(Method::DELETE, path, Some(&json!({"gracePeriodSeconds": 0}))).await;
        self.pods.borrow_mut().remove(path);
        if let Err(error) = deleted
            && error.kind() != ErrorKind::NotFound
        {
            output::print_warning(&format!("a pod could not be deleted: {error}"));
        }
    }

    async fn clean_up(&self) {
        let paths = self.pods.borrow().clone();
        futures_util::future::join_all(paths.iter().map(|path| self.delete(path))).await;
        self.leases.end().await;
    }
}
