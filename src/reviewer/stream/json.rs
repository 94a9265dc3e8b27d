//! Reading the fields of an event line whose types vary between CLIs and versions.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Malformed;

/// A JSON value of any type, which is expected to be text. It is decoded only on request, so a
/// field of another type spoils no event.
#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] &'a RawValue);

impl<'a> Text<'a> {
    pub fn json(self) -> &'a str {
        self.0.get()
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.json()).ok()
    }

    /// The text of a string, or the joined `text` fields of a list of blocks.
    pub fn decode(self) -> Cow<'a, str> {
        #[derive(Deserialize)]
        struct Block<'a> {
            #[serde(borrow)]
            text: Option<Text<'a>>,
        }
        if let Some(text) = self.string() {
            return text;
        }
        let blocks: Vec<Block<'a>> = self.parse().unwrap_or_default();
        let texts: Vec<_> = blocks.iter().filter_map(|block| block.text?.string()).collect();
        texts.join("\n").into()
    }

    fn string(self) -> Option<Cow<'a, str>> {
        Some(unescape(self.json().strip_prefix('"')?.strip_suffix('"')?))
    }
}

/// Undoes JSON's escapes. Unlike a JSON parser it accepts a fragment and half a surrogate
/// pair, which is what a CLI leaves where it cuts long output.
fn unescape(escaped: &str) -> Cow<'_, str> {
    if !escaped.contains('\\') {
        return Cow::Borrowed(escaped);
    }
    let mut text = String::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some(at) = rest.find('\\') {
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
    if let Ok(event) = serde_json::from_str(line) {
        return Ok(Some(event));
    }
    match serde_json::from_str::<Head>(line) {
        Ok(head) if !matter.contains(&head.r#type.as_str()) => Ok(None),
        _ => Err(Malformed),
    }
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
        fn decoding_agrees_with_a_json_encoder(text in "(?s).*") {
            let json = serde_json::to_string(&text).unwrap();
            let parsed: Text = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(parsed.decode(), text);
        }
    }

    #[test]
    fn half_a_surrogate_pair_costs_one_character() {
        assert_eq!(unescape(r"\ud83e\udd86 \ud83e\n\u00e"), "🦆 \u{fffd}\n\u{fffd}00e");
    }
}
