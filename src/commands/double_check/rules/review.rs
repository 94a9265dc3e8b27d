//! The result of a review, and the verdict that follows from it.
//!
//! An [`Assessment`] combines the reviewer's reply with the items that were open before, and a
//! [`ReviewSummary`] adds how the review was made and what was fixed. The journal and the JSON
//! output store both, so their keys must not change.
//!
//! rubber-duck also raises items of its own, on the secrets that a pull request adds. Each review
//! makes them again from the diff. No model rules on them and no fixer gets them, since a pushed
//! secret has to be revoked, which only a person can do.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::answer::{Answer, Class, Item, ItemPlace, Origin, SECRET_ID_PREFIX, Tier};
use crate::base::path::RepoPath;
use crate::base::secrets::added::{self, FileSecret};
use crate::base::secrets::mask::Mask;
use crate::base::text;
use crate::change::Oid;
use crate::finding::place::NamedPlace;
use crate::finding::reproduction::Reproduction;

/// A line of the description such as `Not a secret: tests/a.key` declares that the secrets in that
/// file are only fixtures.
const EXCUSE: &str = "Not a secret:";

/// Whether a pull request may go in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PullVerdict {
    Ready,
    NeedsWork,
}

impl PullVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::NeedsWork => "needs-work",
        }
    }
}

/// What a review has concluded, including the earlier items that are still open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assessment {
    pub tier: Tier,
    pub intent: String,
    /// The most severe first.
    pub items: Vec<Item>,
    pub tests_and_docs: String,
    pub summary: String,
    /// Why the review cannot be relied on, even after its second attempt.
    pub flaw: Option<String>,
}

impl Assessment {
    /// Takes the reply's items, and keeps the `earlier` items that it does not mention. So only a
    /// ruling closes a must-fix, even if its file has been rewritten since.
    pub fn of(answer: Answer, floor: Tier, earlier: &[Item]) -> Self {
        let mut items = answer.items.clone();
        items.extend(earlier.iter().filter(|item| !answer.rules_on(&item.id)).cloned());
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

    /// A review that cannot be relied on. Its new findings are reported, but its rulings on
    /// `earlier` items are dropped, so it closes nothing.
    pub fn flawed(answer: Option<Answer>, flaw: String, floor: Tier, earlier: &[Item]) -> Self {
        let mut answer = answer.unwrap_or_default();
        answer.items.retain(|item| !earlier.iter().any(|old| old.id == item.id));
        Self { flaw: Some(flaw), ..Self::of(answer, floor, earlier) }
    }

    /// Adds the items on secrets, each before the reviewer's items of the same class.
    pub fn add_secret_items(&mut self, secret_items: impl IntoIterator<Item = Item>) {
        self.items.splice(..0, secret_items);
        self.items.sort_by_key(|item| item.class);
    }

    /// Masks the secrets in all texts. This must happen before a text is cut or escaped, after
    /// which the mask would no longer recognise them.
    pub fn mask(&mut self, mask: &Mask) {
        let Self { intent, items, tests_and_docs, summary, flaw, tier: _ } = self;
        let of_items = items.iter_mut().flat_map(|item| {
            let Item { place, claim, evidence, reproduction, .. } = item;
            let of_script =
                reproduction.iter_mut().flat_map(|Reproduction { script, first_run, .. }| {
                    [script].into_iter().chain(first_run.as_mut().map(|ran| &mut ran.output))
                });
            [place, claim, evidence].into_iter().chain(of_script)
        });
        for words in [intent, tests_and_docs, summary].into_iter().chain(flaw).chain(of_items) {
            *words = mask.text(words).into_owned();
        }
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

    pub fn verdict(&self) -> PullVerdict {
        if self.flaw.is_none() && self.must_fix().next().is_none() {
            PullVerdict::Ready
        } else {
            PullVerdict::NeedsWork
        }
    }
}

/// Everything that the comment, the report and the JSON output say about one review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewSummary {
    #[serde(flatten)]
    pub review: Assessment,
    /// The CLI, and its model where known.
    pub reviewer: String,
    /// The reviewer is the same CLI as the agent that ran the double-check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_vendor: bool,
    /// What kept the reviewer from writing.
    pub confinement: String,
    /// `full` or `delta`, and why.
    pub scope: String,
    pub first_review: Freshness,
    pub read: Vec<String>,
    pub unread: Vec<String>,
    /// The skipped files, each with its reason.
    pub skipped: Vec<String>,
    pub fixes: Fixes,
    /// The place of each item that this review has located in a file, by the item's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub places: BTreeMap<String, ItemPlace>,
}

impl ReviewSummary {
    pub fn fixes_pushed(&self) -> usize {
        self.fixes.pushed.as_ref().map_or(0, |pushed| pushed.items.len())
    }

    pub fn is_fixed(&self, item: &Item) -> bool {
        self.fixes.pushed.iter().any(|pushed| pushed.items.contains(&item.id))
    }

    /// The item's status in the terminal's output: `FIXED`, or else its class.
    pub fn ruling(&self, item: &Item) -> &'static str {
        if self.is_fixed(item) { "FIXED" } else { item.class.name() }
    }

