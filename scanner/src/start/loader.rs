//! How the dynamic loaders of glibc and musl find a program's libraries, and bind what they must before it runs.

use super::container::{Container, Lookup};
use super::formats::{Elf, Symbols};
use super::user::Permission;
use super::view::{Node, folder_of, name_of};
use super::{Content, Stop, linux, not_known};
use crate::report::{Obstacle, Severity};

const MAX_OBJECTS: usize = 2048;
/// A GPU runtime puts these into the container.
const INJECTED: [&str; 8] = [
    "libcuda.",
    "libcudadebugger.",
    "libnvidia-",
    "libnvcuvid.",
    "libnvoptix.",
    "libGLX_nvidia.",
    "libEGL_nvidia.",
    "libdxcore.",
];
/// glibc also looks below folders with these names, depending on its version and on the CPU.
const CPU_FOLDERS: [&str; 12] = [
    "glibc-hwcaps",
    "tls",
    "x86_64",
    "haswell",
    "avx512_1",
    "xeon_phi",
    "i686",
    "sse2",
    "aarch64",
    "atomics",
    "vfp",
    "neon",
];
/// musl is all of these in one file.
const PARTS_OF_MUSL: [&str; 7] = ["libc.", "libpthread.", "librt.", "libm.", "libdl.", "libutil.", "libxnet."];

#[derive(Clone, Copy, PartialEq)]
enum Libc {
    Glibc,
    Musl,
}

struct Object<'a> {
    /// Where it really is.
    path: String,
    /// What `$ORIGIN` stands for in it.
    origin: String,
    /// It has been asked for by these.
    names: Vec<&'a str>,
    elf: &'a Elf,
    /// The index of the object that asked first. The program has none.
    parent: Option<usize>,
}

struct Loader<'c, 'a> {
    container: &'c Container<'a>,
    libc: Libc,
    interpreter: &'a str,
    /// The program, the loader itself, and then the libraries in the order in which they load.
    objects: Vec<Object<'a>>,
    is_set_id: bool,
}

/// `plugin` is a library that the program is known to open as it starts.
pub(super) fn load<'a>(
    container: &mut Container<'a>,
    program: &Node<'a>,
    plugin: Option<&Node<'a>>,
) -> Result<(), Stop> {
    let Content::Elf(elf) = program.content else { return Ok(()) };
    let mut loader = Loader {
        container,
        libc: Libc::Glibc,
        interpreter: &elf.interpreter,
        objects: Vec::new(),
        is_set_id: program.entry.mode & 0o6000 != 0,
    };
    loader.add(program, &format!("/{}", program.path), elf, None)?;
    if !elf.interpreter.is_empty() {
        loader.start_loader()?;
        if let Some(node @ Node { content: Content::Elf(elf), .. }) = plugin {
            loader.add(node, &format!("/{}", node.path), elf, Some(0))?;
        }
        loader.load_libraries()?;
        loader.check_versions()?;
        loader.check_symbols()?;
    }

    let Some(highest) = loader.objects.iter().max_by_key(|object| object.elf.cpu_level) else { return Ok(()) };
    let level = highest.elf.cpu_level;
    let obstacle = Obstacle::CpuLevel { path: container.view.shown(&highest.path), level };
    match container.cpu.stated_x86_level() {
        Some(held) if held < level => return container.fail(obstacle),
        None if level > 1 => container.remark(Severity::Note, obstacle),
        _ => {}
    }
    Ok(())
}

