//! Parses the two kinds of syntax in a file of team rules: its front matter, and its imports.
//!
//! Front matter is the `key: value` lines between two `---` lines at the top. Much of it is not
//! valid YAML. Cursor itself writes `globs: *.ts, *.tsx`, where YAML takes the star for an alias.
//! The tools accept such lines anyway, so this parser works line by line and forgives common
//! mistakes.
//!
//! An import brings in the text of another file, as `@docs/style.md` does in a `CLAUDE.md`.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

const OPENING: &str = "---";
const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

/// How deep imports are followed, where each imported file imports the next. Gemini follows five.
pub const MOST_HOPS: usize = 5;

/// The lines of a file's front matter, without the `---` lines around them.
pub struct FrontMatter<'a> {
    lines: Vec<&'a str>,
}

impl<'a> FrontMatter<'a> {
    /// Splits a file into its front matter, which may be empty, and the text after it.
    pub fn split(text: &'a str) -> (Self, &'a str) {
        let none = (Self { lines: Vec::new() }, text);
        // A file that was pasted from a chat may still start with the chat's code fence.
        let before = text.split_inclusive('\n').take_while(|line| is_blank_or_fence(line));
        let from_opening = &text[before.map(str::len).sum()..];
        let Some((first, rest)) = from_opening.split_once('\n') else { return none };
        if !is_line_of_dashes(first) {
            return none;
        }
        let all = Vec::from_iter(rest.split_inclusive('\n'));
        if repeats_opening(&all) {
            return Self::split(rest);
        }
        let end = end_of_front_matter(&all);
        let Some(end) = end.filter(|end| is_front_matter(&all[..*end])) else { return none };
        let length: usize = all[..=end].iter().map(|line| line.len()).sum();
        (Self { lines: all[..end].to_vec() }, &rest[length..])
    }

    /// The values of the key `wanted`, whether they are written as a list or as one string with
    /// commas. The key's letter case is ignored.
    pub fn values(&self, wanted: &str) -> Vec<String> {
        let mut lines = self.lines.iter().map(|line| without_comment(line));
        let first = lines.find_map(|line| {
            key_and_value(line).filter(|(key, _)| key.eq_ignore_ascii_case(wanted))
        });
        let Some((_, first)) = first else { return Vec::new() };
        // `|` and `>-` only announce that the value is on the next lines.
        let first = Some(first).filter(|value| !value.starts_with(['|', '>']));
        let further = lines.take_while(|line| key_and_value(line).is_none());
        let further = further.map(|line| line.strip_prefix("- ").unwrap_or(line));
        items(&Vec::from_iter(first.into_iter().chain(further)).join(","))
    }
}

/// Whether the opening `---` was typed twice. `lines` follow the first one, and must start with
/// another `---`, keys and a closing `---`, with no blank line between them. Without those keys and
/// that closing line, the two `---` are just empty front matter.
fn repeats_opening(lines: &[&str]) -> bool {
    let [second, key, further @ ..] = lines else { return false };
    let mut block = further.iter().take_while(|line| !line.trim().is_empty());
    is_line_of_dashes(second)
        && key_and_value(key).is_some()
        && block.any(|line| is_line_of_dashes(line))
}

/// The position in `lines` of the line that ends the front matter.
///
/// That is usually the closing `---` or `...`. If the author forgot it, it is the first blank line
/// that is followed by prose, and not by a further key or an indented value. A later `---` is then
/// a horizontal rule. If there is no closing line anywhere, any blank line ends the front matter.
fn end_of_front_matter(lines: &[&str]) -> Option<usize> {
    let is_closing = |line: &str| is_line_of_dashes(line) || line.trim() == "...";
    let is_closed = lines.iter().any(|line| is_closing(line));
    let is_before_text = |at: usize| {
        let next = lines[at..].iter().find(|line| !without_comment(line).is_empty());
        next.is_some_and(|line| {
            !is_closing(line) && !line.starts_with([' ', '\t']) && key_and_value(line).is_none()
        })
    };
    let is_end = |at: &usize| {
        is_closing(lines[*at])
            || lines[*at].trim().is_empty() && (!is_closed || is_before_text(*at))
    };
    (0..lines.len()).find(is_end)
}

