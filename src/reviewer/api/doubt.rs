//! Whether a server that may drop input has to be sent a padded request.
//!
//! A server that drops its oldest message still counts more than before when a long result has been
//! added, so `TokenFloor` cannot tell. A padded request can, but it costs the whole history again.
//! It is therefore sent only where these estimates leave room for a lost prompt.

use crate::reviewer::stream::Usage;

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
