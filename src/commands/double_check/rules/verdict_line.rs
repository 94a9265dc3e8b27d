//! The hidden lines at the top of rubber-duck's comments, in which a double-check stores its
//! verdict.
//!
//! They are HTML comments, so GitHub does not display them. A verdict's comment starts with the
//! verdict line, which ties the verdict to a commit, and a second line has its details as JSON.
//! Notices and inline comments start with a [`HiddenLine`] of another kind.
//!
//! This is a stored format, which later releases must go on reading: see
//! `docs/details/double-check.md`. Whether a comment's author is trusted is checked in
//! [`super::history`], not here.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::answer::{Item, Tier};
use super::review::{Assessment, PullVerdict};
use super::sanitize;
use crate::change::Oid;
use crate::finding::place::NamedPlace;

const VERDICT_KIND: &str = "exact-head-promoted";
const DETAILS_DELIMITERS: (&str, &str) = ("<!-- rubber-duck:record v=1 ", " -->");
/// The most bytes for the line of details, which leaves most of a comment for the visible text.
const LONGEST_DETAILS: usize = 24_000;
const LONGEST_FIELD: usize = 500;
/// The characters that are percent-encoded, since they could end the HTML comment, look like a
/// field or a mention, or be altered by gh.
const ENCODED_IN_DETAILS: &AsciiSet =
    &CONTROLS.add(b'%').add(b'<').add(b'>').add(b'-').add(b'=').add(b'@').add(b'*').add(b'\\');

/// A line of the form `<!-- PREFIX:KIND pr=N key=value ... -->`.
pub struct HiddenLine<'a> {
    fields: Vec<(&'a str, &'a str)>,
}

impl<'a> HiddenLine<'a> {
    pub fn write(prefix: &str, kind: &str, pr: u64, fields: &[(&str, &str)]) -> String {
        let fields: String = fields.iter().map(|(key, value)| format!(" {key}={value}")).collect();
        format!("<!-- {prefix}:{kind} pr={pr}{fields} -->")
    }

    /// Reads the first line of `body`, if it has this prefix, kind and pull request. No other line
    /// is accepted, since it may be text that the comment quotes.
    pub fn read(body: &'a str, prefix: &str, kind: &str, pr: u64) -> Option<Self> {
        let inside = body.lines().next()?.trim_end().strip_prefix("<!-- ")?.strip_suffix(" -->")?;
        let (name, fields) = inside.split_once(' ')?;
        let fields = fields.split(' ').map(|field| field.split_once('=')).collect::<Option<_>>()?;
        let hidden_line = Self { fields };
        if name.split_once(':') != Some((prefix, kind))
            || hidden_line.get("pr") != Some(&pr.to_string())
        {
            return None;
        }
        // A key with two values, or a value that ends the HTML comment, could be read two ways.
        for (key, value) in &hidden_line.fields {
            if hidden_line.get(key) != Some(value) || value.contains('>') {
                return None;
            }
        }
        Some(hidden_line)
    }

    fn id(&self, key: &str) -> Option<Oid> {
        Oid::parse(self.get(key)?)
    }

    pub fn get(&self, wanted: &str) -> Option<&'a str> {
        self.fields.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value)
    }
}

/// What a verdict line says: a verdict, tied to a head and to a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedVerdict {
    pub head: Oid,
    pub patch_id: Option<Oid>,
    /// `None` in the verdict lines of an older format, which count as not ready.
    pub verdict: Option<PullVerdict>,
    /// The head at which the same change got this verdict, if that was not `head`.
    pub carried_from: Option<Oid>,
    /// `None` if the second line is missing or cannot be read.
    #[serde(rename = "record")]
    pub details: Option<PostedVerdictDetails>,
}

/// What a later delta review needs to know. It is stored on the line after the verdict line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedVerdictDetails {
    pub merge_base: Oid,
    /// `None` in the details of an older format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<BaseBranch>,
    pub tier: Tier,
    /// Whether the whole change was reviewed and `open` lists every must-fix.
    pub complete: bool,
    /// The must-fix items that the review left open.
    pub open: Vec<Item>,
}

/// The branch from which a review took its settings and team rules, and its tip at that time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseBranch {
    pub name: String,
    pub tip: Oid,
}

impl PostedVerdict {
    /// How every verdict line starts, whatever its fields.
    pub fn start(prefix: &str) -> String {
        format!("<!-- {prefix}:{VERDICT_KIND} ")
    }

