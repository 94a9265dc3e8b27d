//! The hidden lines that head our comments. They are a stored format, which later releases
//! must go on reading: see `docs/details/double-check.md`.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::answer::{Item, Tier};
use super::review::{Assessment, PullVerdict};
use super::sanitize;
use crate::base::text;
use crate::change::Oid;
use crate::finding::place::NamedPlace;

const RECEIPT: &str = "exact-head-promoted";
const RECORD: (&str, &str) = ("<!-- rubber-duck:record v=1 ", " -->");
/// Leaves most of a comment to people.
const LONGEST_RECORD: usize = 24_000;
const LONGEST_FIELD: usize = 500;
/// What could end the HTML comment, look like a field or a mention, or be altered by gh.
const IN_RECORD: &AsciiSet =
    &CONTROLS.add(b'%').add(b'<').add(b'>').add(b'-').add(b'=').add(b'@').add(b'*').add(b'\\');

/// `<!-- PREFIX:KIND pr=N key=value ... -->`
pub struct Marker<'a> {
    fields: Vec<(&'a str, &'a str)>,
}

impl<'a> Marker<'a> {
    pub fn write(prefix: &str, kind: &str, pr: u64, fields: &[(&str, &str)]) -> String {
        let fields: String = fields.iter().map(|(key, value)| format!(" {key}={value}")).collect();
        format!("<!-- {prefix}:{kind} pr={pr}{fields} -->")
    }

    /// The marker on the first line. Any other line may be text that the comment quotes.
    pub fn read(body: &'a str, prefix: &str, kind: &str, pr: u64) -> Option<Self> {
        let inside = body.lines().next()?.trim_end().strip_prefix("<!-- ")?.strip_suffix(" -->")?;
        let (name, fields) = inside.split_once(' ')?;
        let fields = fields.split(' ').map(|field| field.split_once('=')).collect::<Option<_>>()?;
        let marker = Self { fields };
        if name.split_once(':') != Some((prefix, kind)) || marker.get("pr") != Some(&pr.to_string())
        {
            return None;
        }
        // A key with two values, or a value that ends the HTML comment, could be read two ways.
        for (key, value) in &marker.fields {
            if marker.get(key) != Some(value) || value.contains('>') {
                return None;
            }
        }
        Some(marker)
    }

    fn id(&self, key: &str) -> Option<Oid> {
        Oid::parse(self.get(key)?)
    }

    pub fn get(&self, wanted: &str) -> Option<&'a str> {
        self.fields.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value)
    }
}

/// A verdict, bound to a head and a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedVerdict {
    pub head: Oid,
    pub patch_id: Option<Oid>,
    /// Old receipts name none.
    pub verdict: Option<PullVerdict>,
    pub carried_from: Option<Oid>,
    pub record: Option<PostedVerdictDetails>,
}

/// What a later delta review needs to know, on the line after the receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedVerdictDetails {
    pub merge_base: Oid,
    /// Old receipts name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<BaseBranch>,
    pub tier: Tier,
    /// Whether the whole change was reviewed and `open` lists every must-fix.
    pub complete: bool,
    pub open: Vec<Item>,
}

/// The branch whose settings and rules a review had, and the commit from which they were read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseBranch {
    pub name: String,
    pub tip: Oid,
}

impl PostedVerdictDetails {
    pub fn of(review: &Assessment, merge_base: &Oid, base: BaseBranch) -> Self {
        let record = Self {
            merge_base: merge_base.clone(),
            base: Some(base),
            tier: review.tier,
            complete: review.flaw.is_none(),
            open: review.must_fix().map(for_record).collect(),
        };
        if record.line().len() <= LONGEST_RECORD {
            return record;
        }
        Self { complete: false, open: vec![Item::for_lost_items(&[])], ..record }
    }

    fn line(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        format!("{}{}{}", RECORD.0, utf8_percent_encode(&json, IN_RECORD), RECORD.1)
    }

    fn read(line: &str) -> Option<Self> {
        let encoded = line.strip_prefix(RECORD.0)?.strip_suffix(RECORD.1)?;
        serde_json::from_str(&percent_decode_str(encoded).decode_utf8().ok()?).ok()
    }
}

/// The item with its words cut short, and no secret in them: the record is posted.
fn for_record(item: &Item) -> Item {
    let mut item = Item { reproduction: None, ..item.clone() };
    for words in [&mut item.place, &mut item.claim, &mut item.evidence] {
        *words = sanitize::without_secrets(words);
        let kept = text::start(words, LONGEST_FIELD);
        if kept.len() < words.len() {
            *words = format!("{kept}...");
        }
    }
    item
}

