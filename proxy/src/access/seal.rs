//! Tokens that carry their own content, so that any replica with the same secret can read them.

use std::time::{Duration, SystemTime};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use imgcompat_scanner::registry::Credential;
use imgcompat_scanner::{Error, ErrorKind};

use crate::config::misconfigured;

const MIN_SECRET_BYTES: usize = 16;

pub(crate) struct Sealer {
    cipher: LessSafeKey,
    fingerprints: hmac::Key,
}

impl Sealer {
    pub(crate) fn new(secret: &[u8]) -> Result<Self, Error> {
        if secret.len() < MIN_SECRET_BYTES {
            return Err(misconfigured("the secret-file is too short", "fill it with `openssl rand -hex 32`"));
        }
        let derive = |purpose: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), purpose);
        let cipher = UnboundKey::new(&AES_256_GCM, derive(b"seal").as_ref()).map_err(|_| broken())?;
        Ok(Self {
            cipher: LessSafeKey::new(cipher),
            fingerprints: hmac::Key::new(hmac::HMAC_SHA256, derive(b"fingerprint").as_ref()),
        })
    }

    /// A keyed hash: it tells credentials apart, and cannot be tested against guesses without the secret.
    pub(crate) fn fingerprint(&self, credential: &Credential) -> String {
        let text = format!("{}:{}:{}", credential.username().len(), credential.username(), credential.secret());
        hex::encode(&hmac::sign(&self.fingerprints, text.as_bytes()).as_ref()[..20])
    }

    /// Encrypts `text`. It opens only for the same `purpose`, and only for `lifetime`.
    pub(crate) fn seal(&self, purpose: &str, text: &str, lifetime: Duration) -> Result<String, Error> {
        let mut nonce = [0; NONCE_LEN];
        aws_lc_rs::rand::fill(&mut nonce).map_err(|_| broken())?;
        let expiry = (since_1970() + lifetime).as_secs_f64();
        let mut sealed = format!("{expiry} {text}").into_bytes();
        self.cipher
            .seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(purpose), &mut sealed)
            .map_err(|_| broken())?;
        Ok(URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
    }

    /// The text, and how much of its lifetime is left.
    pub(crate) fn open(&self, purpose: &str, token: &str) -> Option<(String, Duration)> {
        let mut bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.cipher.open_in_place(Nonce::from(&*nonce), Aad::from(purpose), sealed).ok()?;
        let (expiry, text) = std::str::from_utf8(opened).ok()?.split_once(' ')?;
        let time_left = Duration::try_from_secs_f64(expiry.parse().ok()?).ok()?.checked_sub(since_1970())?;
        Some((text.to_owned(), time_left))
    }
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn broken() -> Error {
    Error::new(ErrorKind::Local, "the system's cryptography failed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_opens_only_with_its_secret_for_its_purpose_and_in_time() {
        let sealer = Sealer::new(&[1; 32]).unwrap();
        let token = sealer.seal("login", "user:password", Duration::from_secs(60)).unwrap();
        assert_eq!(Sealer::new(&[1; 32]).unwrap().open("login", &token).unwrap().0, "user:password");
        assert_eq!(Sealer::new(&[2; 32]).unwrap().open("login", &token), None);
        assert_eq!(sealer.open("upload", &token), None);
        assert_eq!(sealer.open("login", &sealer.seal("login", "x", Duration::ZERO).unwrap()), None);
    }
}
