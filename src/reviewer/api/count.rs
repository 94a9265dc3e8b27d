//! Whether a server has given its model all that we sent, going by the tokens that it counts.
//!
//! A server whose window is full drops input and answers 200. Its count is then below what the text
//! must take, or does not rise when text is added.

/// The least that the next request of one conversation can count.
pub struct TokenFloor {
    /// The first request's count, and the floor of all text that has been added since.
    of_our_text: u64,
    /// The latest count, and the floor of the text that has been added since.
    since_latest: u64,
    /// The highest count so far, which the window is known to hold.
    highest: Option<u64>,
}

impl TokenFloor {
    pub fn new(prompt: &str) -> Self {
        let least = least_tokens(prompt);
        Self { of_our_text: least, since_latest: least, highest: None }
    }

    pub fn least(&self) -> u64 {
        self.since_latest
    }

    pub fn highest(&self) -> u64 {
        self.highest.unwrap_or(0)
    }

    /// Takes the count of a request. False if the request cannot have been whole.
    pub fn admits(&mut self, counted: u64) -> bool {
        if counted < self.least() {
            return false;
        }
        if self.highest.is_none() {
            self.of_our_text = counted;
        }
        self.highest = self.highest.max(Some(counted));
        self.since_latest = counted;
        true
    }

    pub fn add_result(&mut self, text: &str) {
        let least = least_tokens(text);
        self.of_our_text = self.of_our_text.saturating_add(least);
        self.since_latest = self.since_latest.saturating_add(least);
    }

    /// Lowers the floor to our own text, since after a user's message many servers leave the model's
    /// earlier reasoning out.
    pub fn add_user_message(&mut self, text: &str) {
        self.add_result(text);
        self.since_latest = self.of_our_text;
    }
}

/// The fewest tokens that the text can take. It goes by words, since a token hardly ever spans a space
/// and may hold from 2 to 40 bytes.
pub fn least_tokens(text: &str) -> u64 {
    (text.split_whitespace().count() as u64 * 3).div_ceil(4)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(count: usize) -> String {
        "word ".repeat(count)
    }

    #[test]
    fn a_count_far_below_the_prompt_is_a_cut_but_blank_space_is_none() {
        assert!(!TokenFloor::new(&words(1_000)).admits(256));
        assert!(TokenFloor::new(&format!("a{}b", " ".repeat(40_000))).admits(1_000));
    }

    #[test]
    fn a_count_that_stays_or_falls_when_a_result_is_added_is_a_cut() {
        for (counted, is_whole) in [(82, false), (2_000, false), (2_001, true)] {
            let mut floor = TokenFloor::new(&words(10));
            assert!(floor.admits(2_000));
            floor.add_result("x");
            assert_eq!(floor.admits(counted), is_whole, "{counted}");
        }
    }

    #[test]
    fn reasoning_may_go_after_a_users_message_but_the_prompt_may_not() {
        for (counted, is_whole) in [(2_400, true), (2_100, false)] {
            let mut floor = TokenFloor::new(&words(10));
            assert!(floor.admits(2_000));
            floor.add_result(&words(400));
            assert!(floor.admits(9_000));
            floor.add_user_message(&words(20));
            assert_eq!(floor.admits(counted), is_whole, "{counted}");
        }
    }
}
