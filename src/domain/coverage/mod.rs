//! Proof of reading: which changed lines occur in the tool output that reached the model.
//!
//! Only content counts. A line is kept as a keyed hash of its trimmed text, so memory follows
//! the size of the change and not of the output.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::change::FileDiff;
use super::path::RepoPath;
use super::pieces::{CONTINUED, escaped, segments, split_marker};

const READ_PERCENT: usize = 90;
const MOST_MISSED_LINES: usize = 20;
/// A shorter line turns up anywhere by chance, so it counts only where its file is named.
const DISTINCTIVE_BYTES: usize = 8;
/// An output of this many lines for a call that names a file is taken to be from that file.
const OPENED_LINES: usize = 5;

type Key = u64;
type FileNumber = usize;

struct Line {
    /// One key for each segment of a wrapped line; all must be seen.
    segments: Vec<Key>,
    /// A removed line also counts without its `-`, unless the same text was added.
    unmarked: Option<Key>,
}

/// The lines of a whole change. Sections share one, since their files may share lines.
pub struct ChangedLines {
    hasher: RandomState,
    paths: Vec<RepoPath>,
    numbers: HashMap<String, FileNumber>,
    headers: HashMap<String, FileNumber>,
    lines: Vec<Vec<Line>>,
    /// The files in whose diff, context included, a text occurs.
    owners: HashMap<Key, Vec<FileNumber>>,
}

impl ChangedLines {
    pub fn new(files: &[FileDiff]) -> Self {
        let mut index = Self {
            hasher: RandomState::new(),
            paths: files.iter().map(|file| file.path().clone()).collect(),
            numbers: HashMap::new(),
            headers: HashMap::new(),
            lines: Vec::new(),
            owners: HashMap::new(),
        };
        for (number, file) in files.iter().enumerate() {
            index.numbers.insert(file.path().as_str().to_owned(), number);
            // The user's own prefixes show in a review in place.
            for prefixes in [("a/", "b/"), ("c/", "i/"), ("c/", "w/"), ("", "")] {
                index.headers.extend(
                    [true, false].map(|quoted| (file.change.header(prefixes, quoted), number)),
                );
            }
            let lines =
                if file.skipped.is_some() { Vec::new() } else { index.add_lines(number, file) };
            let needs_lines = file.change.new.as_ref().is_some_and(|version| version.is_regular());
            index.lines.push(if needs_lines { lines } else { Vec::new() });
        }
        index
    }

    fn add_lines(&mut self, number: FileNumber, file: &FileDiff) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut added = HashSet::new();
        for (marker, content) in
            file.hunk_lines().map(split_marker).filter(|(marker, _)| "+- ".contains(*marker))
        {
            let content = escaped(content);
            let keys =
                |removed| self.keys(&content, removed).map(|(key, _)| key).collect::<Vec<_>>();
            let (unmarked, marked) = (keys(false), keys(marker == '-'));
            for key in unmarked.iter().chain(&marked) {
                let owners = self.owners.entry(*key).or_default();
                if owners.last() != Some(&number) {
                    owners.push(number);
                }
            }
            if marker == '+' {
                added.extend(unmarked.first().copied());
            }
            if marker != ' ' && content.contains(char::is_alphanumeric) {
                lines.push(Line {
                    unmarked: if marker == '-' { unmarked.first().copied() } else { None },
                    segments: marked,
                });
            }
        }
        for line in &mut lines {
            line.unmarked = line.unmarked.filter(|key| !added.contains(key));
        }
        lines
    }

    /// The key of each segment, and whether its text is distinctive.
    fn keys<'a>(
        &'a self,
        content: &'a str,
        is_removed: bool,
    ) -> impl Iterator<Item = (Key, bool)> + 'a {
        segments(content).map(str::trim).enumerate().filter(|(_, text)| !text.is_empty()).map(
            move |(position, text)| {
                (
                    self.hasher.hash_one((text, is_removed && position == 0)),
                    text.len() >= DISTINCTIVE_BYTES,
                )
            },
        )
    }
}

/// What one reviewer has been shown.
pub struct Coverage<'a> {
    index: &'a ChangedLines,
    /// The reviewer's working directory, which absolute paths start with.
    root: String,
    seen: HashSet<(FileNumber, Key)>,
    headers: HashSet<FileNumber>,
    opened: HashSet<FileNumber>,
}

/// Whose lines the output holds at some point.
#[derive(Clone, Copy, PartialEq)]
enum Attribution {
    /// Those of the files that the call names.
    Call,
    /// Under a diff header: of this file, or of one outside the change.
    Diff(Option<FileNumber>),
    /// A cut may have taken a header with it.
    Unknown,
}

impl<'a> Coverage<'a> {
    pub fn new(index: &'a ChangedLines, root: &str) -> Self {
        Self {
            index,
            root: format!("{root}/"),
            seen: HashSet::new(),
            headers: HashSet::new(),
            opened: HashSet::new(),
        }
    }

