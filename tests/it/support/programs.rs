//! Background programs, which end with the test that started them.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use super::binary::Sandbox;
use super::eventually;

pub struct Daemon {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Daemon {
    pub fn start(mut command: Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let output = log.reopen().unwrap();
        let started = command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).spawn();
        let child = started.unwrap_or_else(|error| {
            panic!("cannot run {:?}, which tests/real.sh installs: {error}", command.get_program())
        });
        Self { child, log }
    }

    pub fn listening_at(command: Command, address: &str) -> Self {
        let mut daemon = Self::start(command);
        daemon.wait_until(|_| TcpStream::connect(address).is_ok());
        daemon
    }

    pub fn wait_until(&mut self, mut is_ready: impl FnMut(&Self) -> bool) {
        eventually("the program is ready", || {
            assert!(self.child.try_wait().unwrap().is_none(), "the program ended:\n{}", self.log());
            is_ready(self)
        });
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn terminate(&self) {
        assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.id())]).status().unwrap().success());
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

/// This is `kill -9`.
impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("the end of a program's log:\n{}", log.lines().rev().take(12).collect::<Vec<_>>().join("\n"));
        }
    }
}

/// For programs that cannot be told port 0. It lies below the range that the system hands out, so nobody else gets it.
pub fn free_address() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    loop {
        let address = format!(
            "127.0.0.1:{}",
            12_000 + (std::process::id() % 100) as u16 * 200 + NEXT.fetch_add(1, Ordering::Relaxed)
        );
        if TcpListener::bind(&address).is_ok() {
            return address;
        }
    }
}

/// Debian's docker-registry. `settings` are top-level YAML keys, and `listener` more keys under `http`.
pub fn docker_registry(sandbox: &Sandbox, address: &str, listener: &str, settings: &str) -> Daemon {
    let name = address.replace(':', "-");
    let storage = format!("storage: {{filesystem: {{rootdirectory: {}}}}}", sandbox.path(&name));
    let config =
        format!("version: 0.1\nlog: {{level: warn}}\n{storage}\nhttp: {{addr: '{address}', {listener}}}\n{settings}\n");
    Daemon::listening_at(
        sandbox.command("docker-registry", &["serve", &sandbox.write(&format!("{name}.yml"), config)]),
        address,
    )
}

/// Writes `NAME.crt` and `NAME.key` for 127.0.0.1, signed by `issuer`, or else by itself and so a CA.
pub fn certificate(sandbox: &Sandbox, name: &str, issuer: Option<&str>) {
    let signing = issuer
        .map(|issuer| format!("-CA {issuer}.crt -CAkey {issuer}.key -addext basicConstraints=CA:FALSE"))
        .unwrap_or_default();
    let line = format!(
        "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt {signing}"
    );
    sandbox.run("openssl", &line.split_whitespace().collect::<Vec<_>>()).succeeds();
}
