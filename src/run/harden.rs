//! From a job to a command that cannot write, and an honest account of what holds it.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Job, Workdir, offer};
use crate::domain::error::Result;
use crate::git::snapshot::{Snapshot, SnapshotSource};
use crate::git::tracked::Watch;
use crate::git::{Repo, display};
use crate::reviewer::{Call, Invocation, Role, Sandbox};
use crate::run::scratch::Scratch;
use crate::run::scratch::record::Protection;
use crate::sys::confine::{self, Confinement, Landlock};
use crate::sys::{files, process};

pub struct Hardened {
    pub command: Command,
    pub protection: Protection,
    pub watch: Option<Watch>,
}

/// Where the CLI starts, and the user's repository if it is there or in a copy of it.
struct StartDir {
    cwd: PathBuf,
    repo: Option<Repo>,
    copy: Option<Snapshot>,
}

impl StartDir {
    fn of(job: &Job, scratch: &Scratch) -> Result<Self> {
        let cwd = match &job.workdir {
            Workdir::Prepared(root) => {
                return Ok(Self { cwd: fs_err::canonicalize(root)?, repo: None, copy: None });
            }
            Workdir::WorkTree(root) => fs_err::canonicalize(root)?,
            Workdir::Caller => std::env::current_dir()?,
        };
        let repo = Repo::find(Path::new("."))?;
        let Some(source) = repo.as_ref().filter(|_| job.sandbox_refusal().is_some()) else {
            return Ok(Self { cwd, repo, copy: None });
        };
        let copy = Snapshot::create(source, &scratch.repo(), &SnapshotSource::Index)?;
        let cwd = fs_err::canonicalize(
            copy.counterpart(cwd.strip_prefix(&source.root).unwrap_or(Path::new(""))),
        )?;
        Ok(Self { cwd, repo, copy: Some(copy) })
    }

    fn warnings(&self, job: &Job) -> Vec<String> {
        let runs_own_diff = self.copy.is_none()
            && matches!(job.workdir, Workdir::Caller)
            && job.reviewer.profile().has_shell;
        let differs = runs_own_diff && self.repo.as_ref().is_some_and(Repo::has_other_index);
        let warning = "GIT_INDEX_FILE names another index than the one that the reviewer saw, as in `git commit -a`; `rubber-duck review` takes that one";
        Vec::from_iter(differs.then(|| warning.to_owned()))
    }
}

pub fn harden(job: &Job, program: &Path, scratch: &Scratch) -> Result<Hardened> {
    let start = StartDir::of(job, scratch)?;
    let private = fs_err::canonicalize(scratch.private())?;
    let mut invocation = invocation(job, program, scratch, &start, &private)?;
    let (stdin, temp) = (private.join("stdin"), private.join("tmp"));
    files::write_private(&stdin, &invocation.prompt)?;
    files::create_private_dir(&temp)?;

    let keeps_tokens = job.reviewer.profile().needs_github_token;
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
    invocation
        .command
        .env("TMPDIR", &temp)
        .env("PWD", &start.cwd)
        .stdin(std::fs::File::open(stdin)?);

    invocation.writable.push(temp);
    invocation.writable.extend(start.copy.as_ref().and_then(Snapshot::writable));
    invocation.writable.extend(job.options.allow_writes.iter().cloned());
    let confinement = confine(job, &start, &mut invocation)?;
    let protection = Protection {
        confinement: Some(confinement),
        unenforced: Some(invocation.unenforced),
        changed_files: None,
        warnings: start.warnings(job),
    };
    let watch = start.repo.filter(|_| start.copy.is_none()).map(Watch::start).transpose()?;
    Ok(Hardened { command: invocation.command, protection, watch })
}

fn invocation(
    job: &Job,
    program: &Path,
    scratch: &Scratch,
    start: &StartDir,
    private: &Path,
) -> Result<Invocation> {
    let has_shell = job.reviewer.profile().has_shell;
    let mut prompt = fs_err::read_to_string(scratch.prompt())?;
    let mut readable = job.readable.clone();
    let callers_repo = start.repo.as_ref().filter(|_| matches!(job.workdir, Workdir::Caller));
    if let Some(repo) = callers_repo {
        readable
            .extend((start.copy.is_none() && start.cwd != repo.root).then(|| repo.root.clone()));
        if !has_shell {
            let directory = fs_err::canonicalize(scratch.path())?.join("diff");
            let note = offer::saved_diffs(repo, &prompt, &directory)?;
            readable.extend((!note.is_empty()).then_some(directory));
            prompt += &note;
        }
    }
    let default_base = callers_repo
        .filter(|_| prompt.contains("...HEAD"))
        .map(Repo::default_base)
        .transpose()?
        .flatten();
    let commands = [
        offer::diff_commands(&prompt, default_base.as_deref()),
        job.options.allow_commands.clone(),
    ]
    .concat();
    let mut invocation = job.reviewer.adapter().invocation(&Call {
        program,
        role: &job.role,
        prompt,
        cwd: &start.cwd,
        model: job.options.model.as_deref(),
        effort: job.options.effort.as_deref(),
        sandbox: &job.sandbox,
        commands: &commands,
        readable: &readable,
        private,
    })?;
    if !has_shell && !job.options.allow_commands.is_empty() {
        invocation
            .unenforced
            .push(format!("--allow-command has no effect: {} has no shell", job.reviewer));
    }
    Ok(invocation)
}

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
