//! The contents of the Secret, and what is due in it at a given time.
//!
//! A node learns of a CA a minute or two late. So a new CA is first published beside the old one, then signs the
//! certificate, and only then stands alone.

use std::collections::{BTreeMap, BTreeSet};

use imgcompat_common::pem;
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::{Error, ErrorKind};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

pub(super) const TOKEN_KEY: &str = "secret";
pub(super) const CERTIFICATE: &str = "tls.crt";
pub(super) const KEY: &str = "tls.key";
const CA: &str = "ca.crt";
const CA_KEY: &str = "ca.key";
/// When the CA was made.
const CA_SINCE: &str = "ca.since";
/// The CA that signed the certificate, and then the one that signed the certificate before it.
const SIGNER: &str = "tls.ca";
const EARLIER_SIGNER: &str = "earlier.ca";
const ISSUED: &str = "tls.since";
/// What the certificate names, with commas between.
const HOSTS: &str = "tls.hosts";

const DAY: SignedDuration = SignedDuration::from_hours(24);
const CA_DAYS: i32 = 3650;
const CA_RENEWED_EARLY_DAYS: i32 = 400;
const CERTIFICATE_DAYS: i32 = 365;
const CERTIFICATE_RENEWED_EARLY_DAYS: i32 = 90;
/// How long a change may take to reach every node and every replica.
const SPREAD: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Default, PartialEq)]
pub(super) struct Ring(pub(super) BTreeMap<String, String>);

impl Ring {
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    /// Every CA that a replica's certificate is or will be from.
    pub(super) fn trusted(&self) -> String {
        String::from_iter(BTreeSet::from([CA, SIGNER, EARLIER_SIGNER].map(|name| self.get(name))))
    }

    pub(super) fn ensure_token_key(&mut self) -> Result<(), Error> {
        if self.get(TOKEN_KEY).is_empty() {
            // A new private key is as good a source of random bytes as any.
            self.set(TOKEN_KEY, Digest::of(&KeyPair::generate().map_err(failed)?.serialize_der()).hex());
        }
        Ok(())
    }

    /// Takes whichever steps are due for a certificate that names `hosts`.
    pub(super) fn renew(&mut self, hosts: &BTreeSet<String>, now: Timestamp) -> Result<(), Error> {
        if self.ends_before(CA, now + DAY * CA_RENEWED_EARLY_DAYS) || KeyPair::from_pem(self.get(CA_KEY)).is_err() {
            let key = KeyPair::generate().map_err(failed)?;
            let certificate = lasting(ca_params(&key), CA_DAYS, now).self_signed(&key).map_err(failed)?;
            self.set(CA, certificate.pem());
            self.set(CA_KEY, key.serialize_pem());
            self.set(CA_SINCE, now);
        }

        let mut named: BTreeSet<String> = self.get(HOSTS).split_terminator(',').map(str::to_owned).collect();
        let is_useless = self.ends_before(CERTIFICATE, now) || KeyPair::from_pem(self.get(KEY)).is_err();
        let is_due = self.get(SIGNER) != self.get(CA)
            || self.ends_before(CERTIFICATE, now + DAY * CERTIFICATE_RENEWED_EARLY_DAYS);
        if is_useless || !hosts.is_subset(&named) {
            // Nodes still use the old address for a moment, and so may replicas with the old settings.
            named.extend(hosts.iter().cloned());
            self.issue(&named, now)?;
        } else if is_due && self.has_spread(CA_SINCE, now) {
            self.issue(hosts, now)?;
        }
        if self.has_spread(ISSUED, now) {
            self.0.remove(EARLIER_SIGNER);
        }
        Ok(())
    }

