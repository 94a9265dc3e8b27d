//! The reviewer's reply: its items, their places, and the checks that it must survive.
//!
//! An item is one finding of a double-check, or a ruling on an earlier one. The reply follows
//! `schemas/double-check.json` and contains no verdict, which [`super::review`] works out from the
//! items. The `Written` types mirror that schema, while [`Answer`] and [`Item`] are the checked
//! forms that the other files use.

use std::collections::{BTreeMap, HashSet};

use percent_encoding::percent_encode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sanitize;
use crate::base::path::{IN_URL, RepoPath};
use crate::base::text;
use crate::change::Oid;
use crate::change::shown::ShownFile;
use crate::finding::place::NamedPlace;
use crate::finding::reproduction::Reproduction;
use crate::github::types::{DiffLines, DiffSide};

pub const SCHEMA: &str = include_str!("../../../../schemas/double-check.json");

/// The keys that an item of a reply may have. They are checked by hand, since serde cannot deny
/// unknown fields in a struct with a flattened one.
const ITEM_FIELDS: &[&str] = &[
    "id",
    "origin",
    "class",
    "worth_fixing",
    "path",
    "start_line",
    "end_line",
    "claim",
    "evidence",
    "reproduction",
];
const LONGEST_ID: usize = 16;
/// What a model puts into `path` when it means the pull request's description. The first is the
/// file in which stage 01 saves it.
const NAMES_OF_THE_DESCRIPTION: &[&str] =
    &["pr-body.md", "pr body", "pr description", "pull request body", "pull request description"];
/// The `where` of an item whose `path` is empty.
const NO_FILE: &str = "(no file)";

/// Starts the id of each item that rubber-duck itself raises on a secret. A model may not use it.
pub const SECRET_ID_PREFIX: &str = "SECRET-";

/// A reviewer's reply that [`Answer::check`] has accepted.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// What the change is meant to do, in the reviewer's words.
    pub intent: String,
    pub tier: Tier,
    pub items: Vec<Item>,
    /// The place of each item that names an existing file, by the item's id.
    pub places: BTreeMap<String, ItemPlace>,
    pub tests_and_docs: String,
    pub summary: String,
}

/// The reply as the schema describes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenAnswer {
    intent: String,
    tier: Tier,
    items: Vec<WrittenItem>,
    tests_and_docs: String,
    summary: String,
}

/// An item as the schema describes it. Prompts give earlier items in this form too.
#[derive(Serialize, Deserialize)]
pub struct WrittenItem {
    id: String,
    origin: Origin,
    class: Class,
    worth_fixing: bool,
    #[serde(flatten)]
    place: NamedPlace,
    claim: String,
    evidence: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reproduction: Option<String>,
}

/// A finding, in the form that a verdict's details, the journal and the JSON output store. An
/// unknown field is ignored, since a later release may have written it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub origin: Origin,
    pub class: Class,
    /// Whether the fixer should get the item even if it is only nice to have.
    pub worth_fixing: bool,
    /// A `NamedPlace::label`, such as `cart.py:2-5`. In a verdict that an earlier release posted,
    /// it may be any text.
    #[serde(rename = "where")]
    pub place: String,
    pub claim: String,
    pub evidence: String,
    /// It is left out of a verdict's details.
    #[serde(flatten)]
    pub reproduction: Option<Reproduction>,
}

/// Where an item is, for its link and for its inline comment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemPlace {
    pub path: RepoPath,
    /// The first line and the last. `None` for the whole file.
    pub lines: Option<(u32, u32)>,
    /// A link to these lines on GitHub.
    pub url: String,
    /// The part of the lines that is in the diff, where GitHub accepts an inline comment.
    pub in_diff: Option<DiffLines>,
}

/// Who raised an item.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Somebody raised it earlier: the first review, a comment, or an earlier double-check.
    FirstReview,
    /// This review raises it.
    New,
}

/// How much an item matters. The most severe class sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    MustFix,
    NiceToHave,
    /// The finding was wrong, or the code no longer has the problem.
    Discard,
}

