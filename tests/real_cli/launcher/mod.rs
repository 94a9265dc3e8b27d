//! `rubber-duck <cli> <prompt file>` through each real CLI.

mod confinement;
#[cfg(target_os = "linux")]
mod copy_mode;
mod doctor;
mod failures;
mod reading_the_diff;
#[cfg(target_os = "linux")]
mod sandboxes;
mod user_settings;
mod whole_review;
