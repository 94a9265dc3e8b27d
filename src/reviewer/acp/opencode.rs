//! How to run opencode over ACP. It gets settings that define an agent with only rubber-duck's
//! tools, and its deny rules come from `permission.read` in `opencode.json`.

use std::path::Path;

use serde_json::json;

use super::{AcpAdapter, AgentStart, KnownAgent, deny_rules_of_patterns};
use crate::base::error::Result;
use crate::change::deny_rules::DenyRule;
use crate::reviewer::call::Call;
use crate::reviewer::profile::Profile;
use crate::reviewer::program::Invocation;
use crate::reviewer::project::{self, JsonSettings, Project};
use crate::reviewer::services::Service;
use crate::sys::files;

const SETTINGS_FILES: &[&str] = &["opencode.json", "opencode.jsonc"];
/// The variables that are set to `1` for every call.
const SWITCHES: &[&str] = &[
    "OPENCODE_PURE",
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_AUTOCOMPACT",
    "OPENCODE_DISABLE_PRUNE",
    "OPENCODE_DISABLE_AUTOUPDATE",
];

pub static OPENCODE: AcpAdapter = AcpAdapter {
    profile: Profile {
        name: "opencode",
        caller_variables: &["OPENCODE"],
        install: "npm install -g opencode-ai",
        login: "opencode auth login",
        home: ("XDG_DATA_HOME", ".local/share"),
        login_files: &["opencode/auth.json"],
        project_settings: SETTINGS_FILES,
        ..Profile::WITH_OUR_TOOLS
    },
    start: AgentStart::Known(KnownAgent {
        set_up,
        deny_rules,
        tool_prefix: "duck_",
        tool_advice: "",
        history_bytes: usize::MAX,
        read_bytes: 50_000,
        // opencode can use any cloud's models.
        needs: &[Service::Aws, Service::Azure, Service::Google],
    }),
};

fn set_up(invocation: &mut Invocation, call: &Call<'_>, _folder: &Path) -> Result<()> {
    // The user may have put settings into this variable too, such as their provider, so those stay.
    let users_settings = std::env::var("OPENCODE_CONFIG_CONTENT").unwrap_or_default();
    let mut settings = project::parse_json_settings(&users_settings).unwrap_or_default();
    let reviewer = json!({"mode": "primary", "permission": {"*": "deny", "duck_*": "allow"}});
    let for_review = [
        ("share", json!("disabled")),
        ("snapshot", json!(false)),
        ("default_agent", json!("duck-review")),
        ("agent", json!({"title": {"disable": true}, "duck-review": reviewer})),
    ];
    let model = call.model.map(|model| ("model", json!(model)));
    settings
        .extend(for_review.into_iter().chain(model).map(|(key, value)| (key.to_owned(), value)));
    if let Some(experimental) = settings.entry("experimental").or_insert(json!({})).as_object_mut()
    {
        experimental.insert("mcp_timeout".to_owned(), call.tool_timeout_ms().into());
    }
    invocation.command.arg("acp").envs(SWITCHES.iter().map(|name| (name, "1")));
    invocation.command.env("OPENCODE_CONFIG_CONTENT", serde_json::to_string(&settings)?);

    let own_folder =
        |variable, usual| files::home_or(variable, usual).map(|home| home.join("opencode"));
    invocation.writable.extend(own_folder("XDG_DATA_HOME", ".local/share"));
    invocation.writable.extend(own_folder("XDG_STATE_HOME", ".local/state"));
    // opencode does not start unless these folders exist, but it need not write to them.
    let cache = own_folder("XDG_CACHE_HOME", ".cache").map(|cache| cache.join("bin"));
    own_folder("XDG_CONFIG_HOME", ".config")
        .iter()
        .chain(&cache)
        .try_for_each(|place| files::create_private_dir(place))
}

fn deny_rules(project: &Project) -> Result<Vec<DenyRule>> {
    let mut rules = Vec::new();
    for name in SETTINGS_FILES {
        let users_file = files::home_or("XDG_CONFIG_HOME", ".config")
            .map(|home| home.join("opencode").join(name));
        for layer in project::json_settings_layers(users_file, project, name, "opencode")? {
            let globs = Vec::from_iter(denied_patterns(&layer.settings).flat_map(as_globs));
            rules.extend(deny_rules_of_patterns(
                globs.iter().map(String::as_str),
                &layer.directory,
                &layer.file,
            ));
        }
    }
    Ok(rules)
}

/// The patterns that `permission.read` denies. A lone `*` is left out, since it only starts a list
/// of what is allowed.
fn denied_patterns(settings: &JsonSettings) -> impl Iterator<Item = &str> {
    let read = settings.get("permission").and_then(|all| all["read"].as_object());
    let denied = read.into_iter().flatten().filter(|(_, rule)| *rule == "deny");
    denied.map(|(pattern, _)| pattern.as_str()).filter(|pattern| *pattern != "*")
}

/// Globs that together match what the pattern matches in opencode, where `*` also matches `/`. For
/// example, `a/*.key` becomes `a/*.key` and `a/*/**/*.key`.
///
/// Each star doubles the number of globs, so the stars after the sixth match only within one name.
fn as_globs(pattern: &str) -> Vec<String> {
    let mut pieces = pattern.splitn(7, '*');
    let mut globs = Vec::from_iter(pieces.next().map(str::to_owned));
    for piece in pieces {
        let with_star =
            |start: &String| [format!("{start}*{piece}"), format!("{start}*/**/*{piece}")];
        globs = globs.iter().flat_map(with_star).collect();
    }
    globs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::change::deny_rules::DenyRules;

    #[test]
    fn a_star_reaches_into_directories() {
        let (globs, root) = (as_globs("config/*.key"), Path::new("/project"));
        let rules = DenyRules(deny_rules_of_patterns(
            globs.iter().map(String::as_str),
            root,
            Path::new("opencode.json"),
        ));
        let paths =
            ["config/a.key", "config/b/a.key", "config/b/c/a.key", "config/b/a.txt", "a.key"];
        let denied = paths.map(|path| rules.denial(&root.join(path)).is_some());
        assert_eq!(denied, [true, true, true, false, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_file_is_denied_by_its_own_rule_on_reading_and_by_no_other(
            read in prop::collection::btree_map(r"(src/)?[a-c]\.env|\*", "allow|ask|deny", 0..5),
        ) {
            let settings = json!({"permission": {"edit": {"*.env": "deny"}, "read": read}});
            let (patterns, root) = (denied_patterns(settings.as_object().unwrap()), Path::new("/project"));
            let rules = DenyRules(deny_rules_of_patterns(patterns, root, Path::new("opencode.json")));
            for name in ["a.env", "b.env", "c.env"] {
                let path = format!("src/{name}");
                let is_denied = [name, &path].iter().any(|key| read.get(*key).is_some_and(|rule| rule == "deny"));
                prop_assert_eq!(rules.denial(&root.join(path)).is_some(), is_denied);
            }
        }
    }
}