impl Class {
    /// The name in the terminal's output.
    pub fn name(self) -> &'static str {
        match self {
            Self::MustFix => "MUST FIX",
            Self::NiceToHave => "NICE TO HAVE",
            Self::Discard => "DISCARD",
        }
    }

    /// The name in comments and annotations.
    pub fn title(self) -> &'static str {
        match self {
            Self::MustFix => "Must fix",
            Self::NiceToHave => "Nice to have",
            Self::Discard => "Discarded",
        }
    }
}

/// How deeply the reviewer is asked to look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    #[default]
    Low,
    Medium,
    High,
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

impl Answer {
    /// Parses and checks a reply, and leaves its texts as they are. `find` looks up an item's
    /// place, and gives `None` for a file that does not exist. The error is a message for the
    /// reviewer.
    pub fn check(
        answer: Value,
        earlier: &[Item],
        find: impl Fn(&NamedPlace) -> Option<ItemPlace>,
    ) -> Result<Self, String> {
        let WrittenAnswer { intent, tier, items, tests_and_docs, summary } = Self::parse(answer)
            .map_err(|error| {
                format!("the answer does not follow the schema: {}", text::clip(&error, 300))
            })?;
        if summary.trim().is_empty() {
            return Err("the summary is blank".to_owned());
        }
        let mut answer = Self { intent, tier, tests_and_docs, summary, ..Self::default() };
        let mut ids = HashSet::new();
        for written in items {
            let place = find(&written.place);
            let item = Item::from(written);
            let flaw = if ids.insert(item.id.clone()) {
                item.validation_error(earlier, place.is_some())
            } else {
                Some("occurs twice")
            };
            if let Some(flaw) = flaw {
                return Err(format!("item '{}' {flaw}", text::clip(&item.id, LONGEST_ID)));
            }
            answer.places.extend(place.map(|place| (item.id.clone(), place)));
            answer.items.push(item);
        }
        Ok(answer)
    }

    fn parse(answer: Value) -> Result<WrittenAnswer, String> {
        for item in answer["items"].as_array().into_iter().flatten() {
            for (field, _) in item.as_object().into_iter().flatten() {
                if !ITEM_FIELDS.contains(&field.as_str()) {
                    return Err(format!("unknown field `{field}`"));
                }
            }
        }
        serde_json::from_value(answer).map_err(|error| error.to_string())
    }

    /// Whether the reply has an item with this id. For an earlier item, that is the ruling on it.
    pub fn rules_on(&self, id: &str) -> bool {
        self.items.iter().any(|item| item.id == id)
    }
}

impl From<WrittenItem> for Item {
    fn from(written: WrittenItem) -> Self {
        let WrittenItem { id, origin, class, worth_fixing, place, claim, evidence, reproduction } =
            written;
        let reproduction = reproduction.as_deref().and_then(Reproduction::of);
        let place = if place.path.trim().is_empty() { NO_FILE.to_owned() } else { place.label() };
        Self {
            id: id.trim().to_owned(),
            origin,
            class,
            worth_fixing,
            place,
            claim,
            evidence,
            reproduction,
        }
    }
}

impl From<Item> for WrittenItem {
    fn from(item: Item) -> Self {
        let Item { id, origin, class, worth_fixing, place, claim, evidence, reproduction } = item;
        let reproduction = reproduction.map(|reproduction| reproduction.script);
        let place = NamedPlace::from_label(if place == NO_FILE { "" } else { &place });
        Self { id, origin, class, worth_fixing, place, claim, evidence, reproduction }
    }
}

impl Item {
    pub fn is_must_fix(&self) -> bool {
        self.class == Class::MustFix
    }

    /// Whether rubber-duck itself raised this item, on a secret. No model may see such an item.
    pub fn is_secret_item(&self) -> bool {
        self.id.starts_with(SECRET_ID_PREFIX)
    }

    /// Whether the fixer gets this item.
    pub fn needs_fix(&self) -> bool {
        let is_wanted = self.is_must_fix() || self.class == Class::NiceToHave && self.worth_fixing;
        is_wanted && !self.is_secret_item()
    }

    fn has_valid_id(&self) -> bool {
        (1..=LONGEST_ID).contains(&self.id.len())
            && !self.is_secret_item()
            && self.id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    }

