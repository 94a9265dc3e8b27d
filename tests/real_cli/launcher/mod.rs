//! `rubber-duck <cli> <prompt file>` through each real CLI.

mod confinement;
#[cfg(target_os = "linux")]
mod copy_mode;
mod deny_rules;
mod doctor;
mod failures;
mod reading_the_diff;
#[cfg(target_os = "linux")]
mod sandboxes;
mod user_settings;
mod variables;
mod whole_review;
