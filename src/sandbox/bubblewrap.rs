//! Translates a [`View`] into arguments for bubblewrap, the sandbox on Linux.

use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::path::{Path, PathBuf};

use super::view::{Access, View};
use crate::base::error::Result;
use crate::sys::files;

/// `--cap-drop` is needed because root would otherwise keep its capabilities. `--as-pid-1` makes
/// our shell process 1, so the kernel ends every other process before bubblewrap exits.
const ISOLATION: &str = "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --as-pid-1";

/// The machine's devices that `--dev` mounts into the sandbox.
const DEVICES: &str = "null zero full random urandom tty";

/// Builds the arguments for one command. Call it again for each command, since it also removes the
/// links that an earlier one has left in the way of a mount.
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
            Access::ReadOnly => Mount::new("--ro-bind", Some(&tree.source), &tree.mount_point),
            Access::Writable => Mount::new("--bind", Some(&tree.source), &tree.mount_point),
            Access::Overlay => {
                let layers = [&tree.source].into_iter().chain(&tree.placeholders);
                let mut mount = Mount::new("--tmp-overlay", None, &tree.mount_point);
                let sources = layers.flat_map(|layer| ["--overlay-src".into(), layer.into()]);
                mount.arguments.splice(..0, sources);
                mount
            }
        });
        // An overlay has its placeholders as its top layer. In a read-only tree, each hidden path
        // needs a mount of its own.
        let Some(placeholders) =
            tree.placeholders.as_ref().filter(|_| tree.access == Access::ReadOnly)
        else {
            continue;
        };
        for hidden in &tree.hidden {
            let mount_point = tree.mount_point.join(hidden);
            match tree.source.join(hidden).symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    mounts.push(Mount::new("--tmpfs", None, &mount_point))
                }
                Ok(_) => mounts.push(Mount::new(
                    "--ro-bind",
                    Some(&placeholders.join(hidden)),
                    &mount_point,
                )),
                Err(_) => {}
            }
        }
    }
    mounts.push(Mount::new("--bind", Some(&view.copy), &view.checkout));
    // A directory has to be mounted before anything inside it.
    mounts.sort_by(|one, other| one.mount_point.cmp(&other.mount_point));
    for mount in &mounts {
        remove_links_on_way(view, &mount.mount_point)?;
    }

    let mut arguments = Vec::from_iter(ISOLATION.split(' ').map(OsString::from));
    arguments.extend(view.has_network.then(|| "--share-net".into()));
    arguments.extend(mounts.into_iter().flat_map(|mount| mount.arguments));
    arguments.extend(["--chdir".into(), view.checkout.clone().into()]);
    Ok(arguments)
}

struct Mount {
    mount_point: PathBuf,
    arguments: Vec<OsString>,
}

impl Mount {
    fn new(option: &str, source: Option<&Path>, mount_point: &Path) -> Self {
        let paths = source.into_iter().chain([mount_point]).map(Path::as_os_str);
        let arguments = [OsStr::new(option)].into_iter().chain(paths).map(OsString::from).collect();
        Self { mount_point: mount_point.to_owned(), arguments }
    }
}

/// Removes any link on the way to a mount point.
///
/// bubblewrap creates a mount point while it can still reach the whole machine, and follows links
/// as it does so. If an earlier command has made `web` a link, `web/node_modules` would be created
/// wherever that link leads.
fn remove_links_on_way(view: &View, mount_point: &Path) -> Result<()> {
    let in_copy = mount_point
        .strip_prefix(&view.checkout)
        .ok()
        .map(|rest| (&view.copy, view.copy.join(rest)));
    for (top, point) in [(&view.root, view.in_root(mount_point))].into_iter().chain(in_copy) {
        files::remove_link_on_way(top, &point)?;
    }
    Ok(())
}

/// Remembers the modes of some files, and restores them when it is dropped.
pub struct ModeGuard(Vec<(PathBuf, Permissions)>);

impl ModeGuard {
    /// Guards the machine's real devices, which a command gets and bubblewrap cannot mount
    /// read-only. If we run as root the command owns them, so its `chmod -R` would break
    /// `/dev/null` for every other user.
    pub fn of_devices() -> Self {
        Self::of(DEVICES.split(' ').map(|name| Path::new("/dev").join(name)))
    }

    fn of(files: impl Iterator<Item = PathBuf>) -> Self {
        Self(files.filter_map(|file| mode_of(&file).map(|mode| (file, mode))).collect())
    }
}

impl Drop for ModeGuard {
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_changed_mode_is_put_back() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let before = mode_of(file.path());
        let kept = ModeGuard::of([file.path().to_owned()].into_iter());
        std::fs::set_permissions(&file, Permissions::from_mode(0o111)).unwrap();
        assert_ne!(mode_of(file.path()), before);
        drop(kept);
        assert_eq!(mode_of(file.path()), before);
    }
}
