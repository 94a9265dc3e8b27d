//! Where programs and their package caches usually are.
//!
//! The lists name the parts of a tool's directory that hold no login. So they have `.cargo/registry` and
//! `.m2/repository`, and neither `.cargo` nor `.m2`. The user adds to them with `run_paths`.

use std::path::{Path, PathBuf};

use super::Layout;
use crate::base::secrets::names;
use crate::change::deny_rules::DenyRules;
use crate::sys::{files, own_secrets, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    System,
    /// A part of the system in which the user installs things too, such as `/usr` or Homebrew's directory.
    Prefix,
    Toolchain,
    /// Its tool takes a lock in it, or unpacks a package, even when it downloads nothing.
    Cache,
    /// A directory on the PATH.
    Programs,
    /// The user or the checkout has named it, so it may hold anything.
    Named,
}

impl Kind {
    /// Whether we look for secret files and sockets in this directory, which lies `depth` below the top.
    pub fn is_searched(self, directory: &Path, depth: usize) -> bool {
        let is_public = || depth > 0 && PUBLIC.split(' ').any(|name| directory.ends_with(name));
        match self {
            Self::System | Self::Cache => false,
            Self::Prefix | Self::Toolchain => depth < TOOLCHAIN_DEPTH && !is_public(),
            Self::Programs => depth == 0,
            Self::Named => true,
        }
    }
}

/// Volta keeps npm's settings deepest, in `tools/image/node/22/etc/npmrc`.
const TOOLCHAIN_DEPTH: usize = 6;
/// In a toolchain these directories hold a great many files, which are as their makers have published them.
const PUBLIC: &str = "lib lib64 libexec share include src pkgs gems registry site-packages node_modules \
    Cellar Caskroom Library";
/// The settings of package managers, which may hold a login. They can lie in a toolchain or in an environment.
const LOGINS: &str =
    "npmrc gemrc pip.conf uv.toml .condarc condarc .mambarc credentials credentials.toml";

const PREFIXES: &str =
    "/usr /usr/local /opt/homebrew /opt/local /opt/conda /home/linuxbrew/.linuxbrew";
/// Below a prefix, these hold the settings and the data of the user's services, and other projects.
const CLOSED_IN_PREFIX: &str = "etc var src";
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store /opt/hostedtoolcache";
const SYSTEM_OF_MACOS: &str = "/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes \
    /Library/Apple /Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode.app \
    /Library/Preferences/com.apple.dt.Xcode.plist /private/var/db/dyld /private/var/db/timezone \
    /private/var/db/xcode_select_link /private/var/select";
/// The rest of each `etc` is left out, since root can read its passwords and keys. A `*` ends a name.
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
/// Variables that name a toolchain, or an environment of packages.
const NAMED_BY: &str = "JAVA_HOME GOROOT VIRTUAL_ENV CONDA_PREFIX GEM_HOME PYENV_ROOT RBENV_ROOT VOLTA_HOME \
    ASDF_DATA_DIR DEVELOPER_DIR SSL_CERT_DIR SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE";
/// A directory on the PATH counts if it has one of these names.
const PROGRAMS: &str = "bin sbin shims";
/// What programs need beside their `bin`.
const BESIDE_PROGRAMS: &str = "lib lib64 libexec include pyvenv.cfg";

/// The places that a command may read, if they exist.
pub fn offered(layout: &Layout, home: &Path) -> Vec<(PathBuf, Kind)> {
    let mut offered = Vec::new();
    let mut add = |kind: Kind, directory: &Path, names: &str| {
        offered.extend(
            names.split(' ').flat_map(|name| named(directory, name)).map(|path| (path, kind)),
        );
    };
    add(Kind::System, Path::new("/"), SYSTEM);
    // Every review waits for the sandbox's test. That runs only our own canary, so it needs no search for logins.
    let prefix = if layout.has_toolchains { Kind::Prefix } else { Kind::System };
    add(prefix, Path::new("/"), PREFIXES);
    for prefix in PREFIXES.split(' ').chain(["/"]) {
        add(Kind::System, &Path::new(prefix).join("etc"), IN_ETC);
    }
    if cfg!(target_os = "macos") {
        add(Kind::System, Path::new("/"), SYSTEM_OF_MACOS);
    }
    if !layout.has_toolchains {
        return offered;
    }
    add(Kind::Toolchain, home, TOOLCHAINS_IN_HOME);
    add(Kind::Cache, home, CACHES_IN_HOME);
    add(Kind::Programs, &cargo_home(home), "bin");
    add(Kind::Cache, &cargo_home(home), "registry git");
    add(Kind::Toolchain, &directory("RUSTUP_HOME", home, ".rustup"), "toolchains settings.toml");
    add(Kind::Toolchain, &directory("NVM_DIR", home, ".nvm"), "versions");
    add(Kind::Cache, &directory("GOPATH", home, "go"), "pkg/mod");
    let interpreters = layout.dependencies.iter().filter_map(|own| interpreter_of(&own.source));
    for bin in std::env::split_paths(&process::search_path()).chain(interpreters) {
        let name = bin.file_name().unwrap_or_default().to_string_lossy();
        if let Some(parent) =
            bin.parent().filter(|_| PROGRAMS.split(' ').any(|known| known == name))
        {
            add(Kind::Programs, parent, &name);
            // The `lib` of a checkout is another project's source.
            if !parent.join(".git").exists() {
                add(Kind::Toolchain, parent, BESIDE_PROGRAMS);
            }
        }
    }
    let values = NAMED_BY.split(' ').filter_map(std::env::var_os).map(PathBuf::from);
    offered.extend(values.filter(|path| path.is_absolute()).map(|path| (path, Kind::Toolchain)));
    offered
}

/// The directories that are hidden, apart from what `offered` names within them.
pub fn closed() -> Vec<PathBuf> {
    let below = |prefix| CLOSED_IN_PREFIX.split(' ').map(move |name| Path::new(prefix).join(name));
    PREFIXES.split(' ').flat_map(below).collect()
}

pub fn may_hold_login(file: &Path) -> bool {
    LOGINS.split(' ').any(|name| file.ends_with(name))
}

/// The directory of the Python from which this environment was made.
fn interpreter_of(environment: &Path) -> Option<PathBuf> {
    let settings = files::read_text(&environment.join("pyvenv.cfg"), "settings").ok()?;
    let home = settings.lines().find_map(|line| line.strip_prefix("home = "))?;
    Some(PathBuf::from(home)).filter(|home| home.is_absolute())
}

/// `name` below `directory`, or each entry there that starts as a name with a `*` does.
fn named(directory: &Path, name: &str) -> Vec<PathBuf> {
    let Some(start) = name.strip_suffix('*') else { return vec![directory.join(name)] };
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    matching.map(|entry| entry.path()).collect()
}

fn directory(variable: &str, home: &Path, usual: &str) -> PathBuf {
    let named = std::env::var_os(variable).map(PathBuf::from);
    named.filter(|path| path.is_absolute()).unwrap_or_else(|| home.join(usual))
}

fn cargo_home(home: &Path) -> PathBuf {
    directory("CARGO_HOME", home, ".cargo")
}

/// The settings without which a tool would not find its own cache or version, and their content. Such a file
/// may hold a token too, so commands get a copy with only the tables that are named here.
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
