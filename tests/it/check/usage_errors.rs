//! What a new user gets wrong on the command line, and the cure that each error names.

use crate::support::binary::Sandbox;
use crate::support::images::*;

#[test]
fn each_mistake_is_named_with_its_cure() {
    let sandbox = Sandbox::new();
    sandbox.layout("v1", &Image::of(LTSC2019));
    sandbox.write("web.yaml", "");
    for (command, said) in [
        ("check oci:layout:v1", "`hosts` under [check]"),
        ("check oci:layout:v1 ltsc2019", "write --host ltsc2019"),
        ("assemble oci:layout:v1 linux/arm64 --to oci:out:v1", "write --host linux/arm64"),
        ("check -f web.yaml wbe.yaml --host ltsc2019", "`wbe.yaml` is no file"),
        ("check oci:layout:v1 --host ltsc2019 --upgrade ltsc2025", "--upgrade ltsc2025 is not FROM=TO"),
        ("push oci:layout:v1 out.tar --host ltsc2019 --dry-run", "oci:DIR:TAG"),
        ("explain web.yaml", "explain - < FILE"),
        ("explain something broke", "paste the whole error"),
        ("serve --listen 5000", "an IP address and a port"),
        ("operator --admin-listen localhost:9090", "an IP address and a port"),
        ("warm 127.0.0.1:1/web:v1 --host ltsc2019 --mirror 127.0.0.1:1", "`imgcompat serve` is running"),
    ] {
        sandbox.imgcompat(&command.split(' ').collect::<Vec<_>>()).exits(2).says(&[said]);
    }
    // It takes no hosts from the config file.
    sandbox.imgcompat(&["warm", "127.0.0.1:1/web:v1"]).exits(2).says(&["--host"]).never_says("[check]");
    sandbox.imgcompat(&["check", "ubuntu"]).exits(2).never_says("taken for an image");
}

#[test]
fn a_spoilt_file_is_named_with_what_spoilt_it() {
    let sandbox = Sandbox::new();
    let merged = sandbox.write("Dockerfile", "FROM localhost/web:v1\n<<<<<<< HEAD\n");
    sandbox.imgcompat(&["check", "-f", &merged, "--host", "ltsc2019"]).exits(2).says(&["<<<<<<<"]);

    let long_paste = format!("[pools]\nold = ['''OSType: windows\n{}''']", "Plugins: none\n".repeat(20_000));
    for (config, said) in [("[check]\nstrict =\u{a0}true", "no-break spaces"), (&long_paste, "the limit of 256 KiB")] {
        sandbox.write("imgcompat.toml", config);
        sandbox.imgcompat(&["explain", "linux"]).exits(2).says(&[said]);
    }
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let mut sandbox = Sandbox::new();
    for name in ["CONFIG", "AUTH_FILE", "CA_FILE", "CACHE_SIZE", "UPSTREAM", "LOG_LEVEL"] {
        sandbox.set(&format!("IMGCOMPAT_{name}"), "");
    }
    sandbox.imgcompat(&["check", &sandbox.layout("v1", &Image::of(LTSC2019)), "--host", "ltsc2019"]).succeeds();
    sandbox.imgcompat(&["serve", "--check"]).succeeds();
}

#[test]
fn a_config_file_that_is_huge_or_multiplies_is_refused() {
    let sandbox = Sandbox::new();
    let pool = |level: u32| format!("pool{level} = {:?}\n", vec![format!("pool{}", level - 1); 50]);
    let multiplying = format!("[pools]\npool0 = ['ltsc2019']\n{}", String::from_iter((1..7).map(pool)));
    for (content, said) in [(multiplying, "over the limit of 1000 hosts"), ("#".repeat(2 << 20), "limit of 1 MiB")] {
        sandbox.write("imgcompat.toml", content);
        sandbox.imgcompat(&["explain", "linux"]).exits(2).says(&["imgcompat.toml", said]);
    }
}

#[test]
fn a_bad_config_file_stops_only_the_commands_that_read_it() {
    let sandbox = Sandbox::new();
    sandbox.write("imgcompat.toml", "[serve]\ncache-sise = '1GB'");
    sandbox.write("cache/empty", "");
    let run = |command: &str| sandbox.imgcompat(&command.split(' ').collect::<Vec<_>>());
    for command in [
        "completions bash",
        "explain",
        "explain os-mismatch",
        "explain no match for platform in manifest",
        "node-config --mirror 127.0.0.1:1 --upstream registry.test --out-dir certs.d",
        "node-config --remove --out-dir certs.d",
    ] {
        run(command).succeeds();
    }
    run("cache usage --cache-dir cache").never_says("cache-sise");
    for command in ["explain prod", "node-config --mirror 127.0.0.1:1", "cache usage", "check web.tar --host linux"] {
        run(command).exits(2).says(&["cache-sise"]);
    }
}
