//! The arguments of `review` that are no paths: a range, or a ref that was given by mistake.

use std::path::Path;

use crate::base::command_line::{flag, word};
use crate::base::error::{Result, refuse};
use crate::config::default_base;
use crate::git::Repo;
use crate::git::base::Base;
use crate::git::target::Selection;

/// What the argument selects, if it is `A..B` or `A...B`. As in git, a side that is left out is HEAD.
pub fn range(repo: &Repo, argument: &str) -> Result<Option<Selection>> {
    let Some((from, to)) = argument.split_once("...").or(argument.split_once("..")) else {
        return Ok(None);
    };
    // `../src` and `pages/[...slug].tsx` are paths.
    if argument.split('/').any(|part| part == "..") || is_file(repo, argument)? {
        return Ok(None);
    }
    let [from, to] = [from, to].map(|side| if side.is_empty() { "HEAD" } else { side });
    let is_checked_out = to == "HEAD"
        || repo.branch_named(to)?.is_some_and(|name| repo.head_ref() == Ok(Some(name)));
    Ok(Some(match is_checked_out {
        true => Selection::Base(Base::named(from)),
        false => Selection::Range(from.to_owned(), to.to_owned()),
    }))
}

/// Refuses an argument that names a commit and no file, with the command that was probably meant.
pub fn refuse_ref(repo: &Repo, argument: &str) -> Result<()> {
    if Path::new(argument).exists() || argument.starts_with(['-', ':']) {
        return Ok(());
    }
    let Some(commit) = repo.commit(argument)? else { return Ok(()) };
    if is_file(repo, argument)? {
        return Ok(());
    }
    let head = repo.commit("HEAD")?;
    let is_branch = repo.branch_named(argument)?.is_some() && argument != "HEAD";
    let has_work_beyond = |name: &str, tip| -> Result<bool> {
        repo.commit(name)?.map_or(Ok(false), |base| Ok(repo.commits_since(&base, tip)? > 0))
    };
    let default = default_base::of_branch(repo, None)?.map_or("HEAD".to_owned(), |base| base.name);
    let hint = if is_branch && has_work_beyond(&default, &commit)? {
        format!(
            "to review that branch: rubber-duck review {}",
            word(format!("{default}..{argument}"))
        )
    } else if is_branch && head.as_ref().map_or(Ok(false), |own| has_work_beyond(argument, own))? {
        format!("to review your branch against it: rubber-duck review {}", flag("--base", argument))
    } else {
        format!("to review that commit: rubber-duck review {}", flag("--commit", argument))
    };
    Err(refuse(format!("{argument} names a commit, and no file"), hint))
}

/// Whether the pathspec matches something on disk, in the index or in HEAD.
fn is_file(repo: &Repo, argument: &str) -> Result<bool> {
    Ok(Path::new(argument).symlink_metadata().is_ok() || repo.knows_path(argument)?)
}
