//! The command that a result ends with.

use std::path::Path;

use super::{RepoState, Report, Standing};
use crate::base::command_line::{file_name, pathspec, word};
use crate::base::error::FailureKind;
use crate::base::path::RepoPath;
use crate::change::target::{Kind, Target};
use crate::finding::Status;
use crate::ledger::Ledger;
use crate::ledger::convergence::State;

const ANOTHER_REVIEWER: &str = " --reviewer \"<another reviewer>\"";

pub fn command(report: &Report, ledger: &Ledger, now: &RepoState) -> String {
    if report.state == State::Running {
        return "rubber-duck status --wait".to_owned();
    }
    let Some(run) = &ledger.run else { return "rubber-duck review".to_owned() };
    let more_rounds = ledger.flag_for_another_round();
    let needs_fixes = report.findings.iter().any(|finding| finding.status == Status::Open);
    // The fix of a focused review's finding goes to a full review, which the change needs in any case.
    let full = Target { focus: None, ..run.target.clone() };
    let is_focus_over = run.target.track().topic.is_change()
        && matches!(report.state, State::Done | State::FindingsOpen);
    let target = if is_focus_over { &full } else { &run.target };
    // Only the main track remembers the base of a branch.
    let base = if run.target.focus.is_some() { target.base_flag() } else { String::new() };
    let review = |flags: &str| {
        target.review_command(needs_fixes, &format!("{base}{more_rounds}{flags}"), &now.directory)
    };
    // At the round limit too, another round would not read a file that is denied or too large.
    let has_only_files_left = report.state == State::FilesUnread
        || report.state == State::RoundLimit && !ledger.is_held_up();
    let coverage = &report.coverage;
    match report.state {
        State::Converged if now.standing == Standing::Committed => "git status".to_owned(),
        State::Converged => run.target.landing_command(),
        State::Done if is_focus_over => {
            full.review_command(false, &full.base_flag(), &now.directory)
        }
        State::Done if target.kind == Kind::Audit => "rubber-duck log --open".to_owned(),
        State::Done => "rubber-duck review".to_owned(),
        _ if !coverage.awaited.is_empty() => {
            let flags = target.base_flag() + &now.panel_gap.flags();
            target.review_command(false, &flags, &now.directory)
        }
        State::NeedsAnswer => {
            let question = report.findings.iter().find(|finding| finding.needs_answer);
            let id = question.map_or("", |finding| &finding.id);
            format!("rubber-duck resolve {id} --answer \"<the owner's reply>\"")
        }
        _ if has_only_files_left && coverage.needs_another_reviewer() => {
            let denied = coverage.denied.iter().map(|file| &file.path);
            let part = run.target.limited_to(denied, &now.directory);
            part.review_command(false, &format!("{more_rounds}{ANOTHER_REVIEWER}"), &now.directory)
        }
        _ if has_only_files_left => match coverage.first_unreadable() {
            Some(path) if report.policy.allow_waive => waiver_command(path, &now.directory),
            _ => review(""),
        },
        _ if report
            .failure
            .as_ref()
            .is_some_and(|failure| failure.kind == FailureKind::Refusal) =>
        {
            review(ANOTHER_REVIEWER)
        }
        _ => review(""),
    }
}

fn waiver_command(path: &RepoPath, directory: &Path) -> String {
    // An argument has to be UTF-8, so any other name is given in git's quoted form, from the root.
    let name = String::from_utf8(file_name(path, directory)).unwrap_or(path.as_str().to_owned());
    format!("rubber-duck resolve {} --waive \"<why it needs no review>\"", word(name))
}

pub fn unstaged_note(paths: &[RepoPath], directory: &Path) -> Option<String> {
    let name = |path: &RepoPath| word(pathspec(path, directory));
    let names = Vec::from_iter(paths.iter().map(name)).join(" ");
    (!paths.is_empty()).then(|| {
        format!("edits on disk are not staged, so they count for nothing yet; if they are the fix: git add {names}")
    })
}
