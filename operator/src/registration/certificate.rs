//! The webhook's certificate: reading one, making one, and knowing when it is due.

use std::sync::Arc;

use imgcompat_common::pem;
use imgcompat_scanner::{Error, ErrorKind};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
const RENEWED_EARLY: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Clone)]
pub(crate) struct Certificate {
    pub(crate) pem: String,
    pub(crate) key_pem: String,
    pub(crate) config: Arc<ServerConfig>,
    pub(crate) expiry: Timestamp,
    leaf: CertificateDer<'static>,
}

impl Certificate {
    pub(crate) fn from_pem(pem: String, key_pem: String) -> Result<Self, Error> {
        let chain = pem::certificates(&pem).map_err(unusable)?;
        let key = pem::private_key(&key_pem).map_err(unusable)?;
        let leaf = chain[0].clone();
        let expiry = pem::expiry(&leaf).ok_or_else(|| unusable("it is malformed"))?;

        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(unusable)?;
        Ok(Self { pem, key_pem, config: Arc::new(config), expiry, leaf })
    }

    /// It signs itself. The API server is given that very certificate to trust, so there is no CA's key to guard.
    pub(crate) fn generate(hosts: &[String], now: Timestamp) -> Result<Self, Error> {
        let midnight_before = |time: Timestamp| {
            let date = time.to_zoned(TimeZone::UTC).date();
            rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
        };
        let mut params = CertificateParams::new(hosts).map_err(unusable)?;
        params.distinguished_name.push(DnType::CommonName, format!("imgcompat operator {}", now.as_millisecond()));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // The API server's clock may be behind.
        params.not_before = midnight_before(now - DAY);
        params.not_after = midnight_before(now + LIFETIME);
        let key = KeyPair::generate().map_err(unusable)?;
        Self::from_pem(params.self_signed(&key).map_err(unusable)?.pem(), key.serialize_pem())
    }

    /// Whether it names all of `hosts`, and is not yet due for renewal.
    pub(crate) fn will_do(&self, hosts: &[String], now: Timestamp) -> bool {
        let Ok(parsed) = ParsedCertificate::try_from(&self.leaf) else { return false };
        let is_named = |host: &String| {
            ServerName::try_from(host.as_str())
                .is_ok_and(|name| rustls::client::verify_server_name(&parsed, &name).is_ok())
        };
        now + RENEWED_EARLY < self.expiry && hosts.iter().all(is_named)
    }
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("cannot use the webhook's certificate: {cause}"))
        .with_help("give a PEM certificate and the key that belongs to it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_renewed_well_before_its_end_and_when_its_names_change() {
        let hosts = ["operator.tools.svc".to_owned(), "127.0.0.1".to_owned()];
        let now = Timestamp::now();
        let certificate = Certificate::generate(&hosts, now).unwrap();
        assert!(certificate.will_do(&hosts, now + DAY * 270));
        assert!(!certificate.will_do(&hosts, now + DAY * 280));
        assert!(!certificate.will_do(&["operator.other.svc".to_owned()], now));
    }

    #[test]
    fn a_key_that_belongs_to_another_certificate_is_refused() {
        let make = || Certificate::generate(&["a.test".to_owned()], Timestamp::now()).unwrap();
        assert!(Certificate::from_pem(make().pem, make().key_pem).is_err());
    }
}
