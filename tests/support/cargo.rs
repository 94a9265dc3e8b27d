//! Running cargo from a test or an example that cargo has started.

use std::process::Command;

/// `cargo build` in this project.
pub fn build() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(["build", "--quiet"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    // ring's build script watches these, so with our own values it would be built again.
    for (name, _) in std::env::vars_os() {
        if is_set_by_cargo(&name.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    command
}

fn is_set_by_cargo(name: &str) -> bool {
    name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR"
}
