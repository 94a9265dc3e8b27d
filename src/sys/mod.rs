//! The operating system: processes, signals, files and confinement.
//!
//! Doing two things at once, such as two calls of git.
//!
//! Keeps a statically linked glibc to the name services that are built into it.

pub mod confine;
pub mod files;
pub mod http;
pub mod interrupt;
pub mod own_secrets;
pub mod process;
pub mod process_tree;
pub mod signature;

/// Runs `first` on a thread of its own and `second` on this one, and waits for both.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}

/// For `mdns`, `resolve` or `systemd` in /etc/nsswitch.conf, glibc would load the host's library.
/// That was built for the host's glibc, and can crash in ours.
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
pub fn use_built_in_name_services() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both are C strings that live for ever, and no other thread has started.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static")))]
pub fn use_built_in_name_services() {}
