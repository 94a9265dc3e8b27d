//! From the flags of `review`, and the settings, to what is reviewed and how.

use std::collections::HashSet;
use std::fs::File;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use clap::Args;

use super::run_options::RunOptions;
use crate::command::base;
use crate::command::launcher::prepare;
use crate::command::review::{self, DEFAULT_JOBS, DEFAULT_MAX_ROUNDS, ReviewRequest};
use crate::config::settings::Settings;
use crate::domain::change::Paths;
use crate::domain::error::{Context, Result, misuse, refuse};
use crate::domain::ledger::{KeptFlags, Ledger};
use crate::domain::path::RepoPath;
use crate::domain::render::Format;
use crate::domain::reviewer_id::ReviewerId;
use crate::domain::target::{Source, Target};
use crate::git::Repo;
use crate::git::base::Base;
use crate::git::target::Selection;
use crate::reviewer::{Project, Reviewer};
use crate::sys::{files, own_secrets};

const SIZE: &str = "Size and cost";

/// Which change is meant.
#[derive(Args, Default, PartialEq)]
pub struct TargetArgs {
    /// What is staged (the default, unless all is committed)
    #[arg(long, group = "target")]
    staged: bool,
    /// The branch, from its merge base with REF
    #[arg(long, group = "target", value_name = "REF")]
    base: Option<String>,
    /// One commit, against its first parent
    #[arg(long, group = "target", value_name = "REV")]
    commit: Option<String>,
    /// All uncommitted work, new files included
    #[arg(long, group = "target")]
    worktree: bool,
}

/// What a prompt is made from.
#[derive(Args, Default)]
pub struct ChangeArgs {
    /// Only these files (git pathspecs)
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    target: TargetArgs,
    /// The change's intent, given as data; - is stdin
    #[arg(long, value_name = "FILE")]
    context: Option<PathBuf>,
    /// Only these skills' review criteria, or `none`
    #[arg(long, value_name = "NAMES", value_delimiter = ',', hide_short_help = true)]
    criteria: Option<Vec<String>>,
    /// Use this reviewer and no other; repeat it for a panel
    #[arg(long = "reviewer", value_enum, value_name = "R", value_delimiter = ',')]
    reviewers: Vec<Reviewer>,
    /// Put these files in a section of their own (repeatable)
    #[arg(long = "section", value_name = "NAME=PATHSPEC", value_parser = section, hide_short_help = true, help_heading = SIZE)]
    sections: Vec<(String, String)>,
}

#[derive(Args, Default)]
pub struct ReviewArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// Sections to review at a time [default: 3]
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = SIZE)]
    jobs: Option<NonZeroUsize>,
    /// Give the CLI its own tools in the work tree, where it can read ignored files too
    #[arg(long, hide_short_help = true)]
    in_place: bool,
    /// Review all of the change again, as in a first round
    #[arg(long, hide_short_help = true)]
    all: bool,
    /// Discard stored reviews and decisions, but no open blocking finding
    #[arg(long, hide_short_help = true)]
    fresh: bool,
    /// Stop after this many rounds without convergence [default: 5]
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = SIZE)]
    max_rounds: Option<NonZeroU32>,
    /// Refuse a review that takes more calls than this
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = SIZE)]
    max_calls: Option<usize>,
    /// Print the plan and call no reviewer
    #[arg(long, conflicts_with = "background")]
    pub dry_run: bool,
    /// Exit 5 at once; `status --wait` gives the result
    #[arg(long)]
    pub background: bool,
    /// text (the default), json, markdown, sarif or line
    #[arg(long, value_enum, hide_possible_values = true)]
    pub format: Option<Format>,
    #[command(flatten)]
    run: RunOptions,
    /// Only the first member of a panel is called.
    #[arg(skip)]
    is_single: bool,
}

impl TargetArgs {
    /// These flags, or with none those of the latest review, where no default would find its change.
    pub fn or_latest(self, ledger: &Ledger) -> Self {
        if self != Self::default() {
            return self;
        }
        let Some(run) = &ledger.run else { return self };
        let Target { source, commit, .. } = &run.target;
        Self {
            worktree: *source == Source::Disk,
            commit: commit.as_ref().map(ToString::to_string),
            ..self
        }
    }
}

