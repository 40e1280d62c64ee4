//! The start check beside `tar`, on layers of this machine's own programs and libraries.

use serde_json::json;

use crate::support::binary::{BINARY, Sandbox};
use crate::support::images::{Image, Layer};
use crate::{in_turns, report, seconds};

const NAMES: [&str; 2] = ["imgcompat", "tar -tzf"];
const GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const UNPACKED_BYTES: u64 = 300 << 20;

pub fn run() {
    let sandbox = Sandbox::new();
    let choose = format!(
        "find /usr/bin /usr/lib/x86_64-linux-gnu /usr/share/doc -size -8M ! -type d -printf '%s %p\\n' | shuf --random-source={BINARY} | \
         awk '(total += $1) < {UNPACKED_BYTES} {{ print substr($0, length($1) + 3) }}' >files; tar -C / -T files -czf layer.tgz; wc -l <files"
    );
    let count = sandbox.run("sh", &["-ec", &choose]).succeeds().stdout;
    let bytes = std::fs::read(sandbox.path("layer.tgz")).unwrap();

    for copies in [1, 10] {
        // Each has another time in its gzip header, and so a digest of its own.
        let layer = |number: u8| Layer::new(GZIP, [&bytes[..4], &[number], &bytes[5..]].concat());
        let layers = Vec::from_iter((0..copies).map(layer));
        // Only all the layers show that the command is not there.
        let image =
            sandbox.layout(&format!("x{copies}"), &Image::build("linux/amd64", &layers, json!({"Cmd": ["/absent"]})));
        let check = || {
            let run = sandbox.run("/usr/bin/time", &["-qf%M", BINARY, "check", &image, "--host=linux/amd64"]);
            run.exits(1).says(&["command-not-found"]).stderr.trim().parse::<f64>().unwrap() / 1000.0
        };
        let mut peak = 0.0_f64;
        let results = in_turns(2, |place| {
            std::fs::remove_dir_all(sandbox.path(".cache")).ok();
            [seconds(|| match place {
                0 => peak = peak.max(check()),
                _ => (0..copies).for_each(|_| _ = sandbox.run("tar", &["-tzf", "layer.tgz"]).succeeds()),
            })]
        });
        let title =
            format!("scan of {copies} x {} MB of gzip with {} entries: seconds", bytes.len() / 1_000_000, count.trim());
        report(&title, &NAMES, &results, 0);
        check();
        println!("  {peak:.0} MB resident at the peak, and {:.3} s once the listings are cached", seconds(check));
    }
}
