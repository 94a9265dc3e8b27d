//! Decides whether to try again after a provider has rejected a request with a rate limit or an
//! overload, and how long to wait first.
//!
//! A CLI's call and an API's request have the same back-off. There are at most three retries, after
//! 2, 4 and 8 seconds, or after a longer time if the provider names one. If the waits would add up
//! to more than 90 seconds, as with "try again in 2 hours", we give up at once.

use std::time::Duration;

use super::stream::cause::{self, Cause};
use crate::base::error::{Failure, FailureKind};

/// The shortest pause before each retry.
const PAUSE_SECONDS: [u64; 3] = [2, 4, 8];
/// The most that the pauses may add up to.
const MOST_WAITING: Duration = Duration::from_secs(90);
/// The phrases with which providers introduce the time to wait.
const WAIT_PHRASES: &[&str] = &["try again in ", "retry in ", "retry after ", "please wait "];

/// The pauses that one call of a CLI, or one request to an API, has had so far.
#[derive(Default)]
pub struct Backoff {
    pauses: usize,
    waited: Duration,
}

impl Backoff {
    /// The pause before the next try, or `None` to give up. `told` is the wait that the provider
    /// has asked for.
    pub fn pause(&mut self, cause: Cause, told: Option<Duration>) -> Option<Duration> {
        let is_temporary = match cause {
            Cause::Overloaded | Cause::RateLimit | Cause::FlawedCall => true,
            // Such a limit often lasts for hours, so we wait only if we know for how long.
            Cause::Allowance | Cause::LongPeriod => told.is_some(),
            _ => false,
        };
        let least = PAUSE_SECONDS.get(self.pauses).filter(|_| is_temporary)?;
        let pause = Duration::from_secs(*least).max(told.unwrap_or_default());
        self.pauses += 1;
        self.waited = self.waited.saturating_add(pause);
        (self.waited <= MOST_WAITING).then_some(pause)
    }

    /// Like `pause`, for a CLI's failure. The cause and the wait are read from its message.
    pub fn pause_after(&mut self, failure: &Failure) -> Option<Duration> {
        let words = failure.cause();
        let is_lasting =
            |cause: &Cause| matches!(cause, Cause::Spent | Cause::Allowance | Cause::LongPeriod);
        let cause = match failure.kind {
            FailureKind::Overloaded => Cause::Overloaded,
            FailureKind::Quota => {
                cause::named_in(words).into_iter().find(is_lasting).unwrap_or(Cause::RateLimit)
            }
            _ => return None,
        };
        self.pause(cause, told_wait(words))
    }
}

/// The wait that a message asks for, as in "try again in 1m2.5s" or "retry after 20 seconds".
pub fn told_wait(words: &str) -> Option<Duration> {
    let words = words.to_lowercase();
    parse_wait(WAIT_PHRASES.iter().find_map(|lead| words.split_once(lead))?.1)
}

/// Parses the duration at the start of the text, such as "20s" or "1m2.5s".
pub fn parse_wait(mut rest: &str) -> Option<Duration> {
    let mut seconds = None;
    while let Some((part, after)) = take_time(rest) {
        *seconds.get_or_insert(0.0) += part;
        rest = after;
    }
    Some(Duration::try_from_secs_f64(seconds?).unwrap_or(Duration::MAX))
}

/// Parses one number with its unit. Returns that in seconds, and the rest of the text.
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

    /// The pauses, in milliseconds, for a provider that says this every time.
    fn pauses(words: &str) -> Vec<u128> {
        let failure = Failure::new(cause::classify(words).unwrap(), words);
        let mut backoff = Backoff::default();
        std::iter::from_fn(|| Some(backoff.pause_after(&failure)?.as_millis())).collect()
    }

    #[test]
    fn a_short_limit_is_waited_out_at_least_as_long_as_told_and_within_the_bound() {
        assert_eq!(pauses("Rate limit reached. Please try again in 2.5s."), [2500, 4000, 8000]);
        assert_eq!(
            pauses("Rate limit reached. Please try again in 9850ms. See billing."),
            [9850; 3]
        );
        assert_eq!(pauses("Rate limit reached. Try again in 1m2.5s."), [62_500]);
        assert_eq!(pauses("Rate limit exceeded. Please retry after 40 seconds."), [40_000; 2]);
        assert_eq!(pauses("last status: 429 Too Many Requests"), [2000, 4000, 8000]);
        assert_eq!(pauses("Selected model is at capacity."), [2000, 4000, 8000]);
        assert_eq!(pauses("You exceeded your current quota. Please retry in 50.5s."), [50_500]);
    }

    #[test]
    fn nobody_waits_for_a_spent_quota_or_a_refusal() {
        for words in [
            "Rate limit reached. Please try again in 2 hours 1 minute.",
            &format!("Rate limit reached. Please try again in {}s.", "9".repeat(400)),
            "You've hit your usage limit. Try again at 5:00 PM.",
            "(result success rate_limit, resets at 2026-01-01T00:00:00Z)",
            "status 429: You exceeded your current quota",
            "insufficient_quota; try again in 1s",
            "This content was flagged for possible cybersecurity risk.",
        ] {
            assert_eq!(pauses(words), [0; 0], "{words}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_told_time_is_read_and_the_bound_holds(
            lead in prop::sample::select(WAIT_PHRASES),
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
