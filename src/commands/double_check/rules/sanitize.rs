//! Text from a model, a check or a pull request, made safe to print and to post.

use serde_json::Value;

use super::TITLE;
use crate::base::secrets::mask::Mask;
use crate::base::text;
use crate::report::formats::prose;

/// One line in which a dispatcher's search finds no outcome marker, and nobody a secret.
pub fn line(words: &str) -> String {
    defused(&text::one_line(words))
}

fn defused(words: &str) -> String {
    without_secrets(words).replace("outcome=", "outcome =").replace("status=", "status =")
}

/// Hides the secrets that show by their shape. Those of our own variables are hidden before the words get here.
pub fn without_secrets(words: &str) -> String {
    Mask::default().text(words).into_owned()
}

/// The fields as JSON that decodes to the same words, secrets aside, but in whose bytes a
/// dispatcher's search finds no outcome marker other than the field `marker`.
pub fn json(mut fields: Value, marker: Option<&str>) -> serde_json::Result<String> {
    text::map_strings(&mut fields, &without_secrets);
    fields["marker"] = marker.into();
    let json = text::printable_json(&fields)?;
    let (others, marker) = json.split_at(json.rfind("\n  \"marker\":").unwrap_or(json.len()));
    Ok(others.replace("outcome=", "outcome\\u003d").replace("status=", "status\\u003d") + marker)
}

/// As `line`, cut to `limit` characters, as Markdown.
pub fn markdown(words: &str, limit: usize) -> String {
    prose::escape(&text::clip(&line(words), limit))
}

/// As `markdown`, as one code span.
pub fn code(words: &str, limit: usize) -> String {
    break_up_searched_strings(&prose::code_span(&text::clip(&line(&words.replace('`', "")), limit)))
}

/// As `markdown`, but line breaks, code spans and code blocks stay what they are.
pub fn prose(words: &str, limit: usize) -> String {
    break_up_searched_strings(&prose::render(&shorten(&defused(words), limit)))
}

pub fn shorten(words: &str, limit: usize) -> String {
    let kept = text::start(words, limit);
    let cut = if kept.len() < words.len() { "..." } else { "" };
    format!("{kept}{cut}")
}

/// Splits each marker by a space of no width. Other programs search a comment's source for them, and
/// code cannot be escaped.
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
