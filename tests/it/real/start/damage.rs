//! A root folder with one real program and its libraries, after up to three changes that may or may not break it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use fastrand::Rng;

use crate::support::binary::Sandbox;

pub const STARTED: i32 = 42;
const SUBJECT: &str = "/opt/bin/subject";
/// Of packages that every Debian has, or that the tests install.
const DEBIAN_PROGRAMS: [&str; 16] = [
    "bash", "curl", "diff", "dpkg", "find", "git", "grep", "gzip", "ls", "openssl", "patchelf", "sed", "tar",
    "xmllint", "unshare", "apt-get",
];
/// It needs no C library, so it serves with both.
const MARKER: &str = r#"
static long call(long number, long a, long b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}
__attribute__((constructor)) static void mark(void) {
  char path[256];
  long length = call(89, (long)"/proc/self/exe", (long)path, sizeof path);
  if (length > 2 && path[length - 2] == 'c' && path[length - 1] == 't') call(231, 42, 0, 0);
}"#;
/// A program that needs a library, which needs another.
const SOURCES: [(&str, &str); 3] = [
    ("inner.c", "int inner_data = 1; int inner_function(void) { return 0; } int spare_function(void) { return 0; }"),
    (
        "outer.c",
        "extern int inner_data, inner_function(void); int outer_data; int outer_function(void) { return inner_data + inner_function(); }",
    ),
    ("main.c", "extern int outer_data, outer_function(void); int main(void) { return outer_data + outer_function(); }"),
];

struct Program {
    file: String,
    is_musl: bool,
    /// Each as it is on this machine, and its path in the image.
    libraries: Vec<(String, String)>,
}

pub struct Corpus {
    sandbox: Sandbox,
    programs: Vec<Program>,
}

pub struct Case {
    pub sandbox: Sandbox,
    pub command: Vec<String>,
    pub variables: Vec<String>,
    pub user: u32,
    pub story: Vec<String>,
    random: Rng,
    is_musl: bool,
    libraries: Vec<String>,
}

fn libraries_of(sandbox: &Sandbox, program: &str) -> Vec<(String, String)> {
    let listed = sandbox.run("ldd", &[program]).succeeds().stdout;
    let paths = listed.split_whitespace().filter(|word| word.starts_with("/lib") && !word.contains("ld-linux"));
    paths.map(|path| (path.to_owned(), path.to_owned())).collect()
}

impl Corpus {
    pub fn gather() -> Self {
        let sandbox = Sandbox::new();
        let shell = |script: &str| sandbox.run("sh", &["-ec", script]).succeeds().stdout;
        for (name, text) in SOURCES.into_iter().chain([("marker.c", MARKER)]) {
            sandbox.write(name, text);
        }
        shell("gcc -shared -fPIC -nostdlib -fno-stack-protector -Wl,-z,initfirst marker.c -o marker.so");

        let mut programs = Vec::new();
        for name in DEBIAN_PROGRAMS {
            let file = shell(&format!("PATH=/usr/bin:/bin command -v {name}")).trim().to_owned();
            programs.push(Program { libraries: libraries_of(&sandbox, &file), file, is_musl: false });
        }
        for compiler in ["gcc", "musl-gcc"] {
            for (number, flags) in ["-z lazy", "-z now", "-z lazy -no-pie", "-z now -Wl,--hash-style=sysv"]
                .into_iter()
                .cycle()
                .take(8)
                .enumerate()
            {
                let (folder, for_library) =
                    (sandbox.path(&format!("{compiler}{number}")), flags.replace("-no-pie", ""));
                shell(&format!(
                    "mkdir {folder}; cd {folder}; {compiler} -shared -fPIC {for_library} ../inner.c -o libinner.so; \
                     {compiler} -shared -fPIC {for_library} ../outer.c -L. -linner -o libouter.so; \
                     {compiler} -O{} {flags} ../main.c -L. -louter -Wl,-rpath-link,. -o main",
                    number / 4
                ));
                let own =
                    ["libouter.so", "libinner.so"].map(|name| (format!("{folder}/{name}"), format!("/usr/lib/{name}")));
                let of_libc = if compiler == "gcc" { libraries_of(&sandbox, "/bin/dash") } else { Vec::new() };
                programs.push(Program {
                    file: format!("{folder}/main"),
                    is_musl: compiler != "gcc",
                    libraries: [own.into(), of_libc].concat(),
                });
            }
        }
        Self { sandbox, programs }
    }

