//! What stays the same through all stages of a run.
//!
//! The rosters of reviewers and fixers.
//!
//! What the models of one run have cost.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::Path;
use std::time::{Duration, Instant};

use super::failure::blocked;
use super::folder::{OutputFolder, Stage};
use super::rules::ending::Label;
use super::rules::history::Trust;
use super::workspace::{LiveHead, Workspace};
use crate::base::error::{Failure, FailureKind, Result, misuse, refuse};
use crate::base::secrets::added::FileSecret;
use crate::change::skip::Exclusions;
use crate::change::{Oid, Paths};
use crate::config::settings::{DoubleCheckSettings, Settings};
use crate::engine::roster::{NoneInstalled, Notice, Roster};
use crate::git::{Repo, version};
use crate::github::GitHub;
use crate::github::address::{self, PullName, RepoName};
use crate::github::transport::Timeouts;
use crate::review::deny_filter::DenyFilter;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::Usage;
use crate::run::options::Options;
use crate::run::scratch::cleanup;
use crate::sys::interrupt;

pub struct DoubleCheckRequest {
    pub pull: PullName,
    pub repo: Option<RepoName>,
    pub reviewer: Option<Reviewer>,
    pub fixer: Option<Reviewer>,
    pub options: Options,
    pub no_fix: bool,
    pub checks: Vec<String>,
    pub check_deadline: Duration,
    pub push_unchecked: bool,
    pub allow_fork: bool,
    pub rework: bool,
    pub dry_run: bool,
    /// Make it a dry run if the token may not write.
    pub dry_run_if_read_only: bool,
    /// Stop at a draft.
    pub no_draft: bool,
    /// Review only a change that has no verdict yet.
    pub repeat: bool,
    /// Review nothing, and repeat the verdict of this head.
    pub verdict_of: Option<Oid>,
    pub timeouts: Timeouts,
    /// Logins to trust besides those in the settings.
    pub trusted_logins: Vec<String>,
    /// The dispatcher's proof that a marker line is ours.
    pub nonce: Option<String>,
}

impl DoubleCheckRequest {
    pub fn asks_for_fixes(&self) -> bool {
        self.rework || self.push_unchecked || self.fixer.is_some() || !self.checks.is_empty()
    }
}

pub struct Session<'a> {
    pub request: &'a DoubleCheckRequest,
    pub github: GitHub<'a>,
    pub workspace: Workspace,
    pub folder: OutputFolder,
    /// The user's checkout, if the run started in one of this repository. It is only read.
    pub checkout: Option<Repo>,
    pub login: String,
    pub rights: Rights,
    pub is_dry_run: bool,
    pub trust: Trust,
    pub config: DoubleCheckSettings,
    /// The flags, with the settings where a flag is absent.
    pub reviewer: Option<Reviewer>,
    pub options: Options,
    pub project: Project,
    pub criteria: Option<Vec<String>>,
    pub language: Option<String>,
    pub exclusions: Exclusions,
    pub window_bytes: Option<usize>,
    marker_state: &'a MarkerState,
    cost: &'a RefCell<Cost>,
    note: &'a dyn Fn(&str),
}

/// How far a run has come, for the marker of one that goes no further.
pub struct MarkerState {
    pub stage: Cell<Stage>,
    pub prefix: RefCell<String>,
}

/// Each is asked once, and only by a run that would make such a write.
#[derive(Default)]
pub struct Rights {
    write_refusal: OnceCell<Option<String>>,
    pub push_refusal: OnceCell<Option<String>>,
    pub has_labels: Cell<bool>,
}

/// Reviewer and fixer together, over both cycles.
#[derive(Default)]
pub struct Cost {
    pub calls: u32,
    pub usage: Usage,
}

impl Cost {
    /// Counts one call. If it reports no duration, the time that it `took` stands in.
    fn add(&mut self, usage: &Usage, took: Duration) {
        let mut usage = usage.clone();
        usage.duration_ms = usage.duration_ms.or(u64::try_from(took.as_millis()).ok());
        self.calls += 1;
        self.usage.add(&usage);
    }
}

