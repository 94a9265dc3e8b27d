//! Where programs and their package caches usually are, so that `view` can make them visible.
//!
//! The lists name only those parts of a tool's directory that contain no credentials. So they have
//! `.cargo/registry` and `.m2/repository`, but neither `.cargo` nor `.m2`. The user adds to them
//! with the `run_paths` setting. Each list is one string, with spaces between its names.

use std::path::{Path, PathBuf};

use super::Layout;
use crate::base::secrets::names;
use crate::change::deny_rules::DenyRules;
use crate::sys::{files, own_secrets, process};

/// How many levels of a toolchain we search for secret files. Volta keeps npm's settings deepest,
/// in `tools/image/node/22/etc/npmrc`.
const TOOLCHAIN_DEPTH: usize = 6;
/// The directories of a toolchain that we do not search. They contain a great many files, all as
/// their makers published them.
const PUBLISHED_DIRECTORIES: &str = "lib lib64 libexec share include src pkgs gems registry site-packages node_modules \
    Cellar Caskroom Library";
/// The settings files of package managers, which may contain credentials. They can lie in a
/// toolchain or in an environment of packages.
const FILES_WITH_LOGINS: &str =
    "npmrc gemrc pip.conf uv.toml .condarc condarc .mambarc credentials credentials.toml";

const PREFIXES: &str =
    "/usr /usr/local /opt/homebrew /opt/local /opt/conda /home/linuxbrew/.linuxbrew";
/// Below a prefix, these contain the settings and data of the user's services, and other projects.
const HIDDEN_IN_PREFIX: &str = "etc var src";
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store /opt/hostedtoolcache";
const SYSTEM_OF_MACOS: &str = "/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes \
    /Library/Apple /Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode.app \
    /Library/Preferences/com.apple.dt.Xcode.plist /private/var/db/dyld /private/var/db/timezone \
    /private/var/db/xcode_select_link /private/var/select";
/// The visible parts of each `etc`. The rest is left out, since a command that runs as root could
/// read the passwords and keys there. A `*` at the end of a name matches any ending.
const IN_ETC: &str = "alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl* passwd group nsswitch.conf \
    hosts host.conf gai.conf resolv.conf protocols services localtime timezone os-release mime.types \
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem \
    pki/tls/openssl.cnf crypto-policies openssl* fonts java* python* perl php R maven/m2.conf maven/logging";
const TOOLCHAINS_IN_HOME: &str = ".pyenv .rbenv .nodenv .goenv .asdf .volta .bun/bin .deno/bin \
    .sdkman/candidates .jdks .dotnet/sdk .dotnet/shared .dotnet/host .dotnet/packs .dotnet/dotnet .ghcup .opam \
    .gem/ruby .rvm/rubies .rvm/gems .virtualenvs .conda/envs miniconda3 miniforge3 anaconda3 micromamba/envs \
    .local/pipx/venvs .local/share/pipx/venvs .local/share/uv/python .local/share/uv/tools .local/share/fnm \
    .local/share/mise/installs .local/share/pypoetry/venv .local/share/virtualenvs .local/share/gem/ruby \
    .cache/pypoetry/virtualenvs .cache/ms-playwright Library/Python .tool-versions";
const CACHES_IN_HOME: &str = "go/pkg/mod .npm/_cacache .cache/node/corepack .local/share/pnpm .cache/yarn \
    .yarn/berry/cache .bun/install/cache .cache/deno .cache/pip .cache/uv .cache/pre-commit .m2/repository \
    .m2/wrapper .gradle/caches .gradle/wrapper .nuget/packages .pub-cache/hosted .hex/packages .mix/archives";
/// Variables whose value is the path of a toolchain, an environment of packages, or certificates.
const TOOLCHAIN_VARIABLES: &str = "JAVA_HOME GOROOT VIRTUAL_ENV CONDA_PREFIX GEM_HOME PYENV_ROOT RBENV_ROOT VOLTA_HOME \
    ASDF_DATA_DIR DEVELOPER_DIR SSL_CERT_DIR SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE";
