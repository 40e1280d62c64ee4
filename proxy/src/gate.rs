//! The push gate: whether a manifest may take a tag. Unlike a pull, a push that cannot be judged is not let through.

use std::sync::Arc;

use imgcompat_common::text::matches_pattern;
use imgcompat_scanner::check::Checker;
use imgcompat_scanner::kube::Fleet;
use imgcompat_scanner::oci::Document;
use imgcompat_scanner::report::{Policy, Status};
use imgcompat_scanner::rules::Options;
use imgcompat_scanner::source::Source;
use imgcompat_scanner::{Error, ErrorKind};

use crate::config::Config;
use crate::mirror::{Decision, Event, History, Refusal};
use crate::permits::Scope;

pub(crate) struct Gate {
    config: Arc<Config>,
    history: Arc<History>,
    checker: Checker,
}

impl Gate {
    /// `None` if the mirror is read-only.
    pub(crate) fn new(config: &Arc<Config>, history: &Arc<History>) -> Option<Self> {
        let is_gateway = !config.gate_hosts.is_empty();
        is_gateway.then(|| Self {
            config: Arc::clone(config),
            history: Arc::clone(history),
            checker: Checker::default(),
        })
    }

    /// Why `document` may not take `tags`, if it may not.
    pub(crate) async fn refusal(
        &self,
        scope: &Scope,
        tags: &[String],
        document: &Document,
    ) -> Result<Option<Refusal>, Error> {
        // `cosign copy` puts each variant under a tag that spells its digest, which is no more than a push by digest.
        let own_name = format!("{}-{}", document.digest().algorithm(), document.digest().hex());
        let Some(tag) = tags.iter().find(|tag| **tag != own_name && !self.is_exempt(scope, tag)) else {
            return Ok(None);
        };
        let mut options = Options::default();
        options.host_process =
            self.config.gate_host_process.iter().any(|pattern| matches_pattern(pattern, &scope.name));
        let checker = self.checker.clone().with_options(options);
        let source = Source::in_repository(scope.writer(None), document.clone());
        let checked = match checker.check_image(&source, &Fleet::of_hosts(self.config.gate_hosts.clone())).await {
            Ok(checked) => checked,
            Err(error) if error.kind() == ErrorKind::NotAnImage => return Ok(None),
            Err(error) => return Err(error),
        };

        let image_name = scope.name_with(":", tag);
        let mut refusals = Vec::new();
        for outcome in &checked {
            if let Some(host) = outcome.host()
                && Policy::default().status(outcome) != Status::Passed
            {
                let report = outcome.report();
                let refusal = Refusal::new(report, &image_name, host);
                let decision = Decision::Refuse(refusal.clone());
                let reason = Event::reason(report, &image_name, host);
                self.history.add(Event::now(format!("push of {image_name}"), host, &decision, reason));
                refusals.push(refusal);
            }
        }
        let reason = Vec::from_iter(refusals.iter().map(|refusal| &*refusal.reason)).join("; ").into();
        Ok(refusals.pop().map(|last| Refusal { reason, ..last }))
    }

    fn is_exempt(&self, scope: &Scope, tag: &str) -> bool {
        self.config.gate_exempt.iter().any(|pattern| match pattern.split_once(':') {
            Some((repository, tags)) => matches_pattern(repository, &scope.name) && matches_pattern(tags, tag),
            None => matches_pattern(pattern, tag),
        })
    }
}
