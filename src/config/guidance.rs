//! Gathering the criteria and the project's rules for a change.

use std::path::Path;

use super::criteria;
use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::domain::path::RepoPath;
use crate::domain::prompt::Guidance;
use crate::domain::prompt::rules::{self, RuleFile};
use crate::domain::read_rules::{ReadRule, ReadRules};
use crate::domain::text;
use crate::git::Repo;
use crate::sys::own_secrets;

/// The deny rules, with the checkout that they were written for. What they cover is quoted to no reviewer.
#[derive(Clone, Copy)]
pub struct DeniedPlaces<'a> {
    pub rules: &'a ReadRules,
    pub root: &'a Path,
}

impl<'a> DeniedPlaces<'a> {
    /// The rule that covers a file on disk, under its own name or that of the file that it links to.
    pub(super) fn on_disk(self, repo: &Repo, file: &Path) -> Option<&'a ReadRule> {
        let mut names = [Some(file.to_owned()), file.canonicalize().ok()].into_iter().flatten();
        names.find_map(|name| {
            self.rules.denial(&self.root.join(name.strip_prefix(&repo.root).unwrap_or(&name)))
        })
    }

    /// The rule that covers a symlink of the base, or a file that has the content which it leads to.
    pub(super) fn of_link(
        self,
        repo: &Repo,
        base: &Oid,
        link: &RepoPath,
    ) -> Result<Option<&'a ReadRule>> {
        if !self.rules.denies_anything() {
            return Ok(None);
        }
        let targets = repo.possible_targets(base, link)?;
        Ok(targets.iter().chain([link]).find_map(|path| self.of_file(path)))
    }

    pub(super) fn of_file(self, path: &RepoPath) -> Option<&'a ReadRule> {
        self.rules.of_file(self.root, path)
    }
}

/// For the change of `paths` that gave `tree`. `names` picks some skills; `None` is all.
pub fn load(
    repo: &Repo,
    base: &Oid,
    tree: &Oid,
    paths: &[&RepoPath],
    names: Option<&[String]>,
    denied: DeniedPlaces<'_>,
) -> Result<Guidance> {
    let (criteria, notes) = criteria::collect(repo, base, tree, paths, names, denied)?;
    let mut guidance = Guidance { criteria, rules: Vec::new(), notes };
    add_rules(&mut guidance, repo, base, paths, denied)?;
    Ok(guidance)
}

/// A file that cannot be read gets a note and stops nothing, since only a reviewed change could
/// mend it.
fn add_rules(
    guidance: &mut Guidance,
    repo: &Repo,
    base: &Oid,
    paths: &[&RepoPath],
    denied: DeniedPlaces<'_>,
) -> Result<()> {
    let places = rules::places(paths.iter().copied());
    let mut files = repo.files(base, &places)?;
    for path in places {
        let Some(version) = files.remove(&path) else { continue };
        let rule = if version.is_regular() {
            denied.of_file(&path)
        } else {
            denied.of_link(repo, base, &path)?
        };
        if let Some(ReadRule { source, .. }) = rule {
            guidance.notes.push(format!("the rules in {path} were not used: {source} denies them"));
            continue;
        }
        let content = if version.is_regular() {
            repo.blob(&version.id)
        } else {
            repo.linked_file(base, &path)
        };
        let content = match content {
            Ok(content) => content,
            Err(failure) if failure.is_cancelled() => return Err(failure),
            Err(failure) => {
                guidance.notes.push(format!("the rules in {path} were not used: {failure}"));
                continue;
            }
        };
        let text = text::decode(&content).unwrap_or_else(|error| {
            guidance
                .notes
                .push(format!("{path} {error}, so the reviewer may not understand all of it"));
            text::printable(&String::from_utf8_lossy(&content).replace("\r\n", "\n"))
        });
        let text = own_secrets::mask().file(&path, &text).into_owned();
        // CLAUDE.md is often a link to AGENTS.md, or a copy of it.
        let is_copy =
            |rule: &RuleFile| rule.path.directory() == path.directory() && rule.text == text;
        if !text.trim().is_empty() && !guidance.rules.iter().any(is_copy) {
            guidance.rules.push(RuleFile { path, text });
        }
    }
    Ok(())
}
