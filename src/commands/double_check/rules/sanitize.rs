//! Makes text from a model, a check or a pull request safe to print and to post.
//!
//! Other programs search rubber-duck's output and comments for fixed strings. A finding that quotes
//! `status=success` could make a dispatcher take a failure for a success, and one that quotes a
//! hidden line could pose as a verdict. These functions break such strings up, mask secrets, and
//! escape Markdown.

use serde_json::Value;

use super::TITLE;
use crate::base::secrets::mask::Mask;
use crate::base::text;
use crate::report::formats::prose;

/// The text on one line, with secrets masked and with nothing in it that looks like a marker.
pub fn line(words: &str) -> String {
    defused(&text::one_line(words))
}

/// Masks secrets, and breaks up the two keys by which a dispatcher finds the marker.
fn defused(words: &str) -> String {
    without_secrets(words).replace("outcome=", "outcome =").replace("status=", "status =")
}

/// Masks the secrets that can be recognised by their form. The values of rubber-duck's own
/// environment variables must be masked before the text gets here.
pub fn without_secrets(words: &str) -> String {
    Mask::default().text(words).into_owned()
}

/// Prints the fields and the marker as JSON, with secrets masked. Outside the field `marker`, the
/// `=` of `outcome=` and `status=` is written as `\u003d`. A JSON parser gets the same text, but a
/// dispatcher that searches the bytes finds only the real marker.
pub fn json(mut fields: Value, marker: Option<&str>) -> serde_json::Result<String> {
    text::map_strings(&mut fields, &without_secrets);
    fields["marker"] = marker.into();
    let json = text::printable_json(&fields)?;
    let (others, marker) = json.split_at(json.rfind("\n  \"marker\":").unwrap_or(json.len()));
    Ok(others.replace("outcome=", "outcome\\u003d").replace("status=", "status\\u003d") + marker)
}

/// Like [`line()`], but cut to `limit` characters and escaped for Markdown.
pub fn markdown(words: &str, limit: usize) -> String {
    prose::escape(&text::clip(&line(words), limit))
}

/// Like [`markdown`], but as one code span.
pub fn code(words: &str, limit: usize) -> String {
    break_up_searched_strings(&prose::code_span(&text::clip(&line(&words.replace('`', "")), limit)))
}

/// Like [`markdown`], but it keeps line breaks, code spans and code blocks.
pub fn prose(words: &str, limit: usize) -> String {
    break_up_searched_strings(&prose::render(&shorten(&defused(words), limit)))
}

/// Cuts the text to `limit` characters plus `...`. Unlike `text::clip`, it keeps whitespace.
pub fn shorten(words: &str, limit: usize) -> String {
    let kept = text::start(words, limit);
    let cut = if kept.len() < words.len() { "..." } else { "" };
    format!("{kept}{cut}")
}

/// Puts a zero-width space into each string that other programs look for in a comment's source.
/// Escaping is not enough, since nothing can be escaped inside code.
fn break_up_searched_strings(markdown: &str) -> String {
    let mut split = markdown.to_owned();
    for searched in ["<!--", "**Head reviewed:", "**Patch-id:", TITLE] {
        split = split.replace(searched, &format!("{}\u{200b}{}", &searched[..2], &searched[2..]));
    }
    split
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_removed_and_a_name_like_it_is_not() {
        let words = format!("ghp_count holds \"ghs_{}\"", "x7Kq".repeat(9));
        assert_eq!(line(&words), "ghp_count holds \"[hidden]\"");
    }
}
