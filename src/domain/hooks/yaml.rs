//! Whether lefthook's or pre-commit's YAML runs the gate. This goes by indentation, and follows no
//! anchor or included file.

use super::call::GateCall;
use super::{HookEvent, Mention};

const SKIPPED: &str = "`skip: true` switches it off";
const ONLY_SOME_FILES: &str = "it runs only when certain files change";
const NO_INPUT: &str = "without `use_stdin: true` it does not learn what is pushed";
const ONLY_THIS_BRANCH: &str = "without `files`, lefthook skips it for some pushes";
const GETS_FILE_NAMES: &str = "without `pass_filenames: false` it gets file names, and fails";
const OTHER_STAGE: &str = "its `stages` leave this hook out";

pub fn read_lefthook(text: &str, event: HookEvent) -> Option<Mention> {
    let lines: Vec<&str> = text.lines().collect();
    let is_push = event == HookEvent::PrePush;
    Mention::best(lines.iter().enumerate().filter_map(|(index, line)| {
        let call = GateCall::find(line, event)?;
        if is_comment(line) {
            return Some(Mention::CommentedOut);
        }
        let section =
            lines[..=index].iter().rposition(|line| is_code(line) && indent(line) == 0)?;
        if lines[section].split(':').next()?.trim_matches(['"', '\'']) != event.name() {
            return None;
        }
        let job = mapping(&lines, lines[..=index].iter().rposition(|line| line.contains("run:"))?);
        let first_key = (section + 1..=index).find(|index| is_code(lines[*index]));
        let hook = first_key.map(|first_key| mapping(&lines, first_key)).unwrap_or_default();
        Some(call.mention(if job.contains("skip: true") || hook.contains("skip: true") {
            Some(SKIPPED)
        } else if job.contains("glob:") {
            Some(ONLY_SOME_FILES)
        } else if is_push && !job.contains("use_stdin: true") {
            Some(NO_INPUT)
        } else {
            (is_push && !line.contains("{files}")).then_some(ONLY_THIS_BRANCH)
        }))
    }))
}

pub fn read_pre_commit(text: &str, event: HookEvent) -> Option<Mention> {
    let lines: Vec<&str> = text.lines().collect();
    let defaults = lines.iter().position(|line| line.starts_with("default_stages:"));
    let defaults = defaults.map(|index| mapping(&lines, index)).unwrap_or_default();
    Mention::best(lines.iter().enumerate().filter_map(|(index, line)| {
        let call = GateCall::find(line, event).filter(|call| call.before.contains(&"entry:"));
        let words = words(line);
        if call.is_none() && !words.windows(2).any(|pair| pair == ["id:", pre_commit_id(event)]) {
            return None;
        }
        if is_comment(line) {
            return Some(Mention::CommentedOut);
        }
        let hook = mapping(&lines, index);
        let Some(call) = call else {
            // With no entry of its own, it is the hook that this project publishes.
            let runs = has_stage(&hook, "stages:", event).unwrap_or(true);
            let mention = if runs { Mention::Runs(None) } else { Mention::Flawed(OTHER_STAGE) };
            return (!hook.contains("entry:")).then_some(mention);
        };
        let runs = has_stage(&hook, "stages:", event)
            .or_else(|| has_stage(&defaults, "default_stages:", event));
        Some(call.mention(if runs == Some(false) {
            Some(OTHER_STAGE)
        } else if !hook.contains("always_run: true") {
            Some(ONLY_SOME_FILES)
        } else {
            (!hook.contains("pass_filenames: false")).then_some(GETS_FILE_NAMES)
        }))
    }))
}

/// The hook's id in `.pre-commit-hooks.yaml`.
pub fn pre_commit_id(event: HookEvent) -> &'static str {
    match event {
        HookEvent::PreCommit => "rubber-duck-gate",
        HookEvent::PrePush => "rubber-duck-gate-push",
    }
}

/// Whether the list under `key` names the event, by its name or its older one without `pre-`.
fn has_stage(mapping: &str, key: &str, event: HookEvent) -> Option<bool> {
    let list = words(mapping.split_once(key)?.1);
    let mut stages = list.into_iter().take_while(|word| !word.ends_with(':'));
    Some(stages.any(|stage| stage == event.name() || format!("pre-{stage}") == event.name()))
}

