//! Prints for all commands: results go to stdout, and notes and errors go to stderr.
//!
//! Use these functions and not `println!`. [`print()`] fails if the result cannot be delivered, and
//! [`note`] masks secrets and makes the line safe for a terminal and a CI log.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anstream::AutoStream;
use clap::ValueEnum;
use nix::libc;

use super::exit::Exit;
use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::base::text;
use crate::config::settings::{Format, Settings};
use crate::git::Repo;
use crate::report::Report;
use crate::report::formats::code_quality::{self, Issue};
use crate::report::formats::terminal::{self, Screen};
use crate::report::formats::{self, annotations};
use crate::sys::own_secrets;

/// Text is wrapped at this many columns even on a wider terminal.
const WIDEST: usize = 100;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

/// Prints to stdout, without colour codes where those are unwanted. A closed or full stdout is an
/// error, since exit code 0 says that the result was delivered.
pub fn print(text: &str) -> Result<()> {
    if was_closed() {
        return Err(Failure::system("cannot write to stdout: it is closed"));
    }
    let mut stdout = std::io::stdout().lock();
    // The text goes out in one write, so that `| head` cannot close the pipe between two lines.
    let mut page = AutoStream::new(Vec::new(), AutoStream::choice(&stdout));
    page.write_all(text.as_bytes())?;
    stdout
        .write_all(&page.into_inner())
        .and_then(|()| stdout.flush())
        .context("cannot write to stdout")
}

/// Whether stdout was closed when the program started. Rust's runtime puts `/dev/null` in place of
/// a closed stdout before `main`, so the descriptor is looked at earlier than that, from the
/// loader's list of initialisers.
fn was_closed() -> bool {
    static CLOSED: AtomicBool = AtomicBool::new(false);

    extern "C" fn look() {
        // SAFETY: `F_GETFD` only reads a descriptor's flags, and fails on a closed one.
        CLOSED.store(unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } == -1, Relaxed);
    }

    #[used]
    #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
    #[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
    static LOOK: extern "C" fn() = look;

    CLOSED.load(Relaxed)
}

/// Prints lines for a person to read, broken between words if stdout is a terminal.
pub fn print_prose(text: &str) -> Result<()> {
    print(&terminal::wrap_lines(text, width_of(std::io::stdout())))
}

/// The width to wrap to, if the stream is a terminal.
fn width_of(stream: impl AsFd) -> Option<usize> {
    terminal_size::terminal_size_of(stream).map(|(width, _)| usize::from(width.0).min(WIDEST))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&text::printable_json(value)?)
}

/// Prints a GitLab report with the failure as its one issue, for a command that has no result.
/// GitLab would show an empty file as "no issues".
pub fn print_code_quality_of(failure: &Failure) -> Result<()> {
    let reason = own_secrets::mask().text(&failure.reason).into_owned();
    print(&code_quality::page([Issue::of_failure(&Failure { reason, ..failure.clone() }, None)])?)
}

/// Prints one line to stderr, even if `line` has line breaks. Secrets are masked, and anything that
/// GitHub's runner would obey is defused, since the runner reads both streams. A failed write is
/// ignored, because nothing depends on a note.
pub fn note(line: &str) {
    let line = own_secrets::mask().text(line);
    let line = annotations::without_commands(&text::printable(&line).replace('\n', " "));
    let _ = writeln!(std::io::stderr(), "{}", line.trim_end());
}

/// As `note`, but broken between words if stderr is a terminal.
pub fn prose_note(line: &str) {
    let line = text::printable(&own_secrets::mask().text(line)).replace('\n', " ");
    terminal::wrap_lines(&line, width_of(std::io::stderr())).lines().for_each(note);
}

/// Prints the failure and its hint to stderr, and returns the exit that it causes.
pub fn report(failure: &Failure) -> Exit {
    prose_note(&format!("error: {failure}"));
    note_next_step(failure);
    Exit::Failed(failure.kind)
}

/// As `report`, for several failures. Neighbours with the same reason print it once, with all their
/// hints below it. With no failures the result is `Exit::Done`.
pub fn report_all(refusals: &[Failure]) -> Exit {
    let mut exit = Exit::Done;
    for alike in refusals.chunk_by(|one, next| one.reason == next.reason) {
        exit = report(&alike[0]);
        alike[1..].iter().for_each(note_hint);
    }
    exit
}

pub fn note_hint(failure: &Failure) {
    if let Some(hint) = &failure.hint {
        prose_note(&format!("hint: {hint}"));
    }
}

/// Prints the failure's hint, or else a general one. The general one is left out after a
/// cancellation, and for a failure of the set-up, whose reason already says what to do.
pub fn note_next_step(failure: &Failure) {
    if failure.hint.is_some() {
        note_hint(failure);
    } else if failure.kind == FailureKind::NoVerdict {
        prose_note("hint: run the command again, perhaps with another reviewer");
    } else if failure.kind != FailureKind::SetUp && !failure.is_cancelled() {
        prose_note(
            "hint: fix that, and run the command again; `rubber-duck doctor` checks the set-up",
        );
    }
}

/// A line for each place, such as "Installed .git/hooks/pre-commit".
pub fn listing(verb: &str, places: impl IntoIterator<Item = impl Display>) -> String {
    let lines: String = places.into_iter().map(|place| format!("{verb} {place}\n")).collect();
    text::printable(&lines)
}

/// The format that `--format` names, or else the `format` setting of the reviewed change, or else
/// text.
pub fn report_format(repo: &Repo, report: &Report, flag: Option<Format>) -> Format {
    let configured = || {
        let target = report.target.as_ref()?;
        Settings::load(repo, &target.trusted, &target.tree).ok()?.format
    };
    flag.or_else(configured).unwrap_or_default()
}

/// Describes stdout and the current directory, for the formats that depend on them.
pub fn screen(repo: &Repo) -> Screen {
    Screen {
        width: width_of(std::io::stdout()),
        is_terminal: std::io::stdout().is_terminal(),
        root: repo.root.clone(),
        directory: repo.current_directory(),
    }
}

/// Prints the result of a review, and returns the exit for its state.
pub fn print_report(repo: &Repo, report: &Report, format: Format) -> Result<Exit> {
    // This format prints nothing if there are no findings, which must not look like a clean review.
    // So the state goes to stderr.
    if format == Format::Line {
        report.failure.iter().for_each(|failure| note(&failure.to_string()));
        terminal::state_and_next(report).lines().for_each(note);
    }
    // GitLab's report has only one line for each finding, so the full text goes to the job's log.
    if format == Format::Gitlab {
        let plain = Screen { width: None, is_terminal: false, ..screen(repo) };
        let page = terminal::report(report, &plain);
        anstream::adapter::strip_str(&page).to_string().lines().for_each(note);
    }
    if let Err(error) = print(&formats::report(report, format, &screen(repo))?) {
        note(&format!("error: {error}; `rubber-duck status` prints the result again"));
        return Ok(Exit::Failed(error.during_review().kind));
    }
    Ok(Exit::Review(report.state))
}
