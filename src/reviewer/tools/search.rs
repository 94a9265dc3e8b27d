//! The `search` tool. It ends by a deadline, and says what it has not searched.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use regex::Regex;

use super::specs::SearchArguments;
use super::tool_files::{Place, ToolFiles};
use crate::base::path::RepoPath;
use crate::base::text;
use crate::sys::own_secrets;

const LINE_CHARACTERS: usize = 300;
const MOST_CONTEXT_LINES: usize = 20;

#[derive(Default)]
pub struct Found {
    /// As grep prints them: a match has `:` after its path and its number, and a line of context has `-`.
    pub lines: Vec<String>,
    /// The files that a partial clone has not downloaded.
    pub absent: Vec<RepoPath>,
    /// Submodules, and files that are too large or that git cannot read.
    unreadable: Vec<RepoPath>,
    /// The file in which the time ran out.
    stopped_in: Option<RepoPath>,
}

/// Searches until the lines after those to `skip` have more than `enough_bytes`.
pub fn search(
    tool_files: &mut ToolFiles,
    arguments: &SearchArguments,
    enough_bytes: usize,
    time: Duration,
) -> Result<Found, String> {
    let deadline = Instant::now() + time;
    let pattern = Regex::new(&arguments.pattern)
        .map_err(|error| format!("Bad pattern: {}", text::clip(&error.to_string(), 300)))?;
    let excluded: Result<Vec<_>, _> =
        arguments.exclude.iter().flatten().map(|place| Place::new(place)).collect();
    let excluded = excluded?;
    let mut files = tool_files.at(&Place::new(arguments.path.as_deref().unwrap_or_default())?)?;
    files.retain(|(path, _)| !excluded.iter().any(|place| place.holds(path)));
    let absent = files.extract_if(.., |(_, version)| {
        version.as_ref().is_some_and(|version| tool_files.is_absent(version))
    });
    let mut found = Found { absent: absent.map(|(path, _)| path).collect(), ..Found::default() };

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

impl Found {
    /// What the model has to know before it concludes that something occurs nowhere.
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

/// The files of a partial clone that the searches of one call have passed over. Its clones share them.
#[derive(Clone, Default)]
pub struct Unsearched(Arc<Mutex<BTreeSet<RepoPath>>>);

impl Unsearched {
    pub fn add(&self, paths: Vec<RepoPath>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(paths);
    }

    /// What the user is told of them.
    pub fn warning(&self) -> Option<String> {
        let paths = Vec::from_iter(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone());
        (!paths.is_empty()).then(|| {
            let (count, some) = (text::count(paths.len(), "path"), text::some_of(&paths));
            format!("the reviewer could not search {count} that this partial clone has not downloaded: {some}")
        })
    }
}

/// Matches on a thread of its own. A pattern such as `a.{3000}\b` can take minutes on one long line, and
/// the library cannot be interrupted within a line, so at the deadline the thread is left behind.
struct Matcher {
    /// The names of a file, and its content.
    files: Sender<(Vec<RepoPath>, String)>,
    results: Receiver<Vec<String>>,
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
