//! Our own tools, with which a reviewer reads: `read`, `search` and `list`, and `run` where there is a
//! sandbox. An agent over ACP and a model's API also get `verdict`, while a CLI has its own way to hand in
//! an answer.

mod copy;
pub mod journal;
pub mod mcp;
pub mod page;
pub mod runner;
pub mod search;
pub mod specs;
#[cfg(test)]
pub mod tests;
pub mod tool_files;
mod verdict;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use self::journal::Entry;
use self::page::{PAGE_BYTES, Page};
use self::runner::{RunTool, Runner};
use self::search::Unsearched;
use self::specs::{
    ListArguments, RUN, ReadArguments, RunArguments, SearchArguments, ToolSpec, VERDICT,
};
use self::tool_files::{ChangeSide, Place, ToolFiles};
use self::verdict::VerdictTool;
use super::call::{Call, Role, Tools};
use crate::base::error::{Result, misuse};
use crate::base::text;
use crate::change::shown::notebook;

/// An ordinary file fits into one `read` of this size.
pub const READ_BYTES: usize = 100_000;
/// With less room than this, a page is not worth a turn.
const LEAST_PAGE_BYTES: usize = 1_000;
const SEARCH_TIME: Duration = Duration::from_secs(10);
const NO_MATCH: &str = "No match.";

/// Whether a call of one of our tools that succeeded with this result has shown the model some code.
pub fn is_read(tool: &str, result: &str) -> bool {
    tool == "read" || tool == "search" && !result.starts_with(NO_MATCH)
}

/// The tools of one call, and what the model has done with them.
pub struct Toolbox {
    tool_files: ToolFiles,
    run: Option<RunTool>,
    verdict: VerdictTool,
    /// Whether `verdict` is among the tools.
    pub takes_verdict: bool,
    /// The ids that the next valid verdict has to rule on. It is sent back for them only once.
    rulings_wanted: Vec<String>,
    /// The latest valid verdict was sent back. It still counts if no better one comes.
    is_sent_back: bool,
    /// The most that one `read` gives. It is lowered for an agent that would cut so long a result.
    pub read_bytes: usize,
    /// The bytes of results that the model's history can still take.
    pub room: usize,
    search_time: Duration,
    unsearched: Unsearched,
    has_read: bool,
    /// Whether something that it has read can have reached the model.
    has_seen: bool,
}

pub struct ToolResult {
    /// What the model gets.
    pub text: String,
    pub is_error: bool,
    /// What the stream gets.
    pub entry: Entry,
}

impl Toolbox {
    pub fn open(call: &Call<'_>) -> Result<Self> {
        let (Role::Review { schema, rulings_wanted }, Tools::Ours(versions)) =
            (call.role, call.tools)
        else {
            return Err(misuse("a reviewer that uses our own tools can only review"));
        };
        let mut tool_files =
            ToolFiles::open(versions, &call.constraints.rules, &call.project.root)?;
        // The reviewer shows no progress while it waits for a tool.
        let backoff = call.stall / 2;
        tool_files.limit_time(backoff);
        Ok(Self {
            rulings_wanted: rulings_wanted.clone(),
            search_time: SEARCH_TIME.min(backoff),
            unsearched: call.unsearched.clone(),
            run: call.run_setup.map(|setup| RunTool::new(Runner::new(setup, call.private))),
            ..Self::new(tool_files, schema)?
        })
    }

    fn new(tool_files: ToolFiles, schema: &str) -> Result<Self> {
        Ok(Self {
            tool_files,
            run: None,
            verdict: VerdictTool::new(serde_json::from_str(schema)?)?,
            takes_verdict: true,
            rulings_wanted: Vec::new(),
            is_sent_back: false,
            read_bytes: READ_BYTES,
            room: usize::MAX,
            search_time: SEARCH_TIME,
            unsearched: Unsearched::default(),
            has_read: false,
            has_seen: false,
        })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = specs::all(self.schema());
        specs.retain(|tool| tool.name != VERDICT || self.takes_verdict);
        specs.retain(|tool| tool.name != RUN || self.run.is_some());
        specs
    }

    pub fn schema(&self) -> &Value {
        self.verdict.schema()
    }

    /// The model begins a message, so it has the result of every earlier call.
    pub fn begin_message(&mut self) {
        self.has_seen = self.has_read;
    }

    /// Lets a verdict through from a model that cannot call a tool.
    pub fn excuse_from_reading(&mut self) {
        self.has_seen = true;
    }

    /// The verdict, if the latest that was handed in is valid.
    pub fn verdict(&self) -> Option<&Value> {
        self.verdict.accepted()
    }

    /// The valid findings of all answers since the latest that was accepted, as an answer of their own.
    pub fn paid_findings(&self) -> Option<&Value> {
        self.verdict.paid_findings()
    }

    /// Keeps the findings of an answer that cannot be accepted.
    pub fn keep_findings(&mut self, answer: &Value) {
        self.verdict.keep_findings(answer);
    }

    /// The verdict, with the findings of these answers that it lacks.
    pub fn with_findings_of(&self, verdict: Value, answers: &[Value]) -> Value {
        answers.iter().fold(verdict, |verdict, more| self.verdict.with_findings_of(verdict, more))
    }

    /// Whether there is a verdict, and the model has not been asked to add to it.
    pub fn is_done(&self) -> bool {
        self.verdict().is_some() && !self.is_sent_back
    }

