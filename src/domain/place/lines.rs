//! Reading the line, or the range of lines, that goes with a file's name.

use super::spellings::narrowed;

/// The first and the last line.
pub type LineRange = (u32, u32);

/// What may stand between a name and its line: signs, closing brackets and Japanese particles.
const BETWEEN: &str = ":#,@†~+—–([`'\"*_>)]」』】、の";
/// Words that a line's number follows. A longer one comes before its own start.
const LINE_WORDS: &[&str] = &["lines", "line", "ln", "l", "行番号", "行", "第"];
const RANGE_SIGNS: &[&str] = &["-", "–", "—", "~", "〜", "..", " to ", "から"];

/// The lines that follow a name at once: `:12-15`, `#L12-L15`, `, line 12`, `(12)`, `の12行目`.
pub fn right_after(after_name: &str) -> Option<LineRange> {
    let text = plain(after_name);
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || BETWEEN.contains(c));
    let text = without_one_of(text, LINE_WORDS).unwrap_or(text);
    Some(range(text.trim_start_matches([' ', ':', '.']))?.0)
}

/// Whether the number after a name may count something else: `, 2nd function`, ` (3 places)`.
pub fn may_be_a_count(after_name: &str) -> bool {
    let text = plain(after_name);
    match range(text.trim_start_matches([' ', ',', '(', '—', '–'])) {
        Some((_, rest)) => rest.trim_start().starts_with(|c: char| c.is_ascii_alphabetic()),
        None => false,
    }
}

/// The lines that follow a name after a symbol, as in `::mean():12`.
pub fn after_symbol(after_name: &str) -> Option<LineRange> {
    let text = plain(after_name);
    let symbol = text.strip_prefix([':', '#'])?.split(' ').next()?;
    Some(range(symbol.rsplit_once(':')?.1)?.0)
}

/// The first lines that a text names in words: `line 12 of`, `at L12`, `12行目`.
pub fn in_words(text: &str) -> Option<LineRange> {
    let text = plain(text);
    for (start, _) in text.match_indices(|c: char| c.is_ascii_digit()) {
        let before = &text[..start];
        if before.ends_with(|c: char| c.is_ascii_digit()) {
            continue;
        }
        if let Some((lines, after)) = range(&text[start..])
            && (ends_with_line_word(before)
                || without_one_of(after.trim_start(), &["行目", "行)"]).is_some())
        {
            return Some(lines);
        }
    }
    None
}

fn plain(text: &str) -> String {
    narrowed(text).to_lowercase()
}

fn ends_with_line_word(text: &str) -> bool {
    let text = text.trim_end_matches([' ', ':']);
    let mut starts = LINE_WORDS.iter().filter_map(|word| text.strip_suffix(word));
    // `file 3` and `実行3回` name no line.
    starts.any(|before| !before.ends_with(char::is_alphanumeric) || before.ends_with('の'))
}

/// The number or range at the start, and the text after it.
fn range(text: &str) -> Option<(LineRange, &str)> {
    let (first, rest) = number(text)?;
    let after_unit = without_one_of(rest, &["行目", "行"]).unwrap_or(rest);
    let second = without_one_of(after_unit, RANGE_SIGNS).map(|end| end.trim_start_matches('l'));
    match second.and_then(number) {
        Some((last, rest)) => Some(((first, last.max(first)), rest)),
        None => Some(((first, first), rest)),
    }
}

fn number(text: &str) -> Option<(u32, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    match text[..text.len() - rest.len()].parse() {
        Ok(0) | Err(_) => None,
        Ok(line) => Some((line, rest)),
    }
}

fn without_one_of<'t>(text: &'t str, starts: &[&str]) -> Option<&'t str> {
    starts.iter().find_map(|start| text.strip_prefix(start))
}
