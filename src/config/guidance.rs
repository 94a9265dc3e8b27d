//! Gathering the criteria and the project's rules for a change.

use super::criteria;
use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::domain::path::RepoPath;
use crate::domain::prompt::Guidance;
use crate::domain::prompt::rules::{self, RuleFile};
use crate::domain::text;
use crate::git::Repo;
use crate::sys::own_secrets;

/// For the change of `paths` that gave `tree`. `names` picks some skills; `None` is all.
pub fn load(
    repo: &Repo,
    base: &Oid,
    tree: &Oid,
    paths: &[&RepoPath],
    names: Option<&[String]>,
) -> Result<Guidance> {
    let (criteria, notes) = criteria::collect(repo, base, tree, paths, names)?;
    let mut guidance = Guidance { criteria, rules: Vec::new(), notes };
    add_rules(&mut guidance, repo, base, paths)?;
    Ok(guidance)
}

/// A file that cannot be read gets a note and stops nothing, since only a reviewed change could
/// mend it.
fn add_rules(guidance: &mut Guidance, repo: &Repo, base: &Oid, paths: &[&RepoPath]) -> Result<()> {
    let places = rules::places(paths.iter().copied());
    let mut files = repo.files(base, &places)?;
    for path in places {
        let Some(version) = files.remove(&path) else { continue };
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
