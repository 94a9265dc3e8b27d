//! Text from a model, a check or a pull request, made safe to print and to post.

use crate::render::markdown;
use crate::text;

const TOKEN_PREFIXES: &[&str] = &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"];
const SHORTEST_TOKEN: usize = 30;

/// One line in which a dispatcher's search finds no outcome marker, and nobody a GitHub token.
pub fn line(words: &str) -> String {
    let line =
        text::one_line(words).replace("outcome=", "outcome =").replace("status=", "status =");
    tokens(&line).fold(line.clone(), |line, token| line.replace(token, "[token removed]"))
}

/// As `line`, cut to `limit` characters, for a paragraph or a table cell.
pub fn markdown(words: &str, limit: usize) -> String {
    markdown::escape(&text::clip(&line(words), limit))
}

/// The words that have the shape of a GitHub token.
pub fn tokens(words: &str) -> impl Iterator<Item = &str> {
    words.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| {
        word.len() >= SHORTEST_TOKEN && TOKEN_PREFIXES.iter().any(|start| word.starts_with(start))
    })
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
