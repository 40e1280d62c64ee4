//! Lets a binary with glibc built in look up names on any Linux.
//!
//! glibc would load the modules that the system's `nsswitch.conf` names. Those are made for another glibc, or for none,
//! and can crash the process. From 2.34 on, the hosts file and DNS need no module.

#![allow(unsafe_code, reason = "glibc has no setting for this")]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Call it before any other thread starts.
pub(crate) fn use_built_in_lookups() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in a zero, and no other thread is looking anything up.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
