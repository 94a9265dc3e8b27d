//! `double-check` through the real gh and the real CLIs, against the GitHub stand-in.

mod action;
mod action_events;
mod action_queue;
#[cfg(target_os = "linux")]
mod checks;
mod cost;
mod day_one;
mod earlier_items;
mod endings;
mod faults;
mod first_release;
mod fixer_bounds;
mod fixing;
#[cfg(target_os = "linux")]
mod guide;
mod inline;
mod moving_head;
mod remotes;
mod reviewing;
mod rework;
mod runner;
mod scene;
mod script;
mod secrets;
mod set_up;
