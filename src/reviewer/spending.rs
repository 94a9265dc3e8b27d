//! What the calls of a model have cost, in tokens and in dollars.

use serde::{Deserialize, Serialize};

use super::stream::Usage;
use crate::base::reviewer_id::ReviewerId;

/// The total of the calls to one reviewer with one model and effort. The ledger stores this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub reviewer: ReviewerId,
    /// `None` if no model was asked for and the reviewer did not say which it used. The same goes
    /// for `effort`.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub calls: u32,
    pub usage: Usage,
}

impl Spending {
    /// Adds these calls to the entry of `all` with the same reviewer, model and effort, or else as
    /// a new entry.
    pub fn add_to(&self, all: &mut Vec<Self>) {
        let is_alike = |other: &&mut Self| {
            (&other.reviewer, &other.model, &other.effort)
                == (&self.reviewer, &self.model, &self.effort)
        };
        match all.iter_mut().find(is_alike) {
            Some(known) => {
                known.calls += self.calls;
                known.usage.add(&self.usage);
            }
            None => all.push(self.clone()),
        }
    }
}

/// What a provider charges, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    input: f64,
    /// If this is not set, cached tokens cost as much as other input.
    cached_input: Option<f64>,
    output: f64,
}

impl Prices {
    pub fn are_valid(&self) -> bool {
        let mut all = [self.input, self.output].into_iter().chain(self.cached_input);
        all.all(|price| price.is_finite() && price >= 0.0)
    }

    /// The cost in US dollars. `None` if the provider reported no token counts.
    pub fn cost_of(&self, usage: &Usage) -> Option<f64> {
        let (input, output) = (usage.input_tokens?, usage.output_tokens?);
        let cached = usage.cached_input_tokens.unwrap_or(0).min(input);
        let for_a_million = (input - cached) as f64 * self.input
            + cached as f64 * self.cached_input.unwrap_or(self.input)
            + output as f64 * self.output;
        Some(for_a_million / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_are_part_of_the_input_and_have_their_own_price() {
        let usage = Usage {
            input_tokens: Some(3_000_000),
            cached_input_tokens: Some(2_000_000),
            output_tokens: Some(100_000),
            ..Usage::default()
        };
        let prices = Prices { input: 3.0, cached_input: Some(0.25), output: 15.0 };
        assert_eq!(prices.cost_of(&usage), Some(5.0));
        assert_eq!(Prices { cached_input: None, ..prices }.cost_of(&usage), Some(10.5));
        assert_eq!(prices.cost_of(&Usage::default()), None);
    }
}
