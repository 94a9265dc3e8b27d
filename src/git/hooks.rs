//! What git's config says about hooks: the directory of the hook files, and the hooks that newer
//! versions of git let the config define directly. `crate::hooks` installs and checks the gate with
//! these.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{Git, Repo, fields};
use crate::base::error::Result;

/// The marker file in a snapshot's git directory that makes `Repo::is_trial` true.
pub(super) const TRIAL_FILE: &str = "rubber-duck-trial";

/// The effect of `core.hooksPath`, or of its absence.
pub struct HooksPath {
    /// The directory in which git looks for hooks. It is `None` if a config file switches them off.
    pub directory: Option<PathBuf>,
    /// Git's name for the config that sets `core.hooksPath`, such as `local` or `global`.
    pub scope: Option<String>,
    /// Whether the environment switches hooks off, as Gemini CLI's shell does.
    pub is_off_in_shell: bool,
}

impl HooksPath {
    /// Whether the global or the system config sets the path, so that it applies to other
    /// repositories too.
    pub fn is_shared(&self) -> bool {
        matches!(self.scope.as_deref(), Some("global" | "system"))
    }
}

/// A `hook.<name>` section of git's config.
pub struct ConfigHook {
    pub name: String,
    pub command: String,
    /// If the hook is disabled, the config key whose value `false` disables it.
    pub disabled_by: Option<String>,
}

impl Repo {
    /// Whether this is the snapshot in which a double-check tries the user's hooks on a fix. The
    /// gate does not apply to that trial commit.
    pub fn is_trial(&self) -> bool {
        self.git_dir.join(TRIAL_FILE).exists()
    }

    /// Where the user's git looks for hooks. If the environment switches hooks off, the result says
    /// so, and still has the directory that applies without that override.
    ///
    /// It reads `core.hooksPath` instead of asking `rev-parse`. For an empty value, `rev-parse`
    /// names the work tree, although git runs no hook from there.
    pub fn hooks_path(&self) -> Result<HooksPath> {
        let query = ["-z", "--show-scope", "--type=path", "--get-all", "core.hooksPath"];
        let listing = self.config(&query).attempt()?.stdout;
        let fields: Vec<&[u8]> = fields(&listing).collect();
        let mut found = HooksPath {
            directory: Some(self.common_dir.join("hooks")),
            scope: None,
            is_off_in_shell: false,
        };
        // The last value wins. The scope `command` means `git -c` and the environment.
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

    /// The hooks that git's config defines for `event`. It is empty with a git that does not run
    /// such hooks, since that git has no `hook list` either.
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

    /// Defines a hook in the repository's own config. The command is written first, since git
    /// refuses to commit while a hook has an event and no command.
    pub fn add_config_hook(&self, name: &str, event: &str, command: &str) -> Result<()> {
        self.config(&["--local", &format!("hook.{name}.command"), command]).bytes()?;
        self.config(&["--local", &format!("hook.{name}.event"), event]).bytes().map(drop)
    }

    /// Removes a hook from the repository's own config. It returns false if the hook was not there.
    pub fn remove_config_hook(&self, name: &str) -> Result<bool> {
        let removal = self.config(&["--local", "--remove-section", &format!("hook.{name}")]);
        Ok(removal.optional()?.is_some())
    }

    fn config(&self, arguments: &[&str]) -> Git {
        self.configured_git(&[], &["config"]).args(arguments)
    }
}