impl<'a> Loader<'_, 'a> {
    /// Returns its index. `opened_as` is the path by which it was found.
    fn add(&mut self, node: &Node<'a>, opened_as: &str, elf: &'a Elf, parent: Option<usize>) -> Result<usize, Stop> {
        if let Some(index) = self.objects.iter().position(|object| std::ptr::eq(object.elf, elf)) {
            return Ok(index);
        }
        if self.objects.len() == MAX_OBJECTS {
            return not_known(format!("it loads more than {MAX_OBJECTS} libraries"));
        }
        let origin = if opened_as.contains('/') { folder_of(opened_as) } else { "." }.to_owned();
        self.objects.push(Object { path: node.path.clone(), origin, names: Vec::new(), elf, parent });
        Ok(self.objects.len() - 1)
    }

    /// Fails with the libraries that lead to the object at `index`, and then `last`.
    fn fail<T>(&self, index: usize, last: Option<&str>, obstacle: Obstacle) -> Result<T, Stop> {
        let libraries = self.ancestors(index).filter(|object| object.parent.is_some()).map(|object| &*object.path);
        let mut chain = Vec::from_iter(last.into_iter().chain(libraries).map(|path| self.container.view.shown(path)));
        chain.extend(self.container.chain.iter().rev().cloned());
        chain.reverse();
        Err(Stop::Fails(Box::new(obstacle), chain))
    }

    fn ancestors(&self, index: usize) -> impl Iterator<Item = &Object<'a>> {
        std::iter::successors(self.objects.get(index), |object| self.objects.get(object.parent?))
    }

    fn start_loader(&mut self) -> Result<(), Stop> {
        let node = match linux::runnable(self.container, self.interpreter)? {
            Ok(node) => node,
            Err(Some(obstacle)) => return self.container.fail(obstacle),
            Err(None) => {
                let libraries = self.container.find("/lib")?.map(|folder| self.container.view.children(&folder.path));
                let has_musl =
                    libraries.transpose()?.iter().flatten().any(|path| name_of(path).starts_with("ld-musl-"));
                return self.container.fail(Obstacle::LoaderMissing { name: self.interpreter.into(), has_musl });
            }
        };
        let elf = match node.content {
            Content::Elf(elf) if elf.machine == self.objects[0].elf.machine => elf,
            Content::Elf(elf) => return self.fail(0, Some(&node.path), self.foreign(elf)),
            Content::Unread => return not_known("its loader was not read"),
            _ => return self.fail(0, Some(&node.path), Obstacle::Damaged),
        };
        // Alpine's gcompat and libc6-compat put another program under the name of glibc's loader.
        let is_glibc =
            ["ld-linux", "ld64.so", "ld.so"].iter().any(|start| elf.soname.starts_with(start)) && elf.needed.is_empty();
        self.libc = match name_of(self.interpreter) {
            name if name.starts_with("ld-musl-") && !is_glibc => Libc::Musl,
            name if !name.starts_with("ld-musl-") && is_glibc => Libc::Glibc,
            _ => return not_known(format!("its loader {} is neither glibc's nor musl's", self.interpreter)),
        };
        if self.add(&node, self.interpreter, elf, Some(0))? != 1 {
            return not_known("it is its own loader");
        }
        self.objects[1].names.push(self.interpreter);
        Ok(())
    }

    fn foreign(&self, elf: &Elf) -> Obstacle {
        let architecture = elf.architecture().unwrap_or("unknown");
        Obstacle::ForeignProgram { label: self.container.label.clone(), os: "linux", architecture }
    }

    fn load_libraries(&mut self) -> Result<(), Stop> {
        let mut preloads = self.container.variable("LD_PRELOAD")?.unwrap_or_default().to_owned();
        if self.libc == Libc::Glibc
            && let Some(text) = self.settings("/etc/ld.so.preload")?
        {
            preloads = format!("{preloads} {text}");
        }
        for name in preloads.split([' ', ':', '\t', '\n']).filter(|name| !name.is_empty()) {
            // One that cannot be loaded is passed over.
            match self.search(name, 0) {
                Ok(_) | Err(Stop::Fails(..)) => {}
                Err(stop) => return Err(stop),
            }
        }
        let mut index = 0;
        while let Some(object) = self.objects.get(index) {
            for name in object.elf.needed.lines() {
                let found = match self.loaded(name)? {
                    Some(found) => Some(found),
                    None => self.search(name, index)?,
                };
                match found {
                    Some(found) => self.objects[found].names.push(name),
                    None => return self.missing(name, index),
                }
            }
            index += 1;
        }
        Ok(())
    }

    fn loaded(&self, name: &str) -> Result<Option<usize>, Stop> {
        if self.libc == Libc::Musl && PARTS_OF_MUSL.iter().any(|start| name.starts_with(start)) {
            return Ok(Some(1));
        }
        self.container.view.spend(self.objects.iter().map(|object| object.names.len()).sum::<usize>() / 32)?;
        Ok(self.objects.iter().position(|object| match self.libc {
            Libc::Glibc => object.names.contains(&name) || *object.elf.soname == *name,
            Libc::Musl => object.names.contains(&name),
        }))
    }

    fn missing(&self, name: &str, index: usize) -> Result<(), Stop> {
        if INJECTED.iter().any(|start| name.starts_with(start)) {
            return not_known(format!("a GPU runtime may add {name}"));
        }
        let is_for_some_cpus = |path: &String| path.split('/').any(|folder| CPU_FOLDERS.contains(&folder));
        if self.libc == Libc::Glibc && self.container.view.named(name_of(name))?.iter().any(is_for_some_cpus) {
            return not_known(format!("{name} is there only for some CPUs"));
        }
        // One for another CPU, or one that the user cannot read, is where it belongs and still passed over.
        let mut elsewhere = self.container.elsewhere(name, "")?;
        if let Some(node) = elsewhere.as_ref().map(|path| self.container.find(path)).transpose()?.flatten() {
            let (user, shown) = (self.container.user.name.clone(), self.container.view.shown(&node.path));
            match node.content {
                _ if !self.container.may(Permission::Read, &node)? => {
                    return self.fail(index, None, Obstacle::NoAccess { path: shown, user });
                }
                Content::Elf(elf) if elf.machine != self.objects[0].elf.machine => elsewhere = None,
                _ => {}
            }
        }
        self.container.rule_out_variables(elsewhere.as_ref())?;
        self.fail(index, None, Obstacle::LibraryMissing { name: name.into(), elsewhere })
    }

    /// Loads the library `name` for the object at `index`.
    fn search(&mut self, name: &str, index: usize) -> Result<Option<usize>, Stop> {
        if name.contains('/') {
            let path = self.expanded(name, index)?;
            return self.open(&path, index);
        }
        for (list, owner) in self.own_paths(index)? {
            // To glibc an empty entry is the working folder.
            for folder in list
                .split([':', ';'])
                .filter(|folder| self.libc == Libc::Glibc || !folder.is_empty())
                .collect::<Vec<_>>()
            {
                let folder = if folder.is_empty() { ".".into() } else { self.expanded(folder, owner)? };
                if let Some(found) = self.open(&format!("{folder}/{name}"), index)? {
                    return Ok(Some(found));
                }
            }
        }
        for path in self.system_paths(name)? {
            if let Some(found) = self.open(&path, index)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The lists of folders that come before the system's, each with the object whose `$ORIGIN` counts in it.
    fn own_paths(&self, index: usize) -> Result<Vec<(String, usize)>, Stop> {
        let variable = self.container.variable("LD_LIBRARY_PATH")?.unwrap_or_default();
        if self.is_set_id && !variable.is_empty() {
            return not_known("a set-user-ID program may ignore LD_LIBRARY_PATH");
        }
        let owners = std::iter::successors(Some(index), |index| self.objects[*index].parent);
        let inherited =
            |path: fn(&'a Elf) -> &'a str| owners.clone().map(move |owner| (path(self.objects[owner].elf), owner));
        let mut lists = Vec::new();
        match (self.libc, &self.objects[index].elf.runpath) {
            (Libc::Glibc, Some(runpath)) => lists.extend([(variable, 0), (&**runpath, index)]),
            (Libc::Glibc, None) => {
                lists.extend(inherited(|elf| if elf.runpath.is_some() { "" } else { &elf.rpath }));
                lists.push((variable, 0));
            }
            (Libc::Musl, _) => {
                lists.push((variable, 0));
                lists.extend(inherited(|elf| elf.runpath.as_deref().unwrap_or(&elf.rpath)));
            }
        }
        Ok(lists
            .into_iter()
            .filter(|(list, _)| !list.is_empty())
            .map(|(list, owner)| (list.to_owned(), owner))
            .collect())
    }

    fn expanded(&self, path: &str, owner: usize) -> Result<String, Stop> {
        self.container.view.spend(path.len() / 16)?;
        if self.is_set_id && path.contains('$') {
            return not_known("a set-user-ID program may ignore $ORIGIN");
        }
        if ["$LIB", "${LIB}", "$PLATFORM", "${PLATFORM}"].iter().any(|name| path.contains(name))
            || path.matches('$').count() > 4
        {
            return not_known("a library's path has $LIB or $PLATFORM in it");
        }
        let origin = &self.objects[owner].origin;
        Ok(path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
    }

    /// glibc never reads `ld.so.conf`, only the cache that `ldconfig` makes of it.
    fn system_paths(&self, name: &str) -> Result<Vec<String>, Stop> {
        let (program, loader) = (self.objects[0].elf, self.objects[1].elf);
        let mut paths = Vec::new();
        let folders = if self.libc == Libc::Musl {
            let architecture = name_of(self.interpreter).trim_end_matches(".so.1");
            let file = format!("{}/etc/{architecture}.path", folder_of(folder_of(self.interpreter)));
            self.settings(&file)?.unwrap_or("/lib:/usr/local/lib:/usr/lib").to_owned()
        } else {
            let cache =
                loader.system_paths.lines().find(|path| path.ends_with("ld.so.cache")).unwrap_or("/etc/ld.so.cache");
            match self.readable(cache)?.map(|node| node.content) {
                Some(Content::LibraryCache(cache)) => {
                    self.container.view.spend(cache.weight() >> 12)?;
                    paths.extend(cache.paths_of(name, program));
                }
                Some(Content::Unread) => return not_known("its ld.so.cache was not read"),
                _ => {}
            }
            let folders = Vec::from_iter(loader.system_paths.lines().filter(|path| path.ends_with('/')));
            if folders.is_empty() { program.usual_folders() } else { folders.join(":") }
        };
        let folders = folders.split([':', '\n']).filter(|folder| !folder.is_empty());
        paths.extend(folders.map(|folder| format!("{}/{name}", folder.trim_end_matches('/'))));
        Ok(paths)
    }

    fn readable(&self, path: &str) -> Result<Option<Node<'a>>, Stop> {
        Ok(match self.container.resolve(path)? {
            Lookup::Found(node) if self.container.may(Permission::Read, &node)? => Some(node),
            _ => None,
        })
    }

    fn settings(&self, path: &str) -> Result<Option<&'a str>, Stop> {
        match self.readable(path)?.map(|node| node.content) {
            Some(Content::Text(text)) => Ok(Some(text)),
            Some(_) => not_known(format!("{path} was not read")),
            None => Ok(None),
        }
    }

    /// `None` if the loader goes on looking. It does not after a file that is no library.
    fn open(&mut self, path: &str, parent: usize) -> Result<Option<usize>, Stop> {
        let Some(node) = self.readable(path)? else { return Ok(None) };
        match node.content {
            Content::Elf(elf) if elf.machine == self.objects[0].elf.machine => {
                self.add(&node, path, elf, Some(parent)).map(Some)
            }
            Content::Elf(_) if self.libc == Libc::Glibc => Ok(None),
            Content::Elf(elf) => self.fail(parent, Some(&node.path), self.foreign(elf)),
            Content::Unread => not_known(format!("{path} was not read")),
            _ => self.fail(parent, Some(&node.path), Obstacle::Damaged),
        }
    }

    fn check_versions(&self) -> Result<(), Stop> {
        for (index, object) in self.objects.iter().enumerate().filter(|_| self.libc == Libc::Glibc) {
            let mut lacking = Vec::new();
            for (name, version) in object.elf.versions_needed.lines().filter_map(|line| line.split_once(' ')) {
                let Some(library) = self.loaded(name)?.map(|found| &self.objects[found]) else { continue };
                self.container.view.spend(library.elf.versions.len() >> 10)?;
                // Of a library that has no versions at all, the loader only warns.
                if !library.elf.versions.is_empty() && library.elf.versions.lines().all(|own| own != version) {
                    lacking.push((version, name, library));
                }
            }
            let Some((needed, name, library)) = lacking.into_iter().max_by_key(|(version, ..)| numbers(version)) else {
                continue;
            };
            self.rule_out_other_copies(name, library)?;
            let family = |version: &str| version.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned();
            let held =
                library.elf.versions.lines().filter(|own| family(own) == family(needed)).max_by_key(|own| numbers(own));
            let library = self.container.view.shown(&library.path);
            return self.fail(
                index,
                None,
                Obstacle::VersionMissing { needed: needed.into(), library, held: held.map(str::to_owned) },
            );
        }
        Ok(())
    }

    fn rule_out_other_copies(&self, name: &str, library: &Object<'_>) -> Result<(), Stop> {
        if !self.container.has_unseen_variables {
            return Ok(());
        }
        self.container.rule_out_variables(self.container.elsewhere(name, &library.path)?.as_ref())
    }

    /// glibc binds a function when it is first called, unless it is told otherwise. musl binds all at once.
    fn check_symbols(&self) -> Result<(), Stop> {
        let Some(tables) =
            self.objects.iter().map(|object| object.elf.symbols.as_ref()).collect::<Option<Vec<&Symbols>>>()
        else {
            return Ok(());
        };
        let binds_all =
            self.libc == Libc::Musl || self.container.variable("LD_BIND_NOW")?.is_some_and(|value| !value.is_empty());
        for (index, own) in tables.iter().enumerate() {
            let functions = if binds_all || self.objects[index].elf.binds_now { &*own.functions } else { "" };
            // The program's own copy of a variable is no source for itself.
            let needs = own
                .data
                .lines()
                .chain(functions.lines())
                .map(|need| (need, 0))
                .chain(own.copies.lines().map(|need| (need, 1)));
            for (need, first) in needs {
                self.container.view.spend(tables.len() / 64)?;
                let (name, version) = need.split_once('@').unwrap_or((need, ""));
                let symbol = Symbols::key(name, if self.libc == Libc::Musl { "" } else { version });
                if !tables[first..].iter().any(|table| table.defines(symbol)) {
                    for library in &self.objects[1..] {
                        self.rule_out_other_copies(library.names.first().unwrap_or(&""), library)?;
                    }
                    return self.fail(index, None, Obstacle::SymbolMissing(need.into()));
                }
            }
        }
        Ok(())
    }
}

fn numbers(version: &str) -> Vec<u32> {
    version.split(['_', '.']).filter_map(|part| part.parse().ok()).collect()
}
