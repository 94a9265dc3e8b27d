//! Finding ids as a user types them, such as `F1 F4-F6`.

use std::ops::RangeInclusive;

use crate::base::error::{Result, misuse};
use crate::finding::FindingId;
use crate::git::Repo;
use crate::ledger::store::LedgerStore;

pub fn ranges(words: &[String]) -> Result<Vec<RangeInclusive<FindingId>>> {
    let mut ranges = Vec::new();
    for word in words.iter().flat_map(|word| word.split(',')).filter(|word| !word.is_empty()) {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let last = FindingId::parse(last).or_else(|| FindingId::parse(&format!("F{last}")));
        match FindingId::parse(first).zip(last) {
            Some((first, last)) if first <= last => ranges.push(first..=last),
            _ => {
                return Err(misuse(format!(
                    "{word:?} is no finding id or range such as F1 or F4-F6; a file goes with `resolve --waive`"
                )));
            }
        }
    }
    Ok(ranges)
}

/// The store of the latest review, or that of the checked-out branch if the first finding is not the latest's.
pub fn store_of(repo: &Repo, ranges: &[RangeInclusive<FindingId>]) -> Result<LedgerStore> {
    match ranges.first() {
        Some(range) => LedgerStore::of(repo)?.with_finding(*range.start()),
        None => LedgerStore::of(repo)?.of_latest_review(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_range_is_read_exactly_when_it_is_two_ordered_ids(
            first in 0..20_u32,
            middle in "-[Ff+ -]?",
            last in 0..20_u32,
        ) {
            let read = ranges(&[format!("F{first}{middle}{last}")]).ok();
            let is_range = first <= last && ["-", "-F", "-f"].contains(&middle.as_str());
            prop_assert_eq!(read, is_range.then(|| vec![FindingId(first)..=FindingId(last)]));
        }
    }
}
