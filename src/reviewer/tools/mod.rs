//! rubber-duck's tools, which a reviewer gets in place of its CLI's own.
//!
//! `read`, `search` and `list` reach only the reviewed files, the base and the installed
//! dependencies, and mask the secrets in them. `run` is there if the machine has a sandbox. An
//! agent over ACP and a model's API also get `verdict`, whereas codex, claude and copilot have
//! their own ways to submit one. None of the tools can change a file of the user's.
//!
//! [`Toolbox`] runs the tool calls of one reviewer's call. An API's session uses it directly, and a
//! CLI reaches it through the server in [`mcp`]. An error of type `String` in this folder is a
//! message for the model, and does not end the call.
//!
//! - [`specs`] describes the tools to the model, and parses their arguments.
//! - [`tool_files`] decides which files the tools can reach, and reads them.
//! - [`search`], [`runner`] and `verdict` implement `search`, `run` and `verdict`.
//! - `copy` writes the files to disk, for `run` or for a CLI that uses its own tools.
//! - [`page`] splits a long result into pages.
//! - [`journal`] is the stream that we write for a reviewer that has none of its own.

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
use self::tool_files::{ChangeSide, PathPattern, ToolFiles};
use self::verdict::VerdictTool;
use super::call::{Call, Role, Tools};
use crate::base::error::{Result, misuse};
use crate::base::text;
use crate::change::shown::notebook;

/// An ordinary file fits into one `read` of this size.
pub const READ_BYTES: usize = 100_000;
/// The smallest page that is worth a turn. With less room, a model that has read something is told
/// to give its verdict.
const LEAST_PAGE_BYTES: usize = 1_000;
const SEARCH_TIME: Duration = Duration::from_secs(10);
const NO_MATCH: &str = "No match.";

/// The tools of one call, and what the model has done with them.
pub struct Toolbox {
    tool_files: ToolFiles,
    run: Option<RunTool>,
    verdict: VerdictTool,
    /// Whether `verdict` is among the tools.
    pub takes_verdict: bool,
    /// The findings on which the next valid verdict has to rule. We ask for missing rulings only
    /// once.
    rulings_wanted: Vec<String>,
    /// Whether the latest valid verdict was returned to the model for missing rulings. It still
    /// counts if no better one comes.
    awaits_rulings: bool,
    /// The most bytes that one `read` returns. It is lowered for an agent that would cut so long a
    /// result.
    pub read_bytes: usize,
    /// How many more bytes of results fit into the model's conversation.
    pub room: usize,
    search_time: Duration,
    unsearched: Unsearched,
    /// Whether a tool call has returned some code.
    has_read: bool,
    /// Whether the result of such a call can have reached the model. A model that calls `read` and
    /// `verdict` in one message has written the verdict without seeing the file.
    has_received_read: bool,
}