    /// Whether this item is marked as new, but has the id of an earlier item with a different
    /// claim. It would otherwise count as the ruling on that item, and replace it.
    fn misuses_an_id_of(&self, earlier: &[Self]) -> bool {
        let says_otherwise = |old: &Self| sanitize::line(&old.claim) != sanitize::line(&self.claim);
        self.origin == Origin::New
            && earlier.iter().any(|old| old.id == self.id && says_otherwise(old))
    }

    fn is_at_the_description(&self) -> bool {
        let path = NamedPlace::from_label(&self.place).path.to_lowercase();
        NAMES_OF_THE_DESCRIPTION.contains(&path.trim())
    }

    /// What is wrong with this item, as the end of a sentence that starts with its id.
    fn validation_error(&self, earlier: &[Item], names_a_file: bool) -> Option<&'static str> {
        if !self.has_valid_id() {
            Some("needs a short id such as R1 or D1")
        } else if self.claim.trim().is_empty() || self.evidence.trim().is_empty() {
            Some("has a blank claim or evidence")
        } else if self.class == Class::Discard && self.worth_fixing {
            Some("is discarded and yet worth fixing")
        } else if self.is_must_fix() && !names_a_file && self.is_at_the_description() {
            Some("concerns the description, and the description is never must_fix")
        } else if self.misuses_an_id_of(earlier) {
            Some("is new but has the id of an earlier item, whose ruling has origin first_review")
        } else {
            None
        }
    }

    /// A placeholder for the must-fix items of an earlier verdict whose details cannot be read.
    /// Like any must-fix it stays open until a reviewer rules on it, and that reviewer's prompt has
    /// the verdict's comment. Its id is one that none of the `others` has.
    pub fn for_lost_items(others: &[Self]) -> Self {
        Self {
            id: first_free_id('P', |id| others.iter().any(|item| item.id == id)),
            origin: Origin::FirstReview,
            class: Class::MustFix,
            worth_fixing: true,
            place: "(unknown)".to_owned(),
            reproduction: None,
            claim: "An earlier double-check left must-fix items whose record cannot be read"
                .to_owned(),
            evidence:
                "Its comment lists them. This item is resolved once the code resolves each of them."
                    .to_owned(),
        }
    }

    #[cfg(test)]
    pub fn sample(id: &str, origin: Origin, class: Class) -> Self {
        Self {
            id: id.to_owned(),
            origin,
            class,
            worth_fixing: class == Class::MustFix,
            place: "src/cart.py:2".to_owned(),
            claim: format!("claim of {id}"),
            evidence: "evidence".to_owned(),
            reproduction: None,
        }
    }
}

/// The `earlier` items, plus each must-fix of a reply that could not be used. Such a must-fix then
/// stays open until a reviewer rules on it.
///
/// One whose id is invalid or taken gets the next free id, since no valid reply could rule on it
/// otherwise.
pub fn with_must_fixes_of(answer: &Value, earlier: &[Item]) -> Vec<Item> {
    let written = answer["items"].as_array().into_iter().flatten();
    let raised = Vec::from_iter(written.filter_map(as_must_fix));
    let mut taken =
        HashSet::<String>::from_iter(earlier.iter().chain(&raised).map(|item| item.id.clone()));
    let mut open = earlier.to_vec();
    let mut seen = HashSet::new();
    for mut item in raised {
        if !item.has_valid_id() || item.misuses_an_id_of(earlier) || !seen.insert(item.id.clone()) {
            item.id = first_free_id('D', |id| taken.contains(id));
            taken.insert(item.id.clone());
        }
        open.retain(|old| old.id != item.id);
        open.push(item);
    }
    open
}

/// Salvages a must-fix from JSON that may break the schema. Only its class and its claim are
/// required.
fn as_must_fix(item: &Value) -> Option<Item> {
    let text = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
    let line = |key: &str| item[key].as_i64().unwrap_or_default();
    if item["class"] != "must_fix" || text("claim").trim().is_empty() {
        return None;
    }
    Some(Item::from(WrittenItem {
        id: text("id"),
        origin: Origin::deserialize(&item["origin"]).unwrap_or(Origin::New),
        class: Class::MustFix,
        worth_fixing: true,
        place: NamedPlace {
            path: text("path"),
            start_line: line("start_line"),
            end_line: line("end_line"),
        },
        claim: text("claim"),
        evidence: text("evidence"),
        reproduction: None,
    }))
}

