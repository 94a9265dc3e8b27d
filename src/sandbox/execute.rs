//! Runs a shell script in the sandbox, within limits on its time and its output.
//!
//! [`CommandSandbox`] is the way in. [`run_unconfined`] applies the same limits with no sandbox.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};

use super::view::{self, Access, View};
use super::{Enforcer, Layout, Program, bubblewrap, seatbelt, variables};
use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::base::text;
use crate::finding::reproduction::{Ending, Ran};
use crate::sys::process::{self, read_available};
use crate::sys::process_tree::ProcessTree;
use crate::sys::{files, interrupt, own_secrets};

const SHELL: &str = "/bin/sh";
/// The wrapper around every script. It sends all of the script's output to stdout, and then reports
/// the exit code on stderr. A missing report tells us that the sandbox never started the script,
/// which the process's own exit code could not. The report also works in a monitor, where another
/// thread collects the exit status of every child.
const REPORTER: &str = r#"/bin/sh -c "$0" 2>&1; echo "exit code $?" >&2"#;
const REPORT: &str = "exit code ";
/// How long the pipes may stay open after a kill.
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(2);
/// The limits for a command that only tests the sandbox. A sandbox that takes longer than this to
/// run `true` is broken.
pub const TRIAL: Limits = Limits { time: Duration::from_secs(30), output_bytes: 1 << 16 };

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// A command that prints more is ended.
    pub output_bytes: usize,
}

/// A sandbox that is set up and known to start. Its commands share one copy, `$HOME` and `/tmp`.
pub struct CommandSandbox {
    program: Program,
    view: View,
    variables: Vec<(OsString, OsString)>,
}

impl CommandSandbox {
    /// Sets up the sandbox and tries it. `directory` is a canonical path that is not yet in use. It
    /// receives what commands write outside the copy, such as in their `$HOME`.
    pub fn new(enforcer: &Enforcer, layout: &Layout, directory: &Path) -> Result<Self> {
        let program = enforcer.0.clone();
        let has_mounts = matches!(program, Program::Bubblewrap(_));
        files::create_private_dir(directory)?;
        let view = View::new(layout, directory, has_mounts)?;
        let variables = variables::sandboxed(layout, &view);
        let mut sandbox = Self { program, view, variables };
        if !has_mounts || sandbox.try_to_start().is_err() {
            sandbox.do_without_overlays()?;
            sandbox.try_to_start()?;
        }
        Ok(sandbox)
    }

    /// Runs a shell script at the root of the copy. Nothing that it starts is left running.
    pub fn run(&self, script: &str, limits: Limits) -> Result<Ran> {
        let mut command = match &self.program {
            Program::Bubblewrap(path) => {
                let mut command = process::command(path);
                command.args(bubblewrap::arguments(&self.view)?);
                command
            }
            Program::Seatbelt => {
                let mut command = process::command(seatbelt::PROGRAM);
                command.args(seatbelt::arguments(&self.view));
                command
            }
        };
        let is_namespace = self.view.has_mounts;
        let _modes = is_namespace.then(bubblewrap::ModeGuard::of_devices);
        command.args(["--", SHELL]).env_clear().envs(self.variables.iter().cloned());
        command.current_dir(if is_namespace { Path::new("/") } else { &self.view.copy });
        let tag = format!("{}-{}", std::process::id(), getrandom::u64().unwrap_or_default());
        run_in_shell(command, script, limits, (!is_namespace).then_some(&tag))
    }

    fn try_to_start(&self) -> Result<()> {
        match self.run("true", TRIAL)? {
            Ran { ending: Ending::Exited(0), .. } => Ok(()),
            ran => {
                Err(Failure::new(FailureKind::Sandbox, format!("a trial command {}", ran.ending)))
            }
        }
    }

    /// Copies the dependencies instead of mounting them under overlays, and makes the caches
    /// read-only. That protects the user's files just as well, but takes longer.
    ///
    /// macOS has no overlays, bubblewrap has them only from 0.11, and some file systems refuse
    /// them.
    fn do_without_overlays(&mut self) -> Result<()> {
        let view = &mut self.view;
        let in_copy = Vec::from_iter(view.trees.extract_if(.., |tree| {
            tree.access == Access::Overlay && tree.mount_point.starts_with(&view.checkout)
        }));
        for tree in in_copy {
            view::copy_into(view, &tree)?;
        }
        // A command with the network may install packages, which fails with a read-only cache. So
        // it starts with no cache at all.
        view.trees.retain(|tree| !(tree.is_cache && view.has_network));
        for tree in view.trees.iter_mut().filter(|tree| tree.access == Access::Overlay) {
            tree.access = Access::ReadOnly;
        }
        Ok(())
    }
}

