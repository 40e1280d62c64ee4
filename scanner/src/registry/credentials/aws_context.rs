//! Gives reqsign's AWS credential chain our files, programs, HTTP transport and hashes.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use parking_lot::Mutex;
use reqsign_aws_v4::{DefaultCredentialProvider, RequestSigner};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, HttpSend, OsEnv, Signer};

use super::environment::endpoint;
use super::helper;
use crate::registry::address::authority;
use crate::registry::request::Request;
use crate::registry::tls::Trust;
use crate::registry::transport::Transport;
use crate::{Error, ErrorKind, limits};

/// Off AWS nothing answers at the metadata address, and the connection just hangs.
const METADATA_TIMEOUT: Duration = Duration::from_secs(2);
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

type Outcome<T> = reqsign_core::Result<T>;

/// Signs `request` with the first credentials that the chain finds.
pub(super) async fn sign(request: http::Request<Bytes>, service: &str, region: &str) -> Result<Request, Error> {
    let environment = Environment::default();
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(environment.clone())
        .with_http_send(environment.clone())
        .with_command_execute(environment.clone())
        .with_crypto(environment.clone());
    let (mut parts, body) = request.into_parts();
    let signer = Signer::new(context, DefaultCredentialProvider::new(), RequestSigner::new(service, region));
    // reqsign's errors quote the bodies of answers, so only our own notes are shown.
    signer.sign(&mut parts, None).await.map_err(|_| {
        let failures = environment.failures.lock().concat();
        let places = "the environment, the profile, SSO, web identity, the container or the instance";
        Error::new(ErrorKind::Local, format!("no credentials in {places}{failures}"))
    })?;
    convert(http::Request::from_parts(parts, body))
}

fn convert(request: http::Request<Bytes>) -> Result<Request, Error> {
    let (parts, body) = request.into_parts();
    let mut request = Request::new(parts.method, endpoint(&parts.uri.to_string())?).body(body);
    request.headers = parts.headers;
    request.headers.remove(http::header::CONTENT_LENGTH);
    Ok(request)
}

#[derive(Clone, Default)]
struct Environment {
    failures: Arc<Mutex<Vec<String>>>,
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Environment")
    }
}

impl Environment {
    fn note(&self, failure: impl fmt::Display) {
        self.failures.lock().push(format!("; {failure}"));
    }

    async fn exchange(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        static TRANSPORT: LazyLock<Transport> = LazyLock::new(|| Transport::new(Trust::default(), STALL_TIMEOUT));
        let request = convert(request)?;
        let host = authority(&request.url);
        let timeout = if request.url.path().starts_with("/latest/") { METADATA_TIMEOUT } else { STALL_TIMEOUT };
        let silent = |_| Error::new(ErrorKind::Unavailable, format!("{host} did not answer"));
        let response = tokio::time::timeout(timeout, TRANSPORT.send(&request)).await.map_err(silent)??;
        let (status, headers) = (response.status(), response.headers().clone());
        if !status.is_success() {
            self.note(format_args!("{host} answered {status}"));
        }
        let mut converted = http::Response::new(response.bytes(limits::MANIFEST_BYTES, "the answer").await?);
        (*converted.status_mut(), *converted.headers_mut()) = (status, headers);
        Ok(converted)
    }
}

fn unexpected(error: impl fmt::Display) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(error.to_string())
}

impl FileRead for Environment {
    async fn file_read(&self, path: &str) -> Outcome<Vec<u8>> {
        tokio::fs::read(path).await.map_err(|cause| unexpected(format_args!("cannot read {path}")).with_source(cause))
    }
}

impl HttpSend for Environment {
    async fn http_send(&self, request: http::Request<Bytes>) -> Outcome<http::Response<Bytes>> {
        self.exchange(request).await.inspect_err(|error| self.note(error)).map_err(unexpected)
    }
}

impl CommandExecute for Environment {
    async fn command_execute<'a>(&'a self, program: &'a str, arguments: &'a [&'a str]) -> Outcome<CommandOutput> {
        let output =
            helper::run(program, arguments, "").await.inspect_err(|error| self.note(error)).map_err(unexpected)?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl CryptoProvider for Environment {
    fn sha1(&self, input: &[u8]) -> Outcome<[u8; 20]> {
        digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input).as_ref().try_into().map_err(unexpected)
    }

    fn sha256(&self, input: &[u8]) -> Outcome<[u8; 32]> {
        digest::digest(&digest::SHA256, input).as_ref().try_into().map_err(unexpected)
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Outcome<[u8; 20]> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input)
            .as_ref()
            .try_into()
            .map_err(unexpected)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Outcome<[u8; 32]> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input).as_ref().try_into().map_err(unexpected)
    }
}
