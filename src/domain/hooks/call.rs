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