/// Runs a script at the root of the copy with no sandbox, as `--no-confine` asks. The script still
/// gets only the variables on the allow list. `ProcessTree` finds its processes by `tag`.
pub fn run_unconfined(layout: &Layout, tag: &str, script: &str, limits: Limits) -> Result<Ran> {
    let mut command = process::command(SHELL);
    command.env_clear().envs(variables::unconfined(layout)).current_dir(&layout.copy);
    run_in_shell(command, script, limits, Some(tag))
}

/// Runs the script, and returns how it exited and its output with secrets masked.
///
/// `shell` is a command line that ends in [`SHELL`]. With a `tag`, we find and end whatever the
/// script leaves running. A command that starts a namespace needs no tag, since the kernel ends
/// everything in there.
fn run_in_shell(
    mut shell: Command,
    script: &str,
    limits: Limits,
    tag: Option<&str>,
) -> Result<Ran> {
    if let Some(tag) = tag {
        ProcessTree::mark(&mut shell, tag);
    }
    shell.args(["-c", REPORTER, script]);
    shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    process::in_own_session(&mut shell);
    process::leave_keyring(&mut shell);
    let mut child = shell.spawn().context("the command cannot be started")?;
    let mut pipes = Pipes {
        files: [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)]
            .map(|pipe| pipe.map(File::from)),
        contents: [Vec::new(), Vec::new()],
    };
    let stopped = pipes.read_until_report(limits);
    let group = process::pid_of(&child);
    if let Some(tag) = tag {
        ProcessTree::of_group(tag, Some(group)).end(Duration::from_millis(200));
    } else if !matches!(stopped, Ok(None)) {
        let _ = killpg(group, Signal::SIGKILL);
    }
    pipes.read_the_rest(limits);
    let _ = child.wait();

    let [mut output, report] = pipes.contents;
    let ending = match stopped? {
        Some(ending) => ending,
        None => Ending::Exited(exit_code(&report)?),
    };
    if output.len() > limits.output_bytes {
        // Cut at the end of a line, since the mask would not recognise half of a secret.
        output.truncate(memchr::memrchr(b'\n', &output[..limits.output_bytes]).unwrap_or(0));
    }
    let output = own_secrets::mask().text(&String::from_utf8_lossy(&output)).into_owned();
    Ok(Ran { ending, output })
}

fn exit_code(report: &[u8]) -> Result<i32> {
    let report = String::from_utf8_lossy(report);
    let code = report.lines().last().and_then(|line| line.strip_prefix(REPORT)?.parse().ok());
    code.ok_or_else(|| {
        let words = text::clip(report.trim(), 300);
        let cause = if words.is_empty() { "it ended without an exit code" } else { &words };
        Failure::unlabelled(FailureKind::Sandbox, cause)
    })
}

/// The child's stdout, which has the script's output, and its stderr, which has the report of
/// [`REPORTER`]. A file becomes `None` when its pipe closes.
struct Pipes {
    files: [Option<File>; 2],
    contents: [Vec<u8>; 2],
}

impl Pipes {
    /// Reads until stderr closes, and then returns `None`. If the command reaches a limit first,
    /// this returns which one, and the caller has to end the command.
    fn read_until_report(&mut self, limits: Limits) -> Result<Option<Ending>> {
        let started = Instant::now();
        while self.files[1].is_some() {
            let Some(remaining) = limits.time.checked_sub(started.elapsed()) else {
                return Ok(Some(Ending::TimedOut));
            };
            if interrupt::is_requested() {
                return Err(Failure::cancelled());
            }
            if self.has_too_much(limits) {
                return Ok(Some(Ending::PrintedTooMuch));
            }
            self.read(remaining)?;
        }
        Ok(None)
    }

    fn read_the_rest(&mut self, limits: Limits) {
        let started = Instant::now();
        while self.files.iter().any(Option::is_some)
            && !self.has_too_much(limits)
            && let Some(remaining) = LAST_OUTPUT_TIME.checked_sub(started.elapsed())
            && self.read(remaining).is_ok()
        {}
    }

    fn has_too_much(&self, limits: Limits) -> bool {
        self.contents.iter().any(|content| content.len() > limits.output_bytes)
    }

    fn read(&mut self, timeout: Duration) -> std::io::Result<()> {
        let open = self.files.iter().flatten().map(AsFd::as_fd);
        interrupt::readable(&Vec::from_iter(open.chain(interrupt::fd())), Some(timeout));
        let mut buffer = [0; 1 << 16];
        for (file, content) in self.files.iter_mut().zip(&mut self.contents) {
            let read = read_available(file, &mut buffer)?;
            content.extend_from_slice(&buffer[..read]);
        }
        Ok(())
    }
}
