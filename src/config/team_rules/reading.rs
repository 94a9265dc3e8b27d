//! Finds and reads the team rules in the base revision. Neither a symlink nor an import can lead
//! outside its tree.
//!
//! A file that cannot be read gets a note, and does not stop the review. It could only be fixed by
//! a change, and that change needs a review too.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::TeamRule;
use super::syntax::{self, Imports, MOST_HOPS};
use super::table::{ParsedRule, RULE_FILES, RuleFileKind};
use crate::base::error::Result;
use crate::base::path::{self, RepoPath};
use crate::base::text::{self, EncodingError};
use crate::change::Oid;
use crate::change::deny_rules::DenyRule;
use crate::config::denied_places::DeniedPlaces;
use crate::config::team_rules;
use crate::git::Repo;
use crate::git::tree::{LinkedFile, LinkedTree};
use crate::sys::own_secrets;

/// The team rules that apply to a change of `paths`, those of outer folders first. Each file that
/// cannot be used adds a message to `notes`.
pub fn collect(
    repo: &Repo,
    base: &Oid,
    paths: &[&RepoPath],
    denied: DeniedPlaces<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<TeamRule>> {
    let mut lookups = Vec::new();
    for folder in path::folders_above(paths.iter().copied()) {
        let is_root = folder.as_os_str().is_empty();
        let kinds = RULE_FILES.iter().filter(|kind| is_root || kind.is_nestable);
        lookups.extend(kinds.map(|kind| (folder.clone(), kind)));
    }
    // `.claude` itself may be a link, so the listing starts there and not at `.claude/rules`.
    let top = |(folder, kind): &(PathBuf, &RuleFileKind)| {
        RepoPath::inside(&folder.join(kind.path.split('/').next()?))
    };
    let tops = Vec::from_iter(BTreeSet::from_iter(lookups.iter().filter_map(top)));
    let tree = LinkedTree::open(repo, base, &tops)?;
    let mut reader = RuleReader { repo, tree, paths, denied, notes, rules: Vec::new() };
    for (folder, kind) in &lookups {
        reader.read_kind(folder, kind)?;
    }
    Ok(reader.rules)
}

struct RuleReader<'a> {
    repo: &'a Repo,
    tree: LinkedTree<'a>,
    paths: &'a [&'a RepoPath],
    denied: DeniedPlaces<'a>,
    notes: &'a mut Vec<String>,
    rules: Vec<TeamRule>,
}

impl RuleReader<'_> {
    /// Reads the files of one kind that belong to `folder`, and adds those of their rules that
    /// apply.
    fn read_kind(&mut self, folder: &Path, kind: &RuleFileKind) -> Result<()> {
        let (start, suffix) = kind.start_and_suffix();
        let start = folder.join(start);
        let files = match suffix {
            Some(suffix) => self.tree.files_below(&start, suffix)?,
            None => Vec::from_iter(self.tree.file(&start)?),
        };
        for file in files {
            let Some(text) = self.text_of(&file)? else { continue };
            let parsed = kind.rules_in(&text).unwrap_or_else(|why| {
                self.note_unused(&file.name, &why);
                Vec::new()
            });
            for ParsedRule { globs, text } in parsed {
                let is_for_all =
                    folder.as_os_str().is_empty() && team_rules::matches_every_file(&globs);
                let files =
                    (!is_for_all).then(|| team_rules::matching_paths(self.paths, folder, &globs));
                if files.as_ref().is_none_or(|files| !files.is_empty()) {
                    let (path, is_for_review) = (file.name.clone(), kind.is_for_review);
                    let rule =
                        TeamRule { path, copies: Vec::new(), text, globs, files, is_for_review };
                    self.add_with_imports(rule, &file, kind.imports)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the rule, and each file that it imports as a rule for the same files.
    fn add_with_imports(
        &mut self,
        rule: TeamRule,
        file: &LinkedFile,
        imports: Imports,
    ) -> Result<()> {
        let mut seen = HashSet::from([file.name.clone()]);
        let mut waiting = VecDeque::from([(rule, file.clone(), imports, 0)]);
        while let Some((rule, file, imports, hops)) = waiting.pop_front() {
            for written in imports.named_in(&rule.text) {
                let Some(imported) = self.imported(&file, &written)? else { continue };
                if hops == MOST_HOPS && !seen.contains(&imported.name) {
                    self.note_unused(
                        &imported.name,
                        &format!("it is over {MOST_HOPS} imports away"),
                    );
                } else if seen.insert(imported.name.clone())
                    && let Some(text) = self.text_of(&imported)?
                {
                    let next = TeamRule { path: imported.name.clone(), text, ..rule.clone() };
                    waiting.push_back((next, imported, imports.onward(), hops + 1));
                }
            }
            team_rules::add(&mut self.rules, rule);
        }
        Ok(())
    }

    /// Finds the file that `from` imports with the path `written`. If `from` is a symlink, the path
    /// may be relative to the link or to its target.
    fn imported(&mut self, from: &LinkedFile, written: &str) -> Result<Option<LinkedFile>> {
        for beside in from.names() {
            let path = beside.to_path_buf().with_file_name("").join(written);
            if let Some(file) = self.tree.file(&path)? {
                return Ok(Some(file));
            }
        }
        if syntax::is_surely_a_file(written) {
            let why = format!("{} names it, but the base has no such file", from.name);
            self.note_unused(&RepoPath::from(written), &why);
        }
        Ok(None)
    }

    /// The file's text with its secrets masked. If it is denied or cannot be read, this adds a note
    /// and returns `None`.
    fn text_of(&mut self, file: &LinkedFile) -> Result<Option<String>> {
        let content = match (file.names().find_map(|name| self.denied.of_file(name)), &file.target)
        {
            (Some(DenyRule { source, .. }), _) => Err(format!("{source} denies them")),
            (None, None) => Err("it is a link to no file of the base".to_owned()),
            (None, Some((_, blob))) => match self.repo.blob(blob) {
                Err(failure) if failure.is_cancelled() => return Err(failure),
                content => content.map_err(|failure| failure.to_string()),
            },
        };
        let text = content.and_then(|content| match text::decode(&content) {
            Ok(text) => Ok(text),
            Err(error @ EncodingError::Nul) => Err(format!("it {error}")),
            Err(error) => {
                let name = &file.name;
                self.note(format!("{name} {error}, so the reviewer may not understand all of it"));
                Ok(text::printable(&String::from_utf8_lossy(&content).replace("\r\n", "\n")))
            }
        });
        let text = text.map_err(|why| self.note_unused(&file.name, &why)).ok();
        Ok(text.map(|text| own_secrets::mask().file_with_names(file.names(), &text).into_owned()))
    }

    fn note_unused(&mut self, path: &RepoPath, why: &str) {
        self.note(format!("the rules in {path} were not used: {why}"));
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
