//! The webhook over HTTPS: a handshake, and then reviews within their budget.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::header::{CONNECTION, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use imgcompat_common::admin::{text, typed};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::admission::Webhook;
use super::budget::{Budget, Share};
use crate::app::App;
use crate::registration::Caller;
use crate::server::{accept, serve_http};

/// A review holds two objects of at most 3 MiB.
const MAX_BODY_BYTES: usize = 7 << 20;
/// For a handshake and for a body. The API server has given up by then.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Any pod can connect to the webhook. An API server has one connection for each write in flight, 200 by default.
const MAX_CONNECTIONS: usize = 2048;

pub(crate) async fn serve(listener: TcpListener, app: Arc<App>) {
    let budget = Arc::new(Budget::default());
    let serve_connection = |socket| {
        let (webhook, budget) = (Webhook { app: Arc::clone(&app) }, Arc::clone(&budget));
        async move {
            let Some(certificate) = webhook.app.registration.certificate() else { return };
            let handshake = TlsAcceptor::from(certificate.config).accept(socket);
            let Ok(Ok(stream)) = timeout(READ_TIMEOUT, handshake).await else { return };
            serve_http(Box::new(stream), &|request| review(request, &webhook, &budget).boxed()).await;
        }
        .boxed()
    };
    accept(listener, MAX_CONNECTIONS, &serve_connection).await;
}

/// After any status but 200, the API server lets the object in as it is.
async fn review(request: Request<Incoming>, webhook: &Webhook, budget: &Budget) -> Response<String> {
    let caller = webhook.app.registration.caller_at(request.uri().path());
    if caller == Caller::Stranger {
        return closing(StatusCode::FORBIDDEN, "Only the API server is heard here.");
    }
    if request.method() != Method::POST {
        return closing(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview.");
    }
    let mut share = budget.share();
    let body = match timeout(READ_TIMEOUT, read_body(request.into_body(), &mut share)).await {
        Ok(Ok(body)) => body,
        Ok(Err(Unread::Broken)) | Err(_) => {
            return closing(StatusCode::BAD_REQUEST, "The body is cut short, or too large.");
        }
        Ok(Err(Unread::OverBudget)) => {
            tracing::warn!("a review was turned away, since it does not fit in the memory that reviews may use");
            return closing(StatusCode::SERVICE_UNAVAILABLE, "This review does not fit in the memory that is free.");
        }
    };
    match webhook.answer(&body, caller == Caller::ApiServer).await {
        Some(answer) => typed("application/json", answer.to_string()),
        None => text(StatusCode::BAD_REQUEST, "The body is not an AdmissionReview."),
    }
}

/// A body that is left unread ends the connection. Unless the API server is told, it sends the next review there.
fn closing(status: StatusCode, message: &'static str) -> Response<String> {
    let mut response = text(status, message);
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

enum Unread {
    Broken,
    OverBudget,
}

async fn read_body(body: Incoming, share: &mut Share<'_>) -> Result<Vec<u8>, Unread> {
    let mut body = Limited::new(body, MAX_BODY_BYTES);
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let piece = frame.map_err(|_| Unread::Broken)?.into_data().unwrap_or_default();
        share.charge(&piece).map_err(|_| Unread::OverBudget)?;
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}