impl<'a> Session<'a> {
    pub fn open(
        request: &'a DoubleCheckRequest,
        marker_state: &'a MarkerState,
        cost: &'a RefCell<Cost>,
        note: &'a dyn Fn(&str),
    ) -> Result<Self> {
        interrupt::catch()?;
        marker_state.prefix.replace(Settings::of_user()?.double_check.validated()?.marker_prefix);
        if let Some(fixer) = request.fixer
            && !fixer.adapter().is_installed()
        {
            return Err(fixer.profile().not_installed());
        }
        if !version::can_merge()? {
            return Err(refuse("double-check needs git 2.39", version::UPDATE));
        }
        let here = Repo::find(Path::new("."))?;
        let remotes =
            here.as_ref().map(address::repository_of_checkout).transpose()?.unwrap_or_default();
        let repo = repository(request, &remotes)?;
        let mut github = GitHub::new(repo.clone(), request.pull.number, request.timeouts, note)?;
        let folder = match &here {
            Some(here) => OutputFolder::acquire(&here.root)?,
            None => OutputFolder::acquire(&std::env::current_dir()?)?,
        };
        let pull = LiveHead::as_reported(&github)?.pull;
        github.follow_rename(&pull);
        if request.no_draft && pull.draft {
            let reason =
                format!("{}#{} is a draft, so it is not reviewed yet", github.repo, pull.number);
            return Err(blocked(reason).with_hint("mark it as ready for review"));
        }
        let login = github.own_login()?;

        cleanup::purge().iter().for_each(|problem| note(problem));
        let is_checkout =
            remotes.iter().any(|remote| remote.is_same(&repo) || remote.is_same(&github.repo));
        let checkout = if is_checkout { here } else { None };
        let workspace = Workspace::create(checkout.as_ref(), &pull)?;
        let base = workspace.fetch_branch(&pull.base.name)?;
        let settings = Settings::load(&workspace.repo, &base, &base)?;
        let mut config = settings.double_check.clone().validated()?;
        // An author chooses the base, and could trust themselves on a branch of their own.
        let default_branch = pull.base.repo.as_ref().and_then(|repo| repo.default_branch.as_ref());
        if let Some(name) = default_branch.filter(|name| **name != pull.base.name) {
            let tip = workspace.fetch_branch(name)?;
            config.trusted_logins =
                Settings::load(&workspace.repo, &tip, &tip)?.double_check.trusted_logins;
        }
        marker_state.prefix.replace(config.marker_prefix.clone());
        // One second opinion is this command's whole job, so of a panel the first gives it.
        let reviewer = match request.reviewer {
            None => settings.reviewers()?.first().copied(),
            named => named,
        };
        let mut options = settings.fill(request.options.clone(), request.reviewer);
        if pull.is_from_fork() && !request.allow_fork {
            // An admitted command, such as a test run, would run the fork's code.
            options.allow_commands.clear();
            options.no_run = true;
        }
        let mut project = Project::at(&workspace.repo, &base)?;
        if let Some(checkout) = &checkout {
            project = project.in_checkout(checkout, None)?.without_edited();
        }
        let logins =
            [std::slice::from_ref(&login), &config.trusted_logins, &request.trusted_logins];
        let mut session = Self {
            request,
            rights: Rights::default(),
            is_dry_run: request.dry_run,
            trust: Trust {
                prefix: config.marker_prefix.clone(),
                pr: github.number,
                logins: logins.concat(),
            },
            github,
            workspace,
            folder,
            checkout,
            login,
            config,
            reviewer,
            options,
            project,
            exclusions: settings.exclusions(),
            window_bytes: settings.window_bytes(),
            language: settings.language,
            criteria: settings.criteria.map(|names| names.to_vec()),
            marker_state,
            cost,
            note,
        };
        settings.note.iter().for_each(|words| session.note(words));
        if request.dry_run_if_read_only
            && let Some(words) = session.write_refusal()?
        {
            session.note(&format!("this is a dry run, since the token may not write ({words})"));
            session.is_dry_run = true;
        }
        Ok(session)
    }

    pub fn enter(&self, stage: Stage) {
        self.marker_state.stage.set(stage);
    }

    pub fn note(&self, words: &str) {
        (self.note)(&format!("{}: {words}", self.marker_state.stage.get().name()));
    }

    /// Adds a model's call that has just ended, well or not, to the run's cost.
    pub fn count_call(&self, usage: &Usage, started: Instant) {
        self.cost.borrow_mut().add(usage, started.elapsed());
    }

    /// `owner/name#number`
    pub fn pull_name(&self) -> String {
        format!("{}#{}", self.github.repo, self.github.number)
    }

    pub fn users_repo(&self) -> &Repo {
        self.checkout.as_ref().unwrap_or(&self.workspace.repo)
    }

    pub fn checks(&self) -> &[String] {
        if self.request.checks.is_empty() { &self.config.checks } else { &self.request.checks }
    }