/// A directory on `PATH` is visible only if it has one of these names.
const PROGRAM_DIRECTORIES: &str = "bin sbin shims";
/// What programs need beside their `bin`.
const BESIDE_PROGRAMS: &str = "lib lib64 libexec include pyvenv.cfg";

/// What a visible path is. That decides how deeply we search it for secret files, and whether
/// commands can write to it. The order matters: `view` treats all up to `Prefix` as the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    System,
    /// A part of the system in which the user installs things too, such as `/usr` or Homebrew's
    /// directory.
    Prefix,
    Toolchain,
    /// A package cache. It has to accept writes, because its tool takes a lock or unpacks a package
    /// there even when it downloads nothing.
    Cache,
    /// A directory on the PATH.
    Programs,
    /// A path that the user has named, or a dependency of the checkout. It may contain anything.
    Named,
}

impl Kind {
    /// Whether we look for secret files and sockets in this directory, which lies `depth` levels
    /// below the top of its tree.
    pub fn is_searched(self, directory: &Path, depth: usize) -> bool {
        let is_published =
            || depth > 0 && PUBLISHED_DIRECTORIES.split(' ').any(|name| directory.ends_with(name));
        match self {
            Self::System | Self::Cache => false,
            Self::Prefix | Self::Toolchain => depth < TOOLCHAIN_DEPTH && !is_published(),
            Self::Programs => depth == 0,
            Self::Named => true,
        }
    }
}

/// The paths that commands may need. The caller drops those that do not exist or must stay hidden.
pub fn candidates(layout: &Layout, home: &Path) -> Vec<(PathBuf, Kind)> {
    let mut candidates = Vec::new();
    let mut add = |kind: Kind, directory: &Path, names: &str| {
        candidates.extend(
            names.split(' ').flat_map(|name| expand(directory, name)).map(|path| (path, kind)),
        );
    };
    add(Kind::System, Path::new("/"), SYSTEM);
    // A layout without toolchains is the sandbox's test, for which every review waits. It runs only
    // our own binary, so we save the time of searching the prefixes for credentials.
    let prefix = if layout.has_toolchains { Kind::Prefix } else { Kind::System };
    add(prefix, Path::new("/"), PREFIXES);
    for prefix in PREFIXES.split(' ').chain(["/"]) {
        add(Kind::System, &Path::new(prefix).join("etc"), IN_ETC);
    }
    if cfg!(target_os = "macos") {
        add(Kind::System, Path::new("/"), SYSTEM_OF_MACOS);
    }
    if !layout.has_toolchains {
        return candidates;
    }
    add(Kind::Toolchain, home, TOOLCHAINS_IN_HOME);
    add(Kind::Cache, home, CACHES_IN_HOME);
    add(Kind::Programs, &cargo_home(home), "bin");
    add(Kind::Cache, &cargo_home(home), "registry git");
    add(
        Kind::Toolchain,
        &tool_directory("RUSTUP_HOME", home, ".rustup"),
        "toolchains settings.toml",
    );
    add(Kind::Toolchain, &tool_directory("NVM_DIR", home, ".nvm"), "versions");
    add(Kind::Cache, &tool_directory("GOPATH", home, "go"), "pkg/mod");
    let interpreters =
        layout.dependencies.iter().filter_map(|dependency| interpreter_of(&dependency.source));
    for bin in std::env::split_paths(&process::search_path()).chain(interpreters) {
        let name = bin.file_name().unwrap_or_default().to_string_lossy();
        if let Some(parent) =
            bin.parent().filter(|_| PROGRAM_DIRECTORIES.split(' ').any(|known| known == name))
        {
            add(Kind::Programs, parent, &name);
            // The `lib` of a checkout is another project's source.
            if !parent.join(".git").exists() {
                add(Kind::Toolchain, parent, BESIDE_PROGRAMS);
            }
        }
    }
    let values = TOOLCHAIN_VARIABLES.split(' ').filter_map(std::env::var_os).map(PathBuf::from);
    candidates.extend(values.filter(|path| path.is_absolute()).map(|path| (path, Kind::Toolchain)));
    candidates
}