fn first_free_id(letter: char, is_taken: impl Fn(&str) -> bool) -> String {
    let mut ids = (1..=u32::MAX).map(|number| format!("{letter}{number}"));
    ids.find(|id| !is_taken(id)).unwrap_or_default()
}

impl ItemPlace {
    /// The place in a file that is in the head or among the `changed` files. A deleted file is
    /// linked in the merge base, and its comment goes on the left side of the diff.
    pub fn new(
        path: RepoPath,
        lines: Option<(u32, u32)>,
        changed: &[ShownFile],
        pull_url: &str,
        [merge_base, head]: [&Oid; 2],
    ) -> Self {
        let file = changed.iter().find(|file| *file.path() == path);
        let is_deleted = file.is_some_and(|file| file.change.new.is_none());
        let (side, commit) =
            if is_deleted { (DiffSide::Left, merge_base) } else { (DiffSide::Right, head) };
        let repository = pull_url.rsplit_once("/pull/").map_or("", |(repository, _)| repository);
        // `plain` shows the lines of a file that GitHub would otherwise render.
        let anchor = match lines {
            Some((first, last)) if first < last => format!("?plain=1#L{first}-L{last}"),
            Some((line, _)) => format!("?plain=1#L{line}"),
            None => String::new(),
        };
        let url =
            format!("{repository}/blob/{commit}/{}{anchor}", percent_encode(&path.bytes(), IN_URL));
        let in_diff = file.zip(lines).and_then(|(file, lines)| in_first_hunk(file, side, lines));
        Self { path, lines, url, in_diff }
    }
}

