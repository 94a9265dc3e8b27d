//! Copying a dependency into the copy, where no overlay can show it.

use std::os::unix::fs::symlink;
use std::path::Path;

use walkdir::WalkDir;

use super::view::{Tree, View};
use crate::base::error::{Context, Failure, Result};
use crate::sys::{files, interrupt};

/// A file system that can share blocks, as APFS does, makes this cheap.
pub fn copy_into(view: &View, tree: &Tree) -> Result<()> {
    let top = view.copy.join(tree.place.strip_prefix(&view.place)?);
    // Nothing may be written through a link that the reviewed content has in the dependency's place.
    files::remove_link_on_way(&view.copy, &top)?;
    let is_moved = !view.has_mounts && tree.source.join("pyvenv.cfg").exists();
    let is_shown = |path: &Path| !tree.hidden.iter().any(|hidden| tree.source.join(hidden) == path);
    let entries =
        WalkDir::new(&tree.source).into_iter().filter_entry(|entry| is_shown(entry.path()));
    for entry in entries.flatten() {
        if interrupt::is_requested() {
            return Err(Failure::cancelled());
        }
        let (from, to) = (entry.path(), top.join(entry.path().strip_prefix(&tree.source)?));
        let copied = if entry.file_type().is_dir() {
            std::fs::create_dir_all(&to)
        } else if entry.path_is_symlink() {
            std::fs::read_link(from).and_then(|target| symlink(target, &to))
        } else {
            std::fs::copy(from, &to).map(drop)
        };
        copied
            .with_context(|| format!("cannot copy {}", from.display()))
            .map_err(|failure| failure.with_hint(files::NO_ROOM_HINT))?;
        if is_moved && entry.file_type().is_file() && may_name_checkout(from) {
            point_at_copy(&to, view)?;
        }
    }
    Ok(())
}

/// A Python environment names the checkout in its scripts, and in what an editable install leaves.
fn may_name_checkout(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".pth")
        || name.starts_with("__editable__")
        || file.parent().is_some_and(|directory| directory.ends_with("bin"))
}

fn point_at_copy(file: &Path, view: &View) -> Result<()> {
    let (place, copy) = (view.place.to_string_lossy(), view.copy.to_string_lossy());
    match std::fs::read_to_string(file) {
        Ok(text) if text.contains(&*place) => {
            Ok(fs_err::write(file, text.replace(&*place, &copy))?)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::{Dependency, Layout};

    #[test]
    fn with_no_mounts_an_editable_install_leads_to_the_copy_and_a_key_stays_behind() {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().canonicalize().unwrap();
        let (place, copy) = (top.join("checkout"), top.join("copy"));
        let source = place.join(".venv");
        std::fs::create_dir_all(source.join("lib")).unwrap();
        std::fs::write(source.join("pyvenv.cfg"), "").unwrap();
        std::fs::write(source.join("lib/own.pth"), format!("{}/src\n", place.display())).unwrap();
        std::fs::write(source.join("lib/signing.p12"), [0, 1, 2]).unwrap();
        let dependencies = vec![Dependency { place: source.clone(), source }];
        let layout = Layout { copy: copy.clone(), place, dependencies, ..Layout::default() };
        let view = View::of(&layout, &top.join("own"), false).unwrap();

        let tree = view.trees.iter().find(|tree| tree.place.ends_with(".venv")).unwrap();
        copy_into(&view, tree).unwrap();
        let path_file = std::fs::read_to_string(copy.join(".venv/lib/own.pth")).unwrap();
        assert_eq!(path_file, format!("{}/src\n", copy.display()));
        assert!(!copy.join(".venv/lib/signing.p12").exists());
    }
}
