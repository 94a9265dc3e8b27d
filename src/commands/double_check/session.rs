//! What all stages of one double-check share: the request, the connection to GitHub, the private
//! repository, the settings, the choice of reviewers and fixers, and the cost so far.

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

/// What the flags and the environment ask for.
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
    /// `--dry-run=auto`: make it a dry run if the token may not write.
    pub dry_run_if_read_only: bool,
    /// End as `blocked` if the pull request is a draft.
    pub no_draft: bool,
    /// Review only a change that has no verdict yet.
    pub repeat: bool,
    /// Review nothing, and repeat the verdict of this head.
    pub verdict_of: Option<Oid>,
    pub timeouts: Timeouts,
    /// Logins to trust besides those in the settings.
    pub trusted_logins: Vec<String>,
    /// The dispatcher's secret. The marker repeats it to prove that rubber-duck printed that line.
    pub nonce: Option<String>,
}

impl DoubleCheckRequest {
    /// Whether a flag asks for fixes. Checks that only the settings name do not count.
    pub fn asks_for_fixes(&self) -> bool {
        self.rework || self.push_unchecked || self.fixer.is_some() || !self.checks.is_empty()
    }
}

/// Everything that is set up once, before the first stage, and lasts through both cycles.
pub struct Session<'a> {
    pub request: &'a DoubleCheckRequest,
    pub github: GitHub<'a>,
    pub workspace: Workspace,
    pub folder: OutputFolder,
    /// The user's checkout, if the command was started in a clone of the pull request's repository.
    /// Except for the output folder, it is only read.
    pub checkout: Option<Repo>,
    /// The GitHub login that gh acts as.
    pub login: String,
    pub rights: Rights,
    pub is_dry_run: bool,
    pub trust: Trust,
    pub config: DoubleCheckSettings,
    /// The reviewer that the flag or else the settings name. `None` leaves the choice to the
    /// roster.
    pub reviewer: Option<Reviewer>,
    /// The flags for a call, with the settings where a flag is absent.
    pub options: Options,
    pub project: Project,
    pub criteria: Option<Vec<String>>,
    pub language: Option<String>,
    pub exclusions: Exclusions,
    /// The most diff for one call, if the `context_tokens` setting determines it.
    pub window_bytes: Option<usize>,
    marker_state: &'a MarkerState,
    cost: &'a RefCell<Cost>,
    note: &'a dyn Fn(&str),
}

/// What the marker needs to know when a double-check fails. It lives outside the [`Session`], since
/// opening the session can fail too.
pub struct MarkerState {
    /// The stage that is under way.
    pub stage: Cell<Stage>,
    /// The `marker_prefix` setting, from the settings that have been read so far.
    pub prefix: RefCell<String>,
}

/// What has been found out about the token's permissions. Each is probed at most once, and only by
/// a double-check that would make such a write.
#[derive(Default)]
pub struct Rights {
    write_refusal: OnceCell<Option<String>>,
    /// Empty until a push has been probed. Then it holds the reason if the push was refused.
    pub push_refusal: OnceCell<Option<String>>,
    /// The repository is known to have both labels.
    pub has_labels: Cell<bool>,
}

/// What all calls have cost, the reviewer's and the fixer's, over both cycles.
#[derive(Default)]
pub struct Cost {
    pub calls: u32,
    pub usage: Usage,
}

impl Cost {
    /// Counts one call. If the call reports no duration, the measured time `took` is used.
    fn add(&mut self, usage: &Usage, took: Duration) {
        let mut usage = usage.clone();
        usage.duration_ms = usage.duration_ms.or(u64::try_from(took.as_millis()).ok());
        self.calls += 1;
        self.usage.add(&usage);
    }
}

