//! Whether a shell script runs the gate. This reads lines, and follows no condition or function.

use super::call::{DROPS_FAILURE, GateCall};
use super::words::commands;
use super::{HookEvent, Mention};

const UNREACHABLE: &str = "an `exit` or `exec` ends the script before it";
const INPUT_TAKEN: &str = "an earlier command has used up git's lines on stdin";

/// `stops_on_error` says that the script is run with `sh -e`.
pub fn read(script: &str, event: HookEvent, stops_on_error: bool) -> Option<Mention> {
    let lines: Vec<&str> = script.lines().map(str::trim).collect();
    let end = ending_line(script);
    let mut mentions = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let Some(call) = GateCall::find(line, event) else { continue };
        let (earlier, later) = (&lines[..index], &lines[index + 1..]);
        let has_errexit =
            earlier.iter().rev().find_map(|line| errexit_setting(line)).unwrap_or(stops_on_error);
        let flaw = if end.is_some_and(|end| end <= index) {
            Some(UNREACHABLE)
        } else if event == HookEvent::PrePush
            && !call.has_own_input()
            && earlier.iter().any(|line| reads_input(line))
        {
            Some(INPUT_TAKEN)
        } else if !keeps_failure(&call, later, has_errexit) {
            Some(DROPS_FAILURE)
        } else {
            None
        };
        mentions.push(call.mention(flaw));
    }
    Mention::best(mentions)
}

/// Whether the script fails if the call does, given the `later` lines.
fn keeps_failure(call: &GateCall<'_>, later: &[&str], has_errexit: bool) -> bool {
    if call.handles_failure() || has_errexit && !call.is_condition() {
        return true;
    }
    let next_line = later.iter().copied().find(|line| is_code(line) && *line != "fi");
    match call.next_command.as_deref().or(next_line) {
        Some(next) => next == "exit" || next.contains("$?"),
        None => true,
    }
}

/// The number of the first line that always ends the script, counted from 1.
pub fn ending_line(script: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for (index, line) in script.lines().enumerate().filter(|(_, line)| is_code(line.trim())) {
        let words: Vec<&str> = line.split([' ', '\t', ';']).filter(|w| !w.is_empty()).collect();
        match words[..] {
            ["exit", ..] if depth == 0 => return Some(index + 1),
            // With only a redirection, `exec` goes on.
            ["exec", word, ..] if depth == 0 && !word.contains(['<', '>']) => {
                return Some(index + 1);
            }
            _ => {}
        }
        for command in commands(line) {
            depth = depth.saturating_add_signed(blocks_opened(&command));
        }
    }
    None
}

/// How many blocks a command opens, less those that it closes. Only its first words are keywords.
fn blocks_opened(command: &[String]) -> isize {
    let mut opened = 0;
    for word in command {
        match word.as_str() {
            "if" | "while" | "until" | "{" => opened += 1,
            "then" | "elif" | "else" | "do" | "!" => {}
            "for" | "case" => return opened + 1,
            "function" if command.iter().any(|word| word == "{") => return opened + 1,
            "fi" | "esac" | "done" | "}" => return opened - 1,
            _ => break,
        }
    }
    opened
}

fn is_code(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('#')
}

/// Whether the line switches `-e` on or off, if it does either.
fn errexit_setting(line: &str) -> Option<bool> {
    if !line.starts_with("set ") && !line.starts_with("#!") {
        return None;
    }
    let words = Vec::from_iter(line.split_whitespace());
    for pair in words.windows(2).rev() {
        let flag = if pair[1] == "errexit" { pair[0] } else { pair[1] };
        if flag.starts_with(['-', '+']) && pair[1].contains('e') {
            return Some(flag.starts_with('-'));
        }
    }
    None
}

