//! codex's command line: its read-only sandbox, and every way around that sandbox shut.

use std::path::Path;

use super::config::quoted;
use super::switches::{self, FEATURES, LEAN_SETTINGS, NO_SUB_AGENTS, PROFILES, SETTINGS};
use super::{access, config, home, repository, servers, skills};
use crate::domain::error::Result;
use crate::reviewer::capabilities::Capabilities;
use crate::reviewer::program::{Input, Invocation};
use crate::reviewer::{Call, Role, Sandbox};
use crate::sys::files;

/// The setting alone does not raise the cut on tool output: the model has to ask for it too.
const LONG_OUTPUT_ADVICE: &str = "Output is cut at 10,000 tokens unless you ask for more. To read several files at once, give the command `max_output_tokens: 64000`, and if it runs in a script, start that with the line `// @exec: {\"max_output_tokens\": 64000}`.\n";

pub fn build(program: &Path, call: &Call<'_>) -> Result<Invocation> {
    let capabilities = Capabilities::of(program, || switches::ask(program));
    let mut invocation = Invocation::new(program, call, Input::Prompt(call.prompt.to_owned()));
    invocation.command.args(["exec", "--json"]);
    access::grant(call, capabilities.surely_has(PROFILES), &mut invocation)?;
    if let Role::Review { schema, .. } = call.role {
        let file = call.private.join("schema.json");
        files::write_private(&file, schema)?;
        invocation.option("--output-schema", Some(file));
    }
    if capabilities.has("--ignore-rules") {
        invocation.command.arg("--ignore-rules");
    } else {
        invocation.unenforced.push(
            "this codex lacks --ignore-rules: an allow rule runs its command outside the sandbox"
                .into(),
        );
    }
    if capabilities.has("--skip-git-repo-check") {
        invocation.command.arg("--skip-git-repo-check");
    }
    invocation.option("-m", call.model);

    let distrust = repository::distrust(call.cwd);
    let mut settings = vec![distrust.clone()];
    for (setting, loss) in SETTINGS {
        if capabilities.has(setting) {
            settings.push((*setting).to_owned());
        } else if *setting != NO_SUB_AGENTS || !capabilities.has("features.multi_agent") {
            invocation.unenforced.push(format!("this codex rejects {setting}: {loss}"));
        }
    }
    let features =
        FEATURES.iter().map(|name| format!("features.{name}")).filter(|key| capabilities.has(key));
    settings.extend(features.map(|key| format!("{key}=false")));
    settings.extend(servers::disable(&servers::names(
        program,
        &distrust,
        &mut invocation.unenforced,
    )));
    settings.extend(call.effort.map(|effort| format!("model_reasoning_effort={}", quoted(effort))));
    settings.extend(skills::disable(call));
    if let Some(text) = call.system_text() {
        let file = call.private.join("instructions.md");
        files::write_private(&file, text + LONG_OUTPUT_ADVICE)?;
        settings.push(format!("model_instructions_file={}", quoted(&file.to_string_lossy())));
        let accepted = LEAN_SETTINGS.iter().filter(|setting| capabilities.has(setting));
        settings.extend(accepted.map(ToString::to_string));
    }
    settings.extend(repeat_in_default_profile(&settings));
    invocation.command.args(settings.iter().flat_map(|setting| ["-c", setting])).arg("-");

    if matches!(call.sandbox, Sandbox::Refused(_)) {
        home::prepare(call, &mut invocation)?;
        invocation.writable.extend(["/dev/ptmx", "/dev/pts"].map(Into::into));
    }
    Ok(invocation)
}

/// Repeats our settings for the user's default profile. In the versions that have a default
/// profile, what it sets beats `-c`.
fn repeat_in_default_profile(settings: &[String]) -> Option<String> {
    const PROFILE_KEYS: [&str; 5] = [
        "approval_policy=",
        "approvals_reviewer=",
        "web_search=",
        "model_reasoning_effort=",
        "features.",
    ];
    let name = quoted(config::of_user().get("profile")?.as_str()?);
    let is_profile_key = |setting: &&str| PROFILE_KEYS.iter().any(|key| setting.starts_with(key));
    let repeated: Vec<&str> = settings.iter().map(String::as_str).filter(is_profile_key).collect();
    Some(format!("profiles={{{name}={{{}}}}}", repeated.join(",")))
}
