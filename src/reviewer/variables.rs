//! The variables that a model's commands get, where a CLI keeps its shell.
//!
//! The CLI itself needs its provider's key, and may need anything else. Its commands get only what is
//! listed here, since no list could name every token that a user's shell may hold.

/// What programs need to find themselves and their files.
const ALLOWED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "PWD",
    "TMPDIR",
    "TERM",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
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
    "VIRTUAL_ENV",
    "GEM_HOME",
    "GEM_PATH",
    // A run sets these three itself.
    "GH_CONFIG_DIR",
    "GIT_CONFIG_PARAMETERS",
    "RUBBER_DUCK_REVIEW",
    // The copy of a partial clone fetches with these.
    "SSH_AUTH_SOCK",
    "NO_PROXY",
    "no_proxy",
];
const PROXIES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

/// The names on the allow list. A proxy is among them unless its URL holds a password.
pub fn for_commands() -> Vec<&'static str> {
    let has_no_login = |name: &&str| std::env::var(name).is_ok_and(|url| !url.contains('@'));
    ALLOWED.iter().copied().chain(PROXIES.iter().copied().filter(has_no_login)).collect()
}