/// Splits `a, "b"` or `[a, "b"]` into its items. A comma within braces, as in `*.{ts,tsx}`, belongs
/// to its glob.
pub fn items(value: &str) -> Vec<String> {
    let is_padding = |c: char| c.is_whitespace() || c == ',' || QUOTES.contains(&c);
    let value = value.trim_matches(is_padding);
    let inner = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    // The brackets of `[a-z]*.ts, *.[ch]` belong to its globs.
    let list = inner.filter(|inner| inner.find('[') <= inner.find(']')).unwrap_or(value);
    let mut depth = 0_usize;
    let ends_item = |character: char| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    };
    let items = list.split(ends_item).map(|item| item.trim_matches(is_padding));
    items.filter(|item| !["", "null", "~"].contains(item)).map(str::to_owned).collect()
}

fn is_line_of_dashes(line: &str) -> bool {
    line.trim().starts_with(OPENING) && line.trim().chars().all(|character| character == '-')
}

fn is_blank_or_fence(line: &str) -> bool {
    line.trim().is_empty() || line.trim().starts_with("```")
}

/// Whether the lines start with a key, or are empty. Otherwise they are prose between two
/// horizontal rules, and belong to the team rule.
fn is_front_matter(lines: &[&str]) -> bool {
    let first = lines.iter().map(|line| without_comment(line)).find(|line| !line.is_empty());
    first.is_none_or(|line| key_and_value(line).is_some())
}

fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim().trim_matches(QUOTES);
    let is_name = key.starts_with(char::is_alphabetic)
        && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    is_name.then(|| (key, value.trim()))
}

fn without_comment(line: &str) -> &str {
    let line = line.trim();
    if line.starts_with('#') || is_blank_or_fence(line) {
        return "";
    }
    line.split_once(" #").map_or(line, |(before, _)| before).trim_end()
}

/// How a kind of file brings in other files.
#[derive(Clone, Copy, PartialEq)]
pub enum Imports {
    None,
    /// `@docs/style.md`, anywhere but in code or in an HTML comment.
    Mentions,
    /// Markdown links to `.md` and `.mdc` files. The links in those are not followed.
    Links,
}

impl Imports {
    /// The paths that `text` imports, as they are written. A mention of a person, such as `@ann`,
    /// is among them, since only a lookup in the repository shows that it is not a file.
    pub fn named_in(self, text: &str) -> Vec<String> {
        match self {
            Self::None => Vec::new(),
            Self::Mentions => mentions(text),
            Self::Links => links(text),
        }
    }

    /// How an imported file brings in further ones.
    pub fn onward(self) -> Self {
        if self == Self::Links { Self::None } else { self }
    }
}

/// Whether the author surely meant a file, so that the user should be told if it is missing.
pub fn is_surely_a_file(written: &str) -> bool {
    written.ends_with(".md") || written.ends_with(".mdc")
}

fn mentions(text: &str) -> Vec<String> {
    // The parser would take the underscores of `@docs/__init__.md` for emphasis. So it is only used
    // to blank out code and comments, and the words come from the source text.
    let mut prose = text.as_bytes().to_vec();
    for (event, span) in Parser::new(text).into_offset_iter() {
        if let Event::Code(_) | Event::InlineHtml(_) | Event::Start(Tag::CodeBlock(_)) = event {
            prose[span].fill(b' ');
        } else if event == Event::End(TagEnd::HtmlBlock) && text[span.clone()].starts_with("<!--") {
            let end = text[span.clone()].find("-->").map_or(span.end, |at| span.start + at + 3);
            prose[span.start..end].fill(b' ');
        }
    }
    let path_in = |word: &str| {
        let path = word.trim_start_matches(['(', '*', '_']).strip_prefix('@')?;
        let path = without_anchor(path).trim_end_matches(|c| ".,;:!?)*_".contains(c));
        (!path.is_empty()).then(|| path.to_owned())
    };
    String::from_utf8_lossy(&prose).split_whitespace().filter_map(path_in).collect()
}

