//! The diffs as files, for a CLI with no shell.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::{DIFF, named_bases, pieces};
use crate::base::error::{Result, refuse};
use crate::change::Oid;
use crate::change::deny_rules::ReadRules;
use crate::change::exclusions::Exclusions;
use crate::git::Repo;
use crate::sys::files;

/// Writes `<name>-001.diff` and so on.
fn write_pieces(directory: &Path, name: &str, pieces: &[String]) -> Result<Vec<PathBuf>> {
    files::create_private_dir(directory)?;
    let write = |(index, piece): (usize, &String)| {
        let path = directory.join(format!("{name}-{:03}.diff", index + 1));
        files::write_private(&path, piece).map(|()| path)
    };
    pieces.iter().enumerate().map(write).collect()
}

/// Saves the diffs that the prompt may mean, and returns the paragraph that says where.
pub fn saved_diffs(
    repo: &Repo,
    prompt: &str,
    rules: &ReadRules,
    directory: &Path,
) -> Result<String> {
    let head = repo.commit("HEAD")?;
    let mut comparisons: Vec<(String, Oid, Oid)> = Vec::new();
    let mut bases: Vec<String> = named_bases(prompt).into_iter().map(str::to_owned).collect();
    // An index with conflicts has no tree, and so no staged diff to offer.
    if let Ok(staged) = repo.index_tree() {
        let committed =
            head.as_ref().map_or_else(|| repo.empty_tree(), |head| repo.tree_of(head))?;
        comparisons
            .extend((committed != staged).then(|| ("--cached".to_owned(), committed, staged)));
    }
    if bases.is_empty() && (comparisons.is_empty() || prompt.contains("...HEAD")) {
        bases.extend(repo.default_base()?);
    }
    let is_only_about_a_branch = !["--cached", "--staged"].iter().any(|flag| prompt.contains(flag));
    if let ([base], true) = (named_bases(prompt).as_slice(), is_only_about_a_branch)
        && repo.commit(base)?.is_none()
    {
        return Err(refuse(
            format!("the prompt asks for {base}...HEAD, but {base} names no commit"),
            "correct the name, or `git fetch` it",
        ));
    }
    for base in bases {
        let Some((commit, head)) = repo.commit(&base)?.zip(head.clone()) else { continue };
        comparisons.extend(
            repo.merge_base(&commit, &head)?.map(|fork| (format!("{base}...HEAD"), fork, head)),
        );
    }

    let mut note = String::new();
    for (number, (arguments, base, tree)) in comparisons.iter().enumerate() {
        let mut files = repo.diff(base, tree, &Exclusions::default())?;
        for denied in
            files.extract_if(.., |file| rules.of_change(&repo.root, &file.change).is_some())
        {
            writeln!(
                note,
                "\nA rule keeps you from reading the changed file `{}`.",
                denied.path()
            )?;
        }
        for (patch, file) in repo.masked_patches(&files)?.into_iter().zip(&mut files) {
            file.patch = patch;
        }
        let pieces = pieces::cut(&files);
        if !pieces.is_empty() {
            write!(
                note,
                "\nYou cannot run commands. The output of `{DIFF} {arguments}` is saved in these files; open each:\n"
            )?;
        }
        for path in write_pieces(directory, &format!("change{}", number + 1), &pieces)? {
            writeln!(note, "- `{}`", path.display())?;
        }
    }
    Ok(note)
}
