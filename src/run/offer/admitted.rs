//! The git commands that a CLI with a shell may run.

use super::{DIFF, MOST, is_name, named_bases};

const USUAL_BASES: &[&str] = &["main", "master", "origin/main", "origin/master", "origin/HEAD"];
const HARMLESS_FLAGS: &[&str] =
    &["--cached", "--staged", "--stat", "--name-only", "--name-status", "--"];
/// claude admits `git log` by itself, but not after `--no-pager`, which models add out of habit.
const LOG_FLAGS: &[&str] = &["-1", "--oneline -5", "--oneline -10", "--oneline -20"];

/// The exact git commands to admit. A wildcard rule would admit `--output=` too.
pub fn git_commands(prompt: &str, default_base: Option<&str>) -> Vec<String> {
    let bases = named_bases(prompt)
        .into_iter()
        .chain(default_base.filter(|base| is_name(base)))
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
            rest.split(' ').all(|word| is_name(word) || HARMLESS_FLAGS.contains(&word))
        })
    });
    commands.extend(written.take(MOST).map(str::to_owned));
    commands.sort();
    commands.dedup();
    commands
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