/// The part of the lines that lies in the first hunk which they touch. GitHub refuses a whole
/// review if one of its comments is outside the diff or spans two hunks.
fn in_first_hunk(file: &ShownFile, side: DiffSide, (first, last): (u32, u32)) -> Option<DiffLines> {
    // A path with unusual bytes is kept in quoted form, which is not the name that GitHub knows.
    if *file.path().bytes() != *file.path().as_str().as_bytes() {
        return None;
    }
    let mut overlaps = file.hunks.iter().map(|&(start, end)| (first.max(start), last.min(end)));
    let (first, line) = overlaps.find(|(first, last)| first <= last)?;
    let start_line = (first < line).then_some(first);
    Some(DiffLines { line, side, start_line, start_side: start_line.and(Some(side)) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::finding::reproduction;

    fn good() -> Value {
        let items = ["D2", "D3"].map(|id| Item::sample(id, Origin::New, Class::MustFix));
        let items = items.map(WrittenItem::from);
        json!({"intent": "i", "tier": "low", "items": items, "tests_and_docs": "t", "summary": "s"})
    }

    /// In a repository whose only file is `src/cart.py`.
    fn check(answer: Value, earlier: &[Item]) -> Result<Answer, String> {
        Answer::check(answer, earlier, |named| {
            let path = named.path().filter(|path| path.as_str() == "src/cart.py")?;
            Some(ItemPlace { path, lines: named.lines(), url: String::new(), in_diff: None })
        })
    }

    #[test]
    fn a_must_fix_counts_without_a_file() {
        let mut answer = good();
        answer["items"][0]["end_line"] = json!(5);
        answer["items"][1]["path"] = json!("");
        let Answer { items, places, .. } = check(answer, &[]).unwrap();
        assert_eq!([&items[0].place, &items[1].place], ["src/cart.py:2-5", "(no file)"]);
        assert_eq!(Vec::from_iter(places.keys()), ["D2"]);
    }

    #[test]
    fn each_flaw_is_named() {
        let earlier = [Item::sample("D1", Origin::New, Class::MustFix)];
        assert!(check(good(), &earlier).is_ok());
        for (pointer, value, flaw) in [
            ("/tier", json!("none"), "unknown variant `none`"),
            ("/items/0", json!({"verdict": "ready"}), "unknown field `verdict`"),
            ("/summary", json!(" \n"), "the summary is blank"),
            ("/items/0/id", json!("D3"), "'D3' occurs twice"),
            ("/items/0/id", json!("D1"), "the id of an earlier item"),
            ("/items/0/id", json!("a b"), "needs a short id"),
            ("/items/0/class", json!("discard"), "discarded and yet worth fixing"),
            ("/items/0/evidence", json!(""), "blank claim or evidence"),
            ("/items/0/path", json!("PR body"), "the description is never must_fix"),
            ("/items/0/path", json!("pr-body.md"), "the description is never must_fix"),
            ("/items/0/start_line", json!("two"), "does not follow the schema"),
        ] {
            let mut answer = good();
            *answer.pointer_mut(pointer).unwrap() = value;
            let error = check(answer, &earlier).unwrap_err();
            assert!(error.contains(flaw), "{error}");
        }
    }

    #[test]
    fn each_must_fix_of_a_malformed_answer_is_kept_under_an_id_of_its_own() {
        let earlier = ["D1", "D2"].map(|id| Item::sample(id, Origin::New, Class::MustFix));
        let item = |id, origin, class, claim: &str| {
            WrittenItem::from(Item { claim: claim.into(), ..Item::sample(id, origin, class) })
        };
        let first = json!({"verdict": "needs-work", "items": [
            item("D1", Origin::FirstReview, Class::MustFix, "still open"),
            item("D2", Origin::New, Class::MustFix, "taken"),
            item("D3", Origin::New, Class::MustFix, "fine"),
            item("D3", Origin::New, Class::MustFix, "twice"),
            {"id": "a b", "class": "must_fix", "claim": "invalid"},
            item("D9", Origin::New, Class::NiceToHave, "a nit"),
            "no item",
        ]});
        let open = with_must_fixes_of(&first, &earlier);
        assert_eq!(
            Vec::from_iter(open.iter().map(|item| format!("{} {}", item.id, item.claim))),
            ["D2 claim of D2", "D1 still open", "D4 taken", "D3 fine", "D5 twice", "D6 invalid"]
        );
    }

    #[test]
    fn the_schema_is_strict_and_describes_what_is_accepted() {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        assert!(jsonschema::draft7::is_valid(&schema, &good()));
        let schema = reproduction::with_required_fields(&schema);
        for object in [&schema, &schema["properties"]["items"]["items"]] {
            let keys: Vec<&String> = object["properties"].as_object().unwrap().keys().collect();
            assert_eq!(object["required"], json!(keys));
            assert_eq!(object["additionalProperties"], false);
        }
    }

    #[test]
    fn a_place_is_cut_to_the_first_hunk_that_it_touches() {
        let mut files = [ShownFile::sample("a b.py", "+x"), ShownFile::sample("gone.py", "-x")];
        files[0].hunks = vec![(1, 9), (20, 26)];
        (files[1].hunks, files[1].change.new) = (vec![(1, 2)], None);
        let [merge_base, head] = ["b", "c"].map(|digit| Oid::parse(&digit.repeat(40)).unwrap());
        let place = |path: &str, lines| {
            let pull_url = "https://github.com/acme/pull/pull/7";
            ItemPlace::new(path.into(), lines, &files, pull_url, [&merge_base, &head])
        };
        for (path, lines, in_diff) in [
            ("a b.py", Some((9, 9)), Some((None, 9, DiffSide::Right))),
            ("a b.py", Some((7, 22)), Some((Some(7), 9, DiffSide::Right))),
            ("a b.py", Some((12, 40)), Some((Some(20), 26, DiffSide::Right))),
            ("gone.py", Some((2, 2)), Some((None, 2, DiffSide::Left))),
            ("a b.py", Some((10, 19)), None),
            ("a b.py", None, None),
            ("other.py", Some((1, 1)), None),
        ] {
            let found = place(path, lines).in_diff.map(|at| (at.start_line, at.line, at.side));
            assert_eq!(found, in_diff, "{path} {lines:?}");
        }
        let blobs = "https://github.com/acme/pull/blob";
        assert_eq!(
            place("a b.py", Some((7, 22))).url,
            format!("{blobs}/{head}/a%20b.py?plain=1#L7-L22")
        );
        assert_eq!(place("gone.py", None).url, format!("{blobs}/{merge_base}/gone.py"));
    }
}
