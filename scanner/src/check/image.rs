//! Checks one image.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::subject::Place;
use super::{Checker, Subject};
use crate::Error;
use crate::host::{Host, Pool};
use crate::kube::Fleet;
use crate::report::{Finding, Outcome, Report};
use crate::rules::{self, Image, ImageName, Options};
use crate::source::{Depth, Listings, Source};
use crate::suggest::Failure;

impl Checker {
    /// One outcome for each pool of `fleet`, and then for each other platform that the baseline served. If the fleet
    /// has no pool, one for each platform that the image was built for.
    ///
    /// # Errors
    ///
    /// The image could not be read, or is no image. One that does not run is an outcome, never an error.
    pub async fn check_image(&self, image: impl Into<Subject<'_>>, fleet: &Fleet) -> Result<Vec<Outcome>, Error> {
        self.check_subject(image.into(), fleet).await
    }

    fn check_subject<'a>(
        &'a self,
        subject: Subject<'a>,
        fleet: &'a Fleet,
    ) -> BoxFuture<'a, Result<Vec<Outcome>, Error>> {
        async move {
            let hosts = fleet.hosts();
            let (name, image) = self.read_place(subject.place, &hosts).await?;
            let written = match (subject.place, &name) {
                (Place::Registry(_), _) => Some(subject.name.as_str()),
                (_, ImageName::Registry(name)) => Some(name.as_str()),
                _ => None,
            };
            let options = self.options_for(name.clone(), &hosts);
            // Where hosts were meant and none of them is known, the image's own platforms are no stand-in.
            let has_only_unknown_hosts = hosts.is_empty() && !fleet.pools().is_empty() && self.baseline.is_none();
            let mut reports = if has_only_unknown_hosts { Vec::new() } else { self.judge(&image, &hosts, &options) };

            let mut additions = Vec::new();
            for (host, report) in &mut reports {
                additions.push(self.add_extras(written, &image, host, &options, report));
            }
            join_all(additions).await;
            Ok(by_pool(&subject.name, &image, fleet, reports))
        }
        .boxed()
    }

    async fn read_place(&self, place: Place<'_>, hosts: &[Host]) -> Result<(ImageName, Image), Error> {
        let opened;
        let (source, listings) = match place {
            Place::Registry(reference) => {
                return Ok((ImageName::Registry(reference.to_string()), self.read_image(reference, hosts).await?));
            }
            Place::Local(location) => {
                opened = Source::open(location, &self.reader.client, self.depth.unwrap_or(Depth::Layers)).await?;
                (&opened, self.own_listings())
            }
            // Holding a top document proves no right to the layers that it lists, so none from memory is used.
            Place::Open(source) => (source, Listings::new(self.listings.folder.clone())),
        };
        let image = source.image(self.hosts_to_read(hosts)).await?;
        Ok((source.name.clone(), self.deepen(image, source, &listings, hosts, &[Arc::default()]).await?))
    }

    fn judge(&self, image: &Image, hosts: &[Host], options: &Options) -> Vec<(Host, Report)> {
        let on = |host: Host| {
            let report = rules::check(image, &host, options);
            (host, report)
        };
        let mut reports: Vec<_> = match &self.baseline {
            Some(baseline) => rules::compare_with_baseline(image, baseline, hosts, options),
            None => self.hosts_to_judge(image, hosts).into_iter().map(on).collect(),
        };
        if self.depth == Some(Depth::Layers) && image.is_fragment {
            let why = "the start was to be checked, and a lone JSON file has no layers";
            for (_, report) in &mut reports {
                report.remark(Finding::not_judged(why, "name the image in its registry, layout or archive"));
            }
        }
        reports
    }

    async fn add_extras(&self, name: Option<&str>, image: &Image, host: &Host, options: &Options, report: &mut Report) {
        if let Some(suggester) = self.suggester_for(report) {
            let judge = |image: &Image| rules::check(image, host, options);
            suggester.add_to(report, &self.reader, name, Failure { image, host, judge: &judge }).await;
        }
        self.estimator.add_to(report, &self.reader, image, host).await;
    }
}

/// `reports` are for the known hosts of `fleet`, and then for any others.
fn by_pool(name: &str, image: &Image, fleet: &Fleet, reports: Vec<(Host, Report)>) -> Vec<Outcome> {
    let outcome = |pool, host, report| Outcome::new(name, image.digest().cloned(), pool, host, report);
    let mut reports = reports.into_iter();
    let mut outcomes = Vec::new();
    for pool in fleet.pools() {
        match &pool.host {
            Ok(_) => outcomes.extend(reports.next().map(|(host, report)| outcome(Some(pool), Some(host), report))),
            Err(why) => outcomes.push(outcome(Some(pool), None, Report::for_unknown_host(why))),
        }
    }
    outcomes.extend(reports.map(|(host, report)| outcome(None, Some(host), report)));
    if outcomes.is_empty() {
        let report = Report::not_judged("no host was given, and none follows from the platforms", "name a host");
        outcomes.push(outcome(None, None, report));
    }
    fleet.note_passed_over(&mut outcomes);
    outcomes
}

/// The outcomes that stand for `error` on each pool of `fleet`, so that a report can list the image `name` with others.
pub fn unread(name: &str, fleet: &Fleet, error: &Error) -> Vec<Outcome> {
    let on = |pool: Option<&Arc<Pool>>| {
        Outcome::new(name, None, pool, pool.and_then(|pool| pool.host.clone().ok()), error.to_report())
    };
    if fleet.pools().is_empty() { vec![on(None)] } else { fleet.pools().iter().map(Some).map(on).collect() }
}
