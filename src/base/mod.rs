//! The lowest layer, which every other module may use. All of it is pure: it touches no file,
//! process, clock or environment.
//!
//! - `error`: `Failure`, the error type of the whole crate.
//! - `text`: decoding, shortening and escaping text.
//! - `path`: `RepoPath`, the path of a file in a repository.
//! - `binary`: whether a file is binary.
//! - `secrets`: finding secrets in a text, and masking them.
//! - `command_line`: quoting for the commands that we print.
//! - `roots`: making the absolute paths in a text relative.
//! - `limits`: the largest inputs that we accept.
//! - `reviewer_id`: a reviewer's name as it is stored.

pub mod binary;
pub mod command_line;
pub mod error;
pub mod limits;
pub mod path;
pub mod reviewer_id;
pub mod roots;
pub mod secrets;
pub mod text;
