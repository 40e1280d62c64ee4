//! The Dockerfile, and the static binary that it holds.

use super::deploy::in_project;
use super::rig::DockerImage;
use crate::support::binary::{BINARY, Sandbox};
use crate::support::eventually;
use crate::support::images::Image;
use crate::support::programs::{Daemon, free_address};
use crate::support::registry::Registry;
use crate::support::tls::TlsFront;

/// `tests/real.sh` links it as a release is linked.
pub const STATIC_BINARY: &str = concat!(env!("CARGO_BIN_EXE_imgcompat"), "-static");

/// Builds the Dockerfile with no network. The image in which it compiles is a stand-in, whose `cargo` delivers `binary`
/// and whose only root certificate is `root`.
pub fn build<'a>(sandbox: &'a Sandbox, binary: &str, root: &str) -> DockerImage<'a> {
    let [base, built] = ["base", "built"].map(|name| format!("imgcompat-test-{name}:{}", fastrand::u64(..)));
    let (base, built, home) = (DockerImage(sandbox, base), DockerImage(sandbox, built), Sandbox::new());
    let folder = "target/$(uname -m)-unknown-linux-gnu/release";
    let cargo = format!(
        "mkdir -p {folder} /etc/ssl/certs; cp /prebuilt {folder}/imgcompat; cp /ca-certificates.crt /etc/ssl/certs"
    );
    home.write("root/usr/bin/cargo", format!("#!/bin/sh -e\n{cargo}\n"));
    home.write("root/ca-certificates.crt", root);
    let make_base = format!(
        "chmod +x root/usr/bin/cargo; cp {binary} root/prebuilt; programs='/bin/sh /bin/cp /bin/mkdir /bin/uname'; \
         cp -L --parents $programs $(ldd $programs {binary} | grep -o '/[^ ]*\\.so[^ ]*' | sort -u) root; \
         tar -C root -c . | docker import - {}",
        base.1
    );
    home.run("sh", &["-ec", &make_base]).succeeds();

    let mut command = vec!["build", "--force-rm", "--network=none", "--tag", &built.1];
    let bases = ["BUILD_IMAGE", "RUNTIME_IMAGE"].map(|name| format!("--build-arg={name}={}", base.1));
    command.push(&bases[0]);
    // An earlier release's binary needs libraries.
    if binary != STATIC_BINARY {
        command.push(&bases[1]);
    }
    let log = sandbox.run("docker", &[&command[..], &[&in_project("")]].concat()).succeeds().stdout;
    // Docker's old builder leaves an image of each earlier stage.
    for lines in Vec::from_iter(log.lines())
        .windows(2)
        .filter(|lines| lines[1].ends_with("AS windows") || lines[1].ends_with("AS linux"))
    {
        sandbox.run("docker", &["rmi", lines[0].trim_start_matches(" ---> ")]).succeeds();
    }
    built
}

#[test]
#[ignore = "needs real programs"]
fn the_image_serves_a_pull_without_root_from_a_registry_that_it_finds_by_name() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::with(&Image::five_variants()));
    let front = TlsFront::start(&upstream.address, "registry.test");
    let built = build(&sandbox, STATIC_BINARY, &front.authority);
    sandbox.run("docker", &["inspect", "--format", "{{.Config.User}}", &built.1]).says(&["65532"]);
    sandbox
        .imgcompat(&["check", &format!("docker-daemon:{}", built.1), "--host=this", "--deep", "--strict"])
        .succeeds();

    let address = free_address();
    let run = format!(
        "run --rm --network=host --add-host=registry.test:127.0.0.1 --env=IMGCOMPAT_LISTEN={address} \
         --env=IMGCOMPAT_UPSTREAM={} {}",
        front.address.replace("127.0.0.1", "https://registry.test"),
        built.1
    );
    let mut container = Daemon::listening_at(sandbox.command("docker", &Vec::from_iter(run.split(' '))), &address);
    let pulled = sandbox.run("crane", &["validate", "--remote", &format!("{address}/app:v1")]);
    container.terminate();
    assert!(container.wait().success());
    pulled.succeeds();
    eventually("the container is gone", || {
        sandbox.run("docker", &["ps", "-aq", "--filter", &format!("ancestor={}", built.1)]).stdout.is_empty()
    });
}

/// In a mount namespace of its own, a script takes the place of the binary under test. It starts the static one in a
/// root that holds only the tests' files.
#[test]
#[ignore = "needs real programs"]
fn the_static_binary_passes_the_checks_tests_in_an_empty_root() {
    let sandbox = Sandbox::new();
    let (root, temporary) = (sandbox.path("root"), sandbox.path("tmp"));
    sandbox.install("jailed", &format!(r#"exec /usr/bin/unshare --root={root} --wd="$PWD" /imgcompat "$@""#));
    let script = format!(
        "mkdir {temporary} {root}; cp {STATIC_BINARY} {root}/imgcompat; \
         for shared in {temporary} {}; do mkdir -p {root}$shared; mount --bind $shared {root}$shared; done; \
         mkdir {root}/dev; touch {root}/dev/zero; mount --bind /dev/zero {root}/dev/zero; \
         mount --bind bin/jailed {BINARY}; cd {}; TMPDIR={temporary} {} --test-threads=2 check:: start::",
        in_project("testdata"),
        in_project(""),
        std::env::current_exe().unwrap().display(),
    );
    sandbox.run("unshare", &["--mount", "sh", "-ec", &script]).succeeds().says(&["check::verdicts::", "0 failed"]);
}

/// With only a loopback interface, and a name server on it that knows one name.
#[test]
#[ignore = "needs real programs"]
fn the_static_binary_asks_dns_whatever_modules_the_system_names() {
    let sandbox = Sandbox::new();
    sandbox.write("root/etc/resolv.conf", "nameserver 127.0.0.1\n");
    sandbox.write("root/etc/nsswitch.conf", "hosts: mdns4_minimal [UNAVAIL=return] resolve\n");
    let script = format!(
        "ip link set lo up; cp {STATIC_BINARY} root/imgcompat; \
         dnsmasq --conf-file=/dev/null --pid-file= --no-resolv --no-hosts --user=root --address=/mirror.test/127.0.0.1; \
         {BINARY} serve --listen 127.0.0.1:5000 --upstream 127.0.0.1:1 >log 2>&1 & \
         until grep -q listening log; do sleep 0.1; done; \
         NO_PROXY='*' chroot root /imgcompat node-config --check --mirror http://mirror.test:5000"
    );
    let alone = ["60", "unshare", "--net", "--pid", "--fork", "--kill-child", "sh", "-ec", &script];
    sandbox.run("timeout", &alone).succeeds().says(&["http://mirror.test:5000 is ready"]);
}
