//! Reading the team's rules from the base revision. Nothing here leads outside its tree.
//!
//! A file that cannot be read gets a note and stops nothing, since only a reviewed change could mend it.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::Rule;
use super::syntax::{self, Imports, MOST_HOPS};
use super::table::{RULE_FILES, RuleFile, StatedRule};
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

/// The rules that apply to a change of `paths`, the outer ones first.
pub fn collect(
    repo: &Repo,
    base: &Oid,
    paths: &[&RepoPath],
    denied: DeniedPlaces<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<Rule>> {
    let mut places = Vec::new();
    for folder in path::folders_above(paths.iter().copied()) {
        let is_root = folder.as_os_str().is_empty();
        let kinds = RULE_FILES.iter().filter(|kind| is_root || kind.is_nestable);
        places.extend(kinds.map(|kind| (folder.clone(), kind)));
    }
    // `.claude` itself may be a link, so the listing starts there and not at `.claude/rules`.
    let top = |(folder, kind): &(PathBuf, &RuleFile)| {
        RepoPath::inside(&folder.join(kind.place.split('/').next()?))
    };
    let tops = Vec::from_iter(BTreeSet::from_iter(places.iter().filter_map(top)));
    let tree = LinkedTree::open(repo, base, &tops)?;
    let mut reader = RuleReader { repo, tree, paths, denied, notes, rules: Vec::new() };
    for (folder, kind) in &places {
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
    rules: Vec<Rule>,
}

impl RuleReader<'_> {
    /// Reads the files of one kind that speak for `folder`.
    fn read_kind(&mut self, folder: &Path, kind: &RuleFile) -> Result<()> {
        let (start, suffix) = kind.start_and_suffix();
        let start = folder.join(start);
        let files = match suffix {
            Some(suffix) => self.tree.files_below(&start, suffix)?,
            None => Vec::from_iter(self.tree.file(&start)?),
        };
        for file in files {
            let Some(text) = self.text_of(&file)? else { continue };
            let stated = kind.rules_in(&text).unwrap_or_else(|why| {
                self.note_unused(&file.name, &why);
                Vec::new()
            });
            for StatedRule { globs, text } in stated {
                let is_for_all =
                    folder.as_os_str().is_empty() && team_rules::takes_every_file(&globs);
                let files = (!is_for_all).then(|| team_rules::matching(self.paths, folder, &globs));
                if files.as_ref().is_none_or(|files| !files.is_empty()) {
                    let (path, is_for_review) = (file.name.clone(), kind.is_for_review);
                    let rule = Rule { path, copies: Vec::new(), text, globs, files, is_for_review };
                    self.add_with_imports(rule, &file, kind.imports)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the rule, and each file that it imports as a rule for the same files.
    fn add_with_imports(&mut self, rule: Rule, file: &LinkedFile, imports: Imports) -> Result<()> {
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
                    let next = Rule { path: imported.name.clone(), text, ..rule.clone() };
                    waiting.push_back((next, imported, imports.onward(), hops + 1));
                }
            }
            team_rules::add(&mut self.rules, rule);
        }
        Ok(())
    }

    /// The file that `from` means by this path. If `from` is a link, the path may start beside either end.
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

    /// The file's text with its secrets masked, if it may and can be read.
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
