//! The real programs, set up on loopback.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::binary::{Mirror, Run, Sandbox};
use crate::support::eventually;
use crate::support::images::{Image, digest};
use crate::support::programs::{Daemon, docker_registry, free_address};

pub const USER: &str = "alice";
pub const PASSWORD: &str = "wonderland";

/// A path below the folder in which `tests/real.sh` keeps what it does not put on PATH.
pub fn in_tools(path: &str) -> String {
    let usual = format!("{}/.cache/imgcompat-tools", std::env::var("HOME").unwrap());
    format!("{}/{path}", std::env::var("IMGCOMPAT_TOOLS").unwrap_or(usual))
}

fn serial() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Debian's docker-registry.
pub struct Upstream {
    pub address: String,
    pub daemon: Daemon,
}

impl Upstream {
    pub fn start(sandbox: &Sandbox, listener: &str, settings: &str) -> Self {
        let address = free_address();
        Self { daemon: docker_registry(sandbox, &address, listener, settings), address }
    }

    pub fn open(sandbox: &Sandbox) -> Self {
        Self::start(sandbox, "", "")
    }

    pub fn with_password(sandbox: &Sandbox, listener: &str, user: &str, password: &str) -> Self {
        let file =
            sandbox.write("htpasswd", sandbox.run("htpasswd", &["-nbB", "-C", "4", user, password]).succeeds().stdout);
        Self::start(sandbox, listener, &format!("auth: {{htpasswd: {{realm: test, path: {file}}}}}"))
    }

    pub fn name(&self, repository_and_tag: &str) -> String {
        format!("{}/{repository_and_tag}", self.address)
    }

    /// Uploads with skopeo, so that nothing of ours is involved.
    pub fn put(&self, sandbox: &Sandbox, name: &str, image: &Image, flags: &[&str]) -> String {
        let (source, destination) =
            (sandbox.layout(&format!("put{}", serial()), image), format!("docker://{}", self.name(name)));
        skopeo_copy(sandbox, &[&["--all", "--preserve-digests", &source, &destination], flags].concat()).succeeds();
        self.name(name)
    }

    pub fn requests(&self, method: &str, path_part: &str) -> usize {
        self.daemon
            .log()
            .lines()
            .filter(|line| line.contains(&format!("] \"{method} ")) && line.contains(path_part))
            .count()
    }
}

/// Mirrors in its sandbox use it as their bucket.
pub struct Minio {
    pub daemon: Daemon,
    url: String,
}

impl Minio {
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let (address, console) = (free_address(), free_address());
        let mut command =
            sandbox.command("minio", &["server", "minio", "--address", &address, "--console-address", &console]);
        command.envs([
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_ROOT_USER", "mirror"),
            ("MINIO_ROOT_PASSWORD", "password"),
        ]);
        // Go's client passes a login on to another port of the same name, which no real bucket has.
        let url = format!("http://{}", address.replace("127.0.0.1", "localhost"));
        let minio = Self { daemon: Daemon::listening_at(command, &address), url };
        eventually("the bucket is made", || minio.put(sandbox, "layers", ""));
        let login = [
            ("AWS_ACCESS_KEY_ID", "mirror"),
            ("AWS_SECRET_ACCESS_KEY", "password"),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ENDPOINT_URL", &minio.url),
        ];
        login.iter().for_each(|(name, value)| sandbox.set(name, value));
        sandbox.set("IMGCOMPAT_BUCKET", "s3://layers/shared");
        minio
    }

    pub fn put(&self, sandbox: &Sandbox, path: &str, content: &str) -> bool {
        let hash = format!("x-amz-content-sha256: {}", &digest(content.as_bytes())[7..]);
        let signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "mirror:password", "--header", &hash];
        sandbox
            .run(
                "curl",
                &[&signed[..], &["--fail", "-X", "PUT", "--data-binary", content, &format!("{}/{path}", self.url)]]
                    .concat(),
            )
            .code
            == Some(0)
    }
}

pub fn skopeo_copy(sandbox: &Sandbox, arguments: &[&str]) -> Run {
    sandbox.run(
        "skopeo",
        &[&["--insecure-policy", "copy", "--src-tls-verify=false", "--dest-tls-verify=false"], arguments].concat(),
    )
}

pub fn docker_login(sandbox: &Sandbox, registry: &str, password: &str) -> Run {
    sandbox.feed("docker", &["login", registry, "--username", USER, "--password-stdin"], password.as_bytes())
}

/// Removes an image from the machine's Docker daemon when the test ends.
pub struct DockerImage<'a>(pub &'a Sandbox, pub String);

