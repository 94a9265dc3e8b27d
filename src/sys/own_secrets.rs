//! The secrets that this process holds.

use std::sync::LazyLock;

use crate::domain::secrets::{self, Mask};

/// The mask that also knows the secrets in our own variables.
pub fn mask() -> &'static Mask {
    static MASK: LazyLock<Mask> = LazyLock::new(|| Mask::new(in_variables()));
    &MASK
}

/// As `mask`, and it knows the `others` too.
pub fn mask_with(others: Vec<String>) -> Mask {
    Mask::new(in_variables().chain(others))
}

fn in_variables() -> impl Iterator<Item = String> {
    std::env::vars_os().flat_map(|(name, value)| {
        secrets::in_variable(&name.to_string_lossy(), &value.to_string_lossy())
    })
}
