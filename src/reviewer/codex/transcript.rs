//! What only codex's session transcript tells: that the model's history was compacted.

use std::borrow::Cow;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::Deserialize;
use walkdir::WalkDir;

use super::PROFILE;
use crate::domain::error::Result;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
}

/// `None` if there is no transcript.
pub fn shows_compaction(session: &str) -> Result<Option<bool>> {
    let Some(file) = find(session) else { return Ok(None) };
    for line in BufReader::new(fs_err::File::open(file)?).split(b'\n') {
        if serde_json::from_slice::<Line<'_>>(&line?).is_ok_and(|line| line.r#type == "compacted") {
            return Ok(Some(true));
        }
    }
    Ok(Some(false))
}

/// `sessions/YYYY/MM/DD/rollout-<time>-<session>.jsonl`, looked for in the latest days only.
fn find(session: &str) -> Option<PathBuf> {
    let ending = format!("-{session}.jsonl");
    let newest_first = WalkDir::new(PROFILE.home_dir()?.join("sessions"))
        .min_depth(3)
        .max_depth(3)
        .sort_by(|a, b| b.file_name().cmp(a.file_name()));
    let days = newest_first.into_iter().flatten().take(3);
    days.flat_map(|day| std::fs::read_dir(day.path()).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .find(|path| path.to_string_lossy().ends_with(&ending))
}
