//! Data and decisions. Nothing here touches a file, a process, the clock or the environment.

pub mod change;
pub mod confinement;
pub mod error;
pub mod excerpt;
pub mod exclusions;
pub mod finding;
pub mod ledger;
pub mod limits;
pub mod opened;
pub mod path;
pub mod pieces;
pub mod place;
pub mod prompt;
pub mod render;
pub mod report;
pub mod reviewer_id;
pub mod roots;
pub mod schedule;
pub mod secrets;
pub mod sections;
pub mod shown;
pub mod skip;
pub mod stream;
pub mod target;
pub mod text;
pub mod verdict;
