//! Whether a server's counts leave room for a lost prompt.
//!
//! A server that drops its oldest message still counts more than before when a long result has been
//! added, so `TokenFloor` cannot tell. A padded request can, but it costs the whole history again.
//! It is therefore sent only where these estimates leave a doubt.

/// How much denser in tokens a result may be than its size and the first request suggest.
const MOST_DENSITY: f64 = 1.4;
/// Prose and code take about 4.7.
const MOST_SIZE_PER_TOKEN: f64 = 8.0;

/// What the server reports of one request, in tokens.
#[derive(Clone, Copy)]
pub struct TokenCounts {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

pub struct PromptDoubt {
    prompt_size: f64,
    first_request_size: f64,
    tokens_per_size: f64,
    latest: Option<TokenCounts>,
    /// The size of our text since the latest request.
    added_size: f64,
    has_compared: bool,
    is_raised: bool,
}

impl PromptDoubt {
    /// `beside` is the rest of the first request: the system text and the tools.
    pub fn new(prompt: &str, beside: &str) -> Self {
        Self {
            prompt_size: size(prompt),
            first_request_size: size(prompt) + size(beside),
            tokens_per_size: 0.0,
            latest: None,
            added_size: 0.0,
            has_compared: false,
            is_raised: false,
        }
    }

    /// Whether the prompt may have been lost. Always so after a single request, which cannot show a
    /// small cut.
    pub fn remains(&self) -> bool {
        self.is_raised || !self.has_compared
    }

    pub fn add_text(&mut self, text: &str) {
        self.added_size += size(text);
    }

    pub fn add_counts(&mut self, counts: TokenCounts) {
        match self.latest {
            None => {
                self.tokens_per_size = counts.input as f64 / self.first_request_size;
                self.is_raised = self.tokens_per_size * MOST_SIZE_PER_TOKEN < 1.0;
            }
            Some(latest) => {
                self.has_compared = true;
                self.is_raised |= !self.has_kept_prompt(latest, counts);
            }
        }
        (self.latest, self.added_size) = (Some(counts), 0.0);
    }

    /// Either the server's cache had the prompt, or the count is too high to be without it.
    fn has_kept_prompt(&self, before: TokenCounts, now: TokenCounts) -> bool {
        let prompt = self.prompt_size * self.tokens_per_size;
        let most_added =
            self.added_size * self.tokens_per_size * MOST_DENSITY + before.output as f64;
        // More than this came from another conversation.
        let cacheable =
            before.input as f64 - prompt / 2.0..=before.input as f64 + before.output as f64;
        cacheable.contains(&(now.cached as f64))
            || now.input as f64 > before.input as f64 - prompt + most_added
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

    /// A prompt of 2,000 tokens and 500 beside it, at four letters a token.
    fn after_first(input: u64) -> PromptDoubt {
        let mut doubt = PromptDoubt::new(&"a".repeat(8_000), &"a".repeat(2_000));
        doubt.add_counts(TokenCounts { input, cached: 0, output: 50 });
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
            let mut doubt = after_first(2_500);
            doubt.add_text(&"a".repeat(result * 4));
            doubt.add_counts(TokenCounts { input, cached, output: 50 });
            assert_eq!(doubt.remains(), remains, "{result} {input} {cached}");
        }
    }

    #[test]
    fn one_request_leaves_a_doubt_and_so_does_a_first_count_that_is_low() {
        assert!(after_first(2_500).remains());
        let mut doubt = after_first(1_000);
        doubt.add_counts(TokenCounts { input: 1_100, cached: 1_000, output: 50 });
        assert!(doubt.remains());
    }
}
