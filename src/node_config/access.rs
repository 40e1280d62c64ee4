//! Who may read a file. A hosts.toml can hold a password in a header, so no copy may be more open than its source.

pub(super) use system::Access;

#[cfg(unix)]
mod system {
    use std::fs::{self, File, OpenOptions, Permissions};
    use std::io;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
    use std::path::Path;

    #[derive(Clone, PartialEq)]
    pub(crate) struct Access {
        mode: u32,
        user: u32,
        group: u32,
    }

    impl Access {
        pub(crate) fn of(file: &Path) -> Option<Self> {
            let metadata = fs::metadata(file).ok()?;
            Some(Self { mode: metadata.mode() & 0o777, user: metadata.uid(), group: metadata.gid() })
        }

        /// For a copy of `source` in another folder, which may let in people whom the source's own keeps out.
        pub(crate) fn for_copy(source: &Path) -> Option<Self> {
            let (mut file, folder) = (Self::of(source)?, Self::of(source.parent()?)?);
            if folder.mode & 0o001 == 0 {
                let is_open_to_group = folder.mode & 0o010 != 0 && folder.group == file.group;
                file.mode &= if is_open_to_group { 0o770 } else { 0o700 };
            }
            Some(file)
        }

        /// No more open than `other`.
        pub(crate) fn within(self, other: &Self) -> Self {
            Self { mode: self.mode & (other.mode | 0o700), ..self }
        }

        pub(crate) fn for_owner_only(&self) -> Self {
            Self { mode: 0o600, ..*self }
        }

        /// A new file that has been closed to all others from the start.
        pub(crate) fn create(&self, path: &Path) -> io::Result<File> {
            let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
            let own = file.metadata()?;
            if (own.uid(), own.gid()) != (self.user, self.group) {
                fchown(&file, Some(self.user), Some(self.group))?;
            }
            file.set_permissions(Permissions::from_mode(self.mode))?;
            Ok(file)
        }

        /// Takes from the file at `path` what this does not give.
        pub(crate) fn tighten(&self, path: &Path) -> io::Result<()> {
            match Self::of(path).map(|own| (own.mode, own.within(self).mode)) {
                Some((mode, tighter)) if tighter != mode => fs::set_permissions(path, Permissions::from_mode(tighter)),
                _ => Ok(()),
            }
        }
    }
}

#[cfg(windows)]
#[allow(unsafe_code, reason = "the standard library cannot read or set an access control list")]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::windows::ffi::OsStrExt;
    use std::path::Path;

    use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetFileSecurityW, SetFileSecurityW};

    /// The most that Windows lets a security descriptor take.
    const MAX_BYTES: u32 = 1 << 16;

    /// A security descriptor with a file's access control list. Its words keep it aligned.
    #[derive(Clone)]
    pub(crate) struct Access(Vec<u32>);

    /// Windows rewrites a list as it sets it, so two cannot be compared. A file is not written again for its list alone.
    impl PartialEq for Access {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }

    fn wide(path: &Path) -> Vec<u16> {
        path.as_os_str().encode_wide().chain([0]).collect()
    }

    impl Access {
        pub(crate) fn of(file: &Path) -> Option<Self> {
            let (name, mut words, mut needed) = (wide(file), vec![0u32; MAX_BYTES as usize / 4], 0);
            // SAFETY: the name ends in a zero, and the buffer has the size that is stated.
            let is_read = unsafe {
                GetFileSecurityW(
                    name.as_ptr(),
                    DACL_SECURITY_INFORMATION,
                    words.as_mut_ptr().cast(),
                    MAX_BYTES,
                    &raw mut needed,
                )
            };
            (is_read != 0).then_some(Self(words))
        }

        /// A file's list already holds what its folder has passed down.
        pub(crate) fn for_copy(source: &Path) -> Option<Self> {
            Self::of(source)
        }

        pub(crate) fn within(self, _: &Self) -> Self {
            self
        }

        pub(crate) fn for_owner_only(&self) -> Self {
            self.clone()
        }

        /// A new file, which gets this list while it is still empty.
        pub(crate) fn create(&self, path: &Path) -> io::Result<File> {
            let file = File::create_new(path)?;
            self.tighten(path)?;
            Ok(file)
        }

        /// Gives the file at `path` this list.
        pub(crate) fn tighten(&self, path: &Path) -> io::Result<()> {
            let (name, mut words) = (wide(path), self.0.clone());
            // SAFETY: the name ends in a zero, and the descriptor is one that Windows has written.
            let is_set =
                unsafe { SetFileSecurityW(name.as_ptr(), DACL_SECURITY_INFORMATION, words.as_mut_ptr().cast()) };
            if is_set == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
        }
    }
}
