//! The answers of scripted reviewers. A script gives them as `review` asks for them.

#![allow(dead_code, reason = "each scripted reviewer uses its own part")]

use serde_json::{Value, json};

/// `place` is `path:line`, or a path alone.
pub fn finding(impact: &str, place: &str, claim: &str, evidence: &str) -> Value {
    let with_line =
        place.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let (path, line): (&str, u32) = with_line.unwrap_or((place, 0));
    json!({
        "impact": impact, "kind": "defect", "path": path, "start_line": line, "end_line": line,
        "also_at": [], "claim": claim, "evidence": evidence, "fix": "",
    })
}

pub fn ruling(id: &str, ruling: &str, why: &str) -> Value {
    json!({"id": id, "ruling": ruling, "why": why})
}

/// It has no rulings yet: `for_prompt` adds them.
pub fn answer(findings: &[Value], summary: &str) -> Value {
    json!({"findings": findings, "recorded_not_built": [], "summary": summary})
}

/// The id and the claim of each finding on which the prompt wants a ruling.
pub fn to_rule_on(prompt: &str) -> Vec<(&str, &str)> {
    let Some((_, list)) = prompt.split_once("\n## Findings to rule on\n") else {
        return Vec::new();
    };
    let items = list.split("\n#").next().unwrap().lines().filter_map(|line| {
        let (id, rest) = line.strip_prefix("- [")?.split_once("] ")?;
        Some((id, rest.split_once(": ")?.1))
    });
    items.collect()
}

/// The answer as this prompt wants it. Unless it has rulings, it rules everything fixed. A prompt that
/// is not one of `review` gets the launcher's verdict.
pub fn for_prompt(mut answer: Value, prompt: &str) -> Value {
    let Some(findings) = answer["findings"].as_array() else { return answer };
    if prompt.contains("also_at") {
        if answer.get("rulings").is_none() {
            let asked = to_rule_on(prompt).into_iter();
            answer["rulings"] =
                asked.map(|(id, _)| ruling(id, "fixed", "It can no longer fail.")).collect();
        }
        return answer;
    }
    let list = |is_blocking: bool| {
        let own = findings.iter().filter(|one| (one["impact"] == "high") == is_blocking);
        Vec::from_iter(own.map(|one| {
            let place = format!("{}:{}", one["path"].as_str().unwrap(), one["start_line"]);
            json!({"where": place, "claim": one["claim"], "evidence": one["evidence"]})
        }))
    };
    json!({
        "blocking": list(true), "non_blocking": list(false),
        "recorded_not_built": answer["recorded_not_built"], "summary": answer["summary"],
    })
}
