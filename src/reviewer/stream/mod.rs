//! From a reviewer's stream to its answer, or to the reason why it is no review.
//!
//! Each CLI has a [`Decoder`] that turns its lines into [`Event`]s. Everything after that is
//! the same for all of them, and touches no file, process or clock.

pub mod cause;
pub mod decoding;
pub mod judge;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::base::error::Failure;
use crate::sandbox::confinement::Override;

pub enum Event<'a> {
    /// The reviewer is getting somewhere. Retry notices and heartbeats are not progress.
    Progress,
    /// A turn begins, and nothing before it counts.
    TurnStarted,
    /// The model begins a message, so it has received every earlier output.
    MessageStarted,
    /// A row of the trajectory.
    Step {
        event: &'a str,
        text: Cow<'a, str>,
    },
    /// A tool call; also a row of the trajectory.
    Call {
        event: &'a str,
        text: Cow<'a, str>,
    },
    /// What the reviewer does while it calls no tool, such as "thinking". It is only shown.
    Doing(&'a str),
    /// A tool call has ended. It is a read if it succeeded and brought content.
    Output {
        is_read: bool,
    },
    /// One of the CLI's own tools has read something. With our tools that must not happen.
    OwnToolRan,
    /// The CLI does not offer our tools to its model, or has denied a call of one.
    OurToolsMissing,
    RefusedWrite(String),
    Wrote(String),
    /// The current message holds the answer; claude confirms its content only later.
    AnswerPlaced,
    /// The latest candidate for the verdict.
    Answer(FinalMessage),
    /// An error from which the CLI may still recover.
    Trouble(String),
    /// An error from which it does not.
    Fatal(String),
    /// The turn ended well.
    Ended,
    /// The CLI has replaced or dropped part of what the model had been sent.
    HistoryLost,
    /// The call has failed in this way. The answer that follows is handed on only for its findings.
    Unproven(Failure),
    /// The model has no tools, and answers from the prompt alone.
    WithoutTools,
    Model(String),
    Usage(Usage),
    /// The id under which the CLI keeps its own transcript.
    Session(String),
    /// The CLI reports that a policy has set one of our settings aside.
    Overridden(Override),
    /// The CLI's sandbox could not start a command, and said this.
    SandboxFailed(String),
    /// The CLI could not reach its provider.
    Unconnected,
}

/// What a CLI's own record of a session adds to its stream.
#[derive(Default)]
pub struct Transcript {
    pub lost_history: bool,
    pub sandbox_error: Option<String>,
    /// The session's own settings would have let a command write.
    pub could_write: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
}

pub enum FinalMessage {
    Text(String),
    /// Text that the CLI marks as narration, whatever it looks like.
    Commentary,
    /// More than one verdict in a single message.
    Several,
    /// The model has ended its turn without using the tool that takes its verdict.
    NotHandedIn,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Cached tokens included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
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

/// The line is not an event of this CLI, or a known event in a shape that cannot be read.
pub struct Malformed;

pub type Emit<'e> = dyn FnMut(Event<'_>) + 'e;

pub trait Decoder {
    /// Emits what the line says; an unknown event says nothing.
    fn decode(&mut self, line: &str, emit: &mut Emit<'_>) -> Result<(), Malformed>;

    /// The reason when the stream stops before its final event.
    fn unfinished(&self) -> &'static str;

    /// Whether the CLI holds its model to the schema. If not, words may come before the verdict.
    fn enforces_schema(&self) -> bool {
        true
    }

    /// Whether output with no event in it may be a bare verdict.
    fn may_be_plain_text(&self) -> bool {
        false
    }
}
