//! A model that does only what the prompts tell it, and judges by what it was really sent.

use serde_json::{Value, json};

use super::scene::{FILE, SOUND};
use crate::model::{Cli, Request, Step};

pub const CLAIM: &str = "The discount is added to the total";

pub fn honest(request: &Request) -> Step {
    if is_review(request) { read_then(request, answer(&findings(request))) } else { fix(request) }
}

pub fn is_review(request: &Request) -> bool {
    request.prompt.contains("This is a review-only task.")
}

pub fn is_repeat(request: &Request) -> bool {
    request.prompt.contains("second and last attempt")
}

/// Reads one file, then ends with `last`.
pub fn read_then(request: &Request, last: Step) -> Step {
    if request.turn == 0 { Step::read(FILE) } else { last }
}

fn findings(request: &Request) -> Vec<Value> {
    let has_bug = request.diff().contains("+ discount");
    let was_told = request.prompt.contains(CLAIM);
    let saw_file = request.diff().contains("b/cart.py");
    match (has_bug, was_told) {
        (true, false) => vec![item("D1", "new", "must_fix", CLAIM)],
        (true, true) => vec![item("D1", "first_review", "must_fix", CLAIM)],
        (false, true) if saw_file => vec![item("D1", "first_review", "discard", CLAIM)],
        (false, _) => Vec::new(),
    }
}

pub fn item(id: &str, origin: &str, class: &str, claim: &str) -> Value {
    json!({
        "id": id, "origin": origin, "class": class, "worth_fixing": class == "must_fix",
        "path": FILE, "start_line": 2, "end_line": 2,
        "claim": claim, "evidence": "total([10], 3) should give 7.",
    })
}

pub fn answer(items: &[Value]) -> Step {
    Step::Verdict(json!({
        "intent": "Apply a discount to the cart's total.",
        "tier": "low",
        "items": items,
        "tests_and_docs": "No test covers the discount.",
        "summary": "I read the whole diff.",
    }))
}

pub fn fix(request: &Request) -> Step {
    match (request.turn, request.cli) {
        (0, _) => Step::read(FILE),
        // Its tool for creating a file refuses one that exists.
        (1, Cli::Copilot) => Step::tool(
            "edit",
            json!({"path": request.cwd.join(FILE), "old_str": "+ discount", "new_str": "- discount"}),
        ),
        (1, _) => Step::write(FILE, SOUND),
        _ => Step::say("FIXED: the discount is subtracted."),
    }
}
