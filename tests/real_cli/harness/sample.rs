//! The sample change: a function that divides by zero when its list is empty.

use crate::model::Step;

pub const FILE: &str = "stats.py";

pub const BEFORE: &str = "def total(values):\n    return sum(values)\n";

pub const AFTER: &str = "def total(values):\n    return sum(values)\n\n\n\
                         def mean(values):\n    return total(values) / len(values)\n";

/// A line that only the change holds.
pub const ADDED_LINE: &str = "return total(values) / len(values)";

pub const PROMPT: &str = "Review the staged change. Change no file.\n";

pub const CLAIM: &str = "mean([]) raises ZeroDivisionError";

pub fn finding() -> Step {
    Step::blocking_verdict("stats.py:6", CLAIM, "len(values) is 0 for an empty list")
}

/// The shortest real review: read the file, then report its defect.
pub fn review() -> [Step; 2] {
    [Step::read(FILE), finding()]
}
