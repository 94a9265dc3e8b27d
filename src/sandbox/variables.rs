//! The environment variables that a project's code gets. They come from an allow list, since no
//! deny list could name every token that a user's shell may contain.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::Layout;
use super::view::View;
use crate::sys::process;

/// The variables that programs need in order to find their toolchains, locales and certificates.
pub const ALLOWED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "DEVELOPER_DIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "VOLTA_HOME",
    "ASDF_DATA_DIR",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RBENV_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "GEM_HOME",
    "GEM_PATH",
];
const PROXIES: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];
/// Nobody is there to answer a prompt, or to end a test runner's watch mode.
const UNATTENDED: &[(&str, &str)] =
    &[("CI", "true"), ("NO_COLOR", "1"), ("TERM", "dumb"), ("GIT_TERMINAL_PROMPT", "0")];
/// These make a tool use its cache at once, instead of first retrying a network that is not there.
const OFFLINE: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("npm_config_offline", "true"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_SYNC", "1"),
    ("PIP_NO_INDEX", "1"),
    ("GOPROXY", "off"),
];

/// The names of the proxy variables that are set, except any whose URL contains a password.
pub fn proxies() -> impl Iterator<Item = &'static str> {
    PROXIES.iter().copied().filter(|name| std::env::var(name).is_ok_and(|url| !url.contains('@')))
}

/// The environment of a command in the sandbox.
pub(super) fn sandboxed(layout: &Layout, view: &View) -> Vec<(OsString, OsString)> {
    let mut variables = inherited(layout);
    variables.insert("HOME".into(), view.path_inside(&view.home).into());
    variables.insert("TMPDIR".into(), view.path_inside(Path::new("/tmp")).into());
    // The dependencies at the project's root come first on `PATH`. `pytest` and `vitest` are then
    // the project's own, and no environment has to be activated.
    let at_root = layout
        .dependencies
        .iter()
        .filter(|found| found.mount_point.parent() == Some(&view.checkout));
    let mut directories = Vec::new();
    for dependency in at_root {
        let is_python = dependency.source.join("pyvenv.cfg").exists();
        let programs = if is_python { "bin" } else { ".bin" };
        if dependency.source.join(programs).is_dir() {
            directories.push(view.path_inside(&dependency.mount_point.join(programs)));
        }
    }
    directories.extend(std::env::split_paths(&variables[&OsString::from("PATH")]));
    variables.extend(std::env::join_paths(directories).map(|path| ("PATH".into(), path)));
    variables.into_iter().collect()
}

/// The environment of a command that runs without the sandbox.
pub(super) fn unconfined(layout: &Layout) -> BTreeMap<OsString, OsString> {
    let mut variables = inherited(layout);
    // The user's and the system's git settings would give the command their credential helpers.
    variables.insert("GIT_CONFIG_GLOBAL".into(), "/dev/null".into());
    variables.insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
    variables
}

fn inherited(layout: &Layout) -> BTreeMap<OsString, OsString> {
    let fixed = UNATTENDED.iter().chain(OFFLINE.iter().filter(|_| !layout.has_network));
    let mut variables = BTreeMap::from_iter(fixed.map(|(name, value)| (name.into(), value.into())));
    let mut names = Vec::from(ALLOWED);
    names.extend(proxies().filter(|_| layout.has_network));
    let names = names.into_iter().map(String::from).chain(layout.variables.iter().cloned());
    variables.extend(names.filter_map(|name| Some((name.clone().into(), std::env::var_os(name)?))));
    variables.insert("PATH".into(), process::search_path_with_project_tools());
    variables
}
