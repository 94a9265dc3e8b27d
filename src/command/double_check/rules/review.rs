//! What a review comes to, and the verdict that follows from it.

use serde::{Deserialize, Serialize};

use super::answer::{Answer, Class, Item, Origin};
use super::tier::Tier;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Readiness {
    Ready,
    NeedsWork,
}

impl Readiness {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::NeedsWork => "needs-work",
        }
    }
}

/// The items that an earlier verdict hands to this review.
#[derive(Clone, Debug, Default)]
pub struct Earlier {
    pub items: Vec<Item>,
    /// The ids of the must-fix items that close by no longer being raised: those whose files
    /// have changed, in a review of the whole diff. Any other stays open until it is ruled on.
    pub may_lapse: Vec<String>,
}

impl Earlier {
    /// The must-fix items that need a ruling, and get none in `answer`.
    pub fn unruled(&self, answer: &Answer) -> Vec<&Item> {
        let mut unruled = Vec::new();
        for item in &self.items {
            if item.is_must_fix()
                && !self.may_lapse.contains(&item.id)
                && !answer.rules_on(&item.id)
            {
                unruled.push(item);
            }
        }
        unruled
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assessment {
    pub tier: Tier,
    pub intent: String,
    /// The gravest first.
    pub items: Vec<Item>,
    pub tests_and_docs: String,
    pub summary: String,
    /// Why it cannot be relied on, after its one repeat.
    pub flaw: Option<String>,
}

impl Assessment {
    /// The answer's items, and the earlier ones on which it is silent.
    pub fn of(answer: Answer, floor: Tier, earlier: &Earlier) -> Self {
        let mut items = answer.items.clone();
        for item in &earlier.items {
            if answer.rules_on(&item.id) {
                continue;
            }
            if item.is_must_fix() && earlier.may_lapse.contains(&item.id) {
                items.push(lapsed(item));
            } else {
                items.push(item.clone());
            }
        }
        items.sort_by_key(|item| item.class);
        Self {
            tier: answer.tier.max(floor),
            intent: answer.intent,
            items,
            tests_and_docs: answer.tests_and_docs,
            summary: answer.summary,
            flaw: None,
        }
    }

    /// A review that cannot be relied on. What it found is shown, but it closes nothing.
    pub fn flawed(answer: Option<Answer>, flaw: String, floor: Tier, earlier: &Earlier) -> Self {
        let mut answer = answer.unwrap_or_default();
        answer.items.retain(|item| !earlier.items.iter().any(|old| old.id == item.id));
        let all_binding = Earlier { may_lapse: Vec::new(), ..earlier.clone() };
        Self { flaw: Some(flaw), ..Self::of(answer, floor, &all_binding) }
    }

    pub fn must_fix(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.is_must_fix())
    }

    pub fn discards(&self, id: &str) -> bool {
        self.items.iter().any(|item| item.id == id && item.class == Class::Discard)
    }

    pub fn to_fix(&self) -> Vec<Item> {
        self.items.iter().filter(|item| item.needs_fix()).cloned().collect()
    }

    pub fn verdict(&self) -> Readiness {
        if self.flaw.is_none() && self.must_fix().next().is_none() {
            Readiness::Ready
        } else {
            Readiness::NeedsWork
        }
    }
}

fn lapsed(item: &Item) -> Item {
    Item {
        origin: Origin::FirstReview,
        class: Class::Discard,
        worth_fixing: false,
        evidence: "A full review of the changed diff was told of it and no longer raises it."
            .into(),
        ..item.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(classes: &[(&str, Class)], earlier: &Earlier) -> Assessment {
        let items = classes.iter().map(|(id, class)| Item::sample(id, Origin::FirstReview, *class));
        let summary = "This needs work.".into();
        let answer = Answer { items: items.collect(), summary, ..Answer::default() };
        Assessment::of(answer, Tier::Medium, earlier)
    }

    #[test]
    fn only_must_fix_items_and_flaws_decide() {
        let none = Earlier::default();
        let clean = review(&[("R1", Class::Discard), ("D1", Class::NiceToHave)], &none);
        assert_eq!((clean.verdict(), clean.tier), (Readiness::Ready, Tier::Medium));
        assert_eq!(review(&[("D1", Class::MustFix)], &none).verdict(), Readiness::NeedsWork);
        let flawed = Assessment::flawed(None, "flaw".into(), Tier::Low, &none);
        assert_eq!(flawed.verdict(), Readiness::NeedsWork);
    }

    #[test]
    fn a_delta_keeps_a_must_fix_open_until_it_is_ruled_on() {
        let items = vec![Item::sample("D1", Origin::New, Class::MustFix)];
        let delta = Earlier { items: items.clone(), may_lapse: Vec::new() };
        assert_eq!(review(&[], &delta).items, items);
        assert_eq!(review(&[("D1", Class::Discard)], &delta).verdict(), Readiness::Ready);
        assert_eq!(
            review(&[], &Earlier { items, may_lapse: vec!["D1".into()] }).verdict(),
            Readiness::Ready
        );
    }
}
