//! Reviewers that are started through a shim of mise.
//!
//! A shim takes its tool and its variables from the directory in which it runs. In a snapshot mise
//! refuses, since it trusts by path, and the user's untracked settings are missing there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Reviewer;
use crate::domain::error::{Result, refuse};
use crate::domain::stream::cause;
use crate::sys::process;

const DEADLINE: Duration = Duration::from_secs(60);

/// The variables that the shims would set in the current directory, with a PATH that has the tools
/// themselves and no shim. `None` if no shim would start a reviewer.
pub fn resolved_environment() -> Result<Option<BTreeMap<String, OsString>>> {
    // Two of the reviewers are started by a Node.js script.
    let names = Vec::from_iter(Reviewer::all().map(Reviewer::name).chain(["node"]));
    let Some(mise) = names.iter().find_map(|name| mise_behind(&process::find(name)?)) else {
        return Ok(None);
    };
    let output = process::run(process::command(mise).args(["env", "--json"]), b"", DEADLINE)?;
    let Ok(variables) = serde_json::from_slice::<BTreeMap<String, String>>(&output.stdout) else {
        let words = cause::last_words(&output.stderr_text()).unwrap_or_default();
        return Err(refuse(
            format!("a reviewer starts through a shim of mise, which fails here: {words}"),
            "run `mise env` to see why; `mise trust` accepts this directory's settings",
        ));
    };
    let mut variables =
        BTreeMap::from_iter(variables.into_iter().map(|(name, value)| (name, value.into())));
    let path = variables.remove("PATH").unwrap_or_else(process::search_path);
    let has_no_shim =
        |directory: &PathBuf| names.iter().all(|name| mise_behind(&directory.join(name)).is_none());
    variables.insert(
        "PATH".into(),
        std::env::join_paths(std::env::split_paths(&path).filter(has_no_shim))?,
    );
    Ok(Some(variables))
}

fn mise_behind(program: &Path) -> Option<PathBuf> {
    program.canonicalize().ok().filter(|real| real.file_name().is_some_and(|name| name == "mise"))
}
