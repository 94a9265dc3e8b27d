//! Runs commands in the sandbox, on a throwaway copy of the reviewed files or of the base.
//!
//! [`Runner`] makes the copies and keeps track of the time that commands may take. It also replays
//! a finding's reproduction. [`RunTool`] builds the `run` tool on it: it keeps one copy for each
//! side of the change, and returns a command's output in pages.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::copy::Differences;
use super::page::Page;
use super::specs::RunArguments;
use super::tool_files::{ChangeSide, ToolFiles};
use crate::base::error::{Failure, Result};
use crate::base::text;
use crate::finding::reproduction::Ran;
use crate::sandbox::execute::{CommandSandbox, Limits};
use crate::sandbox::{Dependency, Enforcer, Layout};
use crate::sys::files;

const OUTPUT_BYTES: usize = 4 << 20;
/// Kept free on a page for the line that says how the command exited, and for the notes on the
/// copy.
const RESERVED_BYTES: usize = 900;
const LEAST_PART_BYTES: usize = 300;
/// The most lines for the start of a long output, and for its end. Together they stay below the
/// number at which any agent cuts a result.
const MOST_LINES_AT_AN_END: usize = 900;

/// What is needed to run commands. A call without it has no `run` tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSetup {
    pub enforcer: Enforcer,
    /// The paths in the user's `run_paths` setting.
    pub readable: Vec<PathBuf>,
    /// The files and folders with credentials, which no command may read.
    pub keys: Vec<PathBuf>,
    /// The longest that a reviewer may go without progress. It makes none while it waits for a
    /// command, so the limits on commands are fractions of this.
    pub stall: Duration,
}

/// Runs commands until their time is used up.
pub struct Runner {
    setup: RunSetup,
    /// Where the copies are made.
    parent: PathBuf,
    time_left: Duration,
}

/// A copy of one side of the change, and its sandbox. The copy is deleted when this is dropped.
struct SandboxedCopy {
    sandbox: CommandSandbox,
    differences: Differences,
    dependencies: Vec<Dependency>,
    directory: TempDir,
}

impl Runner {
    /// `parent` must be a canonical path.
    pub fn new(setup: &RunSetup, parent: &Path) -> Self {
        Self { setup: setup.clone(), parent: parent.to_owned(), time_left: setup.stall * 3 / 4 }
    }

    /// The longest that one command may take.
    fn command_time(&self) -> Duration {
        self.setup.stall / 4
    }

    fn has_time_left(&self) -> bool {
        !self.time_left.is_zero()
    }

    fn make_copy(&self, tool_files: &mut ToolFiles, side: ChangeSide) -> Result<SandboxedCopy> {
        let directory = tempfile::Builder::new().prefix("run-").tempdir_in(&self.parent)?;
        let copy = directory.path().join("copy");
        let differences = tool_files.write_copy(side, &copy)?;
        let layout = Layout {
            copy,
            checkout: tool_files.project.clone(),
            dependencies: tool_files.dependencies(side)?,
            has_toolchains: true,
            readable: self.setup.readable.clone(),
            private: [self.setup.keys.clone(), tool_files.objects.git_directories()].concat(),
            rules: tool_files.rules.clone(),
            ..Layout::default()
        };
        let sandbox =
            CommandSandbox::new(&self.setup.enforcer, &layout, &directory.path().join("own"))?;
        Ok(SandboxedCopy { sandbox, differences, dependencies: layout.dependencies, directory })
    }

    fn run(&mut self, sandboxed_copy: &SandboxedCopy, script: &str) -> Result<Ran> {
        let limits =
            Limits { time: self.command_time().min(self.time_left), output_bytes: OUTPUT_BYTES };
        let started = Instant::now();
        let ran = sandboxed_copy.sandbox.run(script, limits);
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        ran
    }

    /// Runs the script in a new copy of the reviewed files, which no other command has touched.
    pub fn run_in_new_copy(&mut self, tool_files: &mut ToolFiles, script: &str) -> Result<Ran> {
        if !self.has_time_left() {
            return Err(Failure::system("the time for commands is used up; --stall raises it"));
        }
        let sandboxed_copy = self.make_copy(tool_files, ChangeSide::Head)?;
        self.run(&sandboxed_copy, script)
    }
}

impl Drop for SandboxedCopy {
    fn drop(&mut self) {
        // A command may have left directories that their owner cannot write to, as Go's cache has.
        let _ = files::remove_tree(self.directory.path());
    }
}

/// The `run` tool. A side's copy is made at its first command, and keeps the edits of each command.
pub struct RunTool {
    runner: Runner,
    copies: HashMap<ChangeSide, SandboxedCopy>,
    /// The latest command on each side and its outcome, so that asking for another page of its
    /// output does not run it again.
    latest: HashMap<ChangeSide, (String, Ran)>,
}

