//! The one place that keeps the promise: a reviewer that could not write read this exact change.
//!
//! A command brings a [`ReviewerFiles`] with the content, a [`Roster`] of reviewers and a [`Task`].
//! [`Engine::examine`] runs the task, and is the only source of a [`Proven`] answer.

pub mod examine;
pub mod excerpt;
pub mod health;
pub mod proof;
pub mod reviewer_files;
pub mod roster;
