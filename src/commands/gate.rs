//! `gate`: works out what to check, and prints the result. The checks themselves are in `gate/`.
//!
//! What to check depends on who runs the command. A person or a CI job says it with flags. Git's
//! hooks say it with variables such as `GIT_INDEX_FILE`, and with the pushed refs on stdin. The
//! hook manager pre-commit says it with its `PRE_COMMIT_*` variables.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};

use crate::base::command_line::flag;
use crate::base::error::{Result, refuse};
use crate::base::text;
use crate::change::Oid;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::gate::push::{self, PushResult, PushedRef};
use crate::gate::result::{GateResult, annotations, describe, issues, next_with_receipts};
use crate::gate::{self, receipts};
use crate::git::Repo;
use crate::hooks::survey::blind_spot;
use crate::hooks::{HookEvent, marks};
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::store::LedgerStore;
use crate::report::formats::code_quality;
use crate::sys::process_tree;

/// This note is long, since a colleague who reads it in CI may never have heard of rubber-duck.
const HOW_TO_GET_A_RECEIPT: &str = "This project wants a signed review of each change. Run the command below in a checkout of this branch, and then run this check again. Files that were already reviewed in that clone are not sent to a model again. If you are new to rubber-duck, install it and run `rubber-duck init --team`; your key counts once the base branch lists it. Or ask a colleague who is in `signers` to run the command.";

#[derive(Args)]
pub struct GateArgs {
    /// Check the branch's whole diff from REF instead of what is staged
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Use the signed receipts on the remote instead of this clone's own reviews
    #[arg(long, requires = "base")]
    receipts: bool,
    /// Also fetch receipts from this remote or URL, such as a fork
    #[arg(long, value_name = "REMOTE", requires = "receipts")]
    from: Vec<String>,
    /// For a pre-push hook: check the refs that git lists on stdin. Pass the hook's "$@" too
    #[arg(long, conflicts_with = "base")]
    pre_push: bool,
    /// With --pre-push: the remote's name and address, as git gives them to the hook
    #[arg(value_name = "REMOTE", num_args = 0..=2, requires = "pre_push", hide = true)]
    remote: Vec<String>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: GateFormat,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum GateFormat {
    #[default]
    Text,
    Json,
    // These two print annotations or a Code Quality report on stdout, and the text on stderr.
    Github,
    Gitlab,
}

pub fn gate(args: &GateArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    // `double-check` makes a trial commit to run the user's hooks on a fix. That commit is never
    // pushed, and the one that is pushed gets reviewed straight afterwards.
    if args.base.is_none() && repo.is_trial() {
        output::note("rubber-duck gate: not applied to the trial commit of double-check");
        return Ok(Exit::Done);
    }
    if args.pre_push {
        let address = args.remote.get(1).cloned().or_else(|| variable("PRE_COMMIT_REMOTE_URL"));
        return pre_push(&repo, address.as_deref(), args.format);
    }
    let store = LedgerStore::of(&repo)?;
    // Git sets this for its commit hooks.
    let index = variable("GIT_INDEX_FILE");
    let is_hook = index.is_some();
    if is_hook && args.base.is_none() {
        marks::note_run(&repo, HookEvent::PreCommit);
    }
    // Git starts a hook at the repository's root. But the user will paste the suggested commands in
    // the directory in which they ran git, so paths have to be relative to that.
    if is_hook && let Some(typed_in) = std::env::var_os("GIT_PREFIX") {
        let _ = std::env::set_current_dir(repo.root.join(typed_in));
    }
    let range = variable("PRE_COMMIT_FROM_REF").zip(variable("PRE_COMMIT_TO_REF"));
    let (mut result, base) = match (&args.base, range) {
        (Some(base), _) => {
            if let Some(note) = repo.stale_base_note(base)? {
                output::note(&format!("note: {note}"));
            }
            let result = match args.receipts {
                true => receipts::check(&repo, base, &args.from)?,
                false => gate::branch(&repo, &store, base)?,
            };
            (result, Some(base.clone()))
        }
        (None, Some((from, to))) if !is_hook => {
            (check_range(&repo, &store, &from, &to)?, Some(from))
        }
        (None, _) => (gate::staged(&repo, &store, is_hook)?, None),
    };
    // `pre-commit run --all-files` in CI stages nothing, and an open gate would look like a review.
    if base.is_none() && result.files == 0 && !is_hook && variable("PRE_COMMIT").is_some() {
        return Err(refuse(
            "nothing is staged, so the gate has checked nothing",
            "check a branch with `pre-commit run --from-ref BASE --to-ref HEAD`, or leave the gate out with SKIP=rubber-duck-gate",
        ));
    }
    if args.receipts && !result.uncovered.is_empty() {
        result.notes.push(HOW_TO_GET_A_RECEIPT.to_owned());
    }
    let next = match &base {
        Some(base) if args.receipts => {
            let push_command = format!("rubber-duck receipt push {}", flag("--base", base));
            next_with_receipts(&result, base, &push_command)
        }
        Some(base) => format!("rubber-duck review {}{}", flag("--base", base), result.review_flags),
        None if !result.pass && index.is_some_and(|path| path.ends_with(".lock")) => {
            next_after_temporary_index(&repo)?.to_owned() + &result.review_flags
        }
        None => format!("rubber-duck review{}", result.review_flags),
    };
    if base.is_none() && result.files == 0 && !is_hook && !repo.unstaged()?.is_empty() {
        output::note("note: there are edits, but none is staged, so none was checked");
    }
    match args.format {
        GateFormat::Json => output::print_json(&result)?,
        format => print_text(&result, "", &next, format)?,
    }
    if args.format == GateFormat::Gitlab {
        output::print(&code_quality::page(issues(&result))?)?;
    }
    Ok(Exit::Gate { is_open: result.pass })
}

/// The value of an environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The next step after `git commit -a`, `-p` or `PATH`. These stage into a temporary index, whose
/// name ends in `.lock`. It is gone once the gate has refused the commit, so the user has to stage
/// the change first.
fn next_after_temporary_index(repo: &Repo) -> Result<&'static str> {
    if repo.unstaged()?.is_empty() {
        return Ok("git add -u && rubber-duck review");
    }
    Ok("stage just what this commit holds, then rubber-duck review")
}

