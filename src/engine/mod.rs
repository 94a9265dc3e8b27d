//! The one place that keeps the promise: a reviewer that could not write read this exact change.
//!
//! A command brings a [`Site`] with the content, a [`Roster`] of reviewers and a [`Task`].
//! [`Engine::examine`] runs the task, and is the only source of a [`Proven`] answer.

mod examine;
mod grounding;
mod health;
mod pace;
mod proof;
mod roster;
mod site;

pub use self::examine::{Engine, Step, Task};
pub use self::grounding::Grounder;
pub use self::health::Health;
pub use self::proof::{Evidence, Examined, Proven, Unproven};
pub use self::roster::{NoneInstalled, Notice, Roster};
pub use self::site::Site;
