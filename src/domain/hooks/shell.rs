//! Whether a shell script runs the gate. This reads lines, and follows no condition or function.

use super::call::{DROPS_FAILURE, GateCall};
use super::{HookEvent, Mention};

const UNREACHABLE: &str = "an `exit` or `exec` ends the script before it";
const INPUT_TAKEN: &str = "an earlier command has used up git's lines on stdin";

/// `stops_on_error` says that the script is run with `sh -e`.
pub fn read(script: &str, event: HookEvent, stops_on_error: bool) -> Option<Mention> {
    let lines: Vec<&str> = script.lines().map(str::trim).collect();
    let end = ending_line(script);
    Mention::best(lines.iter().enumerate().filter_map(|(index, line)| {
        let call = GateCall::find(line, event)?;
        let (earlier, later) = (&lines[..index], &lines[index + 1..]);
        let next = later.iter().find(|line| is_code(line) && **line != "fi");
        let keeps_failure = call.handles_failure()
            || stops_on_error
            || earlier.iter().any(|line| sets_errexit(line))
            || next.is_none_or(|line| *line == "exit" || line.contains("$?"));
        let lacks_input = event == HookEvent::PrePush
            && !call.has_own_input()
            && earlier.iter().any(|line| reads_input(line));
        Some(call.mention(if end.is_some_and(|end| end <= index) {
            Some(UNREACHABLE)
        } else if lacks_input {
            Some(INPUT_TAKEN)
        } else {
            (!keeps_failure).then_some(DROPS_FAILURE)
        }))
    }))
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
            ["if" | "case" | "for" | "while" | "until", ..] | [.., "{"] => depth += 1,
            _ => {}
        }
        let closes = |word: Option<&&str>| matches!(word, Some(&"fi" | &"esac" | &"done" | &"}"));
        if closes(words.first()) || closes(words.last()) {
            depth = depth.saturating_sub(1);
        }
    }
    None
}

fn is_code(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('#')
}

fn sets_errexit(line: &str) -> bool {
    let is_errexit = |word: &str| word == "errexit" || word.starts_with('-') && word.contains('e');
    (line.starts_with("set ") || line.starts_with("#!")) && line.split_whitespace().any(is_errexit)
}

fn reads_input(line: &str) -> bool {
    ["git lfs pre-push", "while read "].iter().any(|reader| line.starts_with(reader))
        || is_code(line) && line.contains("$(cat)")
}

#[cfg(test)]
mod tests {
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
}
