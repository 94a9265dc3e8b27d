//! Making a prompt's `git diff` work: as an admitted command, or as files for a CLI with no shell.

pub mod admitted;
mod pieces;
pub mod saved;

const DIFF: &str = "git --no-pager diff";
/// Bounds the command line, whatever the prompt holds.
const MOST: usize = 32;

fn is_name(word: &str) -> bool {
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
        if is_name(base) && !bases.contains(&base) && bases.len() < MOST {
            bases.push(base);
        }
    }
    bases
}
