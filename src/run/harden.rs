//! Making a reviewer's program unable to write, with an honest account of what holds it.

use super::scratch::Scratch;
use super::scratch::record::Protection;
use super::start_dir::StartDir;
use super::{Job, Workdir};
use crate::domain::confinement::Confinement;
use crate::domain::error::Result;
use crate::git::snapshot::Snapshot;
use crate::git::{Repo, display};
use crate::reviewer::program::Invocation;
use crate::reviewer::{Role, Sandbox};
use crate::sys::confine::{self, Landlock};
use crate::sys::{files, process};

/// Cleans the program's environment and confines it, and says what holds.
pub fn harden(
    job: &Job,
    start: &StartDir,
    scratch: &Scratch,
    invocation: &mut Invocation,
) -> Result<Protection> {
    let profile = job.reviewer.profile();
    let private = fs_err::canonicalize(scratch.private())?;
    let temp = private.join("tmp");
    files::create_private_dir(&temp)?;

    let keeps_tokens = profile.needs_github_token;
    process::remove_env(&mut invocation.command, |name| {
        // In a place that we prepared, nothing is left to fetch over SSH.
        let is_unneeded = name == "SSH_AUTH_SOCK" && matches!(job.workdir, Workdir::Prepared(_));
        name.starts_with("GIT_")
            || is_unneeded
            || !keeps_tokens && process::is_github_credential(name)
    });
    invocation.command.envs(display::neutral_environment(&start.cwd, &private)?);
    if !keeps_tokens {
        invocation.command.env("GH_CONFIG_DIR", temp.join("gh"));
    }
    invocation.command.env("TMPDIR", &temp).env("PWD", &start.cwd);

    if !profile.has_shell && !job.options.allow_commands.is_empty() {
        let gap = format!("--allow-command has no effect: {} has no shell", job.reviewer);
        invocation.unenforced.push(gap);
    }
    invocation.writable.push(temp);
    invocation.writable.extend(start.copy.as_ref().and_then(Snapshot::writable));
    invocation.writable.extend(job.options.allow_writes.iter().cloned());
    let confinement = confine(job, start, invocation)?;
    Ok(Protection {
        confinement: Some(confinement),
        unenforced: Some(invocation.unenforced.clone()),
        changed_files: None,
        warnings: warnings(job, start),
    })
}

fn warnings(job: &Job, start: &StartDir) -> Vec<String> {
    let runs_own_diff = matches!(job.workdir, Workdir::Caller) && job.reviewer.profile().has_shell;
    if runs_own_diff && start.work_tree().is_some_and(Repo::has_other_index) {
        return vec!["GIT_INDEX_FILE names another index than the one that the reviewer saw, as in `git commit -a`; `rubber-duck review` takes that one".to_owned()];
    }
    Vec::new()
}

/// Applies Landlock where the reviewer has no sandbox of its own, and lists each gap.
fn confine(job: &Job, start: &StartDir, invocation: &mut Invocation) -> Result<Confinement> {
    if let Sandbox::Unproven(words) = &job.sandbox {
        invocation
            .unenforced
            .push(format!("the sandbox was asked for, but its probe failed: {words}"));
    }
    let without_landlock = job.sandbox.confinement(false);
    if job.sandbox.confinement(true) != Confinement::Landlock {
        return Ok(without_landlock);
    }
    let unused = match confine::landlock() {
        _ if job.options.no_confine => Some("--no-confine switched Landlock off"),
        Landlock::Unavailable => Some("Landlock is not available on this system"),
        Landlock::Partial => {
            invocation
                .unenforced
                .push("this kernel's Landlock does not stop a file from being truncated".into());
            None
        }
        Landlock::Full => None,
    };
    if let Some(why) = unused {
        invocation.unenforced.push(why.to_owned());
        return Ok(without_landlock);
    }
    let reviewed = start.repo.as_ref().map_or(&start.cwd, |repo| &repo.root);
    let exposing = invocation
        .writable
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .find(|path| reviewed.starts_with(path));
    if matches!(job.role, Role::Fix) {
        invocation.writable.push(start.cwd.clone());
    }
    let inside = job
        .options
        .allow_writes
        .iter()
        .filter(|path| path.canonicalize().is_ok_and(|path| path.starts_with(reviewed)));
    invocation.unenforced.extend(
        inside.map(|path| {
            format!("--allow-write opens {}, in the reviewed repository", path.display())
        }),
    );
    confine::restrict(&mut invocation.command, &invocation.writable)?;
    let Some(path) = exposing else { return Ok(Confinement::Landlock) };
    invocation.unenforced.push(format!(
        "Landlock does not guard the reviewed files: they lie in the writable {}",
        path.display()
    ));
    Ok(without_landlock)
}
