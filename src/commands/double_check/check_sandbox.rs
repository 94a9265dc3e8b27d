//! Where the pull request's own code runs, as a check or through a hook: a snapshot of the fix, in the
//! sandbox that a reviewer's commands get. It has the network, since a check installs packages.

use std::path::{Path, PathBuf};

use super::agents;
use super::session::Session;
use crate::base::error::Result;
use crate::base::limits;
use crate::change::Oid;
use crate::change::deny_rules::ReadRules;
use crate::finding::reproduction::Ran;
use crate::reviewer::keys;
use crate::reviewer::tools::served::{Served, Versions};
use crate::sandbox::execute::Limits;
use crate::sandbox::{self, CommandSandbox, Layout, proof};
use crate::sys::process;

pub struct CheckSandbox<'a> {
    session: &'a Session<'a>,
    layout: Layout,
    /// `None` under `--no-confine`.
    sandbox: Option<CommandSandbox>,
}

impl<'a> CheckSandbox<'a> {
    /// Checks out `tree`, staged on top of `head`. `hooks` is the directory of the user's git hooks.
    pub fn new(session: &'a Session<'a>, head: &Oid, tree: &Oid, hooks: &Path) -> Result<Self> {
        let Session { workspace, options, checkout, .. } = session;
        let snapshot = workspace.snapshot("check", head, tree)?;
        snapshot.mark_as_trial()?;
        let mut readable = [options.run_paths.clone(), needed_by_hooks(hooks)].concat();
        if workspace.repo.borrows_objects() {
            // The checkout's objects include its stash, and branches that were never pushed.
            snapshot.stop_borrowing()?;
        } else {
            readable.push(workspace.repo.common_dir.join("objects"));
        }
        let mut private = keys::places(&[], None);
        if let Some(checkout) = checkout {
            private.extend([checkout.root.clone(), checkout.common_dir.clone()]);
            // A hook manager names its own program there, and so may the PATH.
            let (repo, tree, base) = (workspace.repo.clone(), tree.clone(), head.clone());
            let versions = Versions { repo, tree, base, renames: Vec::new() };
            let mut served = Served::open(&versions, &ReadRules::default(), &checkout.root)?;
            readable.extend(served.installed_places()?);
        }
        let layout = Layout {
            copy: snapshot.root().to_owned(),
            place: snapshot.root().to_owned(),
            has_toolchains: true,
            readable,
            writable: options.allow_writes.clone(),
            private,
            // A check builds the whole project, its denied files too.
            rules: agents::guarded(session).outside_project(),
            has_network: true,
            variables: session.config.check_variables.clone(),
            ..Layout::default()
        };
        let confine =
            || CommandSandbox::new(&proof::enforcer()?, &layout, &workspace.fresh_path("home")?);
        let sandbox = (!options.no_confine).then(confine).transpose()?;
        Ok(Self { session, layout, sandbox })
    }

    pub fn root(&self) -> &Path {
        &self.layout.copy
    }

    pub fn is_confined(&self) -> bool {
        self.sandbox.is_some()
    }

    /// Runs a shell script, and then ends whatever it has left running.
    pub fn run(&self, script: &str) -> Result<Ran> {
        let limits =
            Limits { time: self.session.request.check_deadline, output_bytes: limits::DIFF_BYTES };
        match &self.sandbox {
            Some(sandbox) => sandbox.run(script, limits),
            None => sandbox::run_unconfined(
                &self.layout,
                &self.session.workspace.scratch.id()?,
                script,
                limits,
            ),
        }
    }
}

/// The hooks, the target of each that is a link, and this binary for our own hook.
fn needed_by_hooks(hooks: &Path) -> Vec<PathBuf> {
    let mut places =
        Vec::from_iter(std::env::current_exe().into_iter().chain(process::find("rubber-duck")));
    for file in hook_files(hooks) {
        places.extend(file.read_link().map(|target| file.with_file_name("").join(target)));
    }
    places.extend(top_of(hooks).map(Path::to_owned));
    places
}

/// Git passes over a hook that it cannot start. So this script fails unless the sandbox has each of them.
pub fn test_of_hooks(hooks: &Path) -> Result<String> {
    let mut script = String::new();
    for file in hook_files(hooks) {
        let is_program = nix::unistd::access(&file, nix::unistd::AccessFlags::X_OK).is_ok();
        let file = shlex::try_quote(&file.to_string_lossy())?.into_owned();
        let test = if is_program { "-x" } else { "-e" };
        script +=
            &format!("test {test} {file} || {{ echo {file} is not in the sandbox; exit 1; }}\n");
    }
    Ok(script)
}

/// The directory with the user's own hooks. husky's `.husky/_` only starts the scripts that lie beside it.
fn top_of(hooks: &Path) -> Option<&Path> {
    let top = hooks.parent().filter(|_| hooks.ends_with("_")).unwrap_or(hooks);
    (hooks.is_absolute() && hooks.is_dir()).then_some(top)
}

fn hook_files(hooks: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = top_of(hooks).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    entries.map(|entry| entry.path()).filter(|file| file.is_file())
}