impl<'a> Session<'a> {
    /// Finds the pull request, creates the private repository, and loads the settings from the tip
    /// of the base branch. It calls no model.
    pub fn open(
        request: &'a DoubleCheckRequest,
        marker_state: &'a MarkerState,
        cost: &'a RefCell<Cost>,
        note: &'a dyn Fn(&str),
    ) -> Result<Self> {
        interrupt::catch()?;
        // The user's own prefix applies until the repository's settings have been fetched.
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
        // The trusted logins always come from the default branch. An author chooses the base
        // branch, and could pick one of their own whose settings trust them.
        let default_branch = pull.base.repo.as_ref().and_then(|repo| repo.default_branch.as_ref());
        if let Some(name) = default_branch.filter(|name| **name != pull.base.name) {
            let tip = workspace.fetch_branch(name)?;
            config.trusted_logins =
                Settings::load(&workspace.repo, &tip, &tip)?.double_check.trusted_logins;
        }
        marker_state.prefix.replace(config.marker_prefix.clone());
        // A double-check gets one second opinion, so only the first member of a panel reviews.
        let reviewer = match request.reviewer {
            None => settings.reviewers()?.first().copied(),
            named => named,
        };
        let mut options = settings.fill(request.options.clone(), request.reviewer);
        if pull.is_from_fork() && !request.allow_fork {
            // An allowed command, such as a test run, would run the fork's code.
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

    /// Records that `stage` has begun, for the notes and for the marker of a failure.
    pub fn enter(&self, stage: Stage) {
        self.marker_state.stage.set(stage);
    }

    /// Prints a line of progress, headed by the name of the current stage.
    pub fn note(&self, words: &str) {
        (self.note)(&format!("{}: {words}", self.marker_state.stage.get().name()));
    }

    /// Adds a call that has just ended to the cost, whether or not it succeeded.
    pub fn count_call(&self, usage: &Usage, started: Instant) {
        self.cost.borrow_mut().add(usage, started.elapsed());
    }

    /// `owner/name#number`
    pub fn pull_name(&self) -> String {
        format!("{}#{}", self.github.repo, self.github.number)
    }

    /// The repository that has the user's git settings: their checkout, or else the private one.
    pub fn users_repo(&self) -> &Repo {
        self.checkout.as_ref().unwrap_or(&self.workspace.repo)
    }

    /// The commands that must succeed before a fix is pushed. `--check` replaces the setting.
    pub fn checks(&self) -> &[String] {
        if self.request.checks.is_empty() { &self.config.checks } else { &self.request.checks }
    }

    /// Fails if git's settings differ from `before`. A model or a check that is not confined could
    /// add a setting that makes git run a program, and this comparison is the only way to notice
    /// that.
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

    /// GitHub's message if the token may not write comments and labels, or `None` if it may.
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

    /// The roster of fixers. It has the fixer that the user has named, or else `reviewer` if that
    /// is a CLI and so can edit, or else the usual choice.
    pub fn fixers(&self, reviewer: Option<Reviewer>) -> Result<Roster> {
        let can_edit = |reviewer: &Reviewer| reviewer.is_cli();
        let named = self.request.fixer.or(self.config.fixer).or(reviewer.filter(can_edit));
        let first_reviewer = self.first_reviewer().filter(can_edit);
        // `--model` and `--effort` are meant for the reviewer, and may mean nothing to another CLI.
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

    /// The deny rules that apply to the first reviewer of the roster.
    pub fn deny_filter(&self) -> DenyFilter {
        DenyFilter::new(self.first_reviewer(), &self.project)
    }

    /// Prints a notice of the roster, such as that it falls back to the next reviewer.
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

/// The repository that the pull request's URL or the `ORG/REPO` argument names, or else gh's
/// choice.
fn repository(request: &DoubleCheckRequest, remotes: &[RepoName]) -> Result<RepoName> {
    match (&request.pull.repo, &request.repo) {
        (Some(one), Some(other)) if !one.is_same(other) => {
            Err(misuse(format!("the pull request is in {one}, not in {other}; name only one")))
        }
        (Some(named), _) | (_, Some(named)) => Ok(named.clone()),
        (None, None) => unnamed_repository(request, remotes),
    }
}

/// The repository that gh would choose: `GH_REPO`, or else the first remote on GitHub.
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
