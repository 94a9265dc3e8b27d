//! Where a finding's line has gone since its file was edited.

use std::ops::RangeInclusive;

/// The lines that one edit replaced, and those that it put there, as a diff with no context has
/// them: the first and how many.
#[derive(Clone, Copy)]
pub struct Hunk {
    pub old: (u32, u32),
    pub new: (u32, u32),
}

impl Hunk {
    /// From a line such as `@@ -3,2 +3 @@`.
    pub fn parse(line: &str) -> Option<Self> {
        let side = |text: &str| {
            let (first, count) = text.split_once(',').unwrap_or((text, "1"));
            let (first, count): (u32, u32) = (first.parse().ok()?, count.parse().ok()?);
            // With no lines, git names the one before.
            Some((first + u32::from(count == 0), count))
        };
        let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
        Some(Self { old: side(old)?, new: side(rest.split(' ').next()?)? })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Spot {
    /// The line is as it was, among these other lines that are.
    Intact { line: u32, among: RangeInclusive<u32> },
    /// These lines have taken its place.
    Edited(RangeInclusive<u32>),
}

impl Spot {
    pub fn of(line: u32, hunks: &[Hunk]) -> Self {
        let (mut old_start, mut new_start, mut end) = (1, 1, u32::MAX);
        for Hunk { old, new } in hunks {
            if line < old.0 {
                end = new.0.saturating_sub(1);
                break;
            }
            if line < old.0 + old.1 {
                return Self::Edited(new.0..=new.0 + new.1.saturating_sub(1));
            }
            (old_start, new_start) = (old.0 + old.1, new.0 + new.1);
        }
        let line = line.saturating_sub(old_start).saturating_add(new_start);
        Self::Intact { line, among: new_start..=end }
    }

    /// How many lines away `line` is.
    pub fn distance(&self, line: u32) -> u32 {
        match self {
            Self::Intact { line: own, .. } => own.abs_diff(line),
            Self::Edited(lines) => line.abs_diff(line.clamp(*lines.start(), *lines.end())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_moves_with_the_edits_above_it() {
        let headers = ["@@ -0,0 +1,2 @@", "@@ -5 +7,3 @@ def f():", "@@ -9,2 +12,0 @@"];
        let hunks = headers.map(|header| Hunk::parse(header).unwrap());
        assert_eq!(Spot::of(1, &hunks), Spot::Intact { line: 3, among: 3..=6 });
        assert_eq!(Spot::of(5, &hunks), Spot::Edited(7..=9));
        assert_eq!(Spot::of(8, &hunks), Spot::Intact { line: 12, among: 10..=12 });
        assert_eq!(Spot::of(10, &hunks), Spot::Edited(13..=13));
        assert_eq!(Spot::of(11, &hunks), Spot::Intact { line: 13, among: 13..=u32::MAX });
        assert_eq!(Spot::of(u32::MAX, &hunks).distance(u32::MAX), 0);
    }
}