    pub fn case(&self, seed: u64) -> Case {
        let mut random = Rng::with_seed(seed);
        let program = &self.programs[random.usize(..self.programs.len())];
        let mut case = Case {
            sandbox: Sandbox::new(),
            command: vec![SUBJECT.into()],
            variables: vec!["PATH=/opt/first:/opt/bin:/bin".into(), "LD_PRELOAD=/marker.so".into()],
            user: if random.bool() { 0 } else { 1000 },
            story: vec![program.file.clone()],
            is_musl: program.is_musl,
            libraries: program.libraries.iter().map(|(_, path)| path.clone()).collect(),
            random,
        };
        let loader = case.loader();
        let wrappers = ["/bin/sh", "/bin/env"].map(|path| ("/bin/busybox", path));
        let marker = self.sandbox.path("marker.so");
        let files = [(&*program.file, SUBJECT), (loader, loader), (&marker, "/marker.so")].into_iter().chain(wrappers);
        for (source, path) in files.chain(program.libraries.iter().map(|(source, path)| (&**source, &**path))) {
            case.write(path, &fs::read(source).unwrap());
        }
        fs::create_dir(case.path("/etc")).unwrap();
        case.wrap();
        for _ in 0..case.random.usize(..4) {
            case.change();
        }
        case
    }
}