    /// Fails if git's settings are no longer `before`. Where nothing confines models and checks,
    /// this is all that can be noticed of an attack on them.
    pub fn expect_git_settings(&self, before: &[u8]) -> Result<()> {
        if self.workspace.repo.all_settings()? != before {
            let reason = "git's settings changed while a model or a check ran, so git is not run again; look through `git config --global --list`";
            return Err(Failure::unlabelled(FailureKind::Wrote, reason));
        }
        Ok(())
    }

    /// The secrets that `tree` has and `base` has not, outside the excluded files.
    pub fn added_secrets(&self, base: &Oid, tree: &Oid) -> Result<Vec<FileSecret>> {
        let repo = &self.workspace.repo;
        let changes = repo.changes(base, tree, &Paths::default())?;
        Ok(repo.secrets_of(&changes, &self.exclusions)?.added)
    }

    /// GitHub's words, if it takes no comment or label from us.
    pub fn write_refusal(&self) -> Result<Option<String>> {
        let known = &self.rights.write_refusal;
        if let Some(refusal) = known.get() {
            return Ok(refusal.clone());
        }
        let label = Label::Checked;
        let refusal = self.github.write_refusal(label.name(&self.config), label.color())?;
        Ok(known.get_or_init(|| refusal).clone())
    }

    pub fn reviewers(&self) -> Result<Roster> {
        Roster::new(self.reviewer, self.options.clone(), self.project.clone())
            .map_err(none_installed)
    }

    fn first_reviewer(&self) -> Option<Reviewer> {
        self.reviewers().ok().map(|roster| roster.first())
    }

    /// The fixer that the user has named, or else `reviewer` if it can edit, or else the usual choice.
    pub fn fixers(&self, reviewer: Option<Reviewer>) -> Result<Roster> {
        let can_edit = |reviewer: &Reviewer| reviewer.is_cli();
        let named = self.request.fixer.or(self.config.fixer).or(reviewer.filter(can_edit));
        let first_reviewer = self.first_reviewer().filter(can_edit);
        let options = if first_reviewer.is_some() && (named.is_none() || named == first_reviewer) {
            self.options.clone()
        } else {
            self.options.for_another_reviewer()
        };
        match named {
            Some(_) => Roster::new(named, options, self.project.clone()),
            None => Roster::of_fixers(options, self.project.clone()),
        }
        .map_err(none_installed)
    }

    /// What deny rules keep from the first reviewer.
    pub fn deny_filter(&self) -> DenyFilter {
        DenyFilter::new(self.first_reviewer(), &self.project)
    }

    /// Tells the user who runs.
    pub fn show_notice(&self, notice: &Notice) {
        match notice {
            Notice::Replaced { reviewer, failure, next, .. } => {
                self.note(&format!("{reviewer} cannot run ({failure}); moving on to {next}"));
            }
            _ => self.note(&notice.to_string()),
        }
    }
}

fn none_installed(none: NoneInstalled) -> Failure {
    Failure::new(FailureKind::Missing, format!("not installed: {}", none.names()))
        .with_hint("`rubber-duck doctor` shows how to install a reviewer")
}

fn repository(request: &DoubleCheckRequest, remotes: &[RepoName]) -> Result<RepoName> {
    match (&request.pull.repo, &request.repo) {
        (Some(one), Some(other)) if !one.is_same(other) => {
            Err(misuse(format!("the pull request is in {one}, not in {other}; name only one")))
        }
        (Some(named), _) | (_, Some(named)) => Ok(named.clone()),
        (None, None) => unnamed_repository(request, remotes),
    }
}

/// The repository that gh would choose.
fn unnamed_repository(request: &DoubleCheckRequest, remotes: &[RepoName]) -> Result<RepoName> {
    if let Some(name) = std::env::var("GH_REPO").ok().filter(|name| !name.is_empty()) {
        return RepoName::parse(&name).or_else(|| RepoName::from_remote(&name)).ok_or_else(|| {
            refuse(
                "GH_REPO names no repository",
                "set it to ORG/REPO or HOST/ORG/REPO, or unset it",
            )
        });
    }
    address::first_on_github(remotes).cloned().ok_or_else(|| {
        let mut hint =
            format!("name it: rubber-duck double-check {} ORG/REPO", request.pull.number);
        if !remotes.is_empty() {
            hint +=
                "; if a remote is on GitHub Enterprise, run `gh auth login` for it, or set GH_HOST";
        }
        refuse("no repository is named, and this is no checkout with a GitHub remote", hint)
    })
}
