//! What every other module uses: errors, text, paths and secrets. All of it is pure.

pub mod binary;
pub mod command_line;
pub mod error;
pub mod limits;
pub mod path;
pub mod reviewer_id;
pub mod roots;
pub mod secrets;
pub mod text;
