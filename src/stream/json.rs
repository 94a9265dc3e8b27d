//! Reading event lines without copying the large tool outputs in them.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Deserializer, Visitor};
use serde_json::value::RawValue;

use super::{Malformed, scan};

/// A JSON value that should be text, left undecoded until somebody needs it.
#[derive(Clone, Copy)]
pub struct Text<'a>(&'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Undecoded;

        impl<'de> Visitor<'de> for Undecoded {
            type Value = &'de str;

            fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str("undecoded JSON")
            }

            fn visit_borrowed_str<E>(self, json: &'de str) -> Result<Self::Value, E> {
                Ok(json)
            }

            /// The way of serde_json itself, which knows nothing of the name.
            fn visit_newtype_struct<D: Deserializer<'de>>(
                self,
                inner: D,
            ) -> Result<&'de str, D::Error> {
                <&RawValue>::deserialize(inner).map(RawValue::get)
            }
        }

        deserializer.deserialize_newtype_struct(scan::UNDECODED, Undecoded).map(Self)
    }
}

impl<'a> Text<'a> {
    pub fn json(self) -> &'a str {
        self.0
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        scan::parse(self.json()).ok()
    }

    pub fn decode(self) -> Cow<'a, str> {
        self.head(usize::MAX)
    }

    /// About the first `bytes` of a string, or of the `text` fields of a list of blocks.
    pub fn head(self, bytes: usize) -> Cow<'a, str> {
        #[derive(Deserialize)]
        struct Block<'a> {
            #[serde(borrow)]
            text: Option<Text<'a>>,
        }
        let json = self.json();
        if let Some(inner) = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            let end = (0..=bytes.min(inner.len())).rev().find(|end| inner.is_char_boundary(*end));
            return unescape(&inner[..end.unwrap_or(0)]);
        }
        let blocks: Vec<Block<'a>> = self.parse().unwrap_or_default();
        let strings = blocks
            .iter()
            .filter_map(|block| block.text)
            .filter(|text| text.json().starts_with('"'));
        strings.map(|text| text.head(bytes)).collect::<Vec<_>>().join("\n").into()
    }
}

/// Undoes JSON's escapes. Unlike a JSON parser it accepts a fragment and half a surrogate
/// pair, which is what a CLI leaves where it cuts long output.
pub fn unescape(escaped: &str) -> Cow<'_, str> {
    let next_escape = |text: &str| memchr::memchr(b'\\', text.as_bytes());
    if next_escape(escaped).is_none() {
        return Cow::Borrowed(escaped);
    }
    let mut text = String::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some(at) = next_escape(rest) {
        text.push_str(&rest[..at]);
        let mut characters = rest[at + 1..].chars();
        let letter = characters.next();
        rest = characters.as_str();
        match letter {
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some('r') => text.push('\r'),
            Some('b') => text.push('\x08'),
            Some('f') => text.push('\x0c'),
            Some('u') => {
                text.push(take_code_point(&mut rest).unwrap_or(char::REPLACEMENT_CHARACTER))
            }
            other => text.extend(other),
        }
    }
    text.push_str(rest);
    Cow::Owned(text)
}

fn take_code_point(rest: &mut &str) -> Option<char> {
    let unit = |digits: &str| u16::from_str_radix(digits.get(..4)?, 16).ok();
    let first = unit(rest)?;
    *rest = &rest[4..];
    char::from_u32(first.into()).or_else(|| {
        let second = unit(rest.strip_prefix("\\u")?)?;
        let pair = char::decode_utf16([first, second]).next()?.ok()?;
        *rest = &rest[6..];
        Some(pair)
    })
}

/// The line as a `T`. `None` is an event that does not fit `T` and is not among the types
/// that `matter`, since an event that we do not know may use our field names otherwise.
pub fn event<'a, T: Deserialize<'a>>(
    line: &'a str,
    matter: &[&str],
) -> Result<Option<T>, Malformed> {
    #[derive(Deserialize)]
    struct Head {
        r#type: String,
    }
    if !line.starts_with('{') {
        return Err(Malformed);
    }
    scan::parse(line).map(Some).or_else(|_| match scan::parse::<Head>(line) {
        Ok(head) if !matter.contains(&head.r#type.as_str()) => Ok(None),
        _ => Err(Malformed),
    })
}

/// The text, or nothing when the field is absent.
pub fn text_of(text: Option<Text<'_>>) -> Cow<'_, str> {
    text.map(Text::decode).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn decoding_agrees_with_a_json_encoder(text in "(?s).*", cut in 0_usize..40) {
            let json = serde_json::to_string(&text).unwrap();
            let parsed: Text = scan::parse(&json).unwrap();
            prop_assert_eq!(parsed.json(), serde_json::from_str::<Text>(&json).unwrap().json());
            prop_assert_eq!(parsed.decode(), text);
            prop_assert!(parsed.head(cut).chars().count() <= cut);
        }
    }

    #[test]
    fn half_a_surrogate_pair_costs_one_character() {
        assert_eq!(unescape(r"\ud83e\udd86 \ud83e\n\u00e"), "🦆 \u{fffd}\n\u{fffd}00e");
    }
}
