//! Keeping the user's diff programs away from a reviewer's own `git diff`.
//!
//! They would change what it reads, they run whatever the repository configures, and they
//! need a temporary file, which codex's sandbox refuses.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Git, fields};
use crate::base::error::Result;
use crate::sys::{files, process};

/// Stands in for git, and adds the flags that switch `diff.external` off. No setting does that.
const WRAPPER: &str = include_str!("plain-diff.sh");

/// The variables that a reviewer needs in `directory`; none unless such a program is set.
pub fn neutral_environment(
    directory: &Path,
    private: &Path,
) -> Result<Vec<(&'static str, OsString)>> {
    let Some(real) = process::find("git") else { return Ok(Vec::new()) };
    let programs = r"^(diff\.external|diff\..*\.(command|textconv)|core\.fsmonitor)$";
    let mut git = Git::at(
        directory,
        &["config", "-z", "--show-scope", "--name-only", "--get-regexp", programs],
    );
    process::remove_env(&mut git.command, |name| name.starts_with("GIT_"));
    let output = git.attempt()?.stdout;
    let listing: Vec<&[u8]> = fields(&output).collect();
    let configured = listing.as_chunks().0.iter().filter(|[scope, _]| *scope != b"command");
    // Should a shell profile put the real git first again, it fails rather than run them.
    let disabled = |[_, key]: &[&[u8]; 2]| {
        // Before 2.36, `false` would be the name of a monitor.
        let off = if *key == b"core.fsmonitor" { "" } else { "false" };
        format!("'{}'='{off}'", String::from_utf8_lossy(key).replace('\'', r"'\''"))
    };
    let overrides: Vec<String> = configured.map(disabled).collect();
    if overrides.is_empty() {
        return Ok(Vec::new());
    }

    let bin = private.join("bin");
    files::create_private_dir(&bin)?;
    let real = shlex::try_quote(&real.to_string_lossy())?.into_owned();
    files::write_private(&bin.join("git"), WRAPPER.replace("exec git", &format!("exec {real}")))?;
    fs_err::set_permissions(bin.join("git"), std::fs::Permissions::from_mode(0o700))?;
    let inherited = process::search_path();
    let path = std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&inherited)))?;
    Ok(vec![("PATH", path), ("GIT_CONFIG_PARAMETERS", overrides.join(" ").into())])
}
