//! Our own items on the secrets that a pull request adds.
//!
//! Each review makes them anew from the diff. No model rules on them, and no fixer gets them: a pushed
//! secret has to be revoked, which only a person can do.

use std::collections::HashSet;

use super::answer::{Class, ID_START, Item, Origin};
use crate::base::path::RepoPath;
use crate::base::secrets::added::{self, FileSecret};
use crate::base::text;
use crate::finding::place::NamedPlace;

/// A line of the description that starts so, and names a file, says that the file holds only fixtures.
const EXCUSE: &str = "Not a secret:";

/// One item for each file that adds secrets, with the first of those.
pub fn items<'s>(added: &'s [FileSecret], description: &str) -> Vec<(Item, &'s FileSecret)> {
    let mut items = Vec::new();
    for (number, of_file) in (1..).zip(added.chunk_by(|one, other| one.path == other.path)) {
        let first = &of_file[0];
        let mut seen = HashSet::new();
        let distinct = Vec::from_iter(of_file.iter().filter(|one| seen.insert(&one.fingerprint)));
        let lines = text::some_of(&Vec::from_iter(of_file.iter().map(|secret| secret.lines.0)));
        let (class, advice) = if is_excused(&first.path, description) {
            (Class::Discard, "The description says that this file holds no real secret.".to_owned())
        } else {
            let advice = format!(
                "It has been pushed, so revoke it, and take it out of the change. If it is only a fixture, \
                 put the line `{EXCUSE} {}` into the description, and run double-check again.",
                first.path
            );
            (Class::MustFix, advice)
        };
        let (path, (start_line, end_line)) = (first.path.as_str().to_owned(), first.lines);
        let item = Item {
            reproduction: None,
            id: format!("{ID_START}{number}"),
            origin: Origin::New,
            class,
            worth_fixing: class == Class::MustFix,
            place: NamedPlace { path, start_line: start_line.into(), end_line: end_line.into() }
                .label(),
            claim: added::claim(&distinct),
            evidence: format!("rubber-duck found it by its look, at line {lines}. {advice}"),
        };
        items.push((item, first));
    }
    items
}

/// The path may stand in backticks, and a reason may follow it after a space.
fn is_excused(path: &RepoPath, description: &str) -> bool {
    description.lines().any(|line| {
        let named = line.trim_start_matches([' ', '-', '*', '`']).strip_prefix(EXCUSE);
        let rest = named
            .and_then(|named| named.trim_start_matches([' ', '`']).strip_prefix(path.as_str()));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '`', ',']))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_the_description_excuses_just_the_file_that_it_names() {
        for (description, expected) in [
            ("Adds TLS.\r\nNot a secret: tests/a.key\r\n", true),
            ("- Not a secret: `tests/a.key`, made for this test", true),
            ("Not a secret: tests/a.key.old", false),
            ("Not a secret: tests/", false),
            ("I cannot say Not a secret: tests/a.key", false),
        ] {
            assert_eq!(is_excused(&"tests/a.key".into(), description), expected, "{description}");
        }
    }
}
