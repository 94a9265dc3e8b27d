//! Text from a model, a check or a pull request, made safe to print and to post.

use crate::domain::render::markdown;
use crate::domain::text;

/// One line in which a dispatcher's search finds no outcome marker, and nobody a GitHub token.
pub fn line(words: &str) -> String {
    let line =
        text::one_line(words).replace("outcome=", "outcome =").replace("status=", "status =");
    text::github_tokens(&line)
        .fold(line.clone(), |line, token| line.replace(token, "[token removed]"))
}

/// As `line`, cut to `limit` characters, for a paragraph or a table cell.
pub fn markdown(words: &str, limit: usize) -> String {
    markdown::escape(&text::clip(&line(words), limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_removed_and_a_name_like_it_is_not() {
        let words = format!("ghp_count holds \"ghs_{}\"", "x".repeat(36));
        assert_eq!(line(&words), "ghp_count holds \"[token removed]\"");
    }
}
