//! Whether to wait for a provider that has turned a call away, and for how long.

use std::time::Duration;

use super::error::{Failure, FailureKind};

/// The most that the pauses for one call may add up to.
const MOST_WAITING: Duration = Duration::from_secs(90);
const RATE_LIMIT_RETRIES: u32 = 3;
/// The pause after a rate limit that names no time. It doubles with each try.
const FIRST_GUESS: Duration = Duration::from_secs(2);
const OVERLOAD_PAUSE: Duration = Duration::from_secs(5);

/// Words of a limit that no short wait lifts.
const SPENT: &[&str] = &[
    "usage limit",
    "quota",
    "hit your limit",
    "resets",
    "credit",
    "billing",
    "spend cap",
    "http 402",
    "daily",
    "weekly",
    "monthly",
];
const BEFORE_A_TIME: &[&str] = &["try again in ", "retry in ", "retry after ", "please wait "];

/// What one call has waited for one reviewer so far.
#[derive(Default)]
pub struct Patience {
    rate_limits: u32,
    was_overloaded: bool,
    waited: Duration,
}

impl Patience {
    /// The pause before the next try, or `None` to give this reviewer up.
    pub fn pause_after(&mut self, failure: &Failure) -> Option<Duration> {
        let pause = match failure.kind {
            FailureKind::Overloaded if !self.was_overloaded => {
                self.was_overloaded = true;
                OVERLOAD_PAUSE
            }
            FailureKind::Quota if self.rate_limits < RATE_LIMIT_RETRIES => {
                let words = failure.cause().to_lowercase();
                let is_spent = SPENT.iter().any(|sign| words.contains(sign));
                let guess = FIRST_GUESS * 2_u32.pow(self.rate_limits);
                self.rate_limits += 1;
                told_wait(&words).or(if is_spent { None } else { Some(guess) })?
            }
            _ => return None,
        };
        self.waited = self.waited.saturating_add(pause);
        (self.waited <= MOST_WAITING).then_some(pause)
    }
}

/// The time in words such as "try again in 1m2.5s" or "retry after 20 seconds".
fn told_wait(words: &str) -> Option<Duration> {
    let (_, mut rest) = BEFORE_A_TIME.iter().find_map(|lead| words.split_once(lead))?;
    let mut seconds = None;
    while let Some((part, after)) = take_time(rest) {
        *seconds.get_or_insert(0.0) += part;
        rest = after;
    }
    Some(Duration::try_from_secs_f64(seconds?).unwrap_or(Duration::MAX))
}

/// The seconds of a number and its unit, and the text after them.
fn take_time(text: &str) -> Option<(f64, &str)> {
    let text = text.trim_start();
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - after_number.len()].parse().ok()?;
    let text = after_number.trim_start();
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[..text.len() - rest.len()] {
        "ms" | "millisecond" | "milliseconds" => 0.001,
        "s" | "sec" | "second" | "seconds" => 1.0,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3_600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    };
    Some((number * unit, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::stream::cause;

    /// The pauses, in milliseconds, for a provider that says this every time.
    fn pauses(words: &str) -> Vec<u128> {
        let failure = Failure::new(cause::classify(words).unwrap(), words);
        let mut patience = Patience::default();
        std::iter::from_fn(|| Some(patience.pause_after(&failure)?.as_millis())).collect()
    }

    #[test]
    fn a_short_limit_is_waited_out_as_told_and_within_the_bound() {
        assert_eq!(pauses("Rate limit reached. Please try again in 1.2s."), [1200; 3]);
        assert_eq!(pauses("Rate limit reached. Please try again in 850ms. See billing."), [850; 3]);
        assert_eq!(pauses("Rate limit reached. Try again in 1m2.5s."), [62_500]);
        assert_eq!(pauses("Rate limit exceeded. Please retry after 40 seconds."), [40_000; 2]);
        assert_eq!(pauses("last status: 429 Too Many Requests"), [2000, 4000, 8000]);
        assert_eq!(pauses("Selected model is at capacity."), [5000]);
    }

    #[test]
    fn nobody_waits_for_a_spent_quota_or_a_refusal() {
        for words in [
            "Rate limit reached. Please try again in 2 hours 1 minute.",
            &format!("Rate limit reached. Please try again in {}s.", "9".repeat(400)),
            "You've hit your usage limit. Try again at 5:00 PM.",
            "(result success rate_limit, resets at 2026-01-01T00:00:00Z)",
            "status 429: You exceeded your current quota",
            "This content was flagged for possible cybersecurity risk.",
        ] {
            assert_eq!(pauses(words), [0; 0], "{words}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_told_time_is_read_and_the_bound_holds(
            lead in prop::sample::select(BEFORE_A_TIME),
            (minutes, seconds) in (0..3_u64, 0..60_u64),
            (minute, second) in ("m| minutes ", "s| seconds"),
            rest in r"(\.|, or 5s later)?",
        ) {
            let words = format!("rate limit: {lead}{minutes}{minute}{seconds}{second}{rest}");
            prop_assert_eq!(told_wait(&words), Some(Duration::from_secs(minutes * 60 + seconds)));
            prop_assert!(pauses(&words).iter().sum::<u128>() <= MOST_WAITING.as_millis());
        }
    }
}
