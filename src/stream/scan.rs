//! A JSON reader that passes over long strings quickly, and leaves the rest to serde_json.
//!
//! Most of a stream is source code in strings that nobody decodes. serde_json stops at each
//! escape in them, which was two thirds of the time of an extraction. Every byte is still checked.

use serde::de::{self, DeserializeSeed, Error as _, IgnoredAny, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::value::RawValue;
use serde_json::{Error, Result};

/// A newtype of this name is given its value's JSON, undecoded, as a borrowed string.
pub const UNDECODED: &str = "Undecoded";
/// Anything deeper goes to serde_json, which guards the stack.
const DEEPEST: usize = 16;
const BLOCK: usize = 32;

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    let mut scanner = Scanner { rest: json, depth: 0 };
    let value = T::deserialize(&mut scanner)?;
    scanner.peek().map_or(Ok(value), |_| Err(invalid()))
}

fn invalid() -> Error {
    Error::custom("invalid JSON")
}

/// The length, with both quotes, of the valid string that `json` starts with.
fn string_length(json: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        // After `\\`, a block would take the second backslash for the start of an escape.
        if json[at - 1] != b'\\' {
            while json[at - 1..].first_chunk().is_some_and(is_ordinary) {
                at += BLOCK;
            }
            at -= usize::from(json[at - 1] == b'\\');
        }
        let block_end = at + BLOCK;
        while at < block_end {
            at += json[at..].first_chunk().map_or(0, plain_bytes);
            at += match json[at..] {
                [b'"', ..] => return Some(at + 1),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    6
                }
                [] | [b'\\' | ..b' ', ..] => return None,
                _ => 1,
            };
        }
    }
}

/// How many of the bytes come before the first quote, backslash or control character.
fn plain_bytes(bytes: &[u8; 8]) -> usize {
    let (word, each) = (u64::from_le_bytes(*bytes), |byte| u64::from_le_bytes([byte; 8]));
    // A byte under the limit borrows, which sets its top bit and can mislead only about later ones.
    let under = |word: u64, limit| word.wrapping_sub(each(limit)) & !word & each(0x80);
    let found = under(word, b' ') | under(word ^ each(b'"'), 1) | under(word ^ each(b'\\'), 1);
    found.trailing_zeros() as usize / 8
}

/// Whether all but the first byte is text or a common escape. With no branch, it is vectorised.
fn is_ordinary(bytes: &[u8; BLOCK + 1]) -> bool {
    let is_special = |at: usize| {
        let (is_escaped, byte) = (bytes[at] == b'\\', bytes[at + 1]);
        let is_common = (byte == b'n') | (byte == b'"') | (byte == b't') | (byte == b'r');
        (byte < b' ') | (is_escaped & !is_common) | (!is_escaped & (byte == b'"'))
    };
    (0..BLOCK).fold(0, |found, at| found | u8::from(is_special(at))) == 0
}

struct Scanner<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Scanner<'a> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', ..] = self.rest.as_bytes() {
            self.rest = &self.rest[1..];
        }
        self.rest.bytes().next()
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        self.peek().filter(|next| *next == byte).ok_or_else(invalid)?;
        self.rest = &self.rest[1..];
        Ok(())
    }

    /// The JSON of the next value.
    fn skip(&mut self) -> Result<&'a str> {
        let (first, json) = (self.peek(), self.rest);
        let length = match first {
            Some(b'"') => string_length(json.as_bytes()).ok_or_else(invalid)?,
            Some(b'{' | b'[') if self.depth < DEEPEST => {
                de::Deserializer::deserialize_any(&mut *self, IgnoredAny)?;
                json.len() - self.rest.len()
            }
            _ => {
                <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(json))?.get().len()
            }
        };
        self.rest = &json[length..];
        Ok(&json[..length])
    }

    fn members<T>(
        &mut self,
        close: u8,
        visit: impl FnOnce(Members<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        (self.rest, self.depth) = (&self.rest[1..], self.depth + 1);
        let value = visit(Members { scanner: self, close, is_first: true })?;
        self.depth -= 1;
        self.expect(close).map(|()| value)
    }
}

