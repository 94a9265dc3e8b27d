//! Translates a [`View`] into a profile for `sandbox-exec` ("Seatbelt"), the sandbox on macOS.
//!
//! macOS has no namespaces, so a profile can only allow or deny real paths, and the copy stays at
//! its own path. A command without the network also gets no loopback, because the only one is the
//! machine's, on which the user's own services listen. It can use Unix sockets in its own
//! directories.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use super::view::{Access, View};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// The start of every profile: it denies everything, and then allows what any program needs to run.
/// If two lines of a profile match, the later one decides.
const START: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow system-socket (socket-domain AF_UNIX))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;
const READ: &str = "file-read* file-map-executable";
const WRITE: &str =
    "file-read* file-map-executable file-write* network-bind network-inbound network-outbound";

/// Builds the arguments for `sandbox-exec`. Each path is passed as a parameter, so that a file name
/// with a `"` in it cannot end a string and add to the profile.
pub fn arguments(view: &View) -> Vec<OsString> {
    let mut profile = format!("{START}{}", if view.has_network { NETWORK } else { "" });
    let mut arguments = Vec::new();
    let mut rule = |effect: &str, operations: &str, path: &Path| {
        let name = format!("P{}", arguments.len() / 2);
        let _ = writeln!(profile, "({effect} {operations} (subpath (param \"{name}\")))");
        let mut parameter = OsString::from(format!("{name}="));
        parameter.push(path);
        arguments.extend(["-D".into(), parameter]);
    };
    for tree in &view.trees {
        rule("allow", if tree.access == Access::Writable { WRITE } else { READ }, &tree.source);
        for hidden in &tree.hidden {
            rule("deny", READ, &tree.source.join(hidden));
        }
    }
    rule("allow", WRITE, &view.root);
    rule("allow", WRITE, &view.copy);
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::view::Tree;

    #[test]
    fn a_hidden_file_is_denied_after_its_tree_is_allowed_and_no_path_is_in_the_profile() {
        let tree = Tree {
            source: "/tools\") (allow default".into(),
            mount_point: "/unused".into(),
            access: Access::ReadOnly,
            is_cache: false,
            hidden: vec![".env".into()],
            placeholders: None,
        };
        let view = View {
            copy: "/copy".into(),
            checkout: "/checkout".into(),
            has_mounts: false,
            root: "/own".into(),
            home: "/home".into(),
            trees: vec![tree],
            has_network: false,
        };
        let arguments =
            Vec::from_iter(arguments(&view).into_iter().map(|word| word.into_string().unwrap()));
        let profile = arguments.last().unwrap();
        assert_eq!(arguments[3], "P1=/tools\") (allow default/.env");
        assert!(!profile.contains("allow default") && !profile.contains("(remote ip)"));
        let rules = Vec::from_iter(profile.strip_prefix(START).unwrap().lines());
        assert!(rules[0].starts_with("(allow file-read*") && !rules[0].contains("write"));
        assert!(rules[1].starts_with("(deny file-read*") && rules[1].contains("P1"));
    }
}
