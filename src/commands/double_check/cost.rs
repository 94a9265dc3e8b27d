//! What the models of one run have cost.

use std::time::Duration;

use crate::reviewer::stream::Usage;

/// Reviewer and fixer together, over both cycles.
#[derive(Default)]
pub struct Cost {
    pub calls: u32,
    pub usage: Usage,
}

impl Cost {
    /// Counts one call. If it reports no duration, the time that it `took` stands in.
    pub(super) fn add(&mut self, usage: &Usage, took: Duration) {
        let mut usage = usage.clone();
        usage.duration_ms = usage.duration_ms.or(u64::try_from(took.as_millis()).ok());
        self.calls += 1;
        self.usage.add(&usage);
    }
}