    fn issue(&mut self, hosts: &BTreeSet<String>, now: Timestamp) -> Result<(), Error> {
        let ca_key = KeyPair::from_pem(self.get(CA_KEY)).map_err(failed)?;
        let issuer = Issuer::new(ca_params(&ca_key), ca_key);
        let hosts = Vec::from_iter(hosts.iter().cloned());
        let mut params = lasting(CertificateParams::new(hosts.clone()).map_err(failed)?, CERTIFICATE_DAYS, now);
        params.distinguished_name.push(DnType::CommonName, "imgcompat mirror");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(failed)?;
        self.set(CERTIFICATE, params.signed_by(&key, &issuer).map_err(failed)?.pem());
        self.set(KEY, key.serialize_pem());
        self.set(HOSTS, hosts.join(","));
        self.set(ISSUED, now);
        if self.get(SIGNER) != self.get(CA) {
            self.set(EARLIER_SIGNER, self.get(SIGNER).to_owned());
            self.set(SIGNER, self.get(CA).to_owned());
        }
        Ok(())
    }

    /// Also true of a certificate that is missing or malformed.
    fn ends_before(&self, name: &str, time: Timestamp) -> bool {
        let expiry = pem::certificates(self.get(name)).ok().and_then(|chain| pem::expiry(&chain[0]));
        expiry.is_none_or(|expiry| expiry < time)
    }

    fn has_spread(&self, name: &str, now: Timestamp) -> bool {
        self.get(name).parse::<Timestamp>().ok().is_none_or(|since| since < now - SPREAD)
    }
}

/// They follow from the key, so that a CA need not be parsed in order to sign with it.
fn ca_params(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    let name = format!("imgcompat CA {}", &Digest::of(key.public_key_raw()).hex()[..12]);
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn lasting(mut params: CertificateParams, days: i32, now: Timestamp) -> CertificateParams {
    // A node's clock may be behind.
    [params.not_before, params.not_after] = [now - DAY, now + DAY * days].map(|time| {
        let date = time.to_zoned(TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    });
    params
}

fn failed(cause: rcgen::Error) -> Error {
    Error::new(ErrorKind::Invalid, format!("cannot make the mirror's certificate: {cause}"))
        .with_help("check the names in --tls-host")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(|name| (*name).to_owned()).collect()
    }

    #[test]
    fn for_twenty_years_the_certificate_is_valid_and_from_a_ca_that_nodes_have_had_time_to_learn() {
        let (mut ring, mut now, hosts) = (Ring::default(), Timestamp::now(), hosts(&["192.0.2.1"]));
        ring.renew(&hosts, now).unwrap();
        let (mut certificates, mut signers) = (BTreeSet::new(), BTreeSet::new());
        for _ in 0..20 * 12 {
            now += DAY * 30;
            for _ in 0..6 {
                now += SPREAD / 2 + SignedDuration::from_secs(1);
                let before = ring.clone();
                ring.renew(&hosts, now).unwrap();
                // Nodes and replicas are each up to one step behind.
                assert!(before.trusted().contains(ring.get(SIGNER)) && ring.trusted().contains(before.get(SIGNER)));
                assert!(
                    !ring.ends_before(CERTIFICATE, now + DAY * 30)
                        && !ring.ends_before(SIGNER, now + DAY * CERTIFICATE_DAYS)
                );
            }
            assert_eq!(ring.trusted(), ring.get(CA));
            certificates.insert(ring.get(CERTIFICATE).to_owned());
            signers.insert(ring.get(SIGNER).to_owned());
        }
        assert!((20..30).contains(&certificates.len()) && signers.len() == 3, "{}", certificates.len());
    }

    #[test]
    fn a_new_name_is_added_at_once_and_replicas_with_other_names_come_to_rest() {
        let (mut ring, now) = (Ring::default(), Timestamp::now());
        for names in [&["a.test"][..], &["b.test", "fd00::1"]] {
            ring.renew(&hosts(names), now).unwrap();
        }
        let both = ring.clone();
        ring.renew(&hosts(&["a.test"]), now).unwrap();
        assert!(ring == both && ring.get(HOSTS) == "a.test,b.test,fd00::1");
    }
}
