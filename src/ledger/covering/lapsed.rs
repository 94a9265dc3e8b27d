//! Records that do not hold for the gated change, since it lacks what they rested on.

use crate::base::error::Result;
use crate::ledger::FileRecord;
use crate::ledger::gated::Gated;

/// Drops each waiver that the base forbids, and each skip that rests on an attribute which the base
/// lacks. Otherwise a branch could exempt itself: the attribute in one commit, the file in the next.
pub fn drop_lapsed(gated: &Gated<'_>, records: &mut Vec<FileRecord>) -> Result<()> {
    let is_waiver = |record: &FileRecord| record.reading.is_waived();
    if records.iter().any(is_waiver) && !gated.settings()?.policy().allow_waive {
        records.retain(|record| !is_waiver(record));
    }
    let skips =
        Vec::from_iter(records.extract_if(.., |record| record.skip_by_attribute().is_some()));
    if skips.is_empty() {
        return Ok(());
    }
    let attributes =
        gated.repo.attributes(gated.trusted()?, skips.iter().map(|skip| &skip.change))?;
    for (skip, attributes) in skips.into_iter().zip(attributes) {
        if skip.skip_by_attribute().is_some_and(|then| then.holds_beside(attributes)) {
            records.push(skip);
        }
    }
    Ok(())
}
