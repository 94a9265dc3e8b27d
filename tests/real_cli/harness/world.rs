//! The directories and the environment of one test.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use fs_err as fs;
use tempfile::TempDir;

use super::{Run, installs, sample};
use crate::model::{CODEX_KEY_VARIABLE, Cli, Model};
use crate::support::bubblewrap;

pub const DUMMY_KEY: &str = "dummy-key";

/// Lays the folder `$0` over /etc, in a mount namespace of one command's own, and runs that command.
pub const OVER_ETC: &str = "mount -t overlay overlay -o lowerdir=$0:/etc /etc && exec \"$@\"";

/// All three CLIs, aimed at one scripted model, and a repository on `main`.
pub struct World {
    pub model: Model,
    /// The parent of `repo`, `home`, `tmp` and `bin`; relative paths are resolved against it.
    pub root: PathBuf,
    pub repo: PathBuf,
    pub home: PathBuf,
    /// A sibling of `home`, since codex objects to a home under the temp dir.
    pub tmp: PathBuf,
    /// First on PATH.
    pub bin: PathBuf,
    environment: BTreeMap<String, OsString>,
    _directory: TempDir,
}

impl World {
    /// The repository has one commit, and the sample change is staged.
    pub fn new() -> Self {
        let world = Self::with_empty_repository();
        world.write_in_repo(sample::FILE, sample::BEFORE);
        world.commit_all("Add total");
        world.write_in_repo(sample::FILE, sample::AFTER);
        world.git(&["add", sample::FILE]);
        world
    }

    pub fn with_empty_repository() -> Self {
        let directory = TempDir::with_prefix("real-cli-").unwrap();
        let root = fs::canonicalize(directory.path()).unwrap();
        let [repo, home, tmp, bin] = ["repo", "home", "tmp", "bin"].map(|name| {
            fs::create_dir(root.join(name)).unwrap();
            root.join(name)
        });
        let mut world = Self {
            model: Model::start(),
            root,
            repo,
            home,
            tmp,
            bin,
            environment: BTreeMap::new(),
            _directory: directory,
        };
        world.link_programs();
        world.aim_at_model();
        let identity = "[user]\nname = Sample\nemail = sample@example.com\n";
        world.write("home/.gitconfig", identity);
        world.git(&["init", "--quiet", "--initial-branch=main"]);
        world
    }

    fn link_programs(&mut self) {
        let link = |name: &str, program: &Path| symlink(program, self.bin.join(name)).unwrap();
        for cli in Cli::ALL {
            link(cli.name(), &installs::cli(cli));
        }
        link("gh", &installs::gh());
        link("node", installs::node());
        link("git", &which::which("git").expect("git is not on PATH"));
        link("rubber-duck", Path::new(env!("CARGO_BIN_EXE_rubber-duck")));

        let shared_cache = installs::copilot_cache();
        fs::create_dir_all(&shared_cache).unwrap();
        fs::create_dir(self.home.join(".cache")).unwrap();
        symlink(shared_cache, self.home.join(".cache/copilot")).unwrap();

        let mut path = format!("{}:/usr/bin:/bin", self.bin.display());
        if cfg!(target_os = "linux") {
            path += &format!(":{}", bubblewrap::PROGRAM.parent().unwrap().display());
        }
        self.set_env("PATH", path);
        self.set_env("HOME", self.home.clone());
        self.set_env("TMPDIR", self.tmp.clone());
        self.set_env("GIT_CONFIG_NOSYSTEM", "1");
    }

    fn aim_at_model(&mut self) {
        let url = self.model.url();
        self.configure_codex("");
        self.set_env(CODEX_KEY_VARIABLE, DUMMY_KEY);

        self.set_env("ANTHROPIC_BASE_URL", &url);
        self.set_env("ANTHROPIC_API_KEY", DUMMY_KEY);
        self.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        self.set_env("CLAUDE_CODE_MAX_RETRIES", "1");

        self.set_env("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1"));
        self.set_env("COPILOT_PROVIDER_API_KEY", DUMMY_KEY);
        self.set_env("COPILOT_MODEL", "scripted-model");
        self.set_env("COPILOT_OFFLINE", "true");
        self.set_env("COPILOT_AUTO_UPDATE", "false");
    }

    /// Writes the user's codex config: the scripted provider, and `settings` (TOML) beside it.
    pub fn configure_codex(&self, settings: &str) {
        self.write("home/.codex/config.toml", self.model.codex_config(settings));
    }

    /// Writes the user's rule that keeps this folder of the repository from an agent other than `cli`.
    pub fn deny_to_another_agent(&self, cli: Cli, folder: &str) {
        if cli == Cli::Claude {
            self.configure_codex(&format!(
                "default_permissions = 'mine'\n[permissions.mine.filesystem]\n':root' = 'read'\n{:?} = 'none'",
                self.repo.join(folder)
            ));
        } else {
            let rule = serde_json::json!({"permissions": {"deny": [format!("Read({folder}/)")]}});
            self.write("home/.claude/settings.json", rule.to_string());
        }
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(name.to_owned(), value.into());
    }

    pub fn unset_env(&mut self, name: &str) {
        self.environment.remove(name);
    }

    /// A command in the repository, with this world's environment and no other. It sees the files
    /// under `etc` as the machine's own.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&program);
        let etc = self.root.join("etc");
        if etc.exists() {
            command = Command::new("unshare");
            command
                .args(["--map-root-user", "--mount", "sh", "-c", OVER_ETC])
                .arg(etc)
                .arg(program);
        }
        command.env_clear().envs(&self.environment);
        command.current_dir(&self.repo);
        command
    }

    pub fn duck(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("rubber-duck");
        command.args(arguments);
        command
    }

    /// Runs git in the repository and returns its trimmed stdout.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let outcome = self.command("git").args(arguments).run().expect_code(0);
        outcome.stdout.trim_end().to_owned()
    }

    pub fn commit_all(&self, subject: &str) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", subject]);
    }

    /// Writes a file, and its parents, under `root`.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Writing through one of the links in `bin` would destroy the installed program.
        if path.is_symlink() {
            fs::remove_file(&path).unwrap();
        }
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_in_repo(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.repo.join(path), content)
    }

    /// Writes an executable shell script under `root`.
    pub fn write_script(&self, path: &str, body: &str) -> PathBuf {
        let path = self.write(path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }
}