    pub fn observe(&mut self, call: &str, output: &str) {
        let call = call.replace(&self.root, "");
        let named: Vec<FileNumber> = (0..self.index.paths.len())
            .filter(|file| names(&call, self.index.paths[*file].as_str()))
            .collect();
        // Which of several files a cut output still holds cannot be told.
        let is_ambiguous = named.len() > 1 && output.lines().any(|line| self.is_cut(line));
        let mut scope = if is_ambiguous { Attribution::Unknown } else { Attribution::Call };
        for line in output.lines() {
            let line = without_colour(line);
            let body = without_line_number(&line);
            if body.trim_start().starts_with("diff --git ") && !body.starts_with(' ') {
                let file = [body, body.trim_end()]
                    .iter()
                    .find_map(|header| self.index.headers.get(*header))
                    .copied();
                self.headers.extend(file);
                scope = Attribution::Diff(file);
                continue;
            }
            if self.is_cut(&line) && scope != Attribution::Call && named.len() != 1 {
                scope = Attribution::Unknown;
            }
            self.credit(&line, scope, &named);
            if body.len() != line.len() {
                self.credit(body, scope, &named);
            }
            if let Some((file, rest)) = self.grep_hit(&line) {
                self.credit(rest, Attribution::Call, &[file]);
                self.credit(without_line_number(rest), Attribution::Call, &[file]);
            }
        }
        let describes_files = ["git diff", "git log", "pager diff", "pager log", "--stat"]
            .iter()
            .any(|words| call.contains(words));
        if scope == Attribution::Call
            && !describes_files
            && output.lines().nth(OPENED_LINES - 1).is_some()
        {
            self.opened.extend(named);
        }
    }

    /// Whether the line is a CLI's note that it cut the output, and no line of the change itself.
    fn is_cut(&self, line: &str) -> bool {
        let is_known = |text: &str| {
            self.index.keys(text, false).all(|(key, _)| self.index.owners.contains_key(&key))
        };
        let body = without_line_number(line);
        [" truncated…", " truncated]", " truncated ..."].iter().any(|note| line.contains(note))
            && !is_known(body)
            && !is_known(
                body.strip_prefix(['+', '-']).or(body.strip_prefix(CONTINUED)).unwrap_or(line),
            )
    }

    /// `path:12:text` or `path:text`.
    fn grep_hit<'l>(&self, line: &'l str) -> Option<(FileNumber, &'l str)> {
        let (path, rest) = line.split_once(':')?;
        let path = path.strip_prefix(&self.root).or(path.strip_prefix("./")).unwrap_or(path);
        Some((*self.index.numbers.get(path)?, rest))
    }

    /// Takes the line both as it is and as a line of a diff.
    fn credit(&mut self, line: &str, scope: Attribution, named: &[FileNumber]) {
        let line = escaped(line.as_bytes());
        let marked = [("+", false), (" ", false), (CONTINUED, false), ("-", true)]
            .into_iter()
            .find_map(|(marker, is_removed)| Some((line.strip_prefix(marker)?, is_removed, true)));
        let may_be_opened = scope == Attribution::Call || marked.is_none();
        for (content, is_removed, is_diff) in marked.into_iter().chain([(&*line, false, false)]) {
            for (key, is_distinctive) in self.index.keys(content, is_removed) {
                let owners = self.index.owners.get(&key).map_or(&[][..], Vec::as_slice);
                let owns = |file: &FileNumber| owners.binary_search(file).is_ok();
                let sole = if let [only] = owners { Some(*only) } else { None };
                let by_name = named
                    .iter()
                    .copied()
                    .filter(|file| owns(file) && (scope == Attribution::Call || sole.is_some()));
                let by_content = match scope {
                    Attribution::Diff(file) => file.filter(owns),
                    _ if is_distinctive => sole,
                    _ => None,
                };
                if may_be_opened && !is_diff {
                    self.opened.extend(by_name.clone());
                }
                self.seen.extend(by_name.chain(by_content).map(|file| (file, key)));
            }
        }
    }

    pub fn is_read(&self, path: &RepoPath) -> bool {
        let Some(&file) = self.index.numbers.get(path.as_str()) else { return false };
        let lines = &self.index.lines[file];
        if lines.is_empty() {
            return self.headers.contains(&file);
        }
        let is_seen = |key: &Key| self.seen.contains(&(file, *key));
        let is_whole = |line: &&Line| {
            line.segments.iter().enumerate().all(|(position, key)| {
                is_seen(key) || position == 0 && line.unmarked.as_ref().is_some_and(is_seen)
            })
        };
        let seen = lines.iter().filter(is_whole).count();
        seen * 100 >= lines.len() * READ_PERCENT && lines.len() - seen <= MOST_MISSED_LINES
    }

    /// Whether the reviewer looked at the file itself, and not only at its diff.
    pub fn is_opened(&self, path: &RepoPath) -> bool {
        self.index.numbers.get(path.as_str()).is_some_and(|file| self.opened.contains(file))
    }
}

/// Whether the path is a whole word of the call: `util.py` is not named by `a/util.py`.
fn names(call: &str, path: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    call.match_indices(path).any(|(start, _)| {
        let before = &call[..start];
        !before.strip_suffix("./").unwrap_or(before).ends_with(is_part)
            && !call[start + path.len()..].starts_with(is_part)
    })
}

/// Without the number that `Read`, `view`, `nl` or `grep -n` puts before a line.
fn without_line_number(line: &str) -> &str {
    let number = line.trim_start_matches(' ');
    let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
    let stripped =
        ["\t", "→", ". ", ":", "-", "|"].iter().find_map(|separator| rest.strip_prefix(separator));
    match stripped {
        Some(text) if rest.len() < number.len() => text,
        _ => line,
    }
}

fn without_colour(line: &str) -> Cow<'_, str> {
    let mut parts = line.split("\x1b[");
    let mut plain = Cow::Borrowed(parts.next().unwrap_or_default());
    for part in parts {
        let text = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        plain.to_mut().push_str(text.strip_prefix(['m', 'K']).unwrap_or(text));
    }
    plain
}

#[cfg(test)]
mod tests;
