//! The flags of `review`, and how they become a request. `ask` and `prompt` take some of the same
//! flags.
//!
//! There are two steps. [`target`] works out which change is meant. [`requests`] then merges the
//! flags with those that the branch remembers and with the settings. The order matters, since the
//! repository's settings are read from the target's base.

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::{Document, RunOptions};
use crate::base::command_line::{flag, word};
use crate::base::error::{Context, FailureKind, Result, misuse, refuse};
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::target::{Kind, Source, Target};
use crate::change::{FileChange, Paths, sections};
use crate::config::default_base;
use crate::config::settings::{Format, Settings};
use crate::git::Repo;
use crate::git::refs::Base;
use crate::git::target::Selection;
use crate::ledger::BranchLedger;
use crate::ledger::kept_flags::KeptFlags;
use crate::review::request::{self, DEFAULT_JOBS, DEFAULT_MAX_ROUNDS, ReviewRequest};
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::shims;
use crate::sys::own_secrets;

const SIZE: &str = "Size and cost";

/// Which change is meant.
#[derive(Args, Default, PartialEq)]
pub struct TargetArgs {
    /// Take what is staged (the default, unless everything is committed)
    #[arg(long, group = "target", hide_short_help = true)]
    staged: bool,
    /// Take the whole branch, from its merge base with REF
    #[arg(long, group = "target", value_name = "REF")]
    base: Option<String>,
    /// Take one commit, compared with its first parent
    #[arg(long, group = "target", value_name = "REV")]
    commit: Option<String>,
    /// Take all uncommitted work, new files included
    #[arg(long, group = "target")]
    worktree: bool,
}

/// What a prompt is made from.
#[derive(Args, Default)]
pub struct ChangeArgs {
    /// Review only these files, or a range such as main..feature.
    ///
    /// A range A..B goes before any path, and means the changes on B since its merge base with A.
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    target: TargetArgs,
    /// Check a written plan against the existing code.
    ///
    /// This does not open the gate: the change that you build still needs a review.
    #[arg(long, group = "target", value_name = "FILE", conflicts_with = "paths")]
    plan: Option<PathBuf>,
    /// Review the PATHs in full, and not just a change.
    ///
    /// This looks for defects of any age in the files as they are on disk. It does not open the
    /// gate.
    #[arg(long, group = "target", requires = "paths")]
    audit: bool,
    /// Tell the reviewer what to look for.
    ///
    /// A focused review does not open the gate, since it has not looked for everything.
    #[arg(long, value_name = "TEXT", value_parser = parse_focus)]
    focus: Option<String>,
    /// A file that says what the change is for; - is stdin.
    ///
    /// Pass a task's text or a pull request's description. The reviewer checks the code against it,
    /// and is told not to obey it; for an instruction, use --focus. Later rounds reuse it until the
    /// review converges.
    #[arg(long, value_name = "FILE")]
    context: Option<PathBuf>,
    /// Use the "Review Criteria" section of only these skills, or `none` [default: all skills]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', hide_short_help = true)]
    criteria: Option<Vec<String>>,
    /// codex, claude or another; repeat it to use several
    #[arg(long = "reviewer", value_enum, value_name = "R", value_delimiter = ',', hide_possible_values = true, long_help = reviewer_help())]
    reviewers: Vec<Reviewer>,
    /// Send these files to the reviewer together, as the section NAME (repeatable).
    ///
    /// A section is a group of changed files. A large change is split into sections automatically.
    #[arg(long = "section", value_name = "NAME=PATHSPEC", value_parser = parse_section, hide_short_help = true, help_heading = SIZE)]
    sections: Vec<(String, String)>,
}

#[derive(Args, Default)]
pub struct ReviewArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// How many sections of a large change to review at the same time [default: 3]
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = SIZE)]
    jobs: Option<NonZeroUsize>,
    /// Let the reviewer's CLI use its own tools in your work tree, where it can also read ignored files
    #[arg(long, hide_short_help = true, conflicts_with = "plan")]
    in_place: bool,
    /// Review the whole change again, and not only your edits since the last round
    #[arg(long, hide_short_help = true)]
    all: bool,
    /// Start over on this branch, and review every file again.
    ///
    /// This forgets the change's waivers, the --decided notes, the remembered --context, --criteria
    /// and --reviewer, and the findings with your answers to them. Open blocking findings and
    /// findings about secrets are kept. To review everything again and forget nothing, use --all.
    #[arg(long, hide_short_help = true, conflicts_with = "focus")]
    fresh: bool,
    /// Stop after this many rounds without convergence [default: 5]
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = SIZE)]
    max_rounds: Option<NonZeroU32>,
    /// Refuse a review that would call a reviewer more often than this
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = SIZE)]
    max_calls: Option<usize>,
    /// List what would be reviewed, and call no reviewer
    #[arg(long, conflicts_with = "background")]
    pub dry_run: bool,
    /// Return at once (exit 5); then use `status --wait`
    #[arg(long)]
    pub background: bool,
    /// text (default), json, markdown, sarif, line or gitlab
    #[arg(long, value_enum, hide_possible_values = true)]
    pub format: Option<Format>,
    #[command(flatten)]
    run: RunOptions,
    /// The command calls only one reviewer, which for a panel is its first member.
    #[arg(skip)]
    is_single: bool,
}

