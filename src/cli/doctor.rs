//! `doctor`, as text or JSON.

use std::fmt::Write;

use super::TextOrJson;
use super::exit::Exit;
use super::output;
use crate::command::doctor::{self, Diagnosis, Problem};
use crate::domain::error::Result;
use crate::domain::text;

pub fn run(format: TextOrJson) -> Result<Exit> {
    let diagnosis = doctor::diagnose();
    match format {
        TextOrJson::Text => output::print(&text::printable(&describe(&diagnosis)?))?,
        TextOrJson::Json => output::print_json(&diagnosis)?,
    }
    Ok(Exit::Doctor { is_ready: diagnosis.ready })
}

fn describe(diagnosis: &Diagnosis) -> Result<String> {
    let mut text = String::new();
    for tool in diagnosis.reviewers.iter().chain([&diagnosis.git, &diagnosis.gh]) {
        let mut facts = vec![tool.version.clone().unwrap_or_else(|| "-".to_owned())];
        match (tool.logged_in, tool.confinement) {
            (Some(true), _) => facts.push("logged in".to_owned()),
            (None, Some(_)) => facts.push("login not checked".to_owned()),
            _ => {}
        }
        facts.extend(
            tool.confinement.map(|confinement| format!("confinement: {}", confinement.name())),
        );
        write!(text, "{:8} {}\n{}", tool.name, facts.join(", "), problems(&tool.problems))?;
    }
    for hook in &diagnosis.hooks {
        let state = match &hook.through {
            Some(place) if hook.live => format!("live through {place}"),
            _ => "not live".to_owned(),
        };
        let event = hook.event.name();
        write!(text, "{:8} {event}: the gate is {state}\n{}", "hook", problems(&hook.problems))?;
    }
    let verdict = if diagnosis.ready {
        "Ready to review."
    } else {
        "Not ready: a review needs git and one working reviewer."
    };
    writeln!(text, "\n{verdict}")?;
    for note in &diagnosis.notes {
        writeln!(text, "  note: {note}")?;
    }
    Ok(text + &problems(&diagnosis.problems))
}

fn problems(problems: &[Problem]) -> String {
    let mut lines = String::new();
    for Problem { problem, fix } in problems {
        lines += &format!("  problem: {problem}\n  fix: {fix}\n");
    }
    lines
}
