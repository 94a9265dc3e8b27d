//! `gate`, as text or JSON.

use std::io::IsTerminal;

use clap::Args;

use super::TextOrJson;
use super::exit::Exit;
use super::output;
use crate::command::gate::push::{self, PushResult, PushedRef};
use crate::command::gate::{self, GateResult};
use crate::command::gated::Gated;
use crate::command::store::Store;
use crate::domain::error::{Result, refuse};
use crate::domain::render::terminal;
use crate::domain::report::Excused;
use crate::domain::text::{self, count};
use crate::git::Repo;

#[derive(Args)]
pub struct GateArgs {
    /// Check the branch's whole diff from REF instead of what is staged
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// As a pre-push hook: check the refs that git lists on stdin
    #[arg(long, conflicts_with = "base")]
    pre_push: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn gate(args: &GateArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    if args.pre_push {
        return pre_push(&repo, args.format);
    }
    let store = Store::of(&repo)?;
    // Git sets this for its commit hooks.
    let is_hook = variable("GIT_INDEX_FILE").is_some();
    let range = variable("PRE_COMMIT_FROM_REF").zip(variable("PRE_COMMIT_TO_REF"));
    let (result, base) = match (&args.base, range) {
        (Some(base), _) => {
            if let Some(note) = repo.stale_base_note(base)? {
                output::note(&format!("note: {note}"));
            }
            (gate::branch(&repo, &store, base)?, Some(base.clone()))
        }
        (None, Some((from, to))) if !is_hook => (in_range(&repo, &store, &from, &to)?, Some(from)),
        (None, _) => (gate::staged(&repo, &store, is_hook)?, None),
    };
    if base.is_none() && result.files == 0 && !is_hook && variable("PRE_COMMIT").is_some() {
        return Err(refuse(
            "nothing is staged, so the gate has checked nothing",
            "check a branch with `pre-commit run --from-ref BASE --to-ref HEAD`, or leave the gate out with SKIP=rubber-duck-gate",
        ));
    }
    let target = base.map(|base| format!(" --base {}", text::one_line(&base))).unwrap_or_default();
    match args.format {
        TextOrJson::Text => {
            output::print(&describe(&result, "", &format!("rubber-duck review{target}")))?
        }
        TextOrJson::Json => output::print_json(&result)?,
    }
    Ok(Exit::Gate { is_open: result.pass })
}

/// `pre-commit run --from-ref FROM --to-ref TO`, which stages nothing.
fn in_range(repo: &Repo, store: &Store, from: &str, to: &str) -> Result<GateResult> {
    let (from, tip) = (repo.named_commit(from)?, repo.named_commit(to)?);
    let base = repo.merge_base(&from, &tip)?.unwrap_or(from);
    gate::check(store, &Gated::pushed(repo, &base, &tip)?)
}

fn pre_push(repo: &Repo, format: TextOrJson) -> Result<Exit> {
    let mut results = Vec::new();
    for pushed in pushed_refs(repo)? {
        results.extend(push::gate(repo, &pushed)?);
    }
    let is_open = results.iter().all(|pushed| pushed.result.pass);
    match format {
        TextOrJson::Json => {
            output::print_json(&serde_json::json!({"pass": is_open, "refs": results}))?
        }
        TextOrJson::Text if results.is_empty() => {
            output::print("rubber-duck gate: open, no new commits\n")?
        }
        TextOrJson::Text => {
            for PushResult { name, result, next } in &results {
                let name = text::printable(name.trim_start_matches("refs/heads/"));
                output::print(&describe(result, &format!(" for {name}"), next))?;
            }
        }
    }
    Ok(Exit::Gate { is_open })
}

fn pushed_refs(repo: &Repo) -> Result<Vec<PushedRef>> {
    // pre-commit reads git's lines itself, and passes the first ref on.
    if let Some((local, remote)) =
        variable("PRE_COMMIT_LOCAL_BRANCH").zip(variable("PRE_COMMIT_REMOTE_BRANCH"))
    {
        output::note(
            "note: pre-commit shows the gate only one branch of a push, so push one at a time",
        );
        let id = repo.named_commit(&variable("PRE_COMMIT_TO_REF").unwrap_or(local.clone()))?;
        return Ok(vec![PushedRef { local, id: Some(id), remote, remote_id: None }]);
    }
    if std::io::stdin().is_terminal() || variable("PRE_COMMIT").is_some() {
        return Err(refuse(
            "--pre-push checks the refs of a push, and this is none",
            "to check a branch by hand, use `rubber-duck gate --base REF`",
        ));
    }
    let mut lines = Vec::new();
    std::io::copy(&mut std::io::stdin(), &mut lines)?;
    let lines = String::from_utf8_lossy(&lines);
    lines.lines().filter(|line| !line.trim().is_empty()).map(PushedRef::parse).collect()
}

fn describe(result: &GateResult, subject: &str, next: &str) -> String {
    let mut page = match result.pass {
        true => format!("rubber-duck gate{subject}: open, {}\n", why_open(result)),
        false => format!("rubber-duck gate{subject}: shut\n"),
    };
    let excused = |files: &[Excused], how: &str| -> Vec<String> {
        let line = |file: &Excused| format!("{}: {how}: {}", file.path, text::one_line(&file.why));
        files.iter().map(line).collect()
    };
    let follow_ups = result.follow_ups.iter().map(|finding| {
        let task = text::one_line(finding.follow_up.as_deref().unwrap_or_default());
        format!("{} (follow-up: {task})", terminal::finding_line(finding))
    });
    let lists: [(&str, Vec<String>); 4] = [
        ("Open findings", result.findings.iter().map(terminal::finding_line).collect()),
        (
            "No converged review covers exactly this content",
            result.uncovered.iter().map(ToString::to_string).collect(),
        ),
        ("To be fixed later", follow_ups.collect()),
        (
            "Not read",
            [excused(&result.waived, "waived"), excused(&result.skipped, "skipped")].concat(),
        ),
    ];
    for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        page += &format!("{title}:\n  {}\n", items.join("\n  "));
    }
    page.extend(result.notes.iter().map(|note| format!("{note}\n")));
    if result.pass { page } else { page + &format!("Next: {next}\n") }
}

fn why_open(result: &GateResult) -> String {
    let mut waived = Vec::from_iter(result.waived.iter().map(|file| &file.path));
    waived.dedup();
    let reviewed = result.files - result.excluded.len() - waived.len();
    let mut reasons = Vec::new();
    if reviewed > 0 && result.carried {
        reasons.push(format!(
            "a converged review of {} is carried to this base",
            count(reviewed, "file")
        ));
    } else if reviewed > 0 {
        reasons.push(format!("a converged review covers {}", count(reviewed, "file")));
    }
    if !waived.is_empty() {
        reasons.push(format!("a waiver covers {}", count(waived.len(), "file")));
    }
    if !result.excluded.is_empty() {
        reasons.push(format!("`exclude` covers {}", count(result.excluded.len(), "file")));
    }
    if reasons.is_empty() { "no content changes".to_owned() } else { reasons.join(", and ") }
}
