//! The work behind `doctor`, `init`, `install` and `uninstall`, except for the git hooks, which are
//! in `hooks/`. The commands that print the results are in `commands/`.
//!
//! - `doctor/` checks whether a review can work on this machine.
//! - `skill.rs` installs and removes the skills for coding agents.
//! - `team.rs` writes the files that a team needs for receipts.
//!
//! A skill or a workflow that rubber-duck did not write is never replaced or removed.

pub mod doctor;
pub mod skill;
pub mod team;
