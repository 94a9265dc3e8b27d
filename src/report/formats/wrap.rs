//! Breaks lines for a terminal, which by itself would break them inside a word.

use textwrap::core::display_width;

/// How a line starts if the rest of it is a command, which must stay whole to be copied.
const COMMAND_LEADS: [&str; 2] = ["Next: ", "fix: "];

/// Breaks each line that is over `width`, and indents its rest. A `code span` is never broken.
pub fn lines(text: &str, width: Option<usize>) -> String {
    let Some(width) = width else { return text.to_owned() };
    Vec::from_iter(text.split('\n').map(|line| wrapped(line, width))).join("\n")
}

fn wrapped(line: &str, width: usize) -> String {
    let body = line.trim_start_matches(' ');
    if COMMAND_LEADS.iter().any(|lead| body.starts_with(lead)) {
        return line.to_owned();
    }
    let indent = &line[..line.len() - body.len()];
    rows(line, width, &format!("{indent}  ")).join("\n")
}

/// The line as rows of at most `width`, where its words allow. Each further row starts with `indent`.
pub fn rows(line: &str, width: usize, indent: &str) -> Vec<String> {
    let mut rows = Vec::new();
    let (mut row, mut used) = (String::new(), 0);
    for word in words(line) {
        let is_over = used + display_width(word.trim_end()) > width;
        if is_over && !word.trim().is_empty() && !row.trim().is_empty() {
            rows.push(row.trim_end().to_owned());
            (row, used) = (indent.to_owned(), indent.len());
        }
        row += word;
        used += display_width(word);
    }
    rows.push(row);
    rows
}

/// Each with the space after it. A code span is one word.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut is_in_span = false;
    line.split_inclusive(move |character| {
        is_in_span ^= character == '`';
        character == ' ' && !is_in_span
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_breaks_between_words_and_a_command_stays_whole() {
        let text = "  hint: run `git add -u` and then review again\nNext: rubber-duck review --base main\n";
        assert_eq!(
            lines(text, Some(20)),
            "  hint: run\n    `git add -u` and\n    then review\n    again\nNext: rubber-duck review --base main\n"
        );
        assert_eq!(lines(text, Some(80)), text);
        assert_eq!(lines(text, None), text);
    }
}