impl Case {
    fn loader(&self) -> &'static str {
        if self.is_musl { "/lib/ld-musl-x86_64.so.1" } else { "/lib64/ld-linux-x86-64.so.2" }
    }

    fn path(&self, path: &str) -> String {
        self.sandbox.path(&format!("root{path}"))
    }

    fn write(&self, path: &str, content: &[u8]) {
        fs::remove_file(self.path(path)).ok();
        self.sandbox.write(&format!("root{path}"), content);
        self.set_mode(path, 0o755);
    }

    fn set_mode(&self, path: &str, mode: u32) {
        if !Path::new(&self.path(path)).is_symlink() {
            fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).ok();
        }
    }

    fn edit(&self, path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let is_file =
            fs::symlink_metadata(self.path(path)).is_ok_and(|metadata| metadata.is_file() && metadata.len() > 4096);
        if is_file {
            let mut bytes = fs::read(self.path(path)).unwrap();
            edit(&mut bytes);
            fs::write(self.path(path), bytes).unwrap();
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn wrap(&mut self) {
        let command: &[&str] = match self.random.u8(..8) {
            0 => &["subject"],
            1 => &["env", "A=1", "subject"],
            2 => &["sh", "-c", "exec subject --flag"],
            3 => {
                let line = self.pick(&[
                    "#!/opt/bin/subject\n",
                    "#!/bin/env subject\n",
                    "#!/opt/bin/subject\r\n",
                    "#!/bin/env subject\r\n",
                    "\u{feff}#!/opt/bin/subject\n",
                    "subject\n",
                ]);
                self.write("/start", line.as_bytes());
                self.story.push(line.into());
                &["/start"]
            }
            _ => &[SUBJECT],
        };
        self.command = command.iter().map(|word| word.to_string()).collect();
    }

    fn change(&mut self) {
        let index = self.random.usize(..self.libraries.len());
        let (library, loader) = (self.libraries[index].clone(), self.loader());
        let (folder, name) = library.rsplit_once('/').unwrap();
        let file = self.pick(&[&*library, &library, &library, SUBJECT, loader]);
        let kinds = [
            "remove",
            "truncate",
            "text",
            "other cpu",
            "mode",
            "folder mode",
            "link",
            "shadow",
            "version",
            "symbol",
            "symbol",
            "bind now",
            "move",
            "move",
            "move",
            "move",
        ];
        let kind = self.pick(&kinds);
        self.story.push(format!("{kind}: {file} {library}"));
        match kind {
            "remove" => _ = fs::remove_file(self.path(file)),
            "truncate" => {
                let length = self.pick(&[0, 40, 3000]);
                self.edit(file, |bytes| bytes.truncate(length));
            }
            // A shell takes a program that is text for a script, and then it does start.
            "text" => self.write(file, format!("exit {STARTED}\n").as_bytes()),
            // musl does not look at a library's machine type, and only the type is changed here.
            "other cpu" => self.edit(if self.is_musl { SUBJECT } else { file }, |bytes| bytes[18] = 183),
            "mode" => {
                let mode = self.pick(&[0o644, 0o700, 0o600, 0o555]);
                self.set_mode(file, mode);
            }
            "folder mode" => self.set_mode(folder, 0o700),
            "link" => {
                let (is_dangling, real) = (self.random.bool(), format!("{library}.real"));
                if Path::new(&self.path(&library)).is_file()
                    && fs::rename(self.path(&library), self.path(&real)).is_ok()
                {
                    symlink(if is_dangling { "absent".into() } else { format!("{name}.real") }, self.path(&library))
                        .unwrap();
                }
            }
            "shadow" => {
                self.write("/opt/first/subject", b"text");
                self.set_mode("/opt/first/subject", 0o644);
            }
            "version" => {
                let version = self.pick(&["\0GLIBC_2.34\0", "\0GLIBC_2.14\0", "\0GLIBC_2.26\0", "\0GLIBC_2.36\0"]);
                self.edit("/lib/x86_64-linux-gnu/libc.so.6", |bytes| misspell(bytes, version));
            }
            "symbol" => {
                let (file, symbol) = self.pick(&[
                    ("/usr/lib/libinner.so", "inner_data"),
                    ("/usr/lib/libinner.so", "inner_function"),
                    ("/usr/lib/libinner.so", "spare_function"),
                    ("/usr/lib/libouter.so", "outer_data"),
                    ("/usr/lib/libouter.so", "outer_function"),
                    ("/lib/x86_64-linux-gnu/libc.so.6", "\0getopt_long\0"),
                    ("/lib/x86_64-linux-gnu/libc.so.6", "\0optarg\0"),
                    ("/lib/x86_64-linux-gnu/libc.so.6", "\0opendir\0"),
                ]);
                self.story.push(symbol.into());
                self.edit(file, |bytes| misspell(bytes, symbol));
            }
            "bind now" => self.variables.push("LD_BIND_NOW=1".into()),
            _ => self.move_library(index),
        }
    }

    /// To a folder that is not searched, and then perhaps tells the loader of it.
    fn move_library(&mut self, index: usize) {
        let folder = self.pick(&["/opt/lib", "/opt/lib", "/usr/local/lib"]);
        let new = format!("{folder}/{}", self.libraries[index].rsplit('/').next().unwrap());
        fs::create_dir_all(self.path(folder)).unwrap();
        fs::rename(self.path(&self.libraries[index]), self.path(&new)).ok();
        self.libraries[index] = new;
        let how = self.pick(&["nothing", "variable", "rpath", "runpath", "ld.so.conf", "cache", "musl's list"]);
        self.story.push(format!("to {folder}, with {how}"));
        let subject = self.path(SUBJECT);
        match how {
            "variable" => {
                self.variables.retain(|pair| !pair.starts_with("LD_LIBRARY_PATH"));
                self.variables.push(format!("LD_LIBRARY_PATH=/absent:{folder}"));
            }
            "rpath" => _ = self.sandbox.run("patchelf", &["--force-rpath", "--set-rpath", "$ORIGIN/../lib", &subject]),
            "runpath" => _ = self.sandbox.run("patchelf", &["--set-rpath", "${ORIGIN}/../lib", &subject]),
            "ld.so.conf" | "cache" => self.write("/etc/ld.so.conf", folder.as_bytes()),
            "musl's list" => self.write("/etc/ld-musl-x86_64.path", format!("{folder}\n").as_bytes()),
            _ => {}
        }
        if how == "cache" {
            self.sandbox.run("/sbin/ldconfig", &["-X", "-r", &self.path("")]).succeeds();
        }
    }
}

/// Changes one letter of the first `name` in a file, which is the one in its dynamic strings.
fn misspell(bytes: &mut [u8], name: &str) {
    if let Some(start) = bytes.windows(name.len()).take(1 << 18).position(|window| window == name.as_bytes()) {
        bytes[start + 1] = b'X';
    }
}
