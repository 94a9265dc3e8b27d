//! Writes a reviewer's output to the capture as it arrives, and watches it for progress.
//!
//! Secrets are masked before anything reaches the disk. The verdict is later read back from the
//! capture, so a secret that the model quotes is masked in its findings too.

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

/// How much of a tool call is sent to the parent: enough to fill a progress line after its paths
/// have been made relative.
const CALL_CHARACTERS: usize = 4000;
/// After this many failed connections in a row, we check whether there is a network at all.
const FAILED_CONNECTIONS: u32 = 3;
const CANNOT_STORE: &str = "cannot store the reviewer's output";

/// Takes the output of one call, and decides whether the call has to stop because of it.
pub struct Recorder {
    capture: MaskedLog,
    has_our_tools: bool,
    bytes: u64,
    lines: Lines,
    pub started: Instant,
    pub watch: StreamWatch,
    /// What confines the reviewer. It decides whether the call may continue after the CLI reports
    /// that a policy has overridden one of rubber-duck's flags.
    pub confinement: Confinement,
    /// The overrides that the CLI has reported, as lines for `unenforced`.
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
            watch: StreamWatch {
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

    /// Appends to the capture. After an error, the caller has to end the reviewer.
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

/// What the reviewer's events have shown so far: whether it makes progress, has ended its turn, or
/// has to be stopped.
pub struct StreamWatch {
    decoder: Box<dyn Decoder>,
    /// When the reviewer last made progress. An error or a retry is no progress.
    pub progressed: Instant,
    /// When the reviewer's turn ended, with or without an error.
    pub ended: Option<Instant>,
    pub has_failed: bool,
    /// The latest error since the latest progress.
    trouble: Option<String>,
    overrides: Vec<Override>,
    /// The failed connections since the latest progress.
    failed_connections: u32,
    /// Set if the CLI lacks rubber-duck's tools or has used one of its own. That stops the call if
    /// it was meant to have only rubber-duck's tools.
    wrong_tools: Option<Failure>,
}

impl StreamWatch {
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
            Event::Call { text, .. } => report_activity(&text),
            Event::Doing(words) => report_activity(words),
            _ => {}
        });
        if decoded.is_err() && self.decoder.may_be_plain_text() {
            self.progressed = Instant::now();
        }
    }

    /// The failure for a reviewer that has made no progress for the time `stall`.
    pub fn stalled(&self, stall: Duration) -> Failure {
        let mut reason = format!("no progress for {} s", stall.as_secs());
        if let Some(words) = &self.trouble {
            reason +=
                &format!(", last error: {}", text::clip(&own_secrets::mask().text(words), 300));
        }
        Failure::new(FailureKind::Stall, reason).with_hint("for a slow model, raise --stall")
    }
}

/// Tells the parent what the reviewer is doing, for its progress line.
fn report_activity(words: &str) {
    Progress::Calling(text::clip(&own_secrets::mask().text(words), CALL_CHARACTERS)).tell();
}

/// A file for a program's output, in which secrets are masked.
pub struct MaskedLog {
    file: fs_err::File,
    /// The start of a line that has no newline yet. A secret may be split between two reads, so
    /// only whole lines are masked.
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

    /// Masks and writes what is buffered, even if it does not end in a newline.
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

/// Masks the strings inside each line of JSON, so that every line stays a valid event. `None` if a
/// line is not JSON.
fn masked_events(lines: &str) -> Option<String> {
    let masked = |line: &str| {
        let mut event: Value = serde_json::from_str(line).ok()?;
        text::map_strings(&mut event, &|words| own_secrets::mask().text(words).into_owned());
        Some(format!("{event}\n"))
    };
    lines.lines().map(masked).collect()
}
