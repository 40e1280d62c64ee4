//! What someone on call should know first.

use jiff::{SignedDuration, Timestamp};

use super::parts::Admin;
use crate::nodes::Watch;

/// cert-manager renews a 90-day certificate 30 days ahead, so one this close to its end has been missed.
const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(14 * 24);
const HANDSHAKE_WARNING: SignedDuration = SignedDuration::from_mins(10);

/// Each is a sentence. With none, the mirror is healthy.
pub(super) fn warnings(admin: &Admin) -> Vec<String> {
    let now = Timestamp::now();
    let mut warnings = Vec::new();
    if let Some(expiry) = admin.health.certificate_expiry()
        && expiry.duration_since(now) < EXPIRY_WARNING
    {
        let verb = if expiry < now { "expired" } else { "expires" };
        warnings.push(format!("The certificate {verb} on {}. Renew it.", expiry.strftime("%Y-%m-%d at %H:%M UTC")));
    }
    if let Some(failed) = admin.health.last_failed_handshake()
        && now.duration_since(failed.time) < HANDSHAKE_WARNING
    {
        let time = failed.time.strftime("%H:%M:%S UTC");
        warnings.push(format!("A TLS handshake with {} failed at {time}: {}.", failed.client, failed.reason));
    }
    for fault in admin.admission.faults().into_iter().chain(admin.health.client_ca_fault()) {
        warnings.push(format!("Some clients cannot log in to the mirror: {fault}."));
    }
    if let Watch::Starting(Some(reason)) | Watch::Failing(reason) = admin.nodes.watch() {
        warnings.push(format!("The cluster's nodes are not being followed: {reason}."));
    }
    for upstream in admin.upstreams.all() {
        if let Some(failure) = upstream.health().failure {
            warnings.push(format!("{} is failing, so only its cached images are served: {failure}.", upstream.name));
        }
    }
    warnings
}