impl RunTool {
    pub fn new(runner: Runner) -> Self {
        Self { runner, copies: HashMap::new(), latest: HashMap::new() }
    }

    /// Runs a command, or returns another page of the latest one's output. The result has about
    /// `bytes` at most.
    pub fn call(
        &mut self,
        tool_files: &mut ToolFiles,
        arguments: &RunArguments,
        bytes: usize,
    ) -> Result<String, String> {
        let RunArguments { command, version, skip } = arguments;
        let side = version.unwrap_or(ChangeSide::Head);
        let mut about_copy = String::new();
        let skip = skip.filter(|lines| *lines > 0);
        let has_output = self.latest.get(&side).is_some_and(|(latest, _)| latest == command);
        if skip.is_none() || !has_output {
            if !self.runner.has_time_left() {
                return Err("The time for commands is used up. Go on by reading.".to_owned());
            }
            if !self.copies.contains_key(&side) {
                let sandboxed_copy = self.runner.make_copy(tool_files, side).map_err(cannot_run)?;
                about_copy = describe(&sandboxed_copy, tool_files);
                self.copies.insert(side, sandboxed_copy);
            }
            let ran = self.runner.run(&self.copies[&side], command).map_err(cannot_run)?;
            self.latest.insert(side, (command.clone(), ran));
        }
        let Ran { ending, output } = &self.latest[&side].1;
        let page = page_of(output, skip, bytes.saturating_sub(RESERVED_BYTES));
        Ok(format!("The command {ending}.\n{page}{about_copy}"))
    }
}

fn cannot_run(failure: Failure) -> String {
    format!(
        "The command could not be run, which is no finding: {}",
        text::clip(failure.cause(), 300)
    )
}

/// Notes on how the copy differs from git, which the model needs in order to judge a failure.
fn describe(sandboxed_copy: &SandboxedCopy, tool_files: &ToolFiles) -> String {
    let paths = sandboxed_copy
        .dependencies
        .iter()
        .map(|dependency| dependency.mount_point.strip_prefix(&tool_files.project));
    let installed = Vec::from_iter(paths.flatten().map(|path| path.display()));
    let lists = [
        ("Installed", text::some_of(&installed)),
        ("Secrets are masked in", text::some_of(&sandboxed_copy.differences.masked)),
        ("Not in this copy", text::some_of(&sandboxed_copy.differences.absent)),
    ];
    let lists = lists.iter().filter(|(_, list)| !list.is_empty());
    lists.map(|(label, list)| format!("[{label}: {}.]\n", text::clip(list, 200))).collect()
}

/// One page of the output, after `skip` lines. The first page of a long output has both its start
/// and its end, since a compiler's first error and a test runner's last lines say the most.
fn page_of(output: &str, skip: Option<usize>, bytes: usize) -> String {
    let lines = Vec::from_iter(output.lines().map(str::to_owned));
    let page = |lines: &[String], bytes: usize| {
        Page::new(bytes.max(LEAST_PART_BYTES)).fill(lines.iter().cloned())
    };
    let how_to_continue = |shown| {
        format!("repeat the call with skip {}, which runs nothing", skip.unwrap_or(0) + shown)
    };
    let whole = page(lines.get(skip.unwrap_or(0)..).unwrap_or_default(), bytes);
    if skip.is_some() || whole.is_whole() {
        return whole.finish(how_to_continue);
    }
    let start = page(&lines[..lines.len().min(MOST_LINES_AT_AN_END)], bytes / 3);
    let backwards = lines[start.lines()..].iter().rev().take(MOST_LINES_AT_AN_END);
    let end = page(&Vec::from_iter(backwards.cloned()), bytes * 2 / 3);
    let last = Vec::from_iter(end.text().lines().rev());
    format!(
        "{}[There is more: {}. It ends:]\n{}\n",
        start.text(),
        how_to_continue(start.lines()),
        last.join("\n")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_output_shows_both_ends_and_its_pages_hold_every_line() {
        for width in [1, 90] {
            let lines = Vec::from_iter((0..9_000).map(|number| format!("{number:width$}")));
            let output = lines.join("\n");
            let first = page_of(&output, None, 15_000);
            assert!(first.len() <= 15_000 && first.lines().count() < 2_000);
            assert!(first.ends_with("8999\n"));

            let (mut seen, mut page) = (Vec::new(), first);
            loop {
                let (shown, rest) = page.split_once("[There is more").unwrap_or((&page, ""));
                seen.extend(shown.lines().map(str::to_owned));
                if rest.is_empty() {
                    break;
                }
                assert!(rest.contains(&format!("skip {},", seen.len())), "{rest}");
                page = page_of(&output, Some(seen.len()), 15_000);
            }
            assert_eq!(seen, lines);
        }
    }
}
