//! What only codex's session transcript tells.

use std::borrow::Cow;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::PROFILE;
use crate::base::error::Result;
use crate::reviewer::stream::json::Text;
use crate::reviewer::stream::{Transcript, cause};

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    payload: Option<Text<'a>>,
}

/// `None` if there is no transcript.
pub fn read(session: &str) -> Result<Option<Transcript>> {
    let Some(file) = find(session) else { return Ok(None) };
    let mut transcript = Transcript::default();
    for line in BufReader::new(fs_err::File::open(file)?).split(b'\n') {
        if let Ok(line) = serde_json::from_slice(&line?) {
            add(&mut transcript, &line);
        }
    }
    Ok(Some(transcript))
}

fn add(transcript: &mut Transcript, line: &Line<'_>) {
    let payload = || line.payload.and_then(Text::parse::<Value>).unwrap_or_default();
    match &*line.r#type {
        "compacted" => transcript.lost_history = true,
        "turn_context" => {
            let context = payload();
            transcript.could_write |= could_write(&context);
            [transcript.model, transcript.effort] =
                ["model", "effort"].map(|key| context[key].as_str().map(str::to_owned));
        }
        "response_item" if line.payload.is_some_and(|text| text.json().contains("bwrap: ")) => {
            let refusal = sandbox_error(&payload()["output"]);
            transcript.sandbox_error = refusal.or(transcript.sandbox_error.take());
        }
        _ => {}
    }
}

/// By the settings with which the turn really ran, whoever set them.
fn could_write(context: &Value) -> bool {
    let differs = |value: &Value, wanted: &str| value.as_str().is_some_and(|word| word != wanted);
    let entries = context["permission_profile"]["file_system"]["entries"].as_array();
    differs(&context["sandbox_policy"]["type"], "read-only")
        || entries.into_iter().flatten().any(|entry| entry["access"] == "write")
        || context["approval_policy"] != "never" && differs(&context["approvals_reviewer"], "user")
}

/// A tool's output is a text, or a list of them.
fn sandbox_error(output: &Value) -> Option<String> {
    match output {
        Value::String(text) => cause::sandbox_refusal(text),
        Value::Array(parts) => parts.iter().find_map(|part| sandbox_error(&part["text"])),
        _ => None,
    }
}

/// `sessions/YYYY/MM/DD/rollout-<time>-<session>.jsonl`. The latest day comes first, but a clock that was
/// once wrong may have left later ones than today.
fn find(session: &str) -> Option<PathBuf> {
    let ending = format!("-{session}.jsonl");
    let newest_first = WalkDir::new(PROFILE.home_dir()?.join("sessions"))
        .follow_links(true)
        .max_depth(4)
        .sort_by(|a, b| b.file_name().cmp(a.file_name()));
    let mut files = newest_first.into_iter().flatten().map(walkdir::DirEntry::into_path);
    files.find(|path| path.to_string_lossy().ends_with(&ending))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_turn_could_write_by_its_sandbox_or_by_another_models_approval() {
        let context = |policy, approver, sandbox, access| {
            let profile =
                json!({"file_system": {"entries": [{"access": "read"}, {"access": access}]}});
            could_write(&json!({
                "approval_policy": policy, "approvals_reviewer": approver,
                "sandbox_policy": {"type": sandbox}, "permission_profile": profile,
            }))
        };
        assert!(!context("never", "auto_review", "read-only", "deny"));
        assert!(!context("on-request", "user", "read-only", "deny"));
        assert!(context("on-request", "auto_review", "read-only", "deny"));
        assert!(context("never", "user", "danger-full-access", "deny"));
        assert!(context("never", "user", "read-only", "write"));
    }
}
