//! Records that do not hold for the gated change, since it lacks what they rested on.

use crate::command::gated::Gated;
use crate::domain::change::FileChange;
use crate::domain::error::Result;
use crate::domain::ledger::FileRecord;
use crate::domain::skip::{self, Omission};

/// Drops each waiver that the base forbids, and each skip that rests on an attribute which the
/// base lacks or on a manifest that is not among `changes`. Otherwise a branch could exempt itself:
/// the attribute in one commit, the file in the next.
pub fn drop_lapsed(
    gated: &Gated<'_>,
    changes: &[FileChange],
    records: &mut Vec<FileRecord>,
) -> Result<()> {
    let is_waiver = |record: &FileRecord| record.reading.is_waived();
    if records.iter().any(is_waiver) && !gated.settings()?.policy().allow_waive {
        records.retain(|record| !is_waiver(record));
    }
    records.retain(|record| {
        !record.rests_on_manifest
            || changes.iter().any(|other| skip::is_manifest_of(&record.change.path, &other.path))
    });
    let skips =
        Vec::from_iter(records.extract_if(.., |record| record.skip_by_attribute().is_some()));
    if skips.is_empty() {
        return Ok(());
    }
    let attributes = gated.repo.attributes(gated.base()?, skips.iter().map(|skip| &skip.change))?;
    for (skip, attributes) in skips.into_iter().zip(attributes) {
        let now = attributes.omission().or(attributes.lfs.then_some(Omission::LfsPointer));
        if skip.skip_by_attribute().is_some_and(|then| then.holds_beside(now)) {
            records.push(skip);
        }
    }
    Ok(())
}