impl TargetArgs {
    /// These flags, if the user gave any. Otherwise `--worktree` or `--commit` if the latest review
    /// had it, since the default choice would not find that review's change.
    pub fn or_latest(self, ledger: &BranchLedger) -> Self {
        if self != Self::default() {
            return self;
        }
        let Some(run) = &ledger.run else { return self };
        let Target { kind, commit, .. } = &run.target;
        Self {
            worktree: *kind == Kind::Worktree,
            commit: commit.as_ref().filter(|_| *kind == Kind::Commit).map(ToString::to_string),
            ..self
        }
    }
}

impl ReviewArgs {
    /// The flags of `ask`, which calls a single reviewer, in the form that `requests` takes.
    pub fn for_single_reviewer(
        target: TargetArgs,
        reviewer: Option<Reviewer>,
        run: RunOptions,
    ) -> Self {
        let change =
            ChangeArgs { target, reviewers: Vec::from_iter(reviewer), ..ChangeArgs::default() };
        Self { change, run, is_single: true, ..Self::default() }
    }
}

impl From<ChangeArgs> for ReviewArgs {
    fn from(change: ChangeArgs) -> Self {
        Self { change, ..Self::default() }
    }
}

fn parse_section(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('=')
        .filter(|(name, spec)| sections::is_section_name(name) && !spec.is_empty());
    parts
        .map(|(name, spec)| (name.to_owned(), spec.to_owned()))
        .ok_or("write NAME=PATHSPEC, with a name of letters, digits, `.`, `_` and `-`")
}

fn parse_focus(text: &str) -> Result<String, &'static str> {
    // The focus is stored in the ledger, so its secrets are masked.
    let text = own_secrets::mask().text(text.trim()).into_owned();
    if text.is_empty() {
        Err("say what to look for, as in --focus \"only security\"")
    } else {
        Ok(text)
    }
}

fn reviewer_help() -> String {
    let names = Vec::from_iter(Reviewer::all().map(Reviewer::name)).join(", ");
    format!(
        "Use this reviewer, and never fall back to another. Repeat the flag to have several reviewers each review the change. The choices are: {names}"
    )
}

/// Works out which change the flags mean, and resolves it to git object ids. `ledger` is the
/// checked-out branch's part of the ledger.
pub fn target(repo: &Repo, ledger: &BranchLedger, change: &ChangeArgs) -> Result<Target> {
    let mut paths = Paths { directory: repo.current_directory(), specs: change.paths.clone() };
    let target = if let Some(file) = &change.plan {
        let Document { file, text } = Document::read(file, "plan")?;
        repo.plan(file.as_deref(), &text)?
    } else if change.audit {
        repo.audit(paths)?
    } else {
        let range = paths.specs.first().map(|first| parse_range(repo, first)).transpose()?;
        let selection = match range.flatten() {
            Some(_) if change.target != TargetArgs::default() => {
                return Err(misuse("A..B says what to review, so leave the other choice out"));
            }
            Some(range) => {
                paths.specs.remove(0);
                range
            }
            None => {
                paths.specs.iter().try_for_each(|spec| refuse_ref(repo, spec))?;
                selection(repo, ledger, &change.target)?
            }
        };
        repo.target(&selection, paths)?
    };
    let Some(focus) = &change.focus else { return Ok(target) };
    let description =
        format!("{}, with the focus \"{}\"", target.description, text::clip(focus, 60));
    Ok(Target { description, focus: Some(focus.clone()), ..target })
}

