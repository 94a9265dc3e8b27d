//! The `search` tool, which finds the lines that match a regular expression.
//!
//! A model may conclude from "no match" that a function has no callers. So a search always says
//! what it has left out: files that it could not read, and those that it did not reach before its
//! deadline.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use regex::Regex;

use super::specs::SearchArguments;
use super::tool_files::{PathPattern, ToolFiles};
use crate::base::path::RepoPath;
use crate::base::text;
use crate::sys::own_secrets;

const LINE_CHARACTERS: usize = 300;
const MOST_CONTEXT_LINES: usize = 20;

#[derive(Default)]
pub struct SearchResult {
    /// The lines as grep prints them. A match has `:` after its path and its number, and a line of
    /// context has `-`.
    pub lines: Vec<String>,
    /// The files that a partial clone has not downloaded.
    pub absent: Vec<RepoPath>,
    /// Submodules, and files that are too large or that git cannot read.
    unreadable: Vec<RepoPath>,
    /// The file in which the time ran out.
    stopped_in: Option<RepoPath>,
}

/// Searches the reviewed files. It stops when the `time` is up, or when it has more than
/// `enough_bytes` of lines beyond those that the model asked to skip.
pub fn search(
    tool_files: &mut ToolFiles,
    arguments: &SearchArguments,
    enough_bytes: usize,
    time: Duration,
) -> Result<SearchResult, String> {
    let deadline = Instant::now() + time;
    let pattern = Regex::new(&arguments.pattern)
        .map_err(|error| format!("Bad pattern: {}", text::clip(&error.to_string(), 300)))?;
    let excluded: Result<Vec<_>, _> =
        arguments.exclude.iter().flatten().map(|glob| PathPattern::new(glob)).collect();
    let excluded = excluded?;
    let mut files = tool_files
        .files_matching(&PathPattern::new(arguments.path.as_deref().unwrap_or_default())?)?;
    files.retain(|(path, _)| !excluded.iter().any(|glob| glob.matches(path)));
    let absent = files.extract_if(.., |(_, version)| {
        version.as_ref().is_some_and(|version| tool_files.is_absent(version))
    });
    let mut found =
        SearchResult { absent: absent.map(|(path, _)| path).collect(), ..SearchResult::default() };

    let matcher = Matcher::start(pattern, arguments.context.unwrap_or(0).min(MOST_CONTEXT_LINES))?;
    let (mut to_skip, mut bytes) = (arguments.skip.unwrap_or(0), 0);
    for (path, version) in files {
        let Ok(content) = tool_files.unmasked(&path, version.as_ref()) else {
            found.unreadable.extend(version.map(|_| path));
            continue;
        };
        let Some(mut lines) = matcher.lines_of(tool_files.names_of(&path), content, deadline)
        else {
            found.stopped_in = Some(path);
            break;
        };
        to_skip -= lines.drain(..to_skip.min(lines.len())).count();
        bytes += lines.iter().map(String::len).sum::<usize>();
        found.lines.extend(lines);
        if bytes > enough_bytes {
            break;
        }
    }
    Ok(found)
}

impl SearchResult {
    /// Notes on what was not searched, which the model needs before it concludes that something
    /// occurs nowhere.
    pub fn gaps(&self) -> String {
        let mut gaps = String::new();
        if let Some(path) = &self.stopped_in {
            let path = text::clip(path.as_str(), 100);
            gaps += &format!(
                "\n[The time ran out in {path}, and no later file was searched. Simplify the pattern, or narrow it with `path` or `exclude`.]"
            );
        }
        if !self.unreadable.is_empty() {
            let some = text::clip(&text::some_of(&self.unreadable), 200);
            gaps += &format!("\n[Not searched, as a submodule or a very large file: {some}.]");
        }
        if !self.absent.is_empty() {
            let (count, some) =
                (text::count(self.absent.len(), "path"), text::some_of(&self.absent));
            let some = text::clip(&some, 200);
            gaps += &format!(
                "\n[This partial clone has not downloaded {count}, which could not be searched: {some}. `read` downloads a file.]"
            );
        }
        gaps
    }
}

/// The files that one call could not search, because a partial clone has not downloaded them. All
/// clones of this value share one set.
#[derive(Clone, Default)]
pub struct Unsearched(Arc<Mutex<BTreeSet<RepoPath>>>);

impl Unsearched {
    pub fn add(&self, paths: Vec<RepoPath>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(paths);
    }

    /// The warning for the user, if there are any such files.
    pub fn warning(&self) -> Option<String> {
        let paths = Vec::from_iter(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone());
        (!paths.is_empty()).then(|| {
            let (count, some) = (text::count(paths.len(), "path"), text::some_of(&paths));
            format!("the reviewer could not search {count} that this partial clone has not downloaded: {some}")
        })
    }
}

/// Matches lines on a thread of its own. A pattern such as `a.{3000}\b` can take minutes on one
/// long line, and the library cannot be interrupted within a line. So at the deadline we abandon
/// the thread.
struct Matcher {
    /// The names of a file, and its content.
    files: Sender<(Vec<RepoPath>, String)>,
    results: Receiver<Vec<String>>,
    /// Tells an abandoned thread to skip its remaining lines.
    is_over: Arc<AtomicBool>,
}

impl Matcher {
    fn start(pattern: Regex, context: usize) -> Result<Self, String> {
        let (files, to_search) = mpsc::channel::<(Vec<RepoPath>, String)>();
        let (searched, results) = mpsc::channel();
        let is_over = Arc::new(AtomicBool::new(false));
        let has_ended = is_over.clone();
        let work = move || {
            let matches = |line: &str| !has_ended.load(Ordering::Relaxed) && pattern.is_match(line);
            for (names, content) in to_search {
                let _ = searched.send(matching_lines(&names, &content, context, &matches));
            }
        };
        std::thread::Builder::new().spawn(work).map_err(|_| "The search could not start.")?;
        Ok(Self { files, results, is_over })
    }

    /// The lines to print for one file, or `None` if the deadline comes first.
    fn lines_of(
        &self,
        names: Vec<RepoPath>,
        content: String,
        deadline: Instant,
    ) -> Option<Vec<String>> {
        self.files.send((names, content)).ok()?;
        self.results.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
    }
}

impl Drop for Matcher {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

/// The matching lines of one file, with `context` lines around each.
///
/// The file is masked before it is searched. Otherwise a model could learn a secret letter by
/// letter, by searching for `KEY=a`, `KEY=b` and so on.
fn matching_lines(
    names: &[RepoPath],
    content: &str,
    context: usize,
    matches: &impl Fn(&str) -> bool,
) -> Vec<String> {
    let (path, content) = (&names[0], own_secrets::mask().file_with_names(names, content));
    let lines = Vec::from_iter(content.lines());
    let is_match = Vec::from_iter(lines.iter().map(|line| matches(line)));
    let is_shown = |at: &usize| {
        is_match[at.saturating_sub(context)..lines.len().min(at + context + 1)].contains(&true)
    };
    let shown = |at: usize| {
        let sign = if is_match[at] { ':' } else { '-' };
        format!("{path}{sign}{}{sign} {}", at + 1, text::clip(lines[at], LINE_CHARACTERS))
    };
    (0..lines.len()).filter(is_shown).map(shown).collect()
}
