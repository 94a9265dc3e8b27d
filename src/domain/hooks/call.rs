//! Finding a call of the gate in one line of shell, also where that line is a value in YAML.

use super::{HookEvent, Mention};

pub const DROPS_FAILURE: &str = "its exit code is dropped";

pub struct GateCall<'a> {
    is_comment: bool,
    program: &'a str,
    /// The words before the program.
    before: Vec<&'a str>,
    /// The words after `gate`, up to a comment.
    after: Vec<&'a str>,
    /// What follows the call after a `;`, on its own line.
    pub next_command: Option<String>,
}

impl<'a> GateCall<'a> {
    /// The call in `line` that gates `event`.
    pub fn find(line: &'a str, event: HookEvent) -> Option<Self> {
        let code = line.trim_start().trim_start_matches('#');
        let words: Vec<&str> = code
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '\'', ',']))
            .take_while(|word| !word.starts_with('#'))
            .collect();
        let position = words.windows(2).position(|pair| {
            let is_ours = pair[0] == "$duck" || pair[0].rsplit('/').next() == Some("rubber-duck");
            is_ours && pair[1].trim_end_matches(';') == "gate"
        })?;
        let call = Self {
            is_comment: line.trim_start().starts_with('#'),
            program: words[position],
            before: words[..position].to_vec(),
            after: words[position + 2..].to_vec(),
            next_command: after_semicolon(&words[position..]),
        };
        let has = |flag| call.after.iter().any(|word| word.starts_with(flag));
        let is_for_event = has("--pre-push") == (event == HookEvent::PrePush) && !has("--base");
        (is_for_event && !call.is_printed()).then_some(call)
    }

    /// Whether the words are only the argument of an `echo`.
    fn is_printed(&self) -> bool {
        let command = self.before.iter().rev().take_while(|word| !["|", "&&", "||"].contains(word));
        command
            .take_while(|word| !word.ends_with(';'))
            .any(|word| ["echo", "printf"].contains(word))
    }

    /// Whether the line itself acts on a failure, whatever follows it.
    pub fn handles_failure(&self) -> bool {
        let mut otherwise = self.after.iter().skip_while(|word| **word != "||");
        let exits = otherwise.any(|word| word.trim_end_matches(';') == "exit")
            && otherwise.next().is_none_or(|code| code.trim_end_matches(';') != "0");
        exits || matches!(self.before.first(), Some(&"exec" | &"if"))
    }

    /// Whether an `&&` follows, before which `set -e` does not apply.
    pub fn is_condition(&self) -> bool {
        self.after.contains(&"&&")
    }

    /// Whether git's lines come from a pipe or a file of the script's own.
    pub fn has_own_input(&self) -> bool {
        self.before.contains(&"|") || self.after.iter().any(|word| word.starts_with('<'))
    }

    /// What the call comes to, given what is wrong with its surroundings.
    pub fn mention(&self, flaw: Option<&'static str>) -> Mention {
        let is_masked = self.after.iter().any(|word| ["||", "|", "&"].contains(word));
        // Only a shell knows what a variable or `~` stands for.
        let is_literal = !self.program.contains(['$', '~']);
        match flaw {
            _ if self.is_comment => Mention::CommentedOut,
            Some(flaw) => Mention::Flawed(flaw),
            None if is_masked && !self.handles_failure() => Mention::Flawed(DROPS_FAILURE),
            None => Mention::Runs(is_literal.then(|| self.program.to_owned())),
        }
    }
}

/// The words after the first `;`, unless they go on with the block that the call is in.
fn after_semicolon(words: &[&str]) -> Option<String> {
    let rest = &words[words.iter().position(|word| word.ends_with(';'))? + 1..];
    match rest.first()?.trim_end_matches(';') {
        "then" | "elif" | "else" | "fi" | "do" | "done" | "esac" | "}" => None,
        _ => Some(rest.join(" ")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_call_is_for_one_event_and_only_as_code(
            start in "( |run: |lint && |echo a; ){0,2}",
            directory in "(/[a.-]{1,3}/){0,1}",
            quote in "['\"]?",
            is_push: bool,
            comment in "( # (--pre-push|--base|\\|\\| true|a| ){0,4})?",
        ) {
            let events = [HookEvent::PreCommit, HookEvent::PrePush];
            let (event, other) = (events[usize::from(is_push)], events[usize::from(!is_push)]);
            let program = format!("{directory}rubber-duck");
            let call = format!("{quote}{program}{quote} gate{}{comment}", event.flag());
            let read = |line: String, event| GateCall::find(&line, event).map(|call| call.mention(None));
            prop_assert_eq!(read(format!("{start}{call}"), event), Some(Mention::Runs(Some(program))));
            prop_assert_eq!(read(format!("{start}{call}"), other), None);
            prop_assert_eq!(read(format!("#{start}{call}"), event), Some(Mention::CommentedOut));
            prop_assert_eq!(read(format!("{start}echo {call}"), event), None);
        }
    }
}
