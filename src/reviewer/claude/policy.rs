//! The settings of claude's administrator, which no flag switches off.

use std::path::{Path, PathBuf};

use super::PROFILE;
use crate::base::error::Result;
use crate::reviewer::json_settings::{self, JsonSettings};
use crate::reviewer::over_mcp;
use crate::reviewer::terms::permissions;
use crate::reviewer::tools::mcp::SERVER;
use crate::sandbox::confinement::Override;

const DIRECTORY: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

#[derive(Default)]
pub struct ManagedSettings {
    /// Each file's path and settings, the weakest first.
    pub files: Vec<(String, JsonSettings)>,
    /// The file that fixes claude's MCP servers, and whether it names any.
    pub servers: Option<(PathBuf, bool)>,
}

impl ManagedSettings {
    pub fn load() -> Result<Self> {
        let directory = Path::new(DIRECTORY);
        let mut paths = vec![directory.join("managed-settings.json")];
        paths.extend(json_settings::files_in(&directory.join("managed-settings.d")));
        // What the organisation's server last sent.
        paths.extend(PROFILE.home_dir().map(|home| home.join("remote-settings.json")));
        let mut managed = Self::default();
        for path in paths {
            managed.files.push((path.display().to_string(), json_settings::read(&path, "claude")?));
        }
        let file = directory.join("managed-mcp.json");
        if file.exists() {
            let settings = json_settings::read(&file, "claude")?;
            let servers = settings.get("mcpServers").and_then(|servers| servers.as_object());
            managed.servers = Some((file, servers.is_some_and(|servers| !servers.is_empty())));
        }
        Ok(managed)
    }

    fn with(&self, test: impl Fn(&JsonSettings) -> bool) -> Option<&str> {
        self.files.iter().find(|(_, settings)| test(settings)).map(|(path, _)| path.as_str())
    }

    fn with_true(&self, key: &str) -> Option<&str> {
        self.with(|settings| settings.get(key).is_some_and(|value| value == true))
    }

    /// The file by which plan mode would admit commands that we have not. claude then gets no shell.
    pub fn admitting_commands(&self) -> Option<&str> {
        let admits = |settings: &JsonSettings| {
            let sandbox = settings.get("sandbox").filter(|sandbox| sandbox["enabled"] == true);
            permissions(settings, "allow").any(|rule| rule.starts_with("Bash") || rule == "*")
                || sandbox.is_some_and(|sandbox| sandbox["autoAllowBashIfSandboxed"] != false)
        };
        self.with(admits).or(self.with_true("useAutoModeDuringPlan"))
    }

    /// The file by which claude ignores every permission rule but its administrator's.
    pub fn dropping_our_rules(&self) -> Option<&str> {
        self.with_true("allowManagedPermissionRulesOnly")
    }

    /// What keeps claude from starting our MCP server, or from calling its tools.
    pub fn bars_our_tools(&self) -> Option<String> {
        if let Some((path, _)) = &self.servers {
            return Some(format!("{} allows no other MCP server", path.display()));
        }
        let names_ours =
            |rule: &str| rule == "mcp__*" || rule.starts_with(&format!("mcp__{SERVER}"));
        let listing = |list| self.with(|settings| permissions(settings, list).any(names_ours));
        let path = self
            .with_true("disableSideloadFlags")
            .or(self.with(over_mcp::is_barred_by))
            .or(listing("deny"))
            .or(self.dropping_our_rules().filter(|_| listing("allow").is_none()))?;
        Some(format!("{path} does not allow our MCP server"))
    }

    /// What lets claude's file tools leave the directories that we name.
    pub fn reads_elsewhere(&self) -> Option<String> {
        let path =
            self.with(|settings| permissions(settings, "additionalDirectories").next().is_some())?;
        Some(format!("{path} opens further directories"))
    }

    pub fn own_tool_gaps(&self) -> Vec<String> {
        let no_shell = self
            .admitting_commands()
            .map(|path| format!("{path} admits commands that could write, so claude had no shell"));
        let no_rules = self.dropping_our_rules().map(|path| {
            format!(
                "{path} has claude ignore our permission rules, so only Landlock hides denied files"
            )
        });
        no_shell.into_iter().chain(no_rules).collect()
    }

    pub fn overrides(&self) -> Vec<Override> {
        let mut found = Vec::new();
        if let Some(path) = self.with(json_settings::has_hooks)
            && self.with_true("disableAllHooks").is_none()
        {
            found.push(Override::writing(format!("{path} has claude run hooks")));
        }
        if let Some((path, true)) = &self.servers {
            found.push(Override::writing(format!(
                "{} has claude start MCP servers",
                path.display()
            )));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Whether claude keeps its shell, and whether each override can write.
    fn effects(settings: &str) -> (bool, Vec<bool>) {
        let files = vec![("policy".to_owned(), json_settings::parse(settings).unwrap())];
        let managed = ManagedSettings { files, servers: None };
        let effects = managed.overrides().iter().map(|found| found.can_write).collect();
        (managed.admitting_commands().is_none(), effects)
    }

    #[test]
    fn admitted_commands_cost_the_shell_and_hooks_can_write() {
        for admitting in [
            r#"{"permissions": {"allow": ["Bash(npm run *)"]}}"#,
            r#"{"sandbox": {"enabled": true}}"#,
            r#"{"useAutoModeDuringPlan": true}"#,
        ] {
            assert_eq!(effects(admitting), (false, vec![]), "{admitting}");
        }
        assert_eq!(effects(r#"{"hooks": {"Stop": [{}]}}"#), (true, vec![true]));
        for idle in [
            r#"{"hooks": {"Stop": [{}]}, "disableAllHooks": true}"#,
            r#"{"hooks": {"Stop": []}, "permissions": {"allow": ["Read"], "deny": ["Bash(rm *)"]}}"#,
            r#"{"sandbox": {"enabled": true, "autoAllowBashIfSandboxed": false}}"#,
        ] {
            assert_eq!(effects(idle), (true, vec![]), "{idle}");
        }
    }

    /// Settings that admit commands.
    const ADMITTING: &[&str] = &[
        r#""permissions": {"allow": [1, "Read", "Bash(make)"]}"#,
        r#""sandbox": {"enabled": true}"#,
        r#""useAutoModeDuringPlan": true"#,
    ];
    const HOOK: &str = r#""hooks": {"Start": [], "Stop": [{}]}"#;
    const IDLE: &[&str] = &[
        r#""permissions": {"allow": ["Read"], "deny": ["Bash"]}"#,
        r#""permissions": []"#,
        r#""sandbox": {"enabled": false}"#,
        r#""sandbox": "on""#,
        r#""useAutoModeDuringPlan": false"#,
        r#""hooks": {"Stop": []}"#,
        r#""disableAllHooks": false"#,
    ];

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn no_managed_file_hides_the_commands_or_the_hooks_of_another(
            settings in prop::collection::vec(prop::sample::select([ADMITTING, &[HOOK], IDLE].concat()), 0..5),
        ) {
            let file = |setting: &&str| (String::new(), json_settings::parse(&format!("{{{setting}}}")).unwrap());
            let managed = ManagedSettings { files: settings.iter().map(file).collect(), servers: None };
            let admits = settings.iter().any(|setting| ADMITTING.contains(setting));
            prop_assert_eq!(managed.admitting_commands().is_some(), admits);
            prop_assert_eq!(managed.overrides().iter().any(|found| found.can_write), settings.contains(&HOOK));
        }
    }
}
