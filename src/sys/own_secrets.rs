//! The secrets that this process holds.

use std::sync::LazyLock;

use crate::domain::secrets::{self, Mask};

/// The mask that also knows the values of our own variables that are named like secrets.
pub fn mask() -> &'static Mask {
    static MASK: LazyLock<Mask> = LazyLock::new(|| {
        let secret = std::env::vars_os()
            .filter(|(name, _)| secrets::is_secret_name(&name.to_string_lossy()));
        Mask::new(secret.map(|(_, value)| value.to_string_lossy().into_owned()))
    });
    &MASK
}