fn links(text: &str) -> Vec<String> {
    let path_of = |event: Event<'_>| {
        let Event::Start(Tag::Link { dest_url, .. }) = event else { return None };
        let path = percent_encoding::percent_decode_str(without_anchor(&dest_url));
        Some(path.decode_utf8_lossy().into_owned())
            .filter(|path| is_surely_a_file(path) && !path.contains("://"))
    };
    Parser::new(text).filter_map(path_of).collect()
}

fn without_anchor(path: &str) -> &str {
    path.split_once('#').map_or(path, |(file, _)| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_type_two_globs_gives_the_same() {
        let ways = [
            "---\npaths: [\"**/*.{ts,tsx}\", 'lib/**']\n---",
            "---\npaths: **/*.{ts,tsx}, lib/**\n---",
            "---\npaths: \"**/*.{ts,tsx},lib/**\"\n---",
            "---\npaths:**/*.{ts,tsx},lib/**,\n---",
            "---\npaths: “**/*.{ts,tsx}”, “lib/**”  # both\n...",
            "---\npaths:\n  - \"**/*.{ts,tsx}\" # web\n\n  # and\n  - lib/**\nname: x\n---",
            "---\ndescription: Rules: all of them\npaths:\n- **/*.{ts,tsx}\n- 'lib/**'\n---",
            "---\npaths: [\n\t\"**/*.{ts,tsx}\",\n\t\"lib/**\",\n]\n---",
            "\n\n--- \n  Paths : >-\n    **/*.{ts,tsx},\n    lib/**\n----",
            "---\n\"paths\": '[\"**/*.{ts,tsx}\", \"lib/**\"]'\n---",
            "---\npaths: **/*.{ts,tsx}, lib/**\n",
            "---\n---\npaths: **/*.{ts,tsx}, lib/**\n---",
            "```markdown\n---\npaths: **/*.{ts,tsx}, lib/**\n---",
            "---\n```yaml\npaths: **/*.{ts,tsx}, lib/**\n```\n---",
        ];
        for way in ways {
            let text = format!("{way}\nA rule: short.\n");
            let (front, body) = FrontMatter::split(&text);
            assert_eq!(front.values("paths"), ["**/*.{ts,tsx}", "lib/**"], "{way}");
            assert_eq!(body, "A rule: short.\n", "{way}");
        }
    }

    #[test]
    fn text_between_horizontal_rules_is_kept() {
        let text = "---\nMoney is never a float.\n---\nMore.\n";
        assert_eq!(FrontMatter::split(text).1, text);
        let after_empty = "Money: never a float.\n\n---\nMore.\n";
        assert_eq!(FrontMatter::split(&format!("---\n---\n{after_empty}")).1, after_empty);
        let unclosed = "---\nglobs: *.py\n\n# Money\n\nNever a float.\n\n---\nMore.\n";
        assert_eq!(FrontMatter::split(unclosed).1, "# Money\n\nNever a float.\n\n---\nMore.\n");
    }

    #[test]
    fn brackets_are_a_list_only_if_they_belong_together() {
        assert_eq!(items("[a-z]*.ts, *.[ch]"), ["[a-z]*.ts", "*.[ch]"]);
        assert_eq!(items("[app/[id]/**, *.[ch]]"), ["app/[id]/**", "*.[ch]"]);
    }

    #[test]
    fn a_mention_counts_in_prose_only() {
        let text = "@a.md\n\nSee @docs/__b__.md, (@c.md#top) and **@d**. Not ann@e.md or `x @f.md`.\n\n\
            ```\n@g.md\n```\n\n<!-- @h.md --> @i.md\n\nNor <!-- @j.md --> this.\n\n- @k.md\n";
        let found = Imports::Mentions.named_in(text);
        assert_eq!(found, ["a.md", "docs/__b__.md", "c.md", "d", "i.md", "k.md"]);
    }

    #[test]
    fn a_link_counts_if_it_leads_to_markdown_in_the_repository() {
        let text = "[a](../a%20b.md#x) [b](rules/b.mdc) [c](c.py) [d](https://example.org/d.md)";
        assert_eq!(Imports::Links.named_in(text), ["../a b.md", "rules/b.mdc"]);
    }
}