impl Drop for DockerImage<'_> {
    fn drop(&mut self) {
        self.0.run("docker", &["rmi", "--force", &self.1]);
    }
}

/// Which containerd, and which of its ways to pull.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Puller {
    V1,
    /// containerd 2, with the client doing the work as in 1.6.
    Local,
    /// containerd 2's transfer service, which its CRI uses by default.
    Transfer,
    /// The same, in eight ranges of this many bytes at a time.
    Ranges(usize),
}

impl Puller {
    /// Its ranges are small enough to split the layers of generated images.
    pub const ALL: [Self; 4] = [Self::V1, Self::Local, Self::Transfer, Self::Ranges(256 << 10)];

    fn program(self, name: &str) -> String {
        if self == Self::V1 { name.into() } else { in_tools(&format!("debian-containerd-2/usr/bin/{name}")) }
    }

    /// containerd 2 names the machine's own sockets and folders in each plugin that is left on.
    fn settings(self) -> String {
        let disabled = "'io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt'";
        let (connections, bytes) = match self {
            Self::V1 => return format!("version = 2\ndisabled_plugins = [{disabled}]"),
            Self::Ranges(bytes) => (8, bytes),
            Self::Local | Self::Transfer => (3, 0),
        };
        format!(
            "version = 3
            disabled_plugins = [{disabled}, 'io.containerd.cri.v1.images', 'io.containerd.cri.v1.runtime', 'io.containerd.nri.v1.nri']
            plugins.'io.containerd.transfer.v1.local' = {{ max_concurrent_downloads = {connections}, concurrent_layer_fetch_buffer = {bytes}, unpack_config = [{{ platform = 'linux', snapshotter = 'native', differ = 'walking', config_type = 'none' }}] }}"
        )
    }
}

/// A containerd with an empty store of its own.
pub struct Containerd<'a> {
    sandbox: &'a Sandbox,
    socket: String,
    pub puller: Puller,
    _daemon: Daemon,
}

impl<'a> Containerd<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        Self::start_as(sandbox, Puller::V1)
    }

    pub fn start_as(sandbox: &'a Sandbox, puller: Puller) -> Self {
        let folder = sandbox.path(&format!("containerd{}", serial()));
        let socket = format!("{folder}/socket");
        let config = format!(
            "{}\nroot = '{folder}/root'\nstate = '{folder}/state'\n[grpc]\naddress = '{socket}'\n",
            puller.settings()
        );
        let config = sandbox.write(&format!("{folder}/config.toml"), config);
        let mut daemon = Daemon::start(sandbox.command(&puller.program("containerd"), &["--config", &config]));
        daemon.wait_until(|daemon| daemon.log().contains("successfully booted"));
        Self { sandbox, socket, puller, _daemon: daemon }
    }

    pub fn ctr(&self, arguments: &[&str]) -> Run {
        self.sandbox.run(&self.puller.program("ctr"), &[&["--address", &self.socket], arguments].concat())
    }

    /// Downloads the image, and unpacks nothing.
    pub fn fetch(&self, hosts_dir: &str, platform: &str, flags_and_image: &[&str]) -> Run {
        self.fetch_within("0s", hosts_dir, platform, flags_and_image)
    }

    /// As [`Self::fetch`], for a pull that may hang.
    pub fn fetch_within(&self, timeout: &str, hosts_dir: &str, platform: &str, flags_and_image: &[&str]) -> Run {
        let command: &[&str] = match self.puller {
            Puller::V1 | Puller::Local => &["content", "fetch"],
            // The service is set to unpack only a type of config that no image has.
            Puller::Transfer | Puller::Ranges(_) => &["images", "pull", "--skip-metadata", "--snapshotter=native"],
        };
        self.ctr(
            &[&["--timeout", timeout], command, &["--hosts-dir", hosts_dir, "--platform", platform], flags_and_image]
                .concat(),
        )
    }

    pub fn digest_of(&self, image: &str) -> String {
        let listing = self.ctr(&["images", "list", &format!("name=={image}")]).succeeds().stdout;
        listing.split_whitespace().find(|word| word.starts_with("sha256:")).unwrap().to_owned()
    }
}

/// Has `node-config` write a node's hosts.toml, and returns the folder.
pub fn hosts_dir(sandbox: &Sandbox, mirror: &Mirror, upstream: &str, flags: &[&str]) -> String {
    let folder = sandbox.path(&format!("certs{}.d", serial()));
    let arguments = ["node-config", "--upstream", upstream, "--out-dir", &folder];
    let address = if flags.contains(&"--mirror") { Vec::new() } else { vec!["--mirror", &mirror.address] };
    sandbox.imgcompat(&[&arguments[..], &address, flags].concat()).succeeds();
    folder
}
