//! Masks that know the secrets in this process's environment, such as the value of `NPM_TOKEN`.
//!
//! `base::secrets` is pure and cannot read the environment, so this file does that for it.

use std::path::Path;
use std::sync::LazyLock;

use crate::base::path::RepoPath;
use crate::base::secrets::mask::{self, Mask};

/// The usual mask. It hides the secrets in our environment, as well as those with a recognisable
/// shape.
pub fn mask() -> &'static Mask {
    static MASK: LazyLock<Mask> = LazyLock::new(|| Mask::new(in_variables()));
    &MASK
}

/// As `mask`, but it also hides the `others`.
pub fn mask_with(others: Vec<String>) -> Mask {
    Mask::new(in_variables().chain(others))
}

fn in_variables() -> impl Iterator<Item = String> {
    std::env::vars_os().flat_map(|(name, value)| {
        mask::secrets_in_variable(&name.to_string_lossy(), &value.to_string_lossy())
    })
}

/// Masks the text of a file that may lie outside the repository. If the file is a symlink, the name
/// of its target counts too, so `notes.txt` that links to `.env` is masked as a `.env` file.
pub fn masked_as_file(file: &Path, text: &str) -> String {
    let paths = [Some(file.to_owned()), file.canonicalize().ok()].into_iter().flatten();
    let names =
        Vec::from_iter(paths.map(|path| RepoPath::from_bytes(path.as_os_str().as_encoded_bytes())));
    mask().file_with_names(&names, text).into_owned()
}
