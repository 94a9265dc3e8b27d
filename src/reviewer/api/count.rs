//! The arithmetic by which we tell from a server's token counts whether it has dropped input.
//! [`super::conversation`] explains the problem, with a worked case.
//!
//! A **count** is the number of input tokens that the server reports for one request. Two estimates
//! look at each count, and they err in opposite directions:
//!
//! - [`TokenFloor`] assumes that our text takes the fewest tokens possible. A count below that is
//!   evidence that input was lost.
//! - [`PromptDoubt`] assumes that the text added since the last request takes a great many tokens.
//!   A count above that is evidence that the prompt is still there.
//!
//! A count between the two shows nothing, and then only a padded request can tell.

use crate::reviewer::stream::Usage;

/// Added text may take this many times the tokens that its weight and the first count suggest.
const DENSITY_MARGIN: f64 = 1.4;

/// The lower bounds that the counts of one conversation have to reach.
///
/// "Our text" is the prompt, the tool results and our own messages. The server must keep all of it.
/// It need not keep what the model wrote, since some servers leave earlier reasoning out. So an
/// honest count may fall by as much as the model has written, and no more.
///
/// For example, a request counts 9,000 tokens, and the model's messages in it can explain 5,000.
/// Our text then takes at least 4,000. If we add a result of at least 20 tokens, the next count has
/// to be 4,020 or more.
pub struct TokenFloor {
    /// The bound from the text alone: [`least_tokens`] of all our text.
    least: u64,
    /// The bound from earlier counts: the most that one of them has shown our text to take, plus
    /// [`least_tokens`] of the text that we have added since.
    expected: u64,
    /// The most tokens that the model's own messages in the history can take.
    model_tokens: u64,
    latest: u64,
    highest: u64,
}

/// How a count compares with the bounds of a [`TokenFloor`].
#[derive(Debug, PartialEq)]
pub enum Count {
    Enough,
    /// No tokenizer could fit our text into so few tokens, so the server has dropped input.
    TooLow {
        least: u64,
    },
    /// The count is lower than earlier counts lead us to expect, or it has not changed although the
    /// request grew. The server may have dropped input. But it may also have left out the tools, or
    /// a router may have switched to a provider that counts differently.
    Fell {
        expected: u64,
        is_unchanged: bool,
    },
}

impl TokenFloor {
    pub fn new(prompt: &str) -> Self {
        Self { least: least_tokens(prompt), expected: 0, model_tokens: 0, latest: 0, highest: 0 }
    }

    /// The highest count so far. The context window is at least this large.
    pub fn highest(&self) -> u64 {
        self.highest
    }

    pub fn add_text(&mut self, text: &str) {
        let tokens = least_tokens(text);
        self.least = self.least.saturating_add(tokens);
        self.expected = self.expected.saturating_add(tokens);
    }

    pub fn add_reply(&mut self, tokens: u64) {
        self.model_tokens = self.model_tokens.saturating_add(tokens);
    }

    pub fn model_tokens(&self) -> u64 {
        self.model_tokens
    }

    /// Compares the next request's count with the bounds, and raises them for later requests.
    pub fn check(&mut self, counted: u64) -> Count {
        let is_unchanged = std::mem::replace(&mut self.latest, counted) == counted;
        self.highest = self.highest.max(counted);
        let expected = self.expected;
        self.expected = expected.max(counted.saturating_sub(self.model_tokens));
        if counted < self.least {
            Count::TooLow { least: self.least }
        } else if counted < expected || is_unchanged {
            Count::Fell { expected: expected.max(counted.saturating_add(1)), is_unchanged }
        } else {
            Count::Enough
        }
    }

    /// Starts again from the latest count, after it fell and the request still proved complete.
    pub fn trust_latest(&mut self) {
        self.expected = self.latest.saturating_sub(self.model_tokens);
    }
}

/// The fewest tokens that the text can take.
///
/// A tokenizer first splits a text into runs of letters, of digits and of punctuation, and no token
/// spans two runs. The exception is that a single mark may join the word after it, as in `.len`. So
/// we count the runs. We also never expect more than one token for 4.5 bytes, since some gateways
/// estimate their counts from the size.
///
/// On 1,100 files of code and prose, this came to 74% of OpenAI's `o200k_base` count at the median,
/// and 88% at most.
pub fn least_tokens(text: &str) -> u64 {
    #[derive(PartialEq)]
    enum Class {
        Blank,
        Letter,
        Digit,
        Mark,
    }
    let class = |byte: u8| match byte {
        _ if byte.is_ascii_whitespace() => Class::Blank,
        _ if byte.is_ascii_digit() => Class::Digit,
        _ if byte.is_ascii_punctuation() => Class::Mark,
        _ => Class::Letter,
    };
    let mut runs = text.as_bytes().chunk_by(|one, next| class(*one) == class(*next)).peekable();
    let mut tokens = 0;
    while let Some(run) = runs.next() {
        let is_before_word = runs.peek().is_some_and(|next| class(next[0]) == Class::Letter);
        tokens += match class(run[0]) {
            Class::Blank => 0,
            Class::Mark if run.len() == 1 && is_before_word => 0,
            _ => 1,
        };
    }
    tokens.min(text.len() as u64 * 2 / 9)
}

/// Tracks whether the counts leave it possible that the server has dropped the prompt.
///
/// If a long tool result pushes the prompt out of the context window, the count still rises, so
/// [`TokenFloor`] notices nothing. A padded request would, but it is billed for the whole
/// conversation again. This type saves that request when every count after the first shows that the
/// prompt was there, in one of two ways:
///
/// - The count is higher than the request could have had without the prompt.
/// - The server says that it read the previous request, prompt included, from its cache.
#[derive(Default)]
pub struct PromptDoubt {
    /// The [`weight`] of the prompt.
    prompt_weight: f64,
    /// The weight of the text that we have added since the latest request.
    added_weight: f64,
    /// This server's rate, as measured on the first request.
    tokens_per_weight: f64,
    /// The input and output tokens of the latest request.
    latest: Option<[f64; 2]>,
    /// Whether every request has been shown to contain the prompt. It is `None` after only one
    /// request, since a single count cannot reveal a small cut.
    is_prompt_kept: Option<bool>,
}

