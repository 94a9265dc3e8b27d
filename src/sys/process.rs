//! Running other programs, such as git, gh and ssh-keygen.
//!
//! - `command` finds a program without ever searching the reviewed files.
//! - `run` runs it with no shell and with limits on time and output, and kills it if it exceeds
//!   one.
//! - `Dialogue` is for a program that keeps running and serves one request after another, such as
//!   `git cat-file --batch`.
//!
//! The other functions decide what a child inherits: variables with credentials, file descriptors,
//! the session and the keyring.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::{interrupt, own_secrets};
use crate::base::error::{Context, Failure, Result};
use crate::base::limits;
use crate::base::secrets::{mask, tokens};

/// How often we check whether a silent child has exited. Its pipes do not always tell us, since a
/// grandchild may keep them open.
const EXIT_CHECK: Duration = Duration::from_millis(200);

/// The part of a failure's reason by which `has_printed_too_much` recognises it.
const TOO_MUCH: &str = "printed more than the limit of";

/// Variables that log a program in to GitHub.
pub const GITHUB_TOKENS: &[&str] = &[
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "COPILOT_GITHUB_TOKEN",
    "GITHUB_PERSONAL_ACCESS_TOKEN",
    "GITHUB_PAT",
];

/// Variables that log a program in to GitLab. glab reads `OAUTH_TOKEN`, and the last two are URLs
/// that contain a token.
const GITLAB_TOKENS: &[&str] = &[
    "GITLAB_TOKEN",
    "GL_TOKEN",
    "GITLAB_ACCESS_TOKEN",
    "GITLAB_PRIVATE_TOKEN",
    "GITLAB_API_TOKEN",
    "GITLAB_PERSONAL_ACCESS_TOKEN",
    "OAUTH_TOKEN",
    "CI_JOB_TOKEN",
    "CI_BUILD_TOKEN",
    "CI_REPOSITORY_URL",
    "CI_BUILD_REPO",
];

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim_end().to_owned()
    }

    /// The program's stderr with secrets masked, so that it is safe to store, print or post.
    pub fn stderr_text(&self) -> String {
        own_secrets::mask().text(String::from_utf8_lossy(&self.stderr).trim()).into_owned()
    }
}

/// The absolute entries of PATH. A relative entry such as `node_modules/.bin` would be looked up
/// among the reviewed files, so a change could supply its own `git`, `node` or reviewer.
pub fn search_path() -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let absolute = std::env::split_paths(&inherited).filter(|directory| directory.is_absolute());
    match std::env::join_paths(absolute) {
        Ok(path) if !path.is_empty() => path,
        // An empty PATH would mean the working directory.
        _ => "/usr/bin:/bin".into(),
    }
}

/// [`search_path`] followed by the relative entries of PATH, for a command that is meant to run the
/// project's own tools. In that order the project can add a program, but cannot replace one.
pub fn search_path_with_project_tools() -> OsString {
    let mut path = search_path();
    for directory in std::env::var_os("PATH").iter().flat_map(std::env::split_paths) {
        if directory.is_relative() {
            path.push(":");
            path.push(directory);
        }
    }
    path
}

/// Looks a program up in [`search_path`].
pub fn find(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    which::which_in_global(name, Some(search_path())).ok()?.next()
}

/// Use this in place of `Command::new`. It resolves the program at once, before a working directory
/// is set. It also sets PATH to [`search_path`], for whatever the program starts in turn.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(find(&program).unwrap_or_else(|| program.as_ref().into()));
    command.env("PATH", search_path());
    command
}

/// Runs the command with `input` as its stdin, and collects its output. An exit code other than 0
/// is not an error here.
///
/// The command gets a session of its own and so has no terminal, which makes a prompt such as ssh's
/// fail at once. Its process group is killed at the deadline, when it prints too much, or when we
/// are asked to cancel.
pub fn run(command: &mut Command, input: &[u8], deadline: Duration) -> Result<Output> {
    let name =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
    in_own_session(command);
    let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        let input = input.to_owned();
        // A child may exit without reading, so the result does not matter.
        std::thread::spawn(move || stdin.write_all(&input));
    }
    let output = collect(&mut child, &name, deadline);
    if output.is_err() {
        let _ = killpg(pid_of(&child), Signal::SIGKILL);
        let _ = child.wait();
    }
    output
}

/// Whether this failure means that `run` killed its command for printing more than
/// `limits::DIFF_BYTES`.
pub fn has_printed_too_much(failure: &Failure) -> bool {
    failure.reason.contains(TOO_MUCH)
}

