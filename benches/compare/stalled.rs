//! The mirror's memory at its default limit of connections, with every client stalled.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::memory::report_peak;
use crate::support::binary::Sandbox;
use crate::support::images::Layer;
use crate::support::registry::Registry;
use crate::support::stalling::{Protocol, STREAMS, Stalling};
use crate::support::tls::mirror_settings;
use crate::support::{RUNTIME, Random};

const CONNECTIONS: usize = 4096;
const LAYERS: u64 = 16;
/// For the buffers to fill.
const SETTLING: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Work {
    Cached,
    PassedThrough,
    Uploads,
}

pub fn run() {
    let upstream = Registry::start();
    let layer = |seed| upstream.put_blob("app", &Layer::opaque(Random(seed).bytes(16 << 20)));
    let layers = Vec::from_iter((0..LAYERS).map(layer));
    for work in [Work::Cached, Work::PassedThrough, Work::Uploads] {
        for (protocol, is_tls) in [
            (Protocol::Http1, false),
            (Protocol::Http1, true),
            (Protocol::Http2(1), true),
            (Protocol::Http2(STREAMS), true),
        ] {
            println!(
                "{CONNECTIONS} stalled connections, {work:?}, {protocol:?}{}",
                if is_tls { " over TLS" } else { "" }
            );
            measure(work, protocol, is_tls, &upstream, &layers);
        }
    }
}

fn measure(work: Work, protocol: Protocol, is_tls: bool, upstream: &Registry, layers: &[String]) {
    let sandbox = Sandbox::new();
    let pem = sandbox.path("mirror.pem");
    if is_tls {
        sandbox.write("imgcompat.toml", mirror_settings(&sandbox));
    }
    let mirror = match work {
        Work::Cached => sandbox.mirror(upstream, &[]),
        Work::PassedThrough => sandbox.mirror(upstream, &["--cache-size", "1MiB"]),
        Work::Uploads => sandbox.serve(&["--upstream", &stalling_upstream(), "--gate-host", "linux/amd64"]),
    };
    let curl = |path: &str| {
        let url = format!("{}://{}{path}", if is_tls { "https" } else { "http" }, mirror.address);
        sandbox
            .run(
                "curl",
                &["--insecure", "--output", "/dev/null", "--write-out", "%{http_code}", "--max-time", "5", &url],
            )
            .stdout
    };
    if work == Work::Cached {
        layers.iter().for_each(|path| assert_eq!(curl(&format!("/v2/{path}")), "200"));
    }

    let uploads = ["app/blobs/uploads/".to_owned()];
    let (method, paths) = if work == Work::Uploads { ("POST", &uploads[..]) } else { ("GET", layers) };
    let stalling = Stalling { address: &mirror.address, certificate: is_tls.then_some(&*pem), protocol, method, paths };
    report_peak(&mirror, || {
        let _clients = stalling.start(CONNECTIONS);
        std::thread::sleep(SETTLING);
        println!("  {} connections open, /readyz answers {}", mirror.metric("connections") - 1, curl("/readyz"));
        if work != Work::Uploads {
            println!("  a client that reads gets {}", curl(&format!("/v2/{}", layers[0])));
        }
    });
    upstream.state().seen.clear();
}

/// It lets an upload begin, and reads none of a body, so that all of the mirror's buffers fill. Gives its URL.
fn stalling_upstream() -> String {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut head = [0; 512];
                let length = socket.read(&mut head).await?;
                if head[..length].windows(17).any(|text| text == b"content-length: 0") {
                    return socket
                        .write_all(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                        .await;
                }
                tokio::time::sleep(Duration::from_secs(60)).await;
                Ok(())
            });
        }
    });
    url
}
