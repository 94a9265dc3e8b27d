//! What several commands share at the command line. The commands themselves are in `commands/`, and
//! none of them may import another.
//!
//! - `arguments.rs` has common flags, and reads arguments such as finding ids.
//! - `request.rs` has the flags of `review`, and merges them with the settings into a request.
//! - `output.rs` prints to stdout and stderr.
//! - `exit.rs` chooses the exit code.

pub mod arguments;
pub mod exit;
pub mod output;
pub mod request;
