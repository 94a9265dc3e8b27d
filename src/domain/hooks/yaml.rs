//! Whether lefthook's or pre-commit's YAML runs the gate.

use serde_json::Value;

use super::call::GateCall;
use super::{HookEvent, Mention, shell};

const INVALID: &str = "the file is not valid YAML";
const SKIPPED: &str = "`skip: true` switches it off";
const ONLY_SOME_FILES: &str = "it runs only when certain files change";
const NO_INPUT: &str = "without `use_stdin: true` it does not learn what is pushed";
const ONLY_THIS_BRANCH: &str = "without `files`, lefthook skips it for some pushes";
const GETS_FILE_NAMES: &str = "without `pass_filenames: false` it gets file names, and fails";
const OTHER_STAGE: &str = "its `stages` leave this hook out";

pub fn read_lefthook(text: &str, event: HookEvent) -> Option<Mention> {
    read(text, event, |config| {
        let hook = &config[event.name()];
        let jobs = mappings_with("run", hook).into_iter();
        jobs.filter_map(|job| lefthook_job(job, hook, event)).collect()
    })
}

pub fn read_pre_commit(text: &str, event: HookEvent) -> Option<Mention> {
    read(text, event, |config| {
        let hooks = mappings_with("id", config).into_iter();
        hooks.filter_map(|hook| pre_commit_hook(hook, &config["default_stages"], event)).collect()
    })
}

/// The best of what `mentions` finds in the parsed text, and of the comments.
fn read(
    text: &str,
    event: HookEvent,
    mentions: impl Fn(&Value) -> Vec<Mention>,
) -> Option<Mention> {
    let names_gate = |line: &&str| {
        GateCall::find(line, event).is_some() || line.trim_end().ends_with(pre_commit_id(event))
    };
    let mut lines = text.lines().filter(names_gate);
    let Ok(config) = serde_saphyr::from_str::<Value>(text) else {
        return lines.next().map(|_| Mention::Flawed(INVALID));
    };
    let comment = lines.find(|line| line.trim_start().starts_with('#'));
    Mention::best(mentions(&config).into_iter().chain(comment.map(|_| Mention::CommentedOut)))
}

/// The mappings that have this key, at any depth.
fn mappings_with<'v>(key: &str, value: &'v Value) -> Vec<&'v Value> {
    match value {
        Value::Object(mapping) if mapping.contains_key(key) => vec![value],
        Value::Object(mapping) => {
            mapping.values().flat_map(|inner| mappings_with(key, inner)).collect()
        }
        Value::Array(list) => list.iter().flat_map(|inner| mappings_with(key, inner)).collect(),
        _ => Vec::new(),
    }
}

fn lefthook_job(job: &Value, hook: &Value, event: HookEvent) -> Option<Mention> {
    let (script, is_push) = (job["run"].as_str()?, event == HookEvent::PrePush);
    let flaw = if job["skip"] == true || hook["skip"] == true {
        Some(SKIPPED)
    } else if !job["glob"].is_null() {
        Some(ONLY_SOME_FILES)
    } else if is_push && job["use_stdin"] != true {
        Some(NO_INPUT)
    } else {
        (is_push && !script.contains("{files}")).then_some(ONLY_THIS_BRANCH)
    };
    match (shell::read(script, event, false)?, flaw) {
        (Mention::Runs(_), Some(flaw)) => Some(Mention::Flawed(flaw)),
        (mention, _) => Some(mention),
    }
}

fn pre_commit_hook(hook: &Value, default_stages: &Value, event: HookEvent) -> Option<Mention> {
    let Some(entry) = hook["entry"].as_str() else {
        // With no entry of its own, it is the hook that this project publishes.
        let runs = has_stage(&hook["stages"], event).unwrap_or(true);
        let mention = if runs { Mention::Runs(None) } else { Mention::Flawed(OTHER_STAGE) };
        return (hook["id"] == pre_commit_id(event)).then_some(mention);
    };
    let runs = has_stage(&hook["stages"], event).or(has_stage(default_stages, event));
    Some(GateCall::find(entry, event)?.mention(if runs == Some(false) {
        Some(OTHER_STAGE)
    } else if hook["always_run"] != true {
        Some(ONLY_SOME_FILES)
    } else {
        (hook["pass_filenames"] != false).then_some(GETS_FILE_NAMES)
    }))
}

/// The hook's id in `.pre-commit-hooks.yaml`.
pub fn pre_commit_id(event: HookEvent) -> &'static str {
    match event {
        HookEvent::PreCommit => "rubber-duck-gate",
        HookEvent::PrePush => "rubber-duck-gate-push",
    }
}

/// Whether the list, if it is one, names the event by its name or its older one without `pre-`.
fn has_stage(stages: &Value, event: HookEvent) -> Option<bool> {
    let mut names = stages.as_array()?.iter().filter_map(Value::as_str);
    Some(names.any(|stage| stage == event.name() || format!("pre-{stage}") == event.name()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
    fn a_lefthook_script_fails_only_with_its_last_command() {
        let job = |first, second| {
            format!("pre-commit:\n  jobs:\n    - run: |\n        {first}\n        {second}\n")
        };
        assert_eq!(read_lefthook(&job("lint", "rubber-duck gate"), PreCommit), runs());
        let dropped = flawed(super::super::call::DROPS_FAILURE);
        assert_eq!(read_lefthook(&job("rubber-duck gate", "lint"), PreCommit), dropped);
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
            ("commands:", "commands: [", flawed(INVALID)),
        ] {
            assert_eq!(read_lefthook(&lines.replace(old, new), PrePush), expected, "{new}");
        }
        let jobs = "pre-commit:\n  jobs:\n  - glob: a\n    run: lint\n  - run: |\n      rubber-duck gate\n";
        assert_eq!(read_lefthook(jobs, PreCommit), runs());
        let anchored =
            "shared: &gate {run: rubber-duck gate}\npre-commit: {commands: {a: *gate}}\n";
        assert_eq!(read_lefthook(anchored, PreCommit), runs());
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

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn the_advised_lines_run_among_any_others_until_they_are_commented_out(
            manager in prop::sample::select(&[HookManager::Lefthook, HookManager::PreCommit][..]),
            (event, other) in prop::sample::select(&[(PreCommit, PrePush), (PrePush, PreCommit)][..]),
            commands in prop::collection::vec(r#"[a :#'"{}\[\]&*|\n-]{0,8}"#, 0..3),
            margin in " {0,4}",
        ) {
            let mut text = String::from(if manager == HookManager::Lefthook { "post-merge:\n" } else { "repos:\n" });
            for command in commands {
                let command = Value::from(command);
                text += &format!("{margin}- {{id: a, entry: {command}, run: {command}, skip: true}}\n");
            }
            let lines = manager.lines(event, "lefthook.yml".as_ref(), &text);
            let commented: String = lines.lines().map(|line| format!("# {line}\n")).collect();
            prop_assert_eq!(manager.read(&text, event), None);
            prop_assert_eq!(manager.read(&format!("{text}{lines}"), event), runs());
            prop_assert_eq!(manager.read(&format!("{text}{lines}"), other), None);
            prop_assert_eq!(manager.read(&format!("{text}{commented}"), event), Some(Mention::CommentedOut));
        }
    }
}
