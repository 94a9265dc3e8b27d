//! Lets a CLI get at the `git diff` that its prompt mentions.
//!
//! A prompt may say "run `git diff main...HEAD`". A CLI with a shell gets an allow rule for that
//! exact command, from [`git_commands`]. A CLI with no shell cannot run it, so for the launcher
//! [`save_diffs`] writes the output to files that the CLI can open.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::diff_pieces;
use crate::base::error::{Result, refuse};
use crate::change::Oid;
use crate::change::deny_rules::DenyRules;
use crate::change::skip::Exclusions;
use crate::git::Repo;
use crate::sys::files;

const DIFF: &str = "git --no-pager diff";
/// The most bases, and the most commands, that are taken from a prompt. This limits the length of
/// the CLI's command line.
const MOST_FROM_PROMPT: usize = 32;
const USUAL_BASES: &[&str] = &["main", "master", "origin/main", "origin/master", "origin/HEAD"];
const HARMLESS_FLAGS: &[&str] =
    &["--cached", "--staged", "--stat", "--name-only", "--name-status", "--"];
/// claude allows `git log` by itself, but not after `--no-pager`, which models add out of habit.
const LOG_FLAGS: &[&str] = &["-1", "--oneline -5", "--oneline -10", "--oneline -20"];

/// The exact git commands to allow: the usual ones, and the harmless diffs that the prompt spells
/// out. A rule with a wildcard would also allow `--output=FILE`, which writes.
pub fn git_commands(prompt: &str, default_base: Option<&str>) -> Vec<String> {
    let bases = named_bases(prompt)
        .into_iter()
        .chain(default_base.filter(|base| is_plain_argument(base)))
        .chain(USUAL_BASES.iter().copied());
    let mut commands = vec![format!("{DIFF} --cached"), format!("{DIFF} --staged")];
    commands.extend(bases.map(|base| format!("{DIFF} {base}...HEAD")));
    commands.extend(LOG_FLAGS.iter().map(|flags| format!("git --no-pager log {flags}")));
    let written = prompt.split(['`', '\n']).map(str::trim).filter(|span| {
        let arguments = span
            .strip_prefix(DIFF)
            .or(span.strip_prefix("git diff"))
            .and_then(|rest| rest.strip_prefix(' '))
            .filter(|rest| rest.len() < 2000);
        arguments.is_some_and(|rest| {
            rest.split(' ').all(|word| is_plain_argument(word) || HARMLESS_FLAGS.contains(&word))
        })
    });
    commands.extend(written.take(MOST_FROM_PROMPT).map(str::to_owned));
    commands.sort();
    commands.dedup();
    commands
}

/// Saves in `directory` each diff that the prompt may mean, without the denied files. Returns the
/// text to append to the prompt, which says where the diffs are.
pub fn save_diffs(
    repo: &Repo,
    prompt: &str,
    rules: &DenyRules,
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
        let pieces = diff_pieces::cut(&files);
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

/// Whether `word` is a ref or a path that cannot be taken for a flag or for shell syntax.
fn is_plain_argument(word: &str) -> bool {
    (1..200).contains(&word.len())
        && !word.starts_with('-')
        && word.chars().all(|c| c.is_alphanumeric() || "/._-+@~^".contains(c))
}

/// Each `<base>` of a `<base>...HEAD` in the prompt.
fn named_bases(prompt: &str) -> Vec<&str> {
    let mut bases = Vec::new();
    for (end, _) in prompt.match_indices("...HEAD") {
        let base = prompt[..end]
            .rsplit(|c: char| c.is_whitespace() || "`'\"(".contains(c))
            .next()
            .unwrap_or_default();
        if is_plain_argument(base) && !bases.contains(&base) && bases.len() < MOST_FROM_PROMPT {
            bases.push(base);
        }
    }
    bases
}

/// Writes `<name>-001.diff` and so on.
fn write_pieces(directory: &Path, name: &str, pieces: &[String]) -> Result<Vec<PathBuf>> {
    files::create_private_dir(directory)?;
    let write = |(index, piece): (usize, &String)| {
        let path = directory.join(format!("{name}-{:03}.diff", index + 1));
        files::write_private(&path, piece).map(|()| path)
    };
    pieces.iter().enumerate().map(write).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_harmless_commands_are_admitted() {
        let prompt = "Run git --no-pager diff release/1.2...HEAD, then `git --no-pager diff --cached -- src/a.rs`.\n\
            `git --no-pager diff --output=x` `git --no-pager diff --cached; touch x` --output=y...HEAD $(id)...HEAD";
        let commands = git_commands(prompt, Some("upstream/trunk"));
        for wanted in
            ["release/1.2...HEAD", "upstream/trunk...HEAD", "--cached", "--cached -- src/a.rs"]
        {
            assert!(commands.contains(&format!("{DIFF} {wanted}")), "{wanted}");
        }
        assert!(!commands.concat().contains(['=', ';', '$', ')']), "{commands:?}");
    }
}
