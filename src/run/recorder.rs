//! Storing a reviewer's stream as it comes, and watching it for progress.
//!
//! A file for what a reviewer prints, with the secrets masked.
//!
//! A reviewer's answer is read back from its capture, so this also masks whatever a model quotes.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::job::{Job, Progress, Workdir};
use super::scratch::Scratch;
use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::base::{limits, text};
use crate::reviewer::caller;
use crate::reviewer::stream::decoding::Lines;
use crate::reviewer::stream::{Decoder, Event};
use crate::sandbox::confinement::{Confinement, Override};
use crate::sys::own_secrets;

/// How much of a tool call is told: enough to fill a progress line once its paths are made relative.
const CALL_CHARACTERS: usize = 4000;
/// After so many failed connections in a row, we check whether there is a network at all.
const FAILED_CONNECTIONS: u32 = 3;
const CANNOT_STORE: &str = "cannot store the reviewer's output";

pub struct Recorder {
    capture: MaskedLog,
    has_our_tools: bool,
    bytes: u64,
    lines: Lines,
    pub started: Instant,
    pub watch: StallWatch,
    /// What holds the reviewer, which decides whether it may go on after an override.
    pub confinement: Confinement,
    /// The overrides that it has reported, as lines for `unenforced`.
    pub overridden: Vec<String>,
}

impl Recorder {
    pub fn create(job: &Job, scratch: &Scratch) -> Result<Self> {
        let reviewer = job.reviewer;
        Ok(Self {
            has_our_tools: matches!(job.workdir, Workdir::Empty),
            capture: MaskedLog::create(&scratch.capture(reviewer))?,
            bytes: 0,
            lines: Lines::default(),
            started: Instant::now(),
            watch: StallWatch {
                decoder: reviewer.adapter().decoder(),
                progressed: Instant::now(),
                ended: None,
                has_failed: false,
                trouble: None,
                overrides: Vec::new(),
                failed_connections: 0,
                wrong_tools: None,
            },
            confinement: Confinement::None,
            overridden: Vec::new(),
        })
    }

    /// Appends to the capture. An error ends the reviewer.
    pub fn record(&mut self, output: &[u8]) -> Result<()> {
        if !output.is_empty() && self.bytes == 0 {
            Progress::Alive.tell();
        }
        self.bytes += output.len() as u64;
        if self.bytes > limits::CAPTURE_BYTES {
            let limit = limits::CAPTURE_BYTES >> 30;
            return Err(Failure::system(format!("the stream is over the limit of {limit} GiB")));
        }
        self.capture.append(output).context(CANNOT_STORE)?;
        let failed_before = self.watch.failed_connections;
        self.lines.push(output, |line| self.watch.line(line))?;
        for found in std::mem::take(&mut self.watch.overrides) {
            self.overridden.push(found.under(self.confinement)?);
        }
        if let Some(failure) = self.watch.wrong_tools.take().filter(|_| self.has_our_tools) {
            return Err(failure);
        }
        let failed = self.watch.failed_connections;
        if failed != failed_before && failed >= FAILED_CONNECTIONS {
            caller::check_route()?;
        }
        Ok(())
    }

    /// Stores a last line that has no newline.
    pub fn finish(&mut self) -> Result<()> {
        self.capture.finish().context(CANNOT_STORE)
    }
}

/// What the stream says about whether the reviewer is getting anywhere.
pub struct StallWatch {
    decoder: Box<dyn Decoder>,
    pub progressed: Instant,
    /// When its turn ended, well or not.
    pub ended: Option<Instant>,
    pub has_failed: bool,
    /// The latest error since the latest progress.
    trouble: Option<String>,
    overrides: Vec<Override>,
    /// Since the latest progress.
    failed_connections: u32,
    /// Why the reviewer has to stop, if it was meant to have our tools and no others.
    wrong_tools: Option<Failure>,
}

impl StallWatch {
    fn line(&mut self, line: &str) {
        let decoded = self.decoder.decode(line.trim(), &mut |event| match event {
            Event::Progress => {
                (self.progressed, self.trouble, self.failed_connections) =
                    (Instant::now(), None, 0);
            }
            Event::TurnStarted | Event::MessageStarted => self.ended = None,
            Event::Ended => self.ended = Some(Instant::now()),
            Event::Trouble(words) => (self.trouble, self.ended) = (Some(words), None),
            Event::Fatal(_) => (self.has_failed, self.ended) = (true, Some(Instant::now())),
            Event::Overridden(found) => self.overrides.push(found),
            Event::Unconnected => self.failed_connections += 1,
            Event::OurToolsMissing => {
                let failure =
                    Failure::new(FailureKind::ToolsDropped, "it keeps our tools from its model");
                self.wrong_tools = Some(failure);
            }
            Event::OwnToolRan => {
                let reason = "one of the CLI's own tools has run, although we switched them off";
                let failure = Failure::new(FailureKind::Policy, reason);
                self.wrong_tools =
                    Some(failure.with_hint("use another reviewer, or ask the CLI's administrator"));
            }
            Event::Call { text, .. } => show(&text),
            Event::Doing(words) => show(words),
            _ => {}
        });
        if decoded.is_err() && self.decoder.may_be_plain_text() {
            self.progressed = Instant::now();
        }
    }

    pub fn stalled(&self, stall: Duration) -> Failure {
        let mut reason = format!("no progress for {} s", stall.as_secs());
        if let Some(words) = &self.trouble {
            reason +=
                &format!(", last error: {}", text::clip(&own_secrets::mask().text(words), 300));
        }
        Failure::new(FailureKind::Stall, reason).with_hint("for a slow model, raise --stall")
    }
}

/// Has the progress line say what the reviewer is doing.
fn show(words: &str) {
    Progress::Calling(text::clip(&own_secrets::mask().text(words), CALL_CHARACTERS)).tell();
}

pub struct MaskedLog {
    file: fs_err::File,
    /// The start of a line. A secret may be torn between two reads, so only whole lines are masked.
    unfinished: Vec<u8>,
}

impl MaskedLog {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: fs_err::File::create(path)?, unfinished: Vec::new() })
    }

    pub fn append(&mut self, output: &[u8]) -> io::Result<()> {
        let (whole, rest) =
            output.split_at(memchr::memrchr(b'\n', output).map_or(0, |end| end + 1));
        if !whole.is_empty() {
            self.unfinished.extend_from_slice(whole);
            self.finish()?;
        }
        self.unfinished.extend_from_slice(rest);
        Ok(())
    }

    /// Also writes a last line that has no newline.
    pub fn finish(&mut self) -> io::Result<()> {
        let output = std::mem::take(&mut self.unfinished);
        let lines = String::from_utf8_lossy(&output);
        match own_secrets::mask().text(&lines) {
            Cow::Borrowed(_) => self.file.write_all(&output),
            Cow::Owned(masked) => {
                self.file.write_all(masked_events(&lines).unwrap_or(masked).as_bytes())
            }
        }
    }
}

/// If each line is JSON, the lines with their strings masked one by one, so that each stays an event.
fn masked_events(lines: &str) -> Option<String> {
    let masked = |line: &str| {
        let mut event: Value = serde_json::from_str(line).ok()?;
        text::map_strings(&mut event, &|words| own_secrets::mask().text(words).into_owned());
        Some(format!("{event}\n"))
    };
    lines.lines().map(masked).collect()
}