/// Prints the result as text. In the formats for CI the text goes to stderr, and for GitHub the
/// annotations go to stdout. The caller prints GitLab's report, since one report covers all refs of
/// a push.
fn print_text(result: &GateResult, subject: &str, next: &str, format: GateFormat) -> Result<()> {
    let page = describe(result, subject, next);
    if format == GateFormat::Text {
        return output::print_prose(&page);
    }
    page.lines().for_each(output::note);
    if format == GateFormat::Github {
        output::print(&annotations(result, next))?;
    }
    Ok(())
}

/// Checks the commits of `pre-commit run --from-ref FROM --to-ref TO`, which stages nothing.
fn check_range(repo: &Repo, store: &LedgerStore, from: &str, to: &str) -> Result<GateResult> {
    let (from, tip) = (repo.named_commit(from)?, repo.named_commit(to)?);
    let base = repo.merge_base(&from, &tip)?.unwrap_or(from);
    gate::check(store, &CheckedChange::pushed(repo, &base, &tip)?)
}

fn pre_push(repo: &Repo, address: Option<&str>, format: GateFormat) -> Result<Exit> {
    let refs = pushed_refs(repo)?;
    // With no refs, the hook may be a script that does not pass git's lines on. `doctor` must not
    // count that as a run of the gate.
    if !refs.is_empty() {
        marks::note_run(repo, HookEvent::PrePush);
    }
    let results = push::gate(repo, &refs, address)?;
    let is_open = results.iter().all(|pushed| pushed.result.pass);
    match format {
        GateFormat::Json => {
            output::print_json(&serde_json::json!({"pass": is_open, "refs": results}))?
        }
        GateFormat::Text if results.is_empty() => {
            output::print("rubber-duck gate: open, no new commits\n")?
        }
        format => {
            for PushResult { name, result, commits_before_install, next, .. } in &results {
                let name = text::printable(name.trim_start_matches("refs/heads/"));
                let part = if *commits_before_install > 0 { " since `install hook`" } else { "" };
                print_text(result, &format!(" for {name}{part}"), next, format)?;
            }
        }
    }
    if format == GateFormat::Gitlab {
        let of_all_refs = results.iter().flat_map(|pushed| issues(&pushed.result));
        output::print(&code_quality::page(of_all_refs)?)?;
    }
    Ok(Exit::Gate { is_open })
}

/// The refs that are being pushed, from git's lines on stdin or from pre-commit's variables.
fn pushed_refs(repo: &Repo) -> Result<Vec<PushedRef>> {
    // pre-commit reads git's lines itself, and passes on only the first ref.
    if let Some((local, remote)) =
        variable("PRE_COMMIT_LOCAL_BRANCH").zip(variable("PRE_COMMIT_REMOTE_BRANCH"))
    {
        let id = repo.named_commit(&variable("PRE_COMMIT_TO_REF").unwrap_or(local.clone()))?;
        // The refs that pre-commit leaves out would go unchecked. That is harmless only if there is
        // no other commit to push, or if another hook gives the gate the whole push.
        if repo.has_other_unpushed_commits(&id, &sources_of_push())?
            && let Some(refusal) = blind_spot(repo)?
        {
            return Err(refusal);
        }
        let remote_id = variable("PRE_COMMIT_FROM_REF").as_deref().and_then(Oid::parse);
        return Ok(vec![PushedRef { local, id: Some(id), remote, remote_id }]);
    }
    if std::io::stdin().is_terminal() || variable("PRE_COMMIT").is_some() {
        return Err(refuse(
            "--pre-push checks the refs of a push, and no push is running",
            "to check a branch by hand, use `rubber-duck gate --base REF`",
        ));
    }
    let mut lines = Vec::new();
    std::io::copy(&mut std::io::stdin(), &mut lines)?;
    let lines = String::from_utf8_lossy(&lines);
    lines.lines().filter(|line| !line.trim().is_empty()).map(PushedRef::parse).collect()
}

/// What the `git push` that started this hook may send: `a` and `HEAD~2` for
/// `git push origin a +HEAD~2:b`. Only its command line reveals a commit that is on no branch. The
/// remote's name is in the list too, and does no harm.
fn sources_of_push() -> Vec<String> {
    let words = process_tree::commands_above().into_iter().find_map(|words| {
        let is_git = words.first().is_some_and(|program| program.rsplit('/').next() == Some("git"));
        Some(words[words.iter().position(|word| is_git && word == "push")? + 1..].to_vec())
    });
    let source = |word: &String| {
        word.trim_start_matches('+').split(':').next().unwrap_or_default().to_owned()
    };
    words
        .iter()
        .flatten()
        .map(source)
        .filter(|name| !name.is_empty() && !name.starts_with('-'))
        .collect()
}