    pub fn call(&mut self, name: &str, arguments: &Value) -> ToolResult {
        let spec = self.specs().into_iter().find(|tool| tool.name == name);
        let schema = spec.map(|tool| tool.parameters).unwrap_or_default();
        let arguments = &specs::as_in_schema(arguments, &schema);
        let result = match name {
            VERDICT if self.takes_verdict => self.take_verdict(arguments),
            _ if self.room < LEAST_PAGE_BYTES && self.has_read => {
                Err("There is no room to read more. Give your answer now.".to_owned())
            }
            "read" => parse(arguments).and_then(|arguments| self.read(&arguments)),
            "search" => parse(arguments).and_then(|arguments| self.search(&arguments)),
            "list" => parse(arguments).and_then(|arguments| self.list(&arguments)),
            RUN if self.run.is_some() => {
                parse(arguments).and_then(|arguments| self.run(&arguments))
            }
            _ => {
                let names = Vec::from_iter(self.specs().iter().map(|tool| tool.name));
                Err(format!("There is no such tool. There are: {}.", names.join(", ")))
            }
        };
        let is_read = result.as_ref().is_ok_and(|text| is_read(name, text));
        let error = result.as_ref().err().cloned();
        let text = result.unwrap_or_else(|why| why);
        self.has_read |= is_read;
        self.room = self.room.saturating_sub(text.len());
        let is_error = error.is_some();
        ToolResult {
            text,
            is_error,
            entry: Entry::Call { call: label(name, arguments), is_read, error },
        }
    }

    fn take_verdict(&mut self, answer: &Value) -> Result<String, String> {
        let answer =
            &if self.is_sent_back { self.verdict.added_to_valid(answer) } else { answer.clone() };
        self.verdict.keep_findings(answer);
        if !self.has_seen {
            return Err("Not accepted: first read a file with `read`, and wait for it.".to_owned());
        }
        self.verdict.take(answer)?;
        let mut omitted = std::mem::take(&mut self.rulings_wanted);
        let rulings = answer["rulings"].as_array().map_or(&[][..], Vec::as_slice);
        omitted.retain(|id| !rulings.iter().any(|ruling| ruling["id"] == **id));
        self.is_sent_back = !omitted.is_empty();
        if self.is_sent_back {
            return Err(format!(
                "Not complete: it has no ruling on {}. Check the code, and call `{VERDICT}` again with that. The rest is on record.",
                omitted.join(", ")
            ));
        }
        Ok("Accepted. End your turn.".to_owned())
    }

    fn page_bytes(&self, most: usize) -> usize {
        self.room.clamp(LEAST_PAGE_BYTES, most)
    }

    fn read(&mut self, arguments: &ReadArguments) -> Result<String, String> {
        let side = arguments.version.unwrap_or(ChangeSide::Head);
        let path = tool_files::path(&arguments.path)?;
        let content = self.tool_files.read(&path, side)?;
        let shown =
            if notebook::is_notebook(&path) { notebook::without_picture } else { str::to_owned };
        let total = content.lines().count();
        let first = arguments.start_line.unwrap_or(1).max(1);
        let last = arguments.end_line.unwrap_or(total);
        if total == 0 {
            return Ok("[The file is empty.]".to_owned());
        }
        if first > last.min(total) {
            return Err(format!("There are no such lines. The file has {total}."));
        }
        let lines = content.lines().zip(1..).take(last).skip(first - 1);
        let page = Page::new(self.page_bytes(self.read_bytes))
            .fill(lines.map(|(line, number)| format!("{number}\t{}", shown(line))));
        Ok(page
            .ending(|shown| format!("of {total} lines, go on with start_line {}", first + shown)))
    }

    fn search(&mut self, arguments: &SearchArguments) -> Result<String, String> {
        let bytes = self.page_bytes(PAGE_BYTES);
        let found = search::search(&mut self.tool_files, arguments, bytes, self.search_time)?;
        let gaps = found.gaps();
        self.unsearched.add(found.absent);
        let page = listing(found.lines.into_iter(), arguments.skip, bytes);
        Ok(page.unwrap_or(NO_MATCH.to_owned()) + &gaps)
    }

    fn run(&mut self, arguments: &RunArguments) -> Result<String, String> {
        let bytes = self.page_bytes(PAGE_BYTES);
        self.run.as_mut().ok_or("There is no sandbox.")?.call(
            &mut self.tool_files,
            arguments,
            bytes,
        )
    }

    fn list(&mut self, arguments: &ListArguments) -> Result<String, String> {
        let place = Place::new(arguments.path.as_deref().unwrap_or_default())?;
        let entries =
            self.tool_files.entries(&place)?.into_iter().skip(arguments.skip.unwrap_or(0));
        let page = listing(entries, arguments.skip, self.page_bytes(PAGE_BYTES));
        Ok(page.unwrap_or("No more files.".to_owned()))
    }
}

/// One page of the lines that follow those which were `skipped`, if there are any.
fn listing(
    lines: impl Iterator<Item = String>,
    skipped: Option<usize>,
    bytes: usize,
) -> Option<String> {
    let way_on = |shown| format!("go on with skip {}", skipped.unwrap_or(0) + shown);
    Some(Page::new(bytes).fill(lines).ending(way_on)).filter(|text| !text.is_empty())
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    T::deserialize(arguments)
        .map_err(|error| format!("Bad arguments: {}", text::clip(&error.to_string(), 300)))
}

/// The call in a few words.
pub fn label(name: &str, arguments: &Value) -> String {
    let word = |key: &str| arguments[key].as_str().unwrap_or_default();
    match (name, word("version")) {
        ("read", "base") => format!("read base/{}", word("path")),
        ("read" | "list", _) => format!("{name} {}", word("path")),
        ("search", _) => format!("search {}", word("pattern")),
        (RUN, "base") => format!("run on base: {}", text::clip(word("command"), 200)),
        (RUN, _) => format!("run {}", text::clip(word("command"), 200)),
        _ => name.to_owned(),
    }
}