impl<'a> de::Deserializer<'a> for &mut Scanner<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek().filter(|_| self.depth < DEEPEST) {
            Some(b'{') => return self.members(b'}', |members| visitor.visit_map(members)),
            Some(b'[') => return self.members(b']', |members| visitor.visit_seq(members)),
            _ => {}
        }
        let json = self.skip()?;
        if json.starts_with('"') && !json.bytes().any(|byte| byte == b'\\') {
            return visitor.visit_borrowed_str(&json[1..json.len() - 1]);
        }
        serde_json::Deserializer::from_str(json).deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek() {
            Some(b'n') => self.skip().and_then(|_| visitor.visit_none()),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value> {
        match name {
            UNDECODED => visitor.visit_borrowed_str(self.skip()?),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.skip().and_then(|_| visitor.visit_unit())
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct enum identifier
    }
}

/// The inside of an object or an array.
struct Members<'s, 'a> {
    scanner: &'s mut Scanner<'a>,
    close: u8,
    is_first: bool,
}

impl Members<'_, '_> {
    fn has_next(&mut self) -> Result<bool> {
        if self.scanner.peek() == Some(self.close) {
            return Ok(false);
        }
        if !std::mem::take(&mut self.is_first) {
            self.scanner.expect(b',')?;
        }
        Ok(true)
    }
}

impl<'a> de::SeqAccess<'a> for Members<'_, 'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next()?.then(|| seed.deserialize(&mut *self.scanner)).transpose()
    }
}

impl<'a> de::MapAccess<'a> for Members<'_, 'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match (self.has_next()?, self.scanner.peek()) {
            (false, _) => Ok(None),
            (true, Some(b'"')) => seed.deserialize(&mut *self.scanner).map(Some),
            (true, _) => Err(invalid()),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        self.scanner.expect(b':')?;
        seed.deserialize(&mut *self.scanner)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn agrees_with_serde_json(json: &str) {
        let is_valid = serde_json::from_str::<IgnoredAny>(json).is_ok();
        assert_eq!(parse::<IgnoredAny>(json).is_ok(), is_valid, "{json}");
        assert_eq!(parse::<Option<Value>>(json).ok(), serde_json::from_str(json).ok(), "{json}");
    }

    /// With runs long enough to put each escape at every place in a block.
    const STRING: &str = r#""([a-z ]{1,70}|é|\\[nrtbf/"\\]|\\\\|\\u(00e9|d83e|dd86)){0,12}""#;

    fn document() -> impl Strategy<Value = String> {
        let leaf = prop_oneof![3 => STRING, 1 => "null|true|false|-?(0|17)(\\.5)?(e9{1,3})?"];
        leaf.prop_recursive(4, 16, 4, |inner| {
            let member = (STRING, inner.clone()).prop_map(|(key, value)| format!("{key}: {value}"));
            prop_oneof![
                prop::collection::vec(inner, 0..4).prop_map(|all| format!("[{}]", all.join(" ,"))),
                prop::collection::vec(member, 0..4)
                    .prop_map(|all| format!("{{{}}}", all.join(","))),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn it_takes_and_refuses_what_serde_json_does(
            json in document(),
            edits in prop::collection::vec(
                (any::<prop::sample::Index>(), 0..2_usize, r#"[\\",:\[\]{}\x00\x1f\t\x0cun0 ]?"#), 12,
            ),
        ) {
            agrees_with_serde_json(&json);
            let characters: Vec<char> = json.chars().collect();
            for (place, removed, inserted) in edits {
                let (mut edited, at) = (characters.clone(), place.index(characters.len()));
                edited.splice(at..at + removed, inserted.chars());
                agrees_with_serde_json(&String::from_iter(edited));
                agrees_with_serde_json(&String::from_iter(&characters[..at]));
            }
        }
    }

    #[test]
    fn every_short_run_of_special_bytes_at_every_place_in_a_block() {
        let bytes = ["\\", "\"", "n", "x", "\n"];
        for number in 0..bytes.len().pow(4) {
            let pick = |digit| bytes[number / bytes.len().pow(digit) % bytes.len()];
            let run: String = (0..4).map(pick).collect();
            for start in 0..2 * BLOCK + 2 {
                let (before, after) = ("a".repeat(start), "a".repeat(2 * BLOCK));
                agrees_with_serde_json(&format!("\"{before}{run}{after}\""));
            }
        }
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        for depth in [DEEPEST, DEEPEST + 1, 100_000] {
            agrees_with_serde_json(&("[".repeat(depth) + &"]".repeat(depth)));
        }
    }
}