/// The outcome of one tool call.
pub struct ToolResult {
    /// What the model gets.
    pub text: String,
    pub is_error: bool,
    /// What the journal gets.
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
        // A reviewer shows no progress while it waits for a tool, so a tool has to give up before
        // the call counts as stalled.
        let timeout = call.stall / 2;
        tool_files.set_timeout(timeout);
        Ok(Self {
            rulings_wanted: rulings_wanted.clone(),
            search_time: SEARCH_TIME.min(timeout),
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
            awaits_rulings: false,
            read_bytes: READ_BYTES,
            room: usize::MAX,
            search_time: SEARCH_TIME,
            unsearched: Unsearched::default(),
            has_read: false,
            has_received_read: false,
        })
    }

    /// The tools that this call offers.
    pub fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = specs::all(self.schema());
        specs.retain(|tool| tool.name != VERDICT || self.takes_verdict);
        specs.retain(|tool| tool.name != RUN || self.run.is_some());
        specs
    }

    /// The JSON schema of the verdict.
    pub fn schema(&self) -> &Value {
        self.verdict.schema()
    }

    /// Notes that the model has begun a new message, and so has the result of every earlier tool
    /// call.
    pub fn begin_message(&mut self) {
        self.has_received_read = self.has_read;
    }

    /// Drops the requirement to read before a verdict, for a model that cannot call tools.
    pub fn allow_verdict_without_read(&mut self) {
        self.has_received_read = true;
    }

    /// The latest verdict that the model submitted, if it is valid.
    pub fn verdict(&self) -> Option<&Value> {
        self.verdict.accepted()
    }

    /// For a call that fails: a verdict made of the valid findings that the model has submitted, or
    /// has written in these other `outputs`. Returns `None` if there are no such findings.
    pub fn salvage_findings(&mut self, outputs: &[Value]) -> Option<&Value> {
        outputs.iter().for_each(|output| self.verdict.keep_findings(output));
        self.verdict.kept_findings()
    }

    /// Adds to a valid verdict the findings that it lacks and that occur in these other `outputs`
    /// of the model.
    pub fn with_findings_of(&self, verdict: Value, outputs: &[Value]) -> Value {
        outputs.iter().fold(verdict, |verdict, more| self.verdict.with_findings_of(verdict, more))
    }

    /// Whether there is a verdict, and the model has not been asked to add to it.
    pub fn is_done(&self) -> bool {
        self.verdict().is_some() && !self.awaits_rulings
    }

    /// Runs one tool call. Whatever goes wrong becomes a result that the model can act on.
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

    /// The `verdict` tool. It accepts a valid verdict from a model that has read something, and
    /// asks once for any rulings that are missing.
    fn take_verdict(&mut self, verdict: &Value) -> Result<String, String> {
        let verdict = &if self.awaits_rulings {
            self.verdict.merged_into_valid(verdict)
        } else {
            verdict.clone()
        };
        self.verdict.keep_findings(verdict);
        // `submit` never sees this verdict, so the model may still withdraw its findings after it
        // has read the code.
        if !self.has_received_read {
            return Err("Not accepted: first read a file with `read`, and wait for it.".to_owned());
        }
        self.verdict.submit(verdict)?;
        let mut omitted = std::mem::take(&mut self.rulings_wanted);
        let rulings = verdict["rulings"].as_array().map_or(&[][..], Vec::as_slice);
        omitted.retain(|id| !rulings.iter().any(|ruling| ruling["id"] == **id));
        self.awaits_rulings = !omitted.is_empty();
        if self.awaits_rulings {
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
        let path = tool_files::parse_path(&arguments.path)?;
        let content = self.tool_files.read(&path, side)?;
        let display =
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
            .fill(lines.map(|(line, number)| format!("{number}\t{}", display(line))));
        Ok(page
            .finish(|shown| format!("of {total} lines, go on with start_line {}", first + shown)))
    }

    fn search(&mut self, arguments: &SearchArguments) -> Result<String, String> {
        let bytes = self.page_bytes(PAGE_BYTES);
        let found = search::search(&mut self.tool_files, arguments, bytes, self.search_time)?;
        let gaps = found.gaps();
        self.unsearched.add(found.absent);
        let page = listing_page(found.lines.into_iter(), arguments.skip, bytes);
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
        let pattern = PathPattern::new(arguments.path.as_deref().unwrap_or_default())?;
        let entries =
            self.tool_files.entries(&pattern)?.into_iter().skip(arguments.skip.unwrap_or(0));
        let page = listing_page(entries, arguments.skip, self.page_bytes(PAGE_BYTES));
        Ok(page.unwrap_or("No more files.".to_owned()))
    }
}

/// One page of `lines`, or `None` if there are none. `skipped` is how many lines came before them,
/// from which the footer works out the next `skip`.
fn listing_page(
    lines: impl Iterator<Item = String>,
    skipped: Option<usize>,
    bytes: usize,
) -> Option<String> {
    let how_to_continue = |shown| format!("go on with skip {}", skipped.unwrap_or(0) + shown);
    Some(Page::new(bytes).fill(lines).finish(how_to_continue)).filter(|text| !text.is_empty())
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    T::deserialize(arguments)
        .map_err(|error| format!("Bad arguments: {}", text::clip(&error.to_string(), 300)))
}

/// Whether a successful call of one of rubber-duck's tools has given the model some code. That is
/// true of a `read`, and of a `search` with a match.
pub fn is_read(tool: &str, result: &str) -> bool {
    tool == "read" || tool == "search" && !result.starts_with(NO_MATCH)
}

/// A tool call in a few words, such as `read base/stats.py`, for the progress line and the
/// trajectory.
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
