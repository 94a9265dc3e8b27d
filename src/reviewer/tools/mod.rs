//! Our own tools, for agents over ACP and for a model's API: `read`, `search`, `list` and `verdict`.

mod handed_in;
pub mod journal;
pub mod mcp;
mod page;
mod served;
mod specs;
#[cfg(test)]
pub mod tests;

use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::handed_in::HandedIn;
use self::journal::Entry;
use self::page::{PAGE_BYTES, Page};
pub use self::served::Versions;
use self::served::{ChangeSide, Served};
use self::specs::{ListArguments, ReadArguments, SearchArguments};
pub use self::specs::{TOOL_NAMES, ToolSpec, VERDICT};
use super::{Call, Role};
use crate::domain::error::{Result, misuse};
use crate::domain::text;

/// With less room than this, a page is not worth a turn.
const LEAST_PAGE_BYTES: usize = 1_000;
const MATCH_CHARACTERS: usize = 300;
const MOST_CONTEXT_LINES: usize = 20;

/// The tools of one call, and what the model has done with them.
pub struct Toolbox {
    served: Served,
    verdict: HandedIn,
    /// The ids that the next valid verdict has to rule on. It is sent back for them only once.
    rulings_wanted: Vec<String>,
    /// The latest valid verdict was sent back. It still counts if no better one comes.
    is_sent_back: bool,
    /// The most that one `read` gives. An agent cuts a long result, so by default it is a page.
    pub read_bytes: usize,
    /// The bytes of results that the model's history can still take.
    pub room: usize,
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

/// What a call has brought.
struct Brought {
    text: String,
    has_content: bool,
}

impl Toolbox {
    pub fn open(call: &Call<'_>) -> Result<Self> {
        let (Role::Review { schema, rulings_wanted }, Some(versions)) = (call.role, call.versions)
        else {
            return Err(misuse("a reviewer that uses our own tools can only review"));
        };
        Ok(Self {
            served: Served::open(call, versions)?,
            verdict: HandedIn::new(serde_json::from_str(schema)?)?,
            rulings_wanted: rulings_wanted.clone(),
            is_sent_back: false,
            read_bytes: PAGE_BYTES,
            room: usize::MAX,
            has_read: false,
            has_seen: false,
        })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        specs::all(self.schema())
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

    /// Whether there is a verdict, and the model has not been asked to add to it.
    pub fn is_done(&self) -> bool {
        self.verdict().is_some() && !self.is_sent_back
    }

    pub fn call(&mut self, name: &str, arguments: &Value) -> ToolResult {
        let result = match name {
            VERDICT => self.take_verdict(arguments),
            _ if self.room < LEAST_PAGE_BYTES && self.has_read => {
                Err(format!("There is no room to read more. Call `{VERDICT}` now."))
            }
            "read" => parse(arguments).and_then(|arguments| self.read(&arguments)),
            "search" => parse(arguments).and_then(|arguments| self.search(&arguments)),
            "list" => parse(arguments).and_then(|arguments| self.list(&arguments)),
            _ => Err(format!("There is no such tool. There are: {}.", TOOL_NAMES.join(", "))),
        };
        let is_read = result.as_ref().is_ok_and(|brought| brought.has_content);
        let error = result.as_ref().err().cloned();
        let text = result.map_or_else(|why| why, |brought| brought.text);
        self.has_read |= is_read;
        self.room = self.room.saturating_sub(text.len());
        let is_error = error.is_some();
        ToolResult {
            text,
            is_error,
            entry: Entry::Call { call: label(name, arguments), is_read, error },
        }
    }

    fn take_verdict(&mut self, answer: &Value) -> Result<Brought, String> {
        if !self.has_seen {
            return Err("Not accepted: first read a file with `read`, and wait for it.".to_owned());
        }
        let answer =
            &if self.is_sent_back { self.verdict.added_to_valid(answer) } else { answer.clone() };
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
        Ok(Brought { text: "Accepted. End your turn.".to_owned(), has_content: false })
    }

    fn page(&self, most_bytes: usize) -> Page {
        Page::new(self.room.clamp(LEAST_PAGE_BYTES, most_bytes))
    }

    fn read(&self, arguments: &ReadArguments) -> Result<Brought, String> {
        let side = arguments.version.unwrap_or(ChangeSide::Head);
        let content = self.served.text(&self.served.path(&arguments.path)?, side)?;
        let total = content.lines().count();
        let first = arguments.start_line.unwrap_or(1).max(1);
        let last = arguments.end_line.unwrap_or(total);
        if total == 0 {
            return Ok(Brought { text: "[The file is empty.]".to_owned(), has_content: true });
        }
        if first > last.min(total) {
            return Err(format!("There are no such lines. The file has {total}."));
        }
        let lines = content.lines().zip(1..).take(last).skip(first - 1);
        let page = self
            .page(self.read_bytes)
            .fill(lines.map(|(line, number)| format!("{number}\t{line}")));
        let text = page
            .ending(|shown| format!("of {total} lines, go on with start_line {}", first + shown));
        Ok(Brought { text, has_content: true })
    }

    fn search(&self, arguments: &SearchArguments) -> Result<Brought, String> {
        let pattern = Regex::new(&arguments.pattern)
            .map_err(|error| format!("Bad pattern: {}", text::clip(&error.to_string(), 300)))?;
        let matches_in = |path| {
            let content = self.served.text(path, ChangeSide::Head).unwrap_or_default();
            let lines = Vec::from_iter(content.lines());
            let context = arguments.context.unwrap_or(0).min(MOST_CONTEXT_LINES);
            let is_match = Vec::from_iter(lines.iter().map(|line| pattern.is_match(line)));
            let is_shown = |at: &usize| {
                is_match[at.saturating_sub(context)..lines.len().min(at + context + 1)]
                    .contains(&true)
            };
            // As grep does, a line of context gets `-` where a match gets `:`.
            let shown = |at: usize| {
                let sign = if is_match[at] { ':' } else { '-' };
                format!("{path}{sign}{}{sign} {}", at + 1, text::clip(lines[at], MATCH_CHARACTERS))
            };
            Vec::from_iter((0..lines.len()).filter(is_shown).map(shown))
        };
        let paths = self.served.below(arguments.path.as_deref().unwrap_or_default())?;
        let page = self.listing(paths.into_iter().flat_map(matches_in), arguments.skip);
        Ok(Brought { has_content: page.is_some(), text: page.unwrap_or("No match.".to_owned()) })
    }

    fn list(&self, arguments: &ListArguments) -> Result<Brought, String> {
        let entries = self.served.entries(arguments.path.as_deref().unwrap_or_default())?;
        let page = self.listing(entries.into_iter(), arguments.skip);
        Ok(Brought { text: page.unwrap_or("No more files.".to_owned()), has_content: false })
    }

    /// One page of the lines, if there are any.
    fn listing(&self, lines: impl Iterator<Item = String>, skip: Option<usize>) -> Option<String> {
        let skip = skip.unwrap_or(0);
        let page = self.page(PAGE_BYTES).fill(lines.skip(skip));
        Some(page.ending(|shown| format!("go on with skip {}", skip + shown)))
            .filter(|text| !text.is_empty())
    }
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    T::deserialize(arguments)
        .map_err(|error| format!("Bad arguments: {}", text::clip(&error.to_string(), 300)))
}

/// The call in a few words.
fn label(name: &str, arguments: &Value) -> String {
    let word = |key: &str| arguments[key].as_str().unwrap_or_default();
    match (name, word("version")) {
        ("read", "base") => format!("read base/{}", word("path")),
        ("read" | "list", _) => format!("{name} {}", word("path")),
        ("search", _) => format!("search {}", word("pattern")),
        _ => name.to_owned(),
    }
}
