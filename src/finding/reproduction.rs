//! A reproduction, which is a reviewer's script that shows a defect, and the results of running it.
//!
//! This file also adapts the schema of a verdict to the reviewer, since `reproduction` is a field
//! that not every reviewer can fill in.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text;
use crate::change::Oid;

/// A reproduction should be short, so a script longer than this is dropped.
const SCRIPT_BYTES: usize = 16_000;
/// How much of the end of a script's output is stored. A test runner prints its result last.
const STORED_OUTPUT_BYTES: usize = 4_000;
/// The shell's exit codes for a program that cannot be run, and for one that is not there.
const NOT_STARTED: [i32; 2] = [126, 127];

/// How a command has ended, and what it printed, with secrets masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ran {
    pub ending: Ending,
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(i32),
    TimedOut,
    PrintedTooMuch,
}

/// What the ending of a reproduction says about the defect. `Fails` means that the defect shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Fails,
    Passes,
    ProvesNothing,
}

impl Ending {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Exited(0) => Outcome::Passes,
            Self::Exited(code) if !NOT_STARTED.contains(&code) => Outcome::Fails,
            _ => Outcome::ProvesNothing,
        }
    }
}

/// The text completes a sentence about the command, as in "the script exited with code 1".
impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(formatter, "exited with code {code}"),
            Self::TimedOut => write!(formatter, "was ended at its deadline"),
            Self::PrintedTooMuch => write!(formatter, "was ended for printing too much"),
        }
    }
}

impl Ran {
    /// Cuts a long output down to its end, and says at its start how much is left out.
    pub fn shortened(self) -> Self {
        let mut start = self.output.len().saturating_sub(STORED_OUTPUT_BYTES);
        if start == 0 {
            return self;
        }
        while !self.output.is_char_boundary(start) {
            start += 1;
        }
        let left_out = text::size(start);
        Self {
            output: format!("[The first {left_out} are left out.]\n{}", &self.output[start..]),
            ..self
        }
    }
}

/// A finding's reproduction. In the ledger and in JSON, its fields stand among the finding's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproduction {
    /// A model wrote this script, so it runs only in the sandbox.
    #[serde(rename = "reproduction")]
    pub script: String,
    /// Whether the script failed on its first run. `None` if rubber-duck has not run it.
    pub reproduced: Option<bool>,
    /// rubber-duck's own run of the script, on the code that it was written for.
    pub first_run: Option<Ran>,
    /// The latest run of the script on newer code.
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub tree: Oid,
    pub ran: Ran,
}

impl Reproduction {
    /// Returns `None` if the script is blank, is too long, or has a NUL, which no shell can be
    /// given.
    pub fn of(script: &str) -> Option<Self> {
        let is_script =
            !script.trim().is_empty() && script.len() <= SCRIPT_BYTES && !script.contains('\0');
        is_script.then(|| Self {
            script: script.trim().to_owned(),
            reproduced: None,
            first_run: None,
            replay: None,
        })
    }

    pub fn set_first_run(&mut self, ran: Ran) {
        self.reproduced = Some(ran.ending.outcome() == Outcome::Fails);
        self.first_run = Some(ran);
    }

    /// The result of the latest replay, if that ran on this tree.
    pub fn replay_on(&self, tree: &Oid) -> Option<&Ran> {
        self.replay.as_ref().filter(|replay| replay.tree == *tree).map(|replay| &replay.ran)
    }
}

/// The schema of a verdict for one reviewer. A reviewer that cannot run commands could not try a
/// reproduction, so its schema has no such field.
pub fn schema_for(schema: &str, can_run: bool) -> serde_json::Result<String> {
    let mut schema: Value = serde_json::from_str(schema)?;
    let lists = schema["properties"].as_object_mut().into_iter().flatten().filter(|_| !can_run);
    for fields in
        lists.filter_map(|(_, list)| list.pointer_mut("/items/properties")?.as_object_mut())
    {
        fields.shift_remove("reproduction");
    }
    Ok(schema.to_string())
}

/// The schema with every field of each list's items required, as OpenAI's strict mode demands.
pub fn with_required_fields(schema: &Value) -> Value {
    let mut schema = schema.clone();
    let lists = schema["properties"].as_object_mut().into_iter().flatten();
    for item in lists.filter_map(|(_, list)| list.get_mut("items")) {
        if let Some(fields) = item.get("properties").and_then(Value::as_object) {
            item["required"] = Value::from_iter(fields.keys().cloned());
        }
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_ran_to_a_failure_of_its_own_shows_a_defect() {
        let endings = [1, 2, 101, 139].map(Ending::Exited);
        assert!(endings.iter().all(|ending| ending.outcome() == Outcome::Fails));
        for ending in
            [Ending::Exited(126), Ending::Exited(127), Ending::TimedOut, Ending::PrintedTooMuch]
        {
            assert_eq!(ending.outcome(), Outcome::ProvesNothing);
        }
    }

    #[test]
    fn a_long_output_keeps_its_end() {
        let output = "é".repeat(10_001) + "FAILED";
        let stored = Ran { ending: Ending::Exited(1), output }.shortened().output;
        assert!(stored.starts_with("[The first 16") && stored.ends_with("éFAILED"), "{stored}");
        assert!(stored.len() < STORED_OUTPUT_BYTES + 50);
    }
}