    /// A summary with no items, which has `words` for every text and as the file that was read.
    #[cfg(test)]
    pub fn sample(words: &str) -> Self {
        let words = || words.to_owned();
        Self {
            review: Assessment {
                tier: Tier::Low,
                intent: words(),
                items: Vec::new(),
                tests_and_docs: words(),
                summary: words(),
                flaw: None,
            },
            reviewer: words(),
            same_vendor: true,
            confinement: words(),
            scope: words(),
            first_review: Freshness::Absent,
            read: vec![words()],
            unread: Vec::new(),
            skipped: vec![words()],
            fixes: Fixes { pushed: None, withheld: Some(words()) },
            places: BTreeMap::new(),
        }
    }
}

/// What became of the items that needed a fix.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fixes {
    pub pushed: Option<Pushed>,
    /// Why items that need a fix got none.
    pub withheld: Option<String>,
}

/// A fix that was pushed to the pull request's branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pushed {
    pub commit: Oid,
    /// The ids of the items that it fixes.
    pub items: Vec<String>,
    /// The checks that succeeded on it.
    pub checks: Vec<String>,
}

/// Whether the first review is of the current head, is of another commit, or does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    Current,
    Stale,
    Absent,
}

impl Freshness {
    pub fn name(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Stale => "stale",
            Self::Absent => "absent",
        }
    }
}

/// One item for each file that adds secrets, paired with the first secret of that file. `added`
/// must be grouped by file. The item is a must-fix unless `description` declares the file a
/// fixture.
pub fn secret_items<'s>(added: &'s [FileSecret], description: &str) -> Vec<(Item, &'s FileSecret)> {
    let mut items = Vec::new();
    for (number, of_file) in (1..).zip(added.chunk_by(|one, other| one.path == other.path)) {
        let first = &of_file[0];
        let mut seen = HashSet::new();
        let distinct = Vec::from_iter(of_file.iter().filter(|one| seen.insert(&one.fingerprint)));
        let lines = text::some_of(&Vec::from_iter(of_file.iter().map(|secret| secret.lines.0)));
        let (class, advice) = if is_declared_fixture(&first.path, description) {
            (Class::Discard, "The description says that this file holds no real secret.".to_owned())
        } else {
            let advice = format!(
                "It has been pushed, so revoke it, and take it out of the change. If it is only a fixture, \
                 put the line `{EXCUSE} {}` into the description, and run double-check again.",
                first.path
            );
            (Class::MustFix, advice)
        };
        let (path, (start_line, end_line)) = (first.path.as_str().to_owned(), first.lines);
        let item = Item {
            reproduction: None,
            id: format!("{SECRET_ID_PREFIX}{number}"),
            origin: Origin::New,
            class,
            worth_fixing: class == Class::MustFix,
            place: NamedPlace { path, start_line: start_line.into(), end_line: end_line.into() }
                .label(),
            claim: added::claim(&distinct),
            evidence: format!(
                "The text at line {lines} matches a known pattern for secrets. {advice}"
            ),
        };
        items.push((item, first));
    }
    items
}

/// Whether a line of the description starts with [`EXCUSE`] and names this path. The path may be in
/// backticks, and a reason may follow it.
fn is_declared_fixture(path: &RepoPath, description: &str) -> bool {
    description.lines().any(|line| {
        let named = line.trim_start_matches([' ', '-', '*', '`']).strip_prefix(EXCUSE);
        let rest = named
            .and_then(|named| named.trim_start_matches([' ', '`']).strip_prefix(path.as_str()));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '`', ',']))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(classes: &[(&str, Class)], earlier: &[Item]) -> Assessment {
        let items = classes.iter().map(|(id, class)| Item::sample(id, Origin::FirstReview, *class));
        let summary = "This needs work.".into();
        let answer = Answer { items: items.collect(), summary, ..Answer::default() };
        Assessment::of(answer, Tier::Medium, earlier)
    }

    #[test]
    fn only_must_fix_items_and_flaws_decide() {
        let clean = review(&[("R1", Class::Discard), ("D1", Class::NiceToHave)], &[]);
        assert_eq!((clean.verdict(), clean.tier), (PullVerdict::Ready, Tier::Medium));
        assert_eq!(review(&[("D1", Class::MustFix)], &[]).verdict(), PullVerdict::NeedsWork);
        let flawed = Assessment::flawed(None, "flaw".into(), Tier::Low, &[]);
        assert_eq!(flawed.verdict(), PullVerdict::NeedsWork);
    }

    #[test]
    fn only_a_ruling_that_can_be_relied_on_closes_a_must_fix() {
        let open = [Item::sample("D1", Origin::New, Class::MustFix)];
        assert_eq!(review(&[], &open).items, open);
        let ruled = review(&[("D1", Class::Discard)], &open);
        assert_eq!(ruled.verdict(), PullVerdict::Ready);
        let answer = Answer { items: ruled.items, ..Answer::default() };
        assert_eq!(Assessment::flawed(Some(answer), "flaw".into(), Tier::Low, &open).items, open);
    }

    #[test]
    fn a_line_of_the_description_exempts_just_the_file_that_it_names() {
        for (description, expected) in [
            ("Adds TLS.\r\nNot a secret: tests/a.key\r\n", true),
            ("- Not a secret: `tests/a.key`, made for this test", true),
            ("Not a secret: tests/a.key.old", false),
            ("Not a secret: tests/", false),
            ("I cannot say Not a secret: tests/a.key", false),
        ] {
            assert_eq!(
                is_declared_fixture(&"tests/a.key".into(), description),
                expected,
                "{description}"
            );
        }
    }
}
