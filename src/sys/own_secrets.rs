//! The secrets that this process holds.

use std::path::Path;
use std::sync::LazyLock;

use crate::base::path::RepoPath;
use crate::base::secrets::mask::{self, Mask};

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
        mask::secrets_in_variable(&name.to_string_lossy(), &value.to_string_lossy())
    })
}

/// The text of a file that may lie anywhere, masked under its own name and that of the file that it links to.
pub fn masked_as_file(file: &Path, text: &str) -> String {
    let paths = [Some(file.to_owned()), file.canonicalize().ok()].into_iter().flatten();
    let names =
        Vec::from_iter(paths.map(|path| RepoPath::from_bytes(path.as_os_str().as_encoded_bytes())));
    mask().file_with_names(&names, text).into_owned()
}
