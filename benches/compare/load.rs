//! The load generators.

use crate::support::binary::Sandbox;
use crate::support::images::INDEX;

/// Asks as containerd on Windows Server 2019 does, over 32 connections.
pub fn requests_a_second(url: &str, flags: &[&str]) -> f64 {
    let accept = format!("Accept: {INDEX}");
    let headers = ["-H", "X-Imgcompat-Host: ltsc2019", "-H", "User-Agent: containerd/v1.7.27", "-H", &accept];
    figure_after("Requests/sec:", &wrk(url, &[&["-t1", "-c32", "-d2s"], &headers[..], flags].concat()))
}

/// Four clients over HTTP/1.1.
pub fn gigabytes_a_second(url: &str) -> f64 {
    figure_after("Transfer/sec:", &wrk(url, &["-t2", "-c4", "-d3s"])) / 1e9
}

/// Four clients over HTTP/2, each with the window that Go's client gives a stream.
pub fn gigabytes_a_second_over_http2(url: &str) -> f64 {
    let run = Sandbox::new().run("h2load", &["--requests=24", "--clients=4", "--threads=2", "--window-bits=22", url]);
    figure_after("req/s,", &run.succeeds().says(&["protocol: h2", "24 succeeded", "24 2xx"]).stdout) / 1e9
}

fn wrk(url: &str, flags: &[&str]) -> String {
    let run = Sandbox::new().run("wrk", &[&["--timeout", "10s", url], flags].concat());
    run.succeeds().never_says("Non-2xx").never_says("Socket errors").stdout
}

/// The number that follows `label`, in plain units.
fn figure_after(label: &str, output: &str) -> f64 {
    let figure = output.split(label).nth(1).unwrap().split_whitespace().next().unwrap().trim_end_matches("/s");
    let power = ["KB", "MB", "GB"].iter().position(|unit| figure.ends_with(unit)).map_or(0, |place| place as i32 + 1);
    figure.trim_end_matches(char::is_alphabetic).parse::<f64>().unwrap() * 1024f64.powi(power)
}
