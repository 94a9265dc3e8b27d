//! Our access to the operating system.
//!
//! - `files`: reading text files, writing files safely, and locks.
//! - `process`: running programs such as git, and choosing what they inherit.
//! - `process_tree`: finding and ending everything that a reviewer has started.
//! - `interrupt`: turning Ctrl-C and other signals into an orderly cancellation.
//! - `confine`: restricting a program with Landlock.
//! - `http`: requests to a model's API.
//! - `signature`: SSH signatures, for receipts.
//! - `own_secrets`: masking the secrets in this process's environment.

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

/// Restricts a statically linked glibc to the name services that are built into it. It must be
/// called before any thread is started.
///
/// If /etc/nsswitch.conf lists `mdns`, `resolve` or `systemd`, glibc would load the host's library
/// for it. That library was built for the host's glibc, and can crash in the one that we link.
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
