//! A view as bubblewrap's arguments.

use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::path::{Path, PathBuf};

use super::view::{Access, View};
use crate::base::error::Result;
use crate::sys::files;

/// Root keeps its capabilities unless they are dropped. Our shell is process 1, so the kernel ends every
/// other process before bubblewrap exits.
const ISOLATION: &str = "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --as-pid-1";

const DEVICES: &str = "null zero full random urandom tty";

/// The arguments for the next command.
pub fn arguments(view: &View) -> Result<Vec<OsString>> {
    let mut mounts = vec![
        Mount::new("--bind", Some(&view.root), Path::new("/")),
        Mount::new("--proc", None, Path::new("/proc")),
        // Root needs no capability to change the kernel's settings in `/proc/sys`.
        Mount::new("--remount-ro", None, Path::new("/proc")),
        Mount::new("--dev", None, Path::new("/dev")),
    ];
    for tree in &view.trees {
        mounts.push(match tree.access {
            Access::ReadOnly => Mount::new("--ro-bind", Some(&tree.source), &tree.place),
            Access::Writable => Mount::new("--bind", Some(&tree.source), &tree.place),
            Access::Layered => {
                let layers = [&tree.source].into_iter().chain(&tree.cover);
                let mut mount = Mount::new("--tmp-overlay", None, &tree.place);
                let sources = layers.flat_map(|layer| ["--overlay-src".into(), layer.into()]);
                mount.arguments.splice(..0, sources);
                mount
            }
        });
        let Some(cover) = tree.cover.as_ref().filter(|_| tree.access == Access::ReadOnly) else {
            continue;
        };
        for hidden in &tree.hidden {
            let place = tree.place.join(hidden);
            match tree.source.join(hidden).symlink_metadata() {
                Ok(found) if found.is_dir() => mounts.push(Mount::new("--tmpfs", None, &place)),
                Ok(_) => mounts.push(Mount::new("--ro-bind", Some(&cover.join(hidden)), &place)),
                Err(_) => {}
            }
        }
    }
    mounts.push(Mount::new("--bind", Some(&view.copy), &view.place));
    mounts.sort_by(|one, other| one.place.cmp(&other.place));
    for mount in &mounts {
        clear_way(view, &mount.place)?;
    }

    let mut arguments = Vec::from_iter(ISOLATION.split(' ').map(OsString::from));
    arguments.extend(view.has_network.then(|| "--share-net".into()));
    arguments.extend(mounts.into_iter().flat_map(|mount| mount.arguments));
    arguments.extend(["--chdir".into(), view.place.clone().into()]);
    Ok(arguments)
}

/// The modes of files, which are put back when this is dropped.
pub struct KeptModes(Vec<(PathBuf, Permissions)>);

impl KeptModes {
    /// A command gets these devices of the machine itself, and bubblewrap cannot mount one read-only. If we
    /// run as root the command owns them, so its `chmod -R` would break `/dev/null` for every other user.
    pub fn of_devices() -> Self {
        Self::of(DEVICES.split(' ').map(|name| Path::new("/dev").join(name)))
    }

    fn of(files: impl Iterator<Item = PathBuf>) -> Self {
        Self(files.filter_map(|file| mode_of(&file).map(|mode| (file, mode))).collect())
    }
}

impl Drop for KeptModes {
    fn drop(&mut self) {
        for (file, mode) in &self.0 {
            if mode_of(file).as_ref() != Some(mode) {
                let _ = std::fs::set_permissions(file, mode.clone());
            }
        }
    }
}

fn mode_of(file: &Path) -> Option<Permissions> {
    file.metadata().ok().map(|found| found.permissions())
}

struct Mount {
    place: PathBuf,
    arguments: Vec<OsString>,
}

impl Mount {
    fn new(option: &str, source: Option<&Path>, place: &Path) -> Self {
        let paths = source.into_iter().chain([place]).map(Path::as_os_str);
        let arguments = [OsStr::new(option)].into_iter().chain(paths).map(OsString::from).collect();
        Self { place: place.to_owned(), arguments }
    }
}

/// bubblewrap creates a mount point while it can still reach the whole machine, and follows links as it does
/// so. If an earlier command has made `web` a link, `web/node_modules` would be created wherever that leads.
fn clear_way(view: &View, place: &Path) -> Result<()> {
    let in_copy =
        place.strip_prefix(&view.place).ok().map(|rest| (&view.copy, view.copy.join(rest)));
    for (top, point) in [(&view.root, view.in_root(place))].into_iter().chain(in_copy) {
        files::remove_link_on_way(top, &point)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_changed_mode_is_put_back() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let before = mode_of(file.path());
        let kept = KeptModes::of([file.path().to_owned()].into_iter());
        std::fs::set_permissions(&file, Permissions::from_mode(0o111)).unwrap();
        assert_ne!(mode_of(file.path()), before);
        drop(kept);
        assert_eq!(mode_of(file.path()), before);
    }
}