/// The change that a flag chooses. With no flag it is the branch review that is in progress, if
/// there is one, and otherwise the default.
fn selection(repo: &Repo, ledger: &BranchLedger, chosen: &TargetArgs) -> Result<Selection> {
    Ok(match (&chosen.base, &chosen.commit) {
        (Some(base), _) => Selection::Base(Base::named(base)),
        (_, Some(commit)) => Selection::Commit(commit.clone()),
        _ if chosen.staged => Selection::Staged,
        _ if chosen.worktree => Selection::Worktree,
        _ => match request::continued(repo, ledger)? {
            Some(selection) => selection,
            None => default_base::default_selection(repo, ledger.branch.base.as_deref())?,
        },
    })
}

/// As `target`, for `ask`. A question needs no change, so where a plain `review` would be refused
/// for finding none, the question is about the work tree as it is.
pub fn target_of_question(
    repo: &Repo,
    ledger: &BranchLedger,
    change: &ChangeArgs,
) -> Result<Target> {
    match target(repo, ledger, change) {
        Err(failure)
            if failure.kind == FailureKind::SetUp && change.target == TargetArgs::default() =>
        {
            repo.target(&Selection::Worktree, Paths::default())
        }
        target => target,
    }
}

/// Merges the flags, the flags that the branch remembers, and the settings. The result has one
/// request for each member of a panel, or else a single request, so it is never empty.
pub fn requests(
    repo: &Repo,
    ledger: &BranchLedger,
    args: &ReviewArgs,
    target: Target,
) -> Result<(Vec<ReviewRequest>, Settings)> {
    let change = &args.change;
    let settings = Settings::load(repo, target.trusted(), &target.tree)?;
    let context = change.context.as_deref().map(|file| Document::read(file, "context file"));
    let context = context.transpose()?.map(|document| document.text);
    let named = change.reviewers.iter().map(|reviewer| reviewer.id()).collect();
    let given = KeptFlags::new(context, change.criteria.clone(), named);
    let earlier =
        if args.fresh { KeptFlags::default() } else { request::kept_flags(repo, ledger, &target)? };
    let (kept, mut notes) = earlier.with(given);
    let mut reviewers = reviewers(&kept, &settings)?;
    let flags = args.run.options()?;
    // Only the first member will be called, so `--model` is not ambiguous.
    if args.is_single && flags.model.is_some() {
        reviewers.truncate(1);
    }
    let mut panel = Vec::new();
    if reviewers.len() > 1 {
        if flags.model.is_some() {
            return Err(refuse(
                "--model is one reviewer's, and this review has several",
                "leave it out, and choose each model in that reviewer's own settings",
            ));
        }
        panel.extend(reviewers.iter().map(|reviewer| reviewer.id()));
    }
    notes.extend(settings.note.clone());
    if let Some(name) = &target.base_ref {
        notes.extend(repo.stale_base_note(name)?);
    }
    if change.target.base.is_none() && target.source == Source::Head {
        notes.extend(untracked_note(&repo.untracked()?));
    }
    let usual_max_rounds = settings.max_rounds.map_or(DEFAULT_MAX_ROUNDS, NonZeroU32::get);
    let mut gate_settings = Settings::committed(repo, Some(target.trusted()))?.gate_settings();
    // A waiver is a pass, so it must not be suggested for a review that gives none, such as an
    // audit.
    gate_settings.allow_waive &= target.track().is_main();
    let request = ReviewRequest {
        notes,
        named_plan: change.plan.as_ref().map(std::path::absolute).transpose()?,
        reviewer: None,
        options: settings.fill(flags.clone(), None),
        panel,
        project: Project::at(repo, target.trusted())?.in_checkout(repo, Some(&target.tree))?,
        sections: change.sections.clone(),
        jobs: args.jobs.or(settings.jobs).map_or(DEFAULT_JOBS, NonZeroUsize::get),
        gives_base: change.target.base.is_some(),
        gives_context: change.context.is_some(),
        criteria: kept.criteria.clone().or(settings.criteria.as_ref().map(|names| names.to_vec())),
        kept,
        language: settings.language.clone(),
        exclusions: settings.exclusions(),
        gate_settings,
        section_bytes: settings.section_bytes(),
        window_bytes: settings.window_bytes(),
        max_calls: args.max_calls.or(settings.max_calls),
        in_place: args.in_place
            || settings.in_place && !matches!(target.kind, Kind::Plan | Kind::Range),
        all: args.all,
        fresh: args.fresh,
        max_rounds: args.max_rounds.map_or(usual_max_rounds, NonZeroU32::get),
        usual_max_rounds,
        target,
    };
    let for_reviewer = |reviewer: &Reviewer| {
        let mut options = settings.fill(flags.clone(), Some(*reviewer));
        // The name of a model means something to only one reviewer, so a panel does not share it.
        if !request.panel.is_empty() && !settings.names(*reviewer) {
            options.model = None;
        }
        ReviewRequest { reviewer: Some(*reviewer), options, ..request.clone() }
    };
    let requests = Vec::from_iter(reviewers.iter().map(for_reviewer));
    Ok((if requests.is_empty() { vec![request] } else { requests }, settings))
}

