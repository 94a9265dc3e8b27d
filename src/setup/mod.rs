//! `init`, `install` and `uninstall`: the hooks, the skill and a team's files. Only our own files are ever replaced or
//! removed.

pub mod doctor;
pub mod skill;
pub mod team;