/// Reads the child's stdout and stderr, until it has exited and no more output is waiting.
fn collect(child: &mut Child, name: &str, deadline: Duration) -> Result<Output> {
    let started = Instant::now();
    let mut pipes = [Pipe::new(child.stdout.take()), Pipe::new(child.stderr.take())];
    let mut pause = Duration::from_micros(50);
    let mut exited = None;
    loop {
        let open: Vec<_> =
            pipes.iter().filter_map(|pipe| pipe.file.as_ref()).map(AsFd::as_fd).collect();
        let all_closed = open.is_empty();
        if !all_closed && exited.is_none() {
            interrupt::readable(
                &[open.as_slice(), interrupt::fd().as_slice()].concat(),
                Some(EXIT_CHECK),
            );
        }
        exited = child.try_wait()?;
        let progressed = pipes[0].read_available()? | pipes[1].read_available()?;
        if let (Some(status), false) = (exited, progressed) {
            let [stdout, stderr] = pipes.map(|pipe| pipe.content);
            return Ok(Output { status, stdout, stderr });
        }
        if interrupt::is_requested() {
            return Err(Failure::cancelled());
        }
        if started.elapsed() > deadline {
            return Err(Failure::system(format!(
                "{name} gave no answer within {} s",
                deadline.as_secs()
            )));
        }
        if pipes.iter().any(|pipe| pipe.content.len() > limits::DIFF_BYTES) {
            return Err(Failure::system(format!(
                "{name} {TOO_MUCH} {} MiB",
                limits::DIFF_BYTES >> 20
            )));
        }
        if all_closed {
            // A child usually closes its pipes by exiting, so one short sleep is usually enough.
            std::thread::sleep(pause);
            pause = (pause * 2).min(EXIT_CHECK);
        }
    }
}

/// One output of a child, with what has been read from it. `file` is `None` once the pipe has
/// ended.
struct Pipe {
    file: Option<File>,
    content: Vec<u8>,
}

impl Pipe {
    fn new(source: Option<impl Into<OwnedFd>>) -> Self {
        Self { file: source.map(|source| File::from(source.into())), content: Vec::new() }
    }

    fn read_available(&mut self) -> io::Result<bool> {
        let mut buffer = [0; 1 << 16];
        let read = read_available(&mut self.file, &mut buffer)?;
        self.content.extend_from_slice(&buffer[..read]);
        Ok(read > 0)
    }
}

/// Reads what is waiting in a pipe, without blocking. At the end of the pipe, it sets `pipe` to
/// `None`.
pub fn read_available(pipe: &mut Option<File>, buffer: &mut [u8]) -> io::Result<usize> {
    let Some(file) = pipe else { return Ok(0) };
    if !interrupt::readable(&[file.as_fd()], Some(Duration::ZERO))[0] {
        return Ok(0);
    }
    let read = file.read(buffer)?;
    if read == 0 {
        *pipe = None;
    }
    Ok(read)
}

/// Whether this variable of our environment gives access to GitHub, judged by its name or its
/// value.
pub fn is_github_credential(name: &str) -> bool {
    GITHUB_TOKENS.contains(&name)
        || name.starts_with("ACTIONS_")
        || std::env::var(name).is_ok_and(|value| tokens::has_github_token(&value))
}

/// Whether the name is that of a GitLab credential, such as `GITLAB_TOKEN` or a job's
/// `CI_REGISTRY_PASSWORD`.
pub fn names_gitlab_token(name: &str) -> bool {
    GITLAB_TOKENS.contains(&name)
        || name.starts_with("CI_JOB_JWT")
        || name.starts_with("CI_") && name.ends_with("_PASSWORD")
}

/// Whether this variable of our environment gives access to GitLab, judged by its name or its
/// value.
pub fn is_gitlab_credential(name: &str) -> bool {
    let value = std::env::var(name).unwrap_or_default();
    // A CI job's token may have no recognisable prefix, and jobs copy it into variables such as
    // `PIP_INDEX_URL`.
    let job_token = std::env::var("CI_JOB_TOKEN").unwrap_or_default();
    names_gitlab_token(name)
        || tokens::has_gitlab_token(&value)
        || mask::secrets_in_variable("CI_JOB_TOKEN", &job_token)
            .iter()
            .any(|part| value.contains(part))
}

/// Removes the inherited variables whose names satisfy `unwanted`.
pub fn remove_env(command: &mut Command, unwanted: impl Fn(&str) -> bool) {
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(&unwanted) {
            command.env_remove(name);
        }
    }
}