fn words(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| c.is_whitespace() || "[]{},\"'".contains(c));
    words.filter(|word| !word.is_empty()).collect()
}

/// The mapping that has a key on line `index`: its own keys and their lists, on one line.
fn mapping(lines: &[&str], index: usize) -> String {
    let column = key_column(lines[index]);
    let is_inside = |line: &&&str| !is_code(line) || indent(line) >= column;
    let mut start = index + 1 - lines[..=index].iter().rev().take_while(is_inside).count();
    // In a list, the first key stands behind the dash.
    if start > 0 && key_column(lines[start - 1]) == column {
        start -= 1;
    }
    let end = index + 1 + lines[index + 1..].iter().take_while(is_inside).count();
    let is_own = |line: &&&str| key_column(line) == column || !line.contains(':');
    let own = lines[start..end].iter().filter(|line| is_code(line)).filter(is_own);
    let code = own.flat_map(|line| line.split_whitespace().take_while(|word| *word != "#"));
    code.collect::<Vec<_>>().join(" ")
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn key_column(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '-']).len()
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

fn is_code(line: &str) -> bool {
    !line.trim().is_empty() && !is_comment(line)
}

#[cfg(test)]
mod tests {
    use super::super::manager::HookManager;
    use super::*;
    use HookEvent::{PreCommit, PrePush};

    fn runs() -> Option<Mention> {
        Some(Mention::Runs(Some("rubber-duck".to_owned())))
    }

    fn flawed(why: &'static str) -> Option<Mention> {
        Some(Mention::Flawed(why))
    }

    #[test]
    fn each_edit_of_lefthooks_lines_is_seen() {
        let lines = HookManager::Lefthook.lines(PrePush, "lefthook.yml".as_ref(), "");
        for (old, new, expected) in [
            ("\n", "\r\n", runs()),
            ("  commands:", "  commands:\n    lint:\n      skip: true\n      glob: a", runs()),
            ("  commands:", "  skip: true\n  commands:", flawed(SKIPPED)),
            ("use_stdin: true", "use_stdin: true\n      skip:  true", flawed(SKIPPED)),
            ("use_stdin: true", "use_stdin: true\n      glob: a", flawed(ONLY_SOME_FILES)),
            ("use_stdin", "# use_stdin", flawed(NO_INPUT)),
            (" # {files}", "", flawed(ONLY_THIS_BRANCH)),
            ("run:", "# run:", Some(Mention::CommentedOut)),
            ("pre-push:", "post-merge:", None),
        ] {
            assert_eq!(read_lefthook(&lines.replace(old, new), PrePush), expected, "{new}");
        }
        let jobs = "pre-commit:\n  jobs:\n  - glob: a\n    run: lint\n  - run: |\n      rubber-duck gate\n";
        assert_eq!(read_lefthook(jobs, PreCommit), runs());
    }

    #[test]
    fn each_edit_of_pre_commits_lines_is_seen() {
        let lines = format!("repos:\n{}", HookManager::PreCommit.lines(PreCommit, "".as_ref(), ""));
        for (old, new, expected) in [
            ("\n", "\r\n", runs()),
            ("[pre-commit]", "\n        - manual\n        - commit", runs()),
            ("[pre-commit]", "[commit-msg]", flawed(OTHER_STAGE)),
            ("stages: [pre-commit]", "\ndefault_stages: [manual]", flawed(OTHER_STAGE)),
            ("always_run: true", "", flawed(ONLY_SOME_FILES)),
            ("pass_filenames: false", "", flawed(GETS_FILE_NAMES)),
            ("\n", "\n#", Some(Mention::CommentedOut)),
            ("entry: rubber-duck gate", "entry: lint", None),
        ] {
            assert_eq!(read_pre_commit(&lines.replace(old, new), PreCommit), expected, "{new}");
        }
    }

    #[test]
    fn the_published_hooks_are_sound_and_known_by_their_ids() {
        let published = include_str!("../../../.pre-commit-hooks.yaml");
        for (event, other) in [(PreCommit, PrePush), (PrePush, PreCommit)] {
            let id = format!("- id: {}\n", pre_commit_id(event));
            assert!(published.contains(&id));
            assert_eq!(read_pre_commit(published, event), runs());
            assert_eq!(read_pre_commit(&id, event), Some(Mention::Runs(None)));
            assert_eq!(read_pre_commit(&id, other), None);
        }
    }
}
