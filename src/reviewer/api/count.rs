//! Whether a server has given its model all that we sent, going by the tokens that it counts.
//!
//! A server whose window is full may drop input and answer 200. Its count is then below what our text
//! must take, or does not rise when we add text. An honest count can fall too, since a server may leave
//! the model's earlier reasoning out. So a count may fall by all that the model has written, and no more.
//!
//! Whether a server that may drop input has to be sent a padded request.
//!
//! A server that drops its oldest message still counts more than before when a long result has been
//! added, so `TokenFloor` cannot tell. A padded request can, but it costs the whole history again.
//! It is therefore sent only where these estimates leave room for a lost prompt.

use crate::reviewer::stream::Usage;

/// What the counts of one conversation have to reach.
pub struct TokenFloor {
    /// The fewest tokens that all of our text can take.
    least: u64,
    /// The most that an earlier count shows our text to take, and the fewest tokens of our text since.
    expected: u64,
    /// What the model's own messages in the history can take.
    of_model: u64,
    latest: u64,
    highest: u64,
}

#[derive(Debug, PartialEq)]
pub enum Count {
    Enough,
    /// No tokenizer could fit our text into so few tokens, so the server has dropped input.
    TooLow {
        least: u64,
    },
    /// It is lower than an earlier count leads us to expect. The server may have dropped input. It may also
    /// have left out the tools, or a router may have moved on to a provider that counts in another way.
    Fell {
        expected: u64,
        is_unchanged: bool,
    },
}

impl TokenFloor {
    pub fn new(prompt: &str) -> Self {
        Self { least: least_tokens(prompt), expected: 0, of_model: 0, latest: 0, highest: 0 }
    }

    /// The highest count so far, which the window is known to hold.
    pub fn highest(&self) -> u64 {
        self.highest
    }

    pub fn add_text(&mut self, text: &str) {
        let tokens = least_tokens(text);
        self.least = self.least.saturating_add(tokens);
        self.expected = self.expected.saturating_add(tokens);
    }

    pub fn add_reply(&mut self, tokens: u64) {
        self.of_model = self.of_model.saturating_add(tokens);
    }

    pub fn of_model(&self) -> u64 {
        self.of_model
    }

    /// Takes the count of the next request.
    pub fn check(&mut self, counted: u64) -> Count {
        let is_unchanged = std::mem::replace(&mut self.latest, counted) == counted;
        self.highest = self.highest.max(counted);
        let expected = self.expected;
        self.expected = expected.max(counted.saturating_sub(self.of_model));
        if counted < self.least {
            Count::TooLow { least: self.least }
        } else if counted < expected || is_unchanged {
            Count::Fell { expected: expected.max(counted.saturating_add(1)), is_unchanged }
        } else {
            Count::Enough
        }
    }

    /// The latest request has turned out to be whole, although its count fell.
    pub fn trust_latest(&mut self) {
        self.expected = self.latest.saturating_sub(self.of_model);
    }
}

/// The fewest tokens that the text can take. A tokenizer first splits a text into runs of letters, of digits
/// and of punctuation, and no token spans two of them. Only a single mark may join the word after it, as in
/// `.len`. We also never expect more than one token for 4.5 bytes, since some gateways estimate by size.
///
/// On 1,100 files of code and prose, this came to 74% of OpenAI's `o200k_base` count at the median, and
/// 88% at most.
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

/// How much denser in tokens a result may be than its size and the first request suggest.
const MOST_DENSITY: f64 = 1.4;

#[derive(Default)]
pub struct PromptDoubt {
    prompt_size: f64,
    /// The size of our text since the latest request.
    added_size: f64,
    tokens_per_size: f64,
    /// The input and the output of the latest request.
    latest: Option<[f64; 2]>,
    /// `None` after a single request, which cannot show a small cut.
    is_prompt_kept: Option<bool>,
}

impl PromptDoubt {
    /// `beside` is the rest of the first request: the system text and the tools.
    pub fn new(prompt: &str, beside: &str) -> Self {
        Self {
            prompt_size: size(prompt),
            added_size: size(prompt) + size(beside),
            ..Self::default()
        }
    }

    pub fn remains(&self) -> bool {
        self.is_prompt_kept != Some(true)
    }

    /// A padded request has shown that all was whole up to now.
    pub fn settle(&mut self) {
        self.is_prompt_kept = Some(true);
    }

    pub fn add_text(&mut self, text: &str) {
        self.added_size += size(text);
    }

    pub fn add_counts(&mut self, usage: &Usage) {
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_input_tokens, usage.output_tokens]
                .map(|tokens| tokens.unwrap_or(0) as f64);
        let added = std::mem::take(&mut self.added_size);
        let Some([input_before, output_before]) = self.latest.replace([input, output]) else {
            self.tokens_per_size = input / added;
            return;
        };
        let prompt = self.prompt_size * self.tokens_per_size;
        // The server's cache had the prompt. More than this would have come from another conversation.
        let was_cached =
            (input_before - prompt / 2.0..=input_before + output_before).contains(&cached);
        let most_without_prompt =
            input_before - prompt + added * self.tokens_per_size * MOST_DENSITY + output_before;
        *self.is_prompt_kept.get_or_insert(true) &= was_cached || input > most_without_prompt;
    }
}

/// A measure that goes with the tokens of prose, code and other scripts alike.
fn size(text: &str) -> f64 {
    let weight = |byte: u8| match byte {
        b' ' => 0.5,
        _ if byte.is_ascii_alphabetic() => 1.0,
        _ => 3.0,
    };
    text.bytes().map(weight).sum()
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