    /// The verdict line and the line of details, to put at the top of a comment.
    pub fn lines(&self, prefix: &str, pr: u64) -> String {
        let mut fields = vec![
            ("head", self.head.as_str()),
            ("patch_id", self.patch_id.as_ref().map_or("-", Oid::as_str)),
        ];
        fields.extend(self.verdict.map(|verdict| ("verdict", verdict.name())));
        fields.extend(self.carried_from.as_ref().map(|head| ("carried_from", head.as_str())));
        let details =
            self.details.as_ref().map(|details| details.line() + "\n").unwrap_or_default();
        format!("{}\n{details}", HiddenLine::write(prefix, VERDICT_KIND, pr, &fields))
    }

    /// Reads the verdict at the top of a comment. Any verdict other than `ready` is read as
    /// `needs-work`.
    pub fn read(body: &str, prefix: &str, pr: u64) -> Option<Self> {
        let hidden_line = HiddenLine::read(body, prefix, VERDICT_KIND, pr)?;
        Some(Self {
            head: hidden_line.id("head")?,
            patch_id: hidden_line.id("patch_id"),
            verdict: hidden_line.get("verdict").map(|name| match name {
                "ready" => PullVerdict::Ready,
                _ => PullVerdict::NeedsWork,
            }),
            carried_from: hidden_line.id("carried_from"),
            details: body.lines().nth(1).and_then(PostedVerdictDetails::read),
        })
    }

    pub fn is_ready(&self) -> bool {
        self.verdict == Some(PullVerdict::Ready)
    }

    /// Whether a later review may take the files that did not change as reviewed.
    pub fn is_complete(&self) -> bool {
        self.is_ready() || self.details.as_ref().is_some_and(|details| details.complete)
    }

    pub fn base(&self) -> Option<&BaseBranch> {
        self.details.as_ref()?.base.as_ref()
    }

    pub fn open_items(&self) -> &[Item] {
        self.details.as_ref().map_or(&[], |details| &details.open)
    }

    /// Whether posting `newer` would only duplicate this verdict.
    ///
    /// The head, the patch-id, the verdict and the base branch must agree, and `newer` must not be
    /// complete where this one is not. Nor may it have a must-fix that this one lacks, by id and
    /// file, since the next review would never be asked to rule on that.
    pub fn makes_redundant(&self, newer: &Self) -> bool {
        if (&self.head, &self.patch_id, self.verdict)
            != (&newer.head, &newer.patch_id, newer.verdict)
        {
            return false;
        }
        let is_on_another_base =
            self.base().zip(newer.base()).is_some_and(|(old, new)| old.name != new.name);
        if is_on_another_base || newer.is_complete() && !self.is_complete() {
            return false;
        }
        let file = |item: &Item| NamedPlace::from_label(&item.place).path();
        let is_known = |new: &Item| {
            self.open_items().iter().any(|old| old.id == new.id && file(old) == file(new))
        };
        newer.open_items().iter().all(is_known)
    }

    #[cfg(test)]
    pub fn sample(head: char, verdict: PullVerdict) -> Self {
        let id = |digit: char| Oid::parse(&digit.to_string().repeat(40));
        Self {
            head: id(head).unwrap(),
            patch_id: id('f'),
            verdict: Some(verdict),
            carried_from: None,
            details: None,
        }
    }
}

impl PostedVerdictDetails {
    /// The details of a review. If its open items do not fit the line, one placeholder replaces
    /// them and the details are marked as incomplete.
    pub fn of(review: &Assessment, merge_base: &Oid, base: BaseBranch) -> Self {
        let details = Self {
            merge_base: merge_base.clone(),
            base: Some(base),
            tier: review.tier,
            complete: review.flaw.is_none(),
            open: review.must_fix().map(for_details).collect(),
        };
        if details.line().len() <= LONGEST_DETAILS {
            return details;
        }
        Self { complete: false, open: vec![Item::for_lost_items(&[])], ..details }
    }

    fn line(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        format!(
            "{}{}{}",
            DETAILS_DELIMITERS.0,
            utf8_percent_encode(&json, ENCODED_IN_DETAILS),
            DETAILS_DELIMITERS.1
        )
    }

