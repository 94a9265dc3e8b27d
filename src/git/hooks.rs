//! Where git looks for hooks, and the hooks in its config.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{Git, Repo, fields};
use crate::base::error::Result;

/// In a snapshot's git directory.
pub(super) const TRIAL_FILE: &str = "rubber-duck-trial";

impl Repo {
    /// Whether this is the copy in which `double-check` tries the user's hooks on a fix.
    pub fn is_trial(&self) -> bool {
        self.git_dir.join(TRIAL_FILE).exists()
    }

    /// Where the caller's git looks for hooks, past an environment that switches them off. It reads
    /// the setting, since for an empty one `rev-parse` names the work tree, where git runs no hook.
    pub fn hooks_path(&self) -> Result<HooksPath> {
        let query = ["-z", "--show-scope", "--type=path", "--get-all", "core.hooksPath"];
        let listing = self.config(&query).attempt()?.stdout;
        let fields: Vec<&[u8]> = fields(&listing).collect();
        let mut found = HooksPath {
            directory: Some(self.common_dir.join("hooks")),
            scope: None,
            is_off_in_shell: false,
        };
        for [scope, value] in fields.as_chunks().0 {
            let is_off = value.is_empty() || *value == b"/dev/null";
            found.is_off_in_shell = is_off && *scope == b"command";
            if !found.is_off_in_shell {
                found.directory = (!is_off).then(|| self.root.join(OsStr::from_bytes(value)));
                found.scope = Some(String::from_utf8_lossy(scope).into_owned());
            }
        }
        Ok(found)
    }

    /// The event's hooks in git's config. A git that would not run them has no `hook list`.
    pub fn config_hooks(&self, event: &str) -> Result<Vec<ConfigHook>> {
        let listing = self.configured_git(&[], &["hook", "list", event]).optional()?;
        let mut hooks = Vec::new();
        for line in listing.unwrap_or_default().lines() {
            let (state, name) = line.split_once('\t').unwrap_or(("", line));
            // The hook file is listed too, and has no command.
            let Some(command) = self.config(&[&format!("hook.{name}.command")]).optional()? else {
                continue;
            };
            let disabled_by = match state {
                "" => None,
                "event-disabled" => Some(format!("hook.{}.enabled", event)),
                _ => Some(format!("hook.{name}.enabled")),
            };
            hooks.push(ConfigHook { name: name.to_owned(), command, disabled_by });
        }
        Ok(hooks)
    }

    /// The command comes first, since git refuses to commit while an event lacks one.
    pub fn add_config_hook(&self, name: &str, event: &str, command: &str) -> Result<()> {
        self.config(&["--local", &format!("hook.{name}.command"), command]).bytes()?;
        self.config(&["--local", &format!("hook.{name}.event"), event]).bytes().map(drop)
    }

    /// False if the section is not in this repository's own config.
    pub fn remove_config_hook(&self, name: &str) -> Result<bool> {
        let removal = self.config(&["--local", "--remove-section", &format!("hook.{name}")]);
        Ok(removal.optional()?.is_some())
    }

    fn config(&self, arguments: &[&str]) -> Git {
        self.configured_git(&[], &["config"]).args(arguments)
    }
}

/// A `hook.<name>` section of git's config.
pub struct ConfigHook {
    pub name: String,
    pub command: String,
    /// The key whose value `false` keeps it from running.
    pub disabled_by: Option<String>,
}

/// What `core.hooksPath` comes to.
pub struct HooksPath {
    /// Where the user's ordinary git looks; `None` if a config file switches hooks off.
    pub directory: Option<PathBuf>,
    /// The config that sets it, by git's name for it, such as `local` or `global`.
    pub scope: Option<String>,
    /// Whether the environment switches hooks off, as Gemini CLI's shell does.
    pub is_off_in_shell: bool,
}

impl HooksPath {
    /// Whether the directory is chosen outside this repository.
    pub fn is_shared(&self) -> bool {
        matches!(self.scope.as_deref(), Some("global" | "system"))
    }
}
