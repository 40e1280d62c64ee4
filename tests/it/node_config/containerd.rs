//! Whether containerd reads the folder at all, and the runtimes that have none.

use crate::support::binary::{NOWHERE, Sandbox};
use crate::support::images::Image;
use crate::support::registry::Registry;
use crate::support::tls::TlsFront;

#[test]
fn a_config_path_that_is_unset_another_or_a_list_is_told_with_the_line_to_set() {
    let sandbox = Sandbox::new();
    let mirror = sandbox.serve(&["--upstream", NOWHERE]);
    let (url, folder) = (mirror.url(), sandbox.path("containerd/certs.d"));
    let list = std::env::join_paths([&folder, &sandbox.path("docker")]).unwrap().into_string().unwrap();
    let with =
        |path: &str| format!("version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\nconfig_path = '{path}'");
    sandbox.write("containerd/conf.d/mirror.toml", with(&folder));
    let cure = format!("set `config_path = '{folder}'`");

    for (config, host, said, check) in [
        ("version = 2".to_owned(), "linux/amd64", Some("it has no config_path"), 1),
        ("version = 3".to_owned(), "ltsc2022", Some("it has no config_path"), 1),
        ("version = 3".to_owned(), "linux/amd64", Some("a list by default"), 0),
        (with(&sandbox.path("other")), "linux/amd64", Some("does not read"), 1),
        (with(&list), "linux/amd64", Some("2.1 and later may not read"), 0),
        (with(&folder), "linux/amd64", None, 0),
        ("version = 2\nimports = ['conf.d/*.toml']".to_owned(), "linux/amd64", None, 0),
    ] {
        sandbox.write("containerd/config.toml", &config);
        let flags = ["node-config", "--mirror", &url, "--upstream=quay.io", "--out-dir", &folder, "--host", host];
        let run = sandbox.imgcompat(&flags).succeeds();
        match said {
            Some(said) => run.says(&[said, &cure]),
            None => run.never_says("config_path"),
        };
        sandbox.imgcompat(&[&flags[..], &["--check"]].concat()).exits(check);
        assert_eq!(sandbox.read("containerd/config.toml"), config);
    }
}

#[test]
fn cri_o_reaches_an_upstream_with_a_port_by_the_printed_path() {
    let (sandbox, image) = (Sandbox::new(), Image::of("linux/amd64"));
    let (upstream, other) = (Registry::with(&image), Registry::start());
    let mirror = sandbox.serve(&["--upstream", &other.url(), "--upstream", &upstream.url()]);
    let printed = sandbox.imgcompat(&["node-config", "--mirror", &mirror.url(), "--upstream", &upstream.url()]).stdout;
    let start = format!("location = \"{}/", mirror.address);
    let path = printed.lines().find_map(|line| line.strip_prefix(&start)).unwrap().trim_end_matches('"');
    assert_eq!(mirror.get(&format!("{path}/app/manifests/v1")).send().digest(), image.digest);
}

#[test]
fn warm_asks_for_the_ca_of_a_mirror_that_it_does_not_trust() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::of("linux/amd64")));
    let mirror = sandbox.mirror(&upstream, &[]);
    let front = TlsFront::start(&mirror.address, "127.0.0.1");
    let (image, url) = (upstream.name("app:v1"), format!("https://{}", front.address));
    let warm = ["warm", &image, "--host=linux/amd64", "--mirror", &url];
    sandbox.imgcompat(&warm).exits(2).says(&["--ca-file"]).never_says("is running");
    sandbox.imgcompat(&[&warm[..], &["--ca-file", &sandbox.write("ca.crt", front.authority)]].concat()).succeeds();
}