impl ReviewArgs {
    /// The flags of a command that calls a single reviewer.
    pub fn of(target: TargetArgs, reviewer: Option<Reviewer>, run: RunOptions) -> Self {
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

fn section(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('=')
        .filter(|(name, spec)| prepare::is_section_name(name) && !spec.is_empty());
    parts
        .map(|(name, spec)| (name.to_owned(), spec.to_owned()))
        .ok_or("write NAME=PATHSPEC, with a name of letters, digits, `.`, `_` and `-`")
}

pub fn target(repo: &Repo, ledger: &Ledger, change: &ChangeArgs) -> Result<Target> {
    let chosen = &change.target;
    let selection = match (&chosen.base, &chosen.commit) {
        (Some(base), _) => Selection::Base(Base::named(base)),
        (_, Some(commit)) => Selection::Commit(commit.clone()),
        _ if chosen.staged => Selection::Staged,
        _ if chosen.worktree => Selection::Worktree,
        _ => match review::continued(repo, ledger)? {
            Some(selection) => selection,
            None => base::default_selection(repo, ledger.branch.base.as_deref())?,
        },
    };
    repo.target(
        &selection,
        Paths { directory: repo.current_directory(), specs: change.paths.clone() },
    )
}

/// One for each member of a panel, or else a single one.
pub fn requests(
    repo: &Repo,
    ledger: &Ledger,
    args: &ReviewArgs,
    target: Target,
) -> Result<(Vec<ReviewRequest>, Settings)> {
    let change = &args.change;
    let settings = Settings::load(repo, &target.base, &target.tree)?;
    let context = change.context.as_deref().map(context).transpose()?;
    let named = change.reviewers.iter().map(|reviewer| reviewer.id()).collect();
    let given = KeptFlags::new(context, change.criteria.clone(), named);
    let earlier =
        if args.fresh { KeptFlags::default() } else { review::kept_flags(repo, ledger, &target)? };
    let (kept, mut notes) = earlier.with(given);
    let mut reviewers = reviewers(&kept, &settings)?;
    let flags = args.run.options()?;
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
    let request = ReviewRequest {
        notes,
        reviewer: None,
        options: settings.fill(flags.clone(), None),
        panel,
        project: Project::at(repo, &target.base)?.in_checkout(repo, Some(&target.tree))?,
        sections: change.sections.clone(),
        jobs: args.jobs.or(settings.jobs).map_or(DEFAULT_JOBS, NonZeroUsize::get),
        gives_base: change.target.base.is_some(),
        gives_context: change.context.is_some(),
        criteria: kept.criteria.clone().or(settings.criteria.as_ref().map(|names| names.to_vec())),
        kept,
        language: settings.language.clone(),
        exclusions: settings.exclusions(),
        policy: Settings::committed(repo, Some(&target.base))?.policy(),
        section_bytes: settings.section_bytes(),
        window_bytes: settings.window_bytes(),
        max_calls: args.max_calls.or(settings.max_calls),
        in_place: args.in_place || settings.in_place,
        all: args.all,
        fresh: args.fresh,
        max_rounds: args.max_rounds.map_or(usual_max_rounds, NonZeroU32::get),
        usual_max_rounds,
        target,
    };
    let with = |reviewer: &Reviewer| {
        let mut options = settings.fill(flags.clone(), Some(*reviewer));
        if !request.panel.is_empty() && !settings.names(*reviewer) {
            options.model = None;
        }
        ReviewRequest { reviewer: Some(*reviewer), options, ..request.clone() }
    };
    let requests = Vec::from_iter(reviewers.iter().map(with));
    Ok((if requests.is_empty() { vec![request] } else { requests }, settings))
}

/// Those that the flags name, or else the settings; each once.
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

fn context(path: &Path) -> Result<String> {
    let name = format!("context file {}", path.display());
    let text = match path.to_str() {
        Some("-" | "/dev/stdin") => files::read_text_from(std::io::stdin(), &name)?,
        // A shell's `<(command)`.
        _ if path.starts_with("/dev/fd") => files::read_text_from(File::open(path)?, &name)?,
        _ => files::read_text(path, "context file")?,
    };
    if text.trim().is_empty() {
        return Err(misuse(format!(
            "{name} is empty; write the intent into it, or leave --context out"
        )));
    }
    // The ledger keeps this text for later rounds.
    Ok(own_secrets::mask().text(&text).into_owned())
}