/// Closes the file descriptors above stderr that we inherited from the shell that started us. A
/// detached process that kept them would make that shell wait, and a reviewer could write through
/// them.
pub fn close_inherited() {
    let listing = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> =
        listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > libc::STDERR_FILENO) {
        // SAFETY: all that Rust opens is close-on-exec, so no value owns a descriptor that is not.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
}

pub fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Replaces this process with the same command line and these additional variables. It returns only
/// if that fails.
pub fn restart_with(variables: impl IntoIterator<Item = (String, OsString)>) -> Result<()> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this binary")?);
    Err(command.args(std::env::args_os().skip(1)).envs(variables).exec().into())
}

/// A command that runs this binary in a session of its own. It outlives the shell that started us,
/// and holds none of that shell's pipes.
pub fn detached_self(arguments: &[&OsStr]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this binary")?);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    in_own_session(&mut command);
    Ok(command)
}

/// Gives the command an empty keyring in place of the session's, which may hold a Kerberos ticket.
pub fn leave_keyring(command: &mut Command) {
    let leave = || {
        // SAFETY: this call takes no memory of ours. A kernel that refuses it keeps no keys for us.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0_usize)
        };
        Ok(())
    };
    // SAFETY: a plain system call is async-signal-safe.
    unsafe { command.pre_exec(leave) };
}

/// Makes the command lead a new session and process group, which has no terminal.
pub fn in_own_session(command: &mut Command) {
    // SAFETY: `setsid` is async-signal-safe and touches no memory.
    unsafe { command.pre_exec(|| nix::unistd::setsid().map(drop).map_err(io::Error::from)) };
}

/// A running program that reads requests on stdin and replies on stdout.
///
/// Dropping this closes the pipes, which ends the program. We do not wait for it here, since a
/// monitor reaps all of its children in one place.
pub struct Dialogue {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<TimedPipe>,
}

/// A child's stdout, on which a read fails after a deadline or when we are asked to cancel.
pub struct TimedPipe {
    pipe: ChildStdout,
    deadline: Instant,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, pipe) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let replies =
            BufReader::with_capacity(1 << 16, TimedPipe { pipe, deadline: Instant::now() });
        Ok(Self { child, requests, replies })
    }

    /// Sends one request, and returns the reader for the reply. Reading fails after the deadline,
    /// or when we are asked to cancel.
    pub fn send(
        &mut self,
        request: &[u8],
        deadline: Instant,
    ) -> io::Result<&mut BufReader<TimedPipe>> {
        self.requests.write_all(request)?;
        self.replies.get_mut().deadline = deadline;
        Ok(&mut self.replies)
    }

    /// Kills a program that is still working on a reply.
    pub fn abandon(mut self) {
        let _ = self.child.kill();
    }
}

impl Read for TimedPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(remaining) = self.deadline.checked_duration_since(Instant::now())
            && !interrupt::is_requested()
        {
            let awaited = Vec::from_iter([self.pipe.as_fd()].into_iter().chain(interrupt::fd()));
            if interrupt::readable(&awaited, Some(remaining))[0] {
                return self.pipe.read(buffer);
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, input: &[u8], seconds: u64) -> Result<Output> {
        run(Command::new("sh").args(["-c", script]), input, Duration::from_secs(seconds))
    }

    #[test]
    fn input_larger_than_a_pipe_comes_back_whole() {
        let input = vec![b'x'; 1 << 20];
        assert_eq!(shell("cat", &input, 60).unwrap().stdout, input);
    }

    #[test]
    fn a_grandchild_holding_the_pipe_does_not_delay_the_answer() {
        let output = shell("sleep 120 & echo $!", b"", 60).unwrap();
        let sleeper = Pid::from_raw(output.stdout_text().parse().unwrap());
        nix::sys::signal::kill(sleeper, Signal::SIGKILL).expect("it is still running");
    }

    #[test]
    fn a_command_has_a_session_of_its_own_and_so_no_terminal_to_prompt_on() {
        let output = shell("sleep 120 & echo $! $$", b"", 60).unwrap().stdout_text();
        let pids = Vec::from_iter(output.split(' ').map(|pid| Pid::from_raw(pid.parse().unwrap())));
        let sleeper = pids[0];
        let session = nix::unistd::getsid(Some(sleeper));
        nix::sys::signal::kill(sleeper, Signal::SIGKILL).unwrap();
        assert_eq!(session, Ok(pids[1]));
    }

    #[test]
    fn the_deadline_holds_with_open_and_with_closed_pipes() {
        for script in ["sleep 120", "exec sleep 120 >&- 2>&-"] {
            let error = shell(script, b"", 0).err().unwrap();
            assert!(error.to_string().contains("no answer within 0 s"));
        }
    }
}
