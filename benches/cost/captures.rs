//! Captures of any size: a real recording whose tool calls repeat, with this project's source
//! files as their output.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{World, recording, write};

/// Occurs in the recordings' tool outputs and nowhere else in them.
const IN_OUTPUT: &str = "return sum(";
const ID_KEYS: [&str; 3] = ["id", "tool_use_id", "toolCallId"];

struct Recording {
    events: Vec<Value>,
    /// The events from the start of a tool call to the end of one.
    calls: Range<usize>,
}

impl Recording {
    fn of(reviewer: &str) -> Self {
        let (name, calls) = match reviewer {
            "codex" => ("codex/clean.jsonl", 4..6),
            "claude" => ("claude/hardened_clean.jsonl", 2..8),
            _ => ("copilot/clean.jsonl", 5..14),
        };
        let text = recording(name);
        Self { events: text.lines().map(|line| line.parse().unwrap()).collect(), calls }
    }

    /// These events as lines, with each value that `replacement` knows replaced.
    fn lines(&self, events: Range<usize>, replacement: &Replacement<'_>) -> String {
        let line = |event: &Value| format!("{}\n", replaced("", event, replacement));
        self.events[events].iter().map(line).collect()
    }
}

type Replacement<'a> = dyn Fn(&str, &Value) -> Option<Value> + 'a;

fn replaced(key: &str, value: &Value, replacement: &Replacement<'_>) -> Value {
    replacement(key, value).unwrap_or_else(|| match value {
        Value::Array(items) => items.iter().map(|item| replaced(key, item, replacement)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key, replaced(key, field, replacement))).collect()
        }
        _ => value.clone(),
    })
}

/// Writes whole tool calls, `bytes` of them or a little more.
fn write_tool_calls(reviewer: &str, bytes: usize, file: &mut impl Write) {
    let recording = Recording::of(reviewer);
    let sources = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let sources = sources.sort_by_file_name().into_iter().flatten();
    let sources = sources.filter_map(|entry| std::fs::read_to_string(entry.path()).ok());
    let call = |(number, source): (usize, String)| {
        recording.lines(recording.calls.clone(), &|key, value| match value.as_str()? {
            id if ID_KEYS.contains(&key) => Some(format!("{id}{number}").into()),
            text => text.contains(IN_OUTPUT).then(|| source.clone().into()),
        })
    };
    let calls: Vec<String> = sources.enumerate().map(call).collect();
    let mut written = 0;
    for call in calls.iter().cycle() {
        if written >= bytes {
            return;
        }
        file.write_all(call.as_bytes()).unwrap();
        written += call.len();
    }
}

/// The capture of a finished launch.
pub fn finished(world: &World, reviewer: &str, bytes: usize, findings: usize) -> PathBuf {
    let finding = |number| {
        json!({
            "where": format!("src/module_{number}.rs:12"),
            "claim": "The divisor is zero for an empty list, and the caller does not check for one.",
            "evidence": "`mean(&[])` divides by `values.len()`, and `report` passes it what the filter left.",
        })
    };
    let blocking: Vec<Value> = (0..findings).map(finding).collect();
    let verdict = json!({"blocking": blocking, "non_blocking": [], "recorded_not_built": [], "summary": "Done."});
    let with_verdict = |_: &str, value: &Value| match value {
        Value::String(text) => {
            text.starts_with("{\"blocking\"").then(|| verdict.to_string().into())
        }
        _ => value.get("blocking").map(|_| verdict.clone()),
    };

    let directory = tempfile::tempdir_in(&world.root).unwrap().keep();
    let name = if reviewer == "copilot" { "review.out" } else { "review.jsonl" };
    let record = json!({"tool": reviewer, "output": name, "status": "0"});
    write(&directory.join("review.status"), record.to_string());
    let recording = Recording::of(reviewer);
    let [start, end] = [0..recording.calls.start, recording.calls.end..recording.events.len()]
        .map(|events| recording.lines(events, &with_verdict));
    let file = std::fs::File::create(directory.join(name)).unwrap();
    let mut file = std::io::BufWriter::with_capacity(1 << 20, file);
    file.write_all(start.as_bytes()).unwrap();
    write_tool_calls(reviewer, bytes, &mut file);
    file.write_all(end.as_bytes()).unwrap();
    // Write-back would otherwise compete with the measurement.
    file.into_inner().unwrap().sync_all().unwrap();
    directory.join(name)
}
