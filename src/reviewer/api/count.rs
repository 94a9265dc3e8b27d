//! Whether a server has given its model all that we sent, going by the tokens that it counts.
//!
//! A server whose window is full may drop input and answer 200. Its count is then below what our text
//! must take, or does not rise when we add text. An honest count can fall too, since a server may leave
//! the model's earlier reasoning out. So a count may fall by all that the model has written, and no more.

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

#[cfg(test)]
mod tests {
    use super::*;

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
}