    fn read(line: &str) -> Option<Self> {
        let encoded =
            line.strip_prefix(DETAILS_DELIMITERS.0)?.strip_suffix(DETAILS_DELIMITERS.1)?;
        serde_json::from_str(&percent_decode_str(encoded).decode_utf8().ok()?).ok()
    }
}

/// The item as the details store it. They are posted, so its texts are masked and cut short.
fn for_details(item: &Item) -> Item {
    let mut item = Item { reproduction: None, ..item.clone() };
    for words in [&mut item.place, &mut item.claim, &mut item.evidence] {
        *words = sanitize::shorten(&sanitize::without_secrets(words), LONGEST_FIELD);
    }
    item
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::double_check::rules::answer::{Class, Origin};

    const HEAD: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

    fn read(fields: &str) -> Option<PostedVerdict> {
        PostedVerdict::read(
            &format!("<!-- pylot:exact-head-promoted {fields} -->\r\nText"),
            "pylot",
            7,
        )
    }

    #[test]
    fn the_first_stored_format_is_still_read() {
        let body = format!(
            "<!-- pylot:exact-head-promoted pr=7 head={HEAD} patch_id=- verdict=needs-work -->\n\
             <!-- rubber-duck:record v=1 {{\"merge_base\":\"{HEAD}\",\"tier\":\"high\",\"complete\":true,\
             \"open\":[{{\"id\":\"D1\",\"origin\":\"new\",\"class\":\"must_fix\",\"worth_fixing\":true,\
             \"where\":\"a.py:2\",\"claim\":\"a %3E b\",\"evidence\":\"e\"}}]}} -->\n"
        );
        let posted = PostedVerdict::read(&body, "pylot", 7).unwrap();
        assert!(posted.is_complete() && !posted.is_ready());
        assert_eq!(posted.open_items()[0].claim, "a > b");
        assert_eq!(posted.lines("pylot", 7), body);
    }

    #[test]
    fn older_and_newer_verdict_lines_are_read_but_only_ready_is_ready() {
        for (rest, is_ready) in
            [("", false), (" verdict=READY", false), (" verdict=ready later=1", true)]
        {
            let posted = read(&format!("pr=7 head={HEAD}{rest}")).unwrap();
            assert_eq!((posted.is_ready(), posted.is_complete()), (is_ready, is_ready), "{rest}");
        }
    }

    #[test]
    fn a_verdict_line_must_be_exact_and_on_the_first_line() {
        assert!(read(&format!("pr=70 head={HEAD}")).is_none());
        assert!(read("pr=7 head=aaaaaaa").is_none());
        assert!(read(&format!("pr=7 head={HEAD} verdict=ready verdict=needs-work")).is_none());
        let lines = PostedVerdict::sample('a', PullVerdict::Ready).lines("pylot", 7);
        assert!(PostedVerdict::read(&lines, "pylot", 7).is_some());
        assert!(PostedVerdict::read(&lines, "other", 7).is_none());
        for before in ["\n", "> ", "Quoting:\n"] {
            assert!(PostedVerdict::read(&format!("{before}{lines}"), "pylot", 7).is_none());
        }
    }

    #[test]
    fn the_same_verdict_is_news_only_with_a_must_fix_that_is_not_stored_yet() {
        let with = |items: &[(&str, &str)]| {
            let posted = PostedVerdict::sample('a', PullVerdict::NeedsWork);
            let open = items.iter().map(|&(id, place)| Item {
                place: place.into(),
                ..Item::sample(id, Origin::New, Class::MustFix)
            });
            let (merge_base, open) = (posted.head.clone(), open.collect());
            let details = PostedVerdictDetails {
                merge_base,
                base: None,
                tier: Tier::Low,
                complete: true,
                open,
            };
            PostedVerdict { details: Some(details), ..posted }
        };
        let (one, two) = (with(&[("D1", "a.py:1")]), with(&[("D1", "a.py:1"), ("D2", "a.py:9")]));
        assert!(one.makes_redundant(&with(&[("D1", "./a.py:8-9")])) && two.makes_redundant(&one));
        assert!(!one.makes_redundant(&with(&[("D1", "b.py:1")])) && !one.makes_redundant(&two));
        assert!(!one.makes_redundant(&with(&[("D2", "a.py:1")])));
        assert!(!one.makes_redundant(&PostedVerdict::sample('a', PullVerdict::Ready)));
    }
}