impl PostedVerdict {
    /// How the first line starts, whatever its fields.
    pub fn start(prefix: &str) -> String {
        format!("<!-- {prefix}:{RECEIPT} ")
    }

    /// The hidden lines that head a comment.
    pub fn lines(&self, prefix: &str, pr: u64) -> String {
        let mut fields = vec![
            ("head", self.head.as_str()),
            ("patch_id", self.patch_id.as_ref().map_or("-", Oid::as_str)),
        ];
        fields.extend(self.verdict.map(|verdict| ("verdict", verdict.name())));
        fields.extend(self.carried_from.as_ref().map(|head| ("carried_from", head.as_str())));
        let record = self.record.as_ref().map(|record| record.line() + "\n").unwrap_or_default();
        format!("{}\n{record}", Marker::write(prefix, RECEIPT, pr, &fields))
    }

    pub fn read(body: &str, prefix: &str, pr: u64) -> Option<Self> {
        let marker = Marker::read(body, prefix, RECEIPT, pr)?;
        Some(Self {
            head: marker.id("head")?,
            patch_id: marker.id("patch_id"),
            verdict: marker.get("verdict").map(|name| match name {
                "ready" => PullVerdict::Ready,
                _ => PullVerdict::NeedsWork,
            }),
            carried_from: marker.id("carried_from"),
            record: body.lines().nth(1).and_then(PostedVerdictDetails::read),
        })
    }

    pub fn is_ready(&self) -> bool {
        self.verdict == Some(PullVerdict::Ready)
    }

    /// Whether a later review may take the files that did not change as reviewed.
    pub fn is_complete(&self) -> bool {
        self.is_ready() || self.record.as_ref().is_some_and(|record| record.complete)
    }

    pub fn base(&self) -> Option<&BaseBranch> {
        self.record.as_ref()?.base.as_ref()
    }

    pub fn open_items(&self) -> &[Item] {
        self.record.as_ref().map_or(&[], |record| &record.open)
    }

    /// Whether `newer` would be a duplicate of this one. It is none if it has a must-fix that this
    /// one lacks, by id and file, since the next review would never be asked to rule on that.
    pub fn covers(&self, newer: &Self) -> bool {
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
            record: None,
        }
    }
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
        let receipt = PostedVerdict::read(&body, "pylot", 7).unwrap();
        assert!(receipt.is_complete() && !receipt.is_ready());
        assert_eq!(receipt.open_items()[0].claim, "a > b");
        assert_eq!(receipt.lines("pylot", 7), body);
    }

    #[test]
    fn older_and_newer_receipts_are_read_but_only_ready_is_ready() {
        for (rest, is_ready) in
            [("", false), (" verdict=READY", false), (" verdict=ready later=1", true)]
        {
            let receipt = read(&format!("pr=7 head={HEAD}{rest}")).unwrap();
            assert_eq!((receipt.is_ready(), receipt.is_complete()), (is_ready, is_ready), "{rest}");
        }
    }

    #[test]
    fn a_receipt_must_be_exact_and_on_the_first_line() {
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
    fn the_same_verdict_is_news_only_with_a_must_fix_that_is_not_on_record() {
        let with = |items: &[(&str, &str)]| {
            let receipt = PostedVerdict::sample('a', PullVerdict::NeedsWork);
            let open = items.iter().map(|&(id, place)| Item {
                place: place.into(),
                ..Item::sample(id, Origin::New, Class::MustFix)
            });
            let (merge_base, open) = (receipt.head.clone(), open.collect());
            let record = PostedVerdictDetails {
                merge_base,
                base: None,
                tier: Tier::Low,
                complete: true,
                open,
            };
            PostedVerdict { record: Some(record), ..receipt }
        };
        let (one, two) = (with(&[("D1", "a.py:1")]), with(&[("D1", "a.py:1"), ("D2", "a.py:9")]));
        assert!(one.covers(&with(&[("D1", "./a.py:8-9")])) && two.covers(&one));
        assert!(!one.covers(&with(&[("D1", "b.py:1")])) && !one.covers(&two));
        assert!(!one.covers(&with(&[("D2", "a.py:1")])));
        assert!(!one.covers(&PostedVerdict::sample('a', PullVerdict::Ready)));
    }
}
