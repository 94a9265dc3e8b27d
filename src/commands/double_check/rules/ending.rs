//! How a double-check ends: what each ending does to the labels, and the marker that reports it.
//!
//! The marker is the last line of output, and dispatchers parse it. An example is `[pylot]
//! outcome="double-check blocked: the head keeps moving" status=blocked`.

use serde::{Deserialize, Serialize};

use super::review::PullVerdict;
use super::sanitize;
use crate::base::text;
use crate::config::settings::DoubleCheckSettings;

const FAIL_CLOSED: &str = "first-check-fail-closed";
const RECHECK_FAIL: &str = "recheck-fail";

/// The five endings that post a verdict. A `Recheck` ending is that of a pull request which already
/// had the needs-work label, and `Pass` means the verdict `ready`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    FirstPass,
    FirstFail,
    RecheckPass,
    RecheckFail,
    /// An earlier `ready` verdict applies to this change too, so nothing was reviewed.
    Carried,
}

/// The two labels that a double-check sets. Their names come from the settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    Checked,
    NeedsWork,
}

impl Label {
    pub fn name(self, settings: &DoubleCheckSettings) -> &str {
        match self {
            Self::Checked => &settings.checked_label,
            Self::NeedsWork => &settings.needs_work_label,
        }
    }

    pub fn color(self) -> &'static str {
        match self {
            Self::Checked => "0075ca",
            Self::NeedsWork => "d93f0b",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LabelStep {
    Add(Label),
    Remove(Label),
}

impl Ending {
    /// Every kind of hidden line that [`Self::notice`] can give.
    pub const NOTICES: [&str; 2] = [FAIL_CLOSED, RECHECK_FAIL];

    /// The ending for a review's verdict. `is_recheck` says that the needs-work label is on.
    pub fn of(verdict: PullVerdict, is_recheck: bool) -> Self {
        match (verdict, is_recheck) {
            (PullVerdict::Ready, false) => Self::FirstPass,
            (PullVerdict::Ready, true) => Self::RecheckPass,
            (PullVerdict::NeedsWork, false) => Self::FirstFail,
            (PullVerdict::NeedsWork, true) => Self::RecheckFail,
        }
    }

    pub fn verdict(self) -> PullVerdict {
        match self {
            Self::FirstPass | Self::RecheckPass | Self::Carried => PullVerdict::Ready,
            Self::FirstFail | Self::RecheckFail => PullVerdict::NeedsWork,
        }
    }

    /// The label changes, in order. A workflow that the checked label triggers must never find the
    /// needs-work label still on. `RecheckPass` removes the checked label before adding it, so that
    /// such a workflow is triggered again.
    pub fn label_steps(self) -> &'static [LabelStep] {
        use {Label::*, LabelStep::*};
        match self {
            Self::FirstPass => &[Add(Checked)],
            Self::FirstFail => &[Remove(Checked), Add(NeedsWork)],
            Self::RecheckPass => &[Remove(NeedsWork), Remove(Checked), Add(Checked)],
            Self::RecheckFail | Self::Carried => &[],
        }
    }

    /// Whether each label must be on or off afterwards, for the marker to be true.
    pub fn final_labels(self) -> &'static [(Label, bool)] {
        use Label::*;
        match self {
            Self::FirstPass | Self::RecheckPass | Self::Carried => {
                &[(Checked, true), (NeedsWork, false)]
            }
            Self::FirstFail => &[(Checked, false), (NeedsWork, true)],
            Self::RecheckFail => &[(NeedsWork, true)],
        }
    }

    /// The kind of hidden line that heads this ending's notice, if it has one. A pull request gets
    /// each kind of notice only once.
    pub fn notice(self) -> Option<&'static str> {
        match self {
            Self::FirstFail => Some(FAIL_CLOSED),
            Self::RecheckFail => Some(RECHECK_FAIL),
            _ => None,
        }
    }

    /// The text of the success marker. `pull` is `owner/name#number`. Dispatchers match these exact
    /// words, so they stay the same when the labels are renamed in the settings.
    pub fn outcome(self, pull: &str, findings: usize, fixes: usize) -> String {
        match self {
            Self::FirstPass => format!(
                "double-checked {pull} — verdict ready, {findings} findings curated, {fixes} fixes pushed"
            ),
            Self::FirstFail => format!(
                "double-check {pull} — verdict needs-work, double-checked withheld, needs-work retained"
            ),
            Self::RecheckPass => {
                format!("double-checked re-check PASS {pull} — loop closed, cto-review re-fired")
            }
            Self::RecheckFail => {
                format!("double-checked re-check FAIL {pull} — needs-work retained")
            }
            Self::Carried => {
                format!("double-check {pull} — verdict carried: patch-id unchanged, no re-review")
            }
        }
    }
}

/// The `[PREFIX:NONCE]` with which a marker starts. Its methods make the whole line.
pub struct MarkerPrefix<'a> {
    pub prefix: &'a str,
    pub nonce: Option<&'a str>,
}

impl MarkerPrefix<'_> {
    pub fn success(&self, outcome: &str) -> String {
        self.line(outcome, "success")
    }

    pub fn failed(&self, stage: u8, reason: &str) -> String {
        self.line(
            &format!("double-check failed at stage {stage:02}: {}", quotable(reason)),
            "failed",
        )
    }

    pub fn blocked(&self, reason: &str) -> String {
        self.line(&format!("double-check blocked: {}", quotable(reason)), "blocked")
    }

    fn line(&self, outcome: &str, status: &str) -> String {
        let nonce =
            self.nonce.map(|nonce| format!(":{}", sanitize::line(nonce))).unwrap_or_default();
        format!("[{}{nonce}] outcome=\"{outcome}\" status={status}", self.prefix)
    }
}

/// Makes a reason safe to put between the marker's double quotes.
fn quotable(reason: &str) -> String {
    text::clip(&sanitize::line(reason), 500).replace('"', "'").replace('\\', "/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steps_reach_the_final_labels_and_never_promote_beside_needs_work() {
        for verdict in [PullVerdict::Ready, PullVerdict::NeedsWork] {
            for mut on in [[false, false], [true, false], [false, true], [true, true]] {
                let ending = Ending::of(verdict, on[Label::NeedsWork as usize]);
                for step in ending.label_steps() {
                    let (LabelStep::Add(label) | LabelStep::Remove(label)) = *step;
                    on[label as usize] = matches!(step, LabelStep::Add(_));
                    if *step == LabelStep::Add(Label::Checked) {
                        assert_eq!((verdict, on), (PullVerdict::Ready, [true, false]));
                    }
                }
                for (label, expected) in ending.final_labels() {
                    assert_eq!(on[*label as usize], *expected, "{ending:?}");
                }
            }
        }
    }
}
