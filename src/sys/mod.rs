//! The operating system: processes, signals, files and confinement.
//!
//! Doing two things at once, such as two calls of git.

pub mod confine;
pub mod files;
pub mod http;
pub mod interrupt;
pub mod name_service;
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
