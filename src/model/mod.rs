//! Data and decisions. Nothing here touches a file, a process, the clock or the environment.

pub mod change;
pub mod path;
pub mod pieces;
pub mod skip;
pub mod verdict;