fn reads_input(line: &str) -> bool {
    ["git lfs pre-push", "while read "].iter().any(|reader| line.starts_with(reader))
        || is_code(line) && line.contains("$(cat)")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn runs() -> Option<Mention> {
        Some(Mention::Runs(Some("rubber-duck".to_owned())))
    }

    #[test]
    fn a_call_counts_only_where_it_is_reached_and_its_failure_is_kept() {
        let flawed = |why| Some(Mention::Flawed(why));
        for (script, expected) in [
            ("lint\nrubber-duck gate", runs()),
            ("rubber-duck gate || exit\r\nlint\r\n", runs()),
            ("rubber-duck gate || { echo no; exit 1; }\nlint", runs()),
            ("set -eu\nrubber-duck gate\nlint", runs()),
            ("exec 1>&2\nif x; then\nexit 1\nfi\nexec rubber-duck gate", runs()),
            ("# rubber-duck gate\nrubber-duck gate # last\n\n# end", runs()),
            ("\"$HOME/bin/rubber-duck\" gate", Some(Mention::Runs(None))),
            ("rubber-duck gate\nlint", flawed(DROPS_FAILURE)),
            ("rubber-duck gate || true", flawed(DROPS_FAILURE)),
            ("rubber-duck gate || exit 0", flawed(DROPS_FAILURE)),
            ("rubber-duck gate | tee log", flawed(DROPS_FAILURE)),
            ("exit 0\r\nrubber-duck gate", flawed(UNREACHABLE)),
            ("if x; then y; fi\nexec lint\nrubber-duck gate", flawed(UNREACHABLE)),
            ("if x; then y; fi # z\nexit 0\nrubber-duck gate", flawed(UNREACHABLE)),
            ("if x; then\necho done\nexit 0\nfi\nrubber-duck gate", runs()),
            ("function quit { # z\nexit 0\n}\n{ rubber-duck gate; }", runs()),
            ("rubber-duck gate; lint", flawed(DROPS_FAILURE)),
            ("set -e\nrubber-duck gate && echo ok\nlint", flawed(DROPS_FAILURE)),
            ("#!/bin/sh -e\nset +e\nrubber-duck gate\nlint", flawed(DROPS_FAILURE)),
            ("  #rubber-duck gate", Some(Mention::CommentedOut)),
            ("echo run rubber-duck gate", None),
            ("lint # then rubber-duck gate", None),
            ("rubber-duck gate --pre-push", None),
            ("rubber-duck gate --base main", None),
        ] {
            assert_eq!(read(script, HookEvent::PreCommit, false), expected, "{script}");
        }
        assert_eq!(read("rubber-duck gate\nlint", HookEvent::PreCommit, true), runs());
    }

    #[test]
    fn the_push_gate_needs_gits_lines() {
        let read = |script| read(script, HookEvent::PrePush, false);
        assert_eq!(
            read("git lfs pre-push \"$@\"\nrubber-duck gate --pre-push"),
            Some(Mention::Flawed(INPUT_TAKEN))
        );
        assert_eq!(read("refs=$(cat)\necho \"$refs\" | rubber-duck gate --pre-push"), runs());
        assert_eq!(read("rubber-duck gate"), None);
    }

    /// Pieces of a script after which it goes on.
    const PASSING: &[&str] = &[
        "true",
        "# exit 0",
        "exec 1>&2",
        "if false; then exit 0; fi # never",
        "if false; then\n  echo done\n  exit 0\nfi",
        "quit() { # not called\n  exit 0\n}",
        "true || {\n  exit 0\n}",
        "case a in\n  b)\n    exit 0\n    ;;\nesac",
        "for a in b; do if false; then\n  true\nfi\ncontinue\nexit 0\ndone",
    ];
    const SETTING: &[&str] = &["set -e", "set +e", "set -o errexit", "set +o errexit", "set -u"];
    const ENDING: &[&str] = &["exit 0", "exec true", "exit 0 # early"];
    const CALLS: &[&str] = &[
        "rubber-duck gate",
        "exec rubber-duck gate",
        "rubber-duck gate || exit",
        "rubber-duck gate || exit 0",
        "rubber-duck gate || true",
        "rubber-duck gate | cat",
        "rubber-duck gate && true",
        "rubber-duck gate; true",
        "rubber-duck gate >&2 ; exit $?",
        "if ! rubber-duck gate; then exit 1; fi",
        "# rubber-duck gate",
        "echo rubber-duck gate",
    ];

    /// Whether a real shell ends the script with the code of a gate that refuses.
    fn fails_with_the_gate(script: &str, stops_on_error: bool) -> bool {
        let refusing = script.replace("rubber-duck gate", "sh -c 'exit 1'");
        let flags = if stops_on_error { "-ec" } else { "-c" };
        let output = std::process::Command::new("sh").args([flags, &refusing]).output().unwrap();
        output.status.code() == Some(1)
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_script_that_is_said_to_run_the_gate_fails_with_it(
            before in prop::collection::vec(prop::sample::select([PASSING, SETTING, ENDING].concat()), 0..4),
            call in prop::sample::select(CALLS),
            after in prop::collection::vec(prop::sample::select([PASSING, ENDING].concat()), 0..2),
            stops_on_error: bool,
        ) {
            let script = [before, vec![call], after].concat().join("\n");
            if read(&script, HookEvent::PreCommit, stops_on_error) == runs() {
                prop_assert!(fails_with_the_gate(&script, stops_on_error), "{}", script);
            }
        }

        #[test]
        fn the_advised_line_runs_unless_the_script_has_ended(
            blocks in prop::collection::vec(prop::sample::select([PASSING, SETTING, ENDING].concat()), 0..5),
        ) {
            let script = format!("{}\nrubber-duck gate || exit\ntrue", blocks.join("\n"));
            let has_ended = blocks.iter().any(|block| ENDING.contains(block));
            let expected = if has_ended { Some(Mention::Flawed(UNREACHABLE)) } else { runs() };
            prop_assert_eq!(read(&script, HookEvent::PreCommit, false), expected, "{}", script);
        }
    }
}
