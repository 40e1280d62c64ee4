//! Has the cluster itself remove a run's pods if the run dies.
//!
//! In each namespace they are owned by a Job that makes no pods. Its deadline is near, and the run keeps moving it.
//! Once that stops, the Job fails and is deleted, and its pods with it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use http::Method;
use imgcompat_scanner::cluster::{Cluster, Resource};
use imgcompat_scanner::kube::RUN_LABEL;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::output;

const TERM: Duration = Duration::from_secs(20);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(4);

pub(super) struct Leases<'a> {
    cluster: &'a Cluster,
    run: &'a str,
    /// By namespace. `None` where no Job could be made.
    jobs: Mutex<BTreeMap<String, Option<Job>>>,
}

#[derive(Clone)]
struct Job {
    uid: Value,
    made: Instant,
}

impl<'a> Leases<'a> {
    pub(super) fn new(cluster: &'a Cluster, run: &'a str) -> Self {
        Self { cluster, run, jobs: Mutex::default() }
    }

    /// The `ownerReferences` for a pod like `template`.
    pub(super) async fn owners(&self, namespace: &str, template: &Value) -> Value {
        let mut jobs = self.jobs.lock().await;
        if !jobs.contains_key(namespace) {
            // It is noted first, so that a run which is stopped in the middle of this still looks for it.
            jobs.insert(namespace.into(), None);
            let job = self.make(namespace, template).await;
            jobs.insert(namespace.into(), job);
        }
        let owner = |job: &Job| json!([{"apiVersion": "batch/v1", "kind": "Job", "name": self.run, "uid": job.uid}]);
        jobs[namespace].as_ref().map_or(Value::Null, owner)
    }

    async fn make(&self, namespace: &str, template: &Value) -> Option<Job> {
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.run, "labels": template["metadata"]["labels"]},
            "spec": {
                "parallelism": 0,
                "activeDeadlineSeconds": TERM.as_secs(),
                "ttlSecondsAfterFinished": 0,
                "template": template,
            },
        });
        let made = Instant::now();
        match self.cluster.send(Method::POST, &self.cluster.path(Resource::JOBS, namespace), Some(&job)).await {
            Ok(mut job) => Some(Job { uid: job["metadata"]["uid"].take(), made }),
            // The pod's own refusal will say that there is no such namespace.
            Err(error) if error.status() == Some(404) => None,
            Err(error) => {
                output::print_warning(&format!(
                    "if this command is killed, its pods stay until `kubectl delete pods -l {RUN_LABEL}`: {error}"
                ));
                None
            }
        }
    }

    /// Never returns.
    pub(super) async fn renew(&self) {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            let jobs = self.jobs.lock().await.clone();
            let renew = async |(namespace, job): (&String, &Option<Job>)| {
                let Some(job) = job else { return };
                let patch = json!({"spec": {"activeDeadlineSeconds": (job.made.elapsed() + TERM).as_secs()}});
                // If it runs out, each pull says that its pod is gone.
                let path = self.path(namespace);
                tokio::time::timeout(RENEWAL_INTERVAL, self.cluster.send(Method::PATCH, &path, Some(&patch)))
                    .await
                    .ok();
            };
            futures_util::future::join_all(jobs.iter().map(renew)).await;
        }
    }

    pub(super) async fn end(&self) {
        // By default a Job leaves its pods behind.
        let options = json!({"propagationPolicy": "Background"});
        for namespace in self.jobs.lock().await.keys() {
            // One that stays runs out.
            self.cluster.send(Method::DELETE, &self.path(namespace), Some(&options)).await.ok();
        }
    }

    fn path(&self, namespace: &str) -> String {
        format!("{}/{}", self.cluster.path(Resource::JOBS, namespace), self.run)
    }
}
