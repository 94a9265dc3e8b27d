//! The `[double_check]` table of the settings.

use serde::Deserialize;

use crate::base::error::{Result, refuse};
use crate::reviewer::registry::Reviewer;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DoubleCheckSettings {
    pub checked_label: String,
    pub needs_work_label: String,
    pub marker_prefix: String,
    /// Whose receipts and reviews count, besides our own.
    pub trusted_logins: Vec<String>,
    pub checks: Vec<String>,
    /// The names of further variables that checks and hooks get. Only the user may set it.
    pub check_variables: Vec<String>,
    pub fixer: Option<Reviewer>,
}

impl Default for DoubleCheckSettings {
    fn default() -> Self {
        Self {
            checked_label: "double-checked".to_owned(),
            needs_work_label: "needs-work".to_owned(),
            marker_prefix: "pylot".to_owned(),
            trusted_logins: Vec::new(),
            checks: Vec::new(),
            check_variables: Vec::new(),
            fixer: None,
        }
    }
}

impl DoubleCheckSettings {
    pub fn validated(self) -> Result<Self> {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let [checked, needs_work] =
            [&self.checked_label, &self.needs_work_label].map(|name| name.trim().to_lowercase());
        let (key, rule) =
            if self.marker_prefix.is_empty() || !self.marker_prefix.chars().all(is_word) {
                ("marker_prefix", "use only letters, digits, `-` and `_`")
            } else if checked.is_empty() || needs_work.is_empty() || checked == needs_work {
                ("checked_label or needs_work_label", "give them two different names")
            } else if self.checks.iter().any(|check| check.trim().is_empty()) {
                ("checks", "remove the empty command")
            } else if self.fixer.is_some_and(|fixer| !fixer.is_cli()) {
                ("fixer", "name codex, claude or copilot: the others can only read")
            } else {
                return Ok(self);
            };
        Err(refuse(format!("the setting double_check.{key} cannot be used"), rule))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_would_break_a_marker_or_a_label_are_refused() {
        let validate = |table| toml::from_str::<DoubleCheckSettings>(table).unwrap().validated();
        assert!(validate("marker_prefix = 'acme-ci'").is_ok());
        for table in ["marker_prefix = 'a -->'", "checked_label = 'Needs-Work'", "checks = [' ']"] {
            let key = table.split(' ').next().unwrap();
            assert!(validate(table).unwrap_err().to_string().contains(key), "{table}");
        }
    }
}
