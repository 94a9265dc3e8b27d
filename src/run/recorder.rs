//! Storing a reviewer's stream as it comes, and watching it for progress.

use std::io::Write;
use std::time::{Duration, Instant};

use super::Progress;
use super::scratch::Scratch;
use crate::domain::confinement::{Confinement, Override};
use crate::domain::error::{Context, Failure, FailureKind, Result};
use crate::domain::stream::{Decoder, Event, Lines};
use crate::domain::{limits, text};
use crate::reviewer::{Reviewer, caller};

/// How much of a tool call is told: enough to fill a progress line once its paths are made relative.
const CALL_CHARACTERS: usize = 4000;
/// After so many failed connections in a row, we check whether there is a network at all.
const FAILED_CONNECTIONS: u32 = 3;

pub struct Recorder {
    capture: fs_err::File,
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
    pub fn create(reviewer: Reviewer, scratch: &Scratch) -> Result<Self> {
        Ok(Self {
            capture: fs_err::File::create(scratch.capture(reviewer))?,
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
        self.capture.write_all(output).context("cannot store the reviewer's output")?;
        let failed_before = self.watch.failed_connections;
        self.lines.push(output, |line| self.watch.line(line))?;
        for found in std::mem::take(&mut self.watch.overrides) {
            self.overridden.push(found.under(self.confinement)?);
        }
        let failed = self.watch.failed_connections;
        if failed != failed_before && failed >= FAILED_CONNECTIONS {
            caller::check_route()?;
        }
        Ok(())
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
            Event::Call { text, .. } => {
                Progress::Calling(text::clip(&text, CALL_CHARACTERS)).tell()
            }
            _ => {}
        });
        if decoded.is_err() && self.decoder.may_be_plain_text() {
            self.progressed = Instant::now();
        }
    }

    pub fn stalled(&self, stall: Duration) -> Failure {
        let mut reason = format!("no progress for {} s", stall.as_secs());
        if let Some(words) = &self.trouble {
            reason += &format!(", last error: {}", text::clip(words, 300));
        }
        Failure::new(FailureKind::Stall, reason).with_hint("for a slow model, raise --stall")
    }
}