/// The directories that are hidden, except for what [`candidates`] lists inside them.
pub fn hidden_directories() -> Vec<PathBuf> {
    let below = |prefix| HIDDEN_IN_PREFIX.split(' ').map(move |name| Path::new(prefix).join(name));
    PREFIXES.split(' ').flat_map(below).collect()
}

pub fn may_hold_login(file: &Path) -> bool {
    FILES_WITH_LOGINS.split(' ').any(|name| file.ends_with(name))
}

/// The directory of the Python from which this environment was made.
fn interpreter_of(environment: &Path) -> Option<PathBuf> {
    let settings = files::read_text(&environment.join("pyvenv.cfg"), "settings").ok()?;
    let home = settings.lines().find_map(|line| line.strip_prefix("home = "))?;
    Some(PathBuf::from(home)).filter(|home| home.is_absolute())
}

/// The path of `name` in `directory`. If `name` ends in `*`, these are all entries that match it.
fn expand(directory: &Path, name: &str) -> Vec<PathBuf> {
    let Some(start) = name.strip_suffix('*') else { return vec![directory.join(name)] };
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    matching.map(|entry| entry.path()).collect()
}

/// The absolute path in `variable`, or else the tool's `usual` directory in `home`.
fn tool_directory(variable: &str, home: &Path, usual: &str) -> PathBuf {
    let named = std::env::var_os(variable).map(PathBuf::from);
    named.filter(|path| path.is_absolute()).unwrap_or_else(|| home.join(usual))
}

fn cargo_home(home: &Path) -> PathBuf {
    tool_directory("CARGO_HOME", home, ".cargo")
}

/// The path and a cleaned text of each settings file without which a tool would not find its cache
/// or its version. Such a file may contain a token too, so the text has only the tables that are
/// listed here.
pub fn settings(home: &Path, rules: &DenyRules) -> Vec<(PathBuf, String)> {
    let of_cargo = "source registries target build alias profile";
    let files = [
        (cargo_home(home).join("config.toml"), of_cargo),
        (cargo_home(home).join("config"), of_cargo),
        (home.join(".config/mise/config.toml"), "tools"),
    ];
    let copy = |(path, tables): (PathBuf, &str)| {
        let text =
            files::read_text(&path, "settings").ok().filter(|_| rules.denial(&path).is_none())?;
        Some((path, without_logins(&text, tables)?))
    };
    files.into_iter().filter_map(copy).collect()
}

/// Keeps only these `tables` of a TOML text, drops each setting that is named like a secret, and
/// masks the secrets that remain. Returns `None` if the text is not TOML.
fn without_logins(text: &str, tables: &str) -> Option<String> {
    fn clear(table: &mut toml::Table) {
        table.retain(|key, value| value.is_table() || !names::is_secret_name(key));
        table.iter_mut().filter_map(|(_, value)| value.as_table_mut()).for_each(clear);
    }
    let mut settings: toml::Table = text.parse().ok()?;
    settings.retain(|key, _| tables.split(' ').any(|table| table == key));
    clear(&mut settings);
    Some(own_secrets::mask().text(&settings.to_string()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_settings_keeps_the_mirror_and_has_no_login() {
        let text = "[env]\nANY = 'first'\n[registries.own]\nindex = 'sparse+https://me:second-8f3K@crates.example/'\ntoken = 'third'\n[source.crates-io]\nreplace-with = 'own'\n";
        let copy = without_logins(text, "source registries").unwrap();
        assert!(
            copy.contains("replace-with = \"own\"") && copy.contains("crates.example"),
            "{copy}"
        );
        assert!(!["first", "second", "third"].iter().any(|word| copy.contains(word)), "{copy}");
    }
}