impl PromptDoubt {
    /// `overhead` is the rest of the first request: the system text and the tools' definitions.
    pub fn new(prompt: &str, overhead: &str) -> Self {
        Self {
            prompt_weight: weight(prompt),
            added_weight: weight(prompt) + weight(overhead),
            ..Self::default()
        }
    }

    /// Whether the prompt may have been lost.
    pub fn remains(&self) -> bool {
        self.is_prompt_kept != Some(true)
    }

    /// Records that a padded request has shown the conversation to be complete so far.
    pub fn clear(&mut self) {
        self.is_prompt_kept = Some(true);
    }

    pub fn add_text(&mut self, text: &str) {
        self.added_weight += weight(text);
    }

    /// Takes the counts of the next request.
    pub fn add_counts(&mut self, usage: &Usage) {
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_input_tokens, usage.output_tokens]
                .map(|tokens| tokens.unwrap_or(0) as f64);
        let added = std::mem::take(&mut self.added_weight);
        let Some([input_before, output_before]) = self.latest.replace([input, output]) else {
            self.tokens_per_weight = input / added;
            return;
        };
        let prompt = self.prompt_weight * self.tokens_per_weight;
        // The cached part must reach at least halfway into the prompt, since the system text and
        // the tools stay cached when the prompt is dropped. If it exceeds the previous request and
        // its reply, it comes from another conversation and shows nothing.
        let was_cached =
            (input_before - prompt / 2.0..=input_before + output_before).contains(&cached);
        // The highest count that this request could have if the prompt had been dropped.
        let most_without_prompt =
            input_before - prompt + added * self.tokens_per_weight * DENSITY_MARGIN + output_before;
        *self.is_prompt_kept.get_or_insert(true) &= was_cached || input > most_without_prompt;
    }
}

/// A measure of size that is roughly proportional to tokens, for prose, code and non-Latin scripts
/// alike.
fn weight(text: &str) -> f64 {
    let of_byte = |byte: u8| match byte {
        b' ' => 0.5,
        _ if byte.is_ascii_alphabetic() => 1.0,
        _ => 3.0,
    };
    text.bytes().map(of_byte).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reviewer::api::wire;

    fn words(count: usize) -> String {
        "word ".repeat(count)
    }

    #[test]
    fn a_count_far_below_the_prompt_is_a_cut_but_blank_space_is_none() {
        assert_eq!(TokenFloor::new(&words(1_000)).check(256), Count::TooLow { least: 1_000 });
        let blank = format!("a{}b", " ".repeat(40_000));
        assert_eq!(TokenFloor::new(&blank).check(1_000), Count::Enough);
    }

    #[test]
    fn code_without_spaces_takes_a_token_for_each_run() {
        assert_eq!(least_tokens("measurement=computation(beginning[100]).attribute;"), 8);
        assert_eq!(least_tokens("a=b(c[1]).d;"), 2);
    }

    #[test]
    fn reasoning_may_go_but_our_own_text_may_not() {
        let fell = |expected, is_unchanged| Count::Fell { expected, is_unchanged };
        for (counted, expected) in [
            (4_020, Count::Enough),
            (4_019, fell(4_020, false)),
            (9_000, fell(9_001, true)),
            (82, Count::TooLow { least: 430 }),
        ] {
            let mut floor = TokenFloor::new(&words(10));
            assert_eq!(floor.check(2_000), Count::Enough);
            floor.add_reply(5_000);
            floor.add_text(&words(400));
            assert_eq!(floor.check(9_000), Count::Enough);
            floor.add_reply(50);
            floor.add_text(&words(20));
            assert_eq!(floor.check(counted), expected, "{counted}");
        }
    }

    #[test]
    fn a_count_that_is_trusted_is_the_new_start() {
        let mut floor = TokenFloor::new(&words(10));
        floor.check(2_000);
        assert!(matches!(floor.check(1_500), Count::Fell { .. }));
        floor.trust_latest();
        assert_eq!(floor.check(1_600), Count::Enough);
    }

    fn counts(input: u64, cached: u64) -> Usage {
        wire::usage(&input.into(), &cached.into(), &50.into())
    }

    /// A prompt of 2,000 tokens and 500 beside it, at four letters a token.
    fn after_first() -> PromptDoubt {
        let mut doubt = PromptDoubt::new(&"a".repeat(8_000), &"a".repeat(2_000));
        doubt.add_counts(&counts(2_500, 0));
        doubt
    }

    #[test]
    fn a_long_result_can_hide_a_lost_prompt_unless_the_cache_had_it() {
        for (result, input, cached, remains) in [
            (1_000, 3_550, 0, false),
            (6_000, 6_550, 0, true),
            // The system text and the tools stay in the cache when the prompt goes.
            (6_000, 6_550, 500, true),
            (6_000, 6_550, 6_500, true),
            (6_000, 8_550, 0, true),
            (6_000, 8_550, 2_432, false),
        ] {
            let mut doubt = after_first();
            doubt.add_text(&"a".repeat(result * 4));
            doubt.add_counts(&counts(input, cached));
            assert_eq!(doubt.remains(), remains, "{result} {input} {cached}");
        }
    }

    #[test]
    fn one_request_leaves_a_doubt() {
        assert!(after_first().remains());
    }
}
