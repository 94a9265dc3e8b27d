//! Whether a file still has the lines that a change brought. That survives a rebase, a squash and
//! a copy, of which git keeps no record.

use std::collections::HashSet;

/// How many of a change's new lines are compared. Those nearest to the finding are taken.
const TELLING_LINES: usize = 16;
/// Fewer bytes than this come about by chance, as `import os` does.
const TELLING_BYTES: usize = 10;

/// How much of a change a file has.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Likeness {
    /// The change added no line, or its text cannot be had.
    Unknown,
    None,
    Some,
    Most,
    All,
}

/// What a file has made of a fix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FixFate {
    Kept,
    Undone,
    Unknown,
}

/// The lines that hold a word, each with its number, and without the space around it.
fn lines(text: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    let lines = (1..).zip(text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii));
    lines.filter(|(_, line)| {
        line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
    })
}

fn line_set(text: &[u8]) -> HashSet<&[u8]> {
    lines(text).map(|(_, line)| line).collect()
}

/// How much `now` has of the change from `old` to `new`, on whose `line` a finding was raised.
pub fn likeness([old, new, now]: [&[u8]; 3], line: Option<u32>) -> Likeness {
    let (old, now) = (line_set(old), line_set(now));
    let mut added = Vec::from_iter(lines(new).filter(|(_, text)| !old.contains(text)));
    added.sort_by_key(|(number, _)| number.abs_diff(line.unwrap_or(0)));
    added.truncate(TELLING_LINES);
    let kept = Vec::from_iter(added.iter().filter(|(_, text)| now.contains(text)));
    // The finding's own line decides a tie.
    let share = 2 * kept.len() + usize::from(kept.iter().any(|(number, _)| Some(*number) == line));
    let bytes: usize = kept.iter().map(|(_, text)| text.len()).sum();
    match kept.len() {
        _ if added.is_empty() => Likeness::Unknown,
        0 => Likeness::None,
        _ if share <= added.len() || bytes < TELLING_BYTES => Likeness::Some,
        kept if kept < added.len() => Likeness::Most,
        _ => Likeness::All,
    }
}

/// What `now` has made of the fix from `faulty` to `fixed`.
pub fn fix_fate([faulty, fixed, now]: [&[u8]; 3]) -> FixFate {
    let [faulty, fixed, now] = [faulty, fixed, now].map(line_set);
    let [added, removed] = [&fixed - &faulty, &faulty - &fixed];
    if added.is_disjoint(&now) && removed.is_subset(&now) && faulty != fixed {
        FixFate::Undone
    } else if added.is_subset(&now) && removed.is_disjoint(&now) && !added.is_empty() {
        FixFate::Kept
    } else {
        FixFate::Unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_known_by_most_of_its_new_lines() {
        let (old, new) = ("import sys\n", "import sys\ndef mean(values):\n  return 1 / 0\n}\n");
        for (now, line, expected) in [
            ("x\r\ndef mean(values):\r\n\treturn 1 / 0\r\n", None, Likeness::All),
            ("  return 1 / 0\n", Some(3), Likeness::Most),
            ("def mean(values):\n", Some(3), Likeness::Some),
            ("import sys\n}\n", Some(3), Likeness::None),
        ] {
            assert_eq!(likeness([old, new, now].map(str::as_bytes), line), expected, "{now}");
        }
        assert_eq!(likeness([b"", b"import os", b"import os"], Some(1)), Likeness::Some);
        assert_eq!(likeness([new, old, old].map(str::as_bytes), None), Likeness::Unknown);
    }

    #[test]
    fn a_fix_is_undone_only_when_all_of_it_is() {
        for (faulty, fixed, now, expected) in [
            ("a\nbug", "a\nfix", "b\nfix", FixFate::Kept),
            ("a\nbug", "a\nfix", "b\nbug", FixFate::Undone),
            ("a\nbug", "a\nfix", "a\nother", FixFate::Unknown),
            ("a", "a\nguard", "b", FixFate::Undone),
            ("a\nbug", "a", "b", FixFate::Unknown),
            ("a\nb", "b\na", "a\nb\nc", FixFate::Unknown),
        ] {
            assert_eq!(fix_fate([faulty, fixed, now].map(str::as_bytes)), expected, "{now}");
        }
    }
}