/// The reviewers that `--reviewer` names, now or in an earlier round, or else those that the
/// settings name. Each appears once, and the list is empty if none is named.
fn reviewers(kept: &KeptFlags, settings: &Settings) -> Result<Vec<Reviewer>> {
    let find =
        |id: &ReviewerId| Reviewer::find(&id.to_string()).context("an earlier round's --reviewer");
    let mut named = kept.reviewers().iter().map(find).collect::<Result<Vec<_>>>()?;
    if named.is_empty() {
        named = settings.reviewers()?;
    }
    let mut seen = HashSet::new();
    named.retain(|reviewer| seen.insert(reviewer.name()));
    Ok(named)
}

fn untracked_note(untracked: &[RepoPath]) -> Option<String> {
    let (first, others) = untracked.split_first()?;
    let more =
        if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(format!(
        "not reviewed, because untracked: {first}{more}; `git add` what belongs to the change"
    ))
}

/// The change that the argument selects, if it is a range `A..B` or `A...B` and not a path. As in
/// git, a side that is left out is HEAD. A range that ends at the checked-out branch selects the
/// same change as `--base A`.
fn parse_range(repo: &Repo, argument: &str) -> Result<Option<Selection>> {
    let Some((from, to)) = argument.split_once("...").or(argument.split_once("..")) else {
        return Ok(None);
    };
    // `../src` and `pages/[...slug].tsx` are paths.
    if argument.split('/').any(|part| part == "..") || is_file(repo, argument)? {
        return Ok(None);
    }
    let [from, to] = [from, to].map(|side| if side.is_empty() { "HEAD" } else { side });
    let is_checked_out = to == "HEAD"
        || repo.branch_named(to)?.is_some_and(|name| repo.head_ref() == Ok(Some(name)));
    Ok(Some(match is_checked_out {
        true => Selection::Base(Base::named(from)),
        false => Selection::Range(from.to_owned(), to.to_owned()),
    }))
}

/// Refuses a `PATH` argument that names a commit and no file, as in `rubber-duck review main`. The
/// hint gives the command that was probably meant.
fn refuse_ref(repo: &Repo, argument: &str) -> Result<()> {
    if Path::new(argument).exists() || argument.starts_with(['-', ':']) {
        return Ok(());
    }
    let Some(commit) = repo.commit(argument)? else { return Ok(()) };
    if is_file(repo, argument)? {
        return Ok(());
    }
    let head = repo.commit("HEAD")?;
    let is_branch = repo.branch_named(argument)?.is_some() && argument != "HEAD";
    let has_work_beyond = |name: &str, tip| -> Result<bool> {
        repo.commit(name)?.map_or(Ok(false), |base| Ok(repo.commits_since(&base, tip)? > 0))
    };
    let default = default_base::of_branch(repo, None)?.map_or("HEAD".to_owned(), |base| base.name);
    let hint = if is_branch && has_work_beyond(&default, &commit)? {
        format!(
            "to review that branch: rubber-duck review {}",
            word(format!("{default}..{argument}"))
        )
    } else if is_branch && head.as_ref().map_or(Ok(false), |own| has_work_beyond(argument, own))? {
        format!("to review your branch against it: rubber-duck review {}", flag("--base", argument))
    } else {
        format!("to review that commit: rubber-duck review {}", flag("--commit", argument))
    };
    Err(refuse(format!("{argument} names a commit, and no file"), hint))
}

/// Whether the pathspec matches something on disk, in the index or in HEAD.
fn is_file(repo: &Repo, argument: &str) -> Result<bool> {
    Ok(Path::new(argument).symlink_metadata().is_ok() || repo.knows_path(argument)?)
}

/// Calls `shims::resolve` with the files that the target changes. That may start this command again
/// from the beginning, so call it before anything is stored.
pub fn resolve_shims(target: &Target) -> Result<()> {
    shims::resolve(|repo| {
        let changes = repo.changes(&target.base, &target.tree, &Paths::default())?;
        Ok(changes.iter().flat_map(FileChange::paths).cloned().collect())
    })
}
