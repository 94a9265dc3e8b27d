//! Turns a reviewer's stream into its verdict, or into the reason why there is none.
//!
//! The stream is the lines that one call leaves: a CLI's JSON output, or the journal that we write
//! for other reviewers. An exit code of 0 does not show that the model read anything, or that it
//! finished. The stream does.
//!
//! Each kind of stream has a [`Decoder`] that turns its lines into [`Event`]s. Everything after
//! that is the same for all reviewers, and touches no file, process or clock. A stream is decoded
//! twice: by the monitor as it arrives, to notice a stall, and from the capture afterwards, to
//! judge it.
//!
//! - [`judge`] decides from the events whether there is a usable verdict.
//! - [`cause`] recognises what an error message means.
//! - [`decoding`] has the helpers that decoders share.

pub mod cause;
pub mod decoding;
pub mod judge;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::base::error::Failure;
use crate::sandbox::confinement::Override;

/// Something that a stream reports, in the same form for every reviewer.
pub enum Event<'a> {
    /// The reviewer is getting somewhere. Retry notices and heartbeats are not progress.
    Progress,
    /// A turn begins. The reads and the verdict of an earlier turn do not count for it.
    TurnStarted,
    /// The model begins a message, so it has received the result of every earlier tool call.
    MessageStarted,
    /// A step to list in the trajectory, which is the short log of what the reviewer did.
    Step {
        event: &'a str,
        text: Cow<'a, str>,
    },
    /// A tool call. It is listed in the trajectory too.
    Call {
        event: &'a str,
        text: Cow<'a, str>,
    },
    /// What the reviewer does while it calls no tool, such as "thinking". Only the progress line
    /// uses it.
    Doing(&'a str),
    /// A tool call has ended. It is a read if it succeeded and gave the model something to read.
    Output {
        is_read: bool,
    },
    /// One of the CLI's own tools has read something. That must not happen if the call uses
    /// rubber-duck's tools.
    OwnToolRan,
    /// The CLI does not offer rubber-duck's tools to its model, or has denied a call of one.
    OurToolsMissing,
    /// The reviewer tried this write, and was stopped.
    RefusedWrite(String),
    /// The reviewer made this write, so its verdict cannot count.
    Wrote(String),
    /// The current message contains the verdict, so only reads before this message count. It is
    /// separate from `Answer` because claude confirms the verdict's text only later.
    AnswerPlaced,
    /// The latest candidate for the verdict.
    Answer(FinalMessage),
    /// An error from which the CLI may still recover.
    Trouble(String),
    /// An error from which the CLI does not recover.
    Fatal(String),
    /// The turn has ended successfully.
    Ended,
    /// The CLI has replaced or dropped part of what the model had been sent.
    HistoryLost,
    /// The call has failed in this way. The verdict that follows is used only for its findings.
    Unproven(Failure),
    /// The model has no tools, and reviews from the prompt alone.
    WithoutTools,
    Model(String),
    /// The usage so far, which replaces any earlier one.
    Usage(Usage),
    /// The id under which the CLI keeps its own transcript.
    Session(String),
    /// The CLI reports that a policy has overridden one of rubber-duck's settings.
    Overridden(Override),
    /// The CLI's own sandbox could not start a command, and gave this error.
    SandboxFailed(String),
    /// The CLI could not reach its provider.
    Unconnected,
}

/// What a CLI's own transcript of a session tells us that its stream does not.
#[derive(Default)]
pub struct Transcript {
    /// Whether the CLI has compacted or cut the conversation.
    pub lost_history: bool,
    pub sandbox_error: Option<String>,
    /// Whether the session's settings would have let a command write.
    pub could_write: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// What the reviewer has ended with so far.
pub enum FinalMessage {
    /// Text that should contain the verdict.
    Text(String),
    /// Text that the CLI marks as narration, whatever it looks like.
    Commentary,
    /// More than one verdict in a single message.
    Several,
    /// The model has ended its turn without using the tool that takes its verdict.
    NotHandedIn,
}

/// What a call has cost, as far as the reviewer reports it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes the cached tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The unit in which copilot bills.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub premium_requests: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
}

impl Usage {
    pub fn add(&mut self, other: &Self) {
        fn sum<T: Copy>(total: &mut Option<T>, more: Option<T>, add: fn(T, T) -> T) {
            *total = total.iter().copied().chain(more).reduce(add);
        }
        sum(&mut self.input_tokens, other.input_tokens, u64::saturating_add);
        sum(&mut self.cached_input_tokens, other.cached_input_tokens, u64::saturating_add);
        sum(&mut self.output_tokens, other.output_tokens, u64::saturating_add);
        sum(&mut self.cost_usd, other.cost_usd, |a, b| a + b);
        sum(&mut self.premium_requests, other.premium_requests, |a, b| a + b);
        sum(&mut self.duration_ms, other.duration_ms, u64::saturating_add);
    }
}

/// The error for a line that is not an event of this CLI, or is a known event in a shape that
/// cannot be read.
pub struct Malformed;

/// The callback to which a decoder gives its events.
pub type Emit<'e> = dyn FnMut(Event<'_>) + 'e;

/// Reads one kind of stream.
pub trait Decoder {
    /// Emits the events of one line. An unknown type of event emits nothing, and is not an error.
    fn decode(&mut self, line: &str, emit: &mut Emit<'_>) -> Result<(), Malformed>;

    /// The reason to report if the stream stops before its final event.
    fn unfinished(&self) -> &'static str;

    /// Whether the CLI makes its model follow the schema. If not, words may come before the
    /// verdict.
    fn enforces_schema(&self) -> bool {
        true
    }

    /// Whether output with no event in it may be a bare verdict.
    fn may_be_plain_text(&self) -> bool {
        false
    }
}
