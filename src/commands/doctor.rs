//! `doctor`: prints the diagnosis that `setup/doctor/` makes, as text or JSON.

use std::fmt::Write;
use std::path::Path;

use crate::base::error::Result;
use crate::base::text;
use crate::cli::exit::Exit;
use crate::cli::output::{self, TextOrJson};
use crate::git::jj;
use crate::report::formats::wording;
use crate::reviewer::keys;
use crate::setup::doctor::tools::{Problem, Tool};
use crate::setup::doctor::trial::Trial;
use crate::setup::doctor::{self, Diagnosis, HookHealth, RunHealth};
use crate::sys::own_secrets;

/// `is_live` is the flag `--live`.
pub fn run(is_live: bool, format: TextOrJson) -> Result<Exit> {
    let mut diagnosis = doctor::diagnose();
    let names = Vec::from_iter(diagnosis.to_try().iter().map(|reviewer| reviewer.name()));
    if is_live && !names.is_empty() {
        let calls = text::count(names.len(), "paid call");
        output::note(&format!(
            "This makes {calls}: one small review each by {}. None of your code is sent.",
            names.join(", ")
        ));
        diagnosis.try_reviewers()?;
    }
    diagnosis.notes.extend(jj::note(Path::new(".")));
    // After a live trial, a provider's error may quote an API key. This output is meant for bug
    // reports, so keys are masked and the home directory becomes `~`.
    let mask = is_live.then(|| own_secrets::mask_with(keys::known_secrets(&diagnosis.project)));
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let redact = |words: &str| match (&mask, &home) {
        (None, _) => words.to_owned(),
        (Some(mask), None) => mask.eagerly(words),
        (Some(mask), Some(home)) => {
            mask.eagerly(&words.replace(&format!("{}/", home.display()), "~/"))
        }
    };
    match format {
        TextOrJson::Text => output::print_prose(&text::printable(&redact(&describe(&diagnosis)?)))?,
        TextOrJson::Json => {
            let mut json = serde_json::to_value(&diagnosis)?;
            text::map_strings(&mut json, &redact);
            output::print_json(&json)?;
        }
    }
    Ok(Exit::Doctor { is_ready: diagnosis.ready })
}

fn describe(diagnosis: &Diagnosis) -> Result<String> {
    let mut text = String::new();
    if diagnosis.reviewers.iter().any(|tool| tool.live.is_some()) {
        writeln!(text, "rubber-duck {} on {}\n", diagnosis.version, diagnosis.system)?;
    }
    for tool in diagnosis.reviewers.iter().chain([&diagnosis.git, &diagnosis.gh]) {
        text += &describe_tool(tool)?;
    }
    text += &describe_run(&diagnosis.run);
    text.extend(diagnosis.hooks.iter().map(describe_hook));
    let conclusion = match (diagnosis.ready, diagnosis.problems.is_empty()) {
        (true, _) => "Ready to review.",
        (false, true) => "Not ready: a review needs git and one working reviewer.",
        (false, false) => "Not ready.",
    };
    writeln!(text, "\n{conclusion}")?;
    Ok(text + &notes(&diagnosis.notes) + &problems(&diagnosis.problems))
}

fn describe_tool(tool: &Tool) -> Result<String> {
    // Most users have one or two of the reviewers, so each of the others gets only a line.
    if let (None, [only], []) = (&tool.version, &*tool.problems, &*tool.notes)
        && only.problem == "not installed"
    {
        return Ok(format!("{:8} not installed ({})\n", tool.name, only.fix));
    }
    let mut facts = vec![tool.version.clone().unwrap_or_else(|| "-".to_owned())];
    match (tool.logged_in, tool.confinement) {
        (Some(true), _) => facts.push("logged in".to_owned()),
        (None, Some(_)) => facts.push("login not checked".to_owned()),
        _ => {}
    }
    facts
        .extend(tool.confinement.map(|confinement| format!("confinement: {}", confinement.name())));
    let mut text = format!("{:8} {}\n", tool.name, facts.join(", "));
    if let Some(payer) = &tool.payer {
        writeln!(text, "  paid by: {payer}")?;
    }
    if let Some(trial) = &tool.live {
        writeln!(text, "  live: {}", describe_trial(trial))?;
    }
    Ok(text + &notes(&tool.notes) + &problems(&tool.problems))
}

fn describe_run(run: &RunHealth) -> String {
    let state = match run.sandbox {
        Some(sandbox) => format!("reviewers can run the code, in {sandbox}"),
        None => "reviewers cannot run the code, so they only read it".to_owned(),
    };
    format!("{:8} {state}\n{}", "run", problems(&run.problems))
}

fn describe_hook(hook: &HookHealth) -> String {
    let state = match &hook.through {
        Some(place) if hook.live && hook.ours => format!("the gate is live through {place}"),
        Some(place) if hook.live => format!("the gate appears in {place}"),
        Some(place) => format!("the gate is not live, though it appears in {place}"),
        None => "the gate is not live".to_owned(),
    };
    let last_ran = match hook.last_ran {
        Some(time) => format!("  last ran: {}\n", text::minute(time)),
        None if hook.through.is_some() => "  last ran: not yet\n".to_owned(),
        None => String::new(),
    };
    format!("{:8} {}: {state}\n{last_ran}{}", "hook", hook.event.name(), problems(&hook.problems))
}

fn describe_trial(trial: &Trial) -> String {
    let outcome = match (&trial.failure, trial.found_bug) {
        (Some(_), _) => "no review",
        (None, true) => "found the planted bug",
        (None, false) => "missed the planted bug",
    };
    let model = trial.model.as_ref().map(|model| format!(" with {model}")).unwrap_or_default();
    format!("{outcome}{model} ({})", wording::cost(trial.reviewer_calls, &trial.usage))
}

fn notes(notes: &[String]) -> String {
    notes.iter().map(|note| format!("  note: {note}\n")).collect()
}

fn problems(problems: &[Problem]) -> String {
    let mut lines = String::new();
    for Problem { problem, fix } in problems {
        lines += &format!("  problem: {problem}\n  fix: {fix}\n");
    }
    lines
}
