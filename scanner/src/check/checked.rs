//! What a check gives.

use crate::Error;
use crate::host::Host;
use crate::kube::{Fleet, Pool};
use crate::oci::Digest;
use crate::report::Report;

/// One image, judged.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Checked {
    /// The digest of its top manifest or index. Old Docker archives and lone JSON files have none.
    pub digest: Option<Digest>,
    /// A report for each host, in the order given, and then for the other platforms that the baseline served.
    pub reports: Vec<(Host, Report)>,
    /// No host was given, so the reports are for the platforms that the image was built for.
    pub(super) is_on_own_platforms: bool,
}

/// One image on one pool, or on a platform that only the baseline brought in.
#[doc(hidden)]
#[derive(Debug)]
#[non_exhaustive]
pub struct PoolReport<'a> {
    pub digest: Option<Digest>,
    pub pool: Option<&'a Pool>,
    pub host: Option<Host>,
    pub report: Report,
}

/// Gives every pool of `fleet` a report, also where its platform is unknown or the image could not be read.
/// `result` is the check on [`Fleet::hosts`].
#[doc(hidden)]
pub fn by_pool(fleet: &Fleet, result: Result<Checked, Error>) -> Vec<PoolReport<'_>> {
    let Checked { digest, mut reports, is_on_own_platforms } = match result {
        Ok(checked) => checked,
        Err(error) => return unread(fleet, &error),
    };
    if is_on_own_platforms && !fleet.pools().is_empty() {
        // Hosts were meant, and none of them is known.
        reports.clear();
    }
    let mut reports = reports.into_iter();
    let mut results = Vec::new();
    for pool in fleet.pools() {
        let report = match &pool.host {
            Ok(_) => reports.next().map(|(_, report)| report),
            Err(why) => Some(Report::for_unknown_host(why)),
        };
        let Some(mut report) = report else { continue };
        pool.note_assumptions(&mut report);
        results.push(PoolReport { digest: digest.clone(), pool: Some(pool), host: pool.host.clone().ok(), report });
    }
    for (host, report) in reports {
        results.push(PoolReport { digest: digest.clone(), pool: None, host: Some(host), report });
    }
    match results.first_mut() {
        Some(first) => fleet.note_passed_over(&mut first.report),
        None => {
            let report = Report::not_judged("no host was given, and none follows from the platforms", "name a host");
            results.push(PoolReport { digest, pool: None, host: None, report });
        }
    }
    results
}

fn unread<'a>(fleet: &'a Fleet, error: &Error) -> Vec<PoolReport<'a>> {
    let on = |pool: Option<&'a Pool>| PoolReport {
        digest: None,
        pool,
        host: pool.and_then(|pool| pool.host.clone().ok()),
        report: error.to_report(),
    };
    if fleet.pools().is_empty() { vec![on(None)] } else { fleet.pools().iter().map(Some).map(on).collect() }
}
