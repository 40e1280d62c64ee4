//! Checks one image on one host: `cargo run --example check -- oci:testdata/images:multi ltsc2019`

use std::error::Error;

use imgcompat_scanner::platform::Host;
use imgcompat_scanner::registry::Client;
use imgcompat_scanner::rules::{self, Options};
use imgcompat_scanner::source::{Depth, Source};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [name, host] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("give an image and a host".into());
    };
    let host: Host = host.parse()?;

    let source = Source::open(&name.parse()?, &Client::default(), Depth::Labels).await?;
    let image = source.image(std::slice::from_ref(&host)).await?;
    println!("{}", rules::check(&image, &host, &Options::default()).summary(name, &host));
    Ok(())
}
