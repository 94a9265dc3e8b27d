//! `review`: one round, from a target to its entry in the ledger.

mod call;
mod plan;
mod round;

pub use self::plan::{Need, Plan};
use self::round::Round;
use crate::command::gate;
use crate::command::store::Store;
use crate::config::criteria;
use crate::domain::error::{Result, refuse};
use crate::domain::ledger::{Ledger, RunEnding, State};
use crate::domain::prompt::{self, Criterion};
use crate::domain::report::{RepoState, Report, Standing};
use crate::domain::target::{Kind, Source, Target};
use crate::engine::roster::Roster;
use crate::engine::site::Site;
use crate::git::Repo;
use crate::git::target::Selection;
use crate::reviewer::Reviewer;
use crate::run::Options;
use crate::sys::interrupt;

pub const DEFAULT_JOBS: usize = 3;
pub const DEFAULT_MAX_ROUNDS: u32 = 5;

/// What to review and how, with flags and settings already merged.
pub struct ReviewRequest {
    pub target: Target,
    /// A reviewer that was named, and so is never replaced.
    pub reviewer: Option<Reviewer>,
    pub options: Options,
    /// Section names with a pathspec each; the first match wins.
    pub sections: Vec<(String, String)>,
    pub jobs: usize,
    pub context: Option<String>,
    /// The `--criteria` flag, and the criteria that apply.
    pub criteria_flag: Option<Vec<String>>,
    pub criteria: Vec<Criterion>,
    pub in_place: bool,
    pub all: bool,
    pub fresh: bool,
    pub max_rounds: u32,
    /// What the user should know about how this request came about.
    pub notes: Vec<String>,
}

/// What is happening, for whoever shows progress.
pub enum Update<'a> {
    /// The content is pinned and the run is in the ledger; nothing can refuse it any more.
    Begun,
    Note(&'a str),
    Started {
        section: &'a str,
        reviewer: Reviewer,
    },
    Calling {
        section: &'a str,
        call: &'a str,
    },
    Ended {
        section: &'a str,
        result: &'a str,
    },
}

pub type Observer<'a> = dyn Fn(Update<'_>) + Sync + 'a;

/// With no target named, a branch review goes on until it has converged, and for as long as
/// what it converged on is still staged.
pub fn continued(repo: &Repo, ledger: &Ledger) -> Result<Option<Selection>> {
    let latest =
        ledger.run.as_ref().map(|run| &run.target).filter(|target| target.kind == Kind::Branch);
    let unfinished = ledger
        .open_branch
        .as_ref()
        .filter(|_| latest.is_some() || ledger.open_findings().next().is_some());
    let still_staged =
        latest.filter(|target| target.source == Source::Index && repo.index_holds(&target.tree));
    let Some(base) = unfinished.or(still_staged.and_then(|target| target.base_ref.as_ref())) else {
        return Ok(None);
    };
    Ok(repo
        .commit(base)?
        .filter(|_| !repo.is_merging())
        .map(|_| Selection::BaseAndIndex(base.clone())))
}

/// Runs the round and stores it. `None` when another review of this branch is running.
pub fn review(
    repo: &Repo,
    store: &Store,
    request: &ReviewRequest,
    observe: &Observer<'_>,
) -> Result<Option<Report>> {
    interrupt::catch()?;
    let Some(_claim) = store.claim()? else { return Ok(None) };
    let plan = Plan::new(repo, request, store.read()?)?;
    let calls_reviewer = plan.sections.iter().any(|section| section.need != Need::Nothing);
    let roster = (calls_reviewer && plan.ledger.has_rounds_left(request.max_rounds))
        .then(|| Roster::new(request))
        .transpose()?;
    if request.in_place && roster.is_some() {
        refuse_differing_files(repo, &plan)?;
    }
    let site = roster.as_ref().map(|_| Site::claim()).transpose()?;
    store.update(|ledger, _| {
        plan.apply(ledger);
        ledger.begin(plan.run(request), calls_reviewer);
        Ok(())
    })?;
    observe(Update::Begun);

    if let Some((roster, site)) = roster.zip(site) {
        let started = std::time::Instant::now();
        let ending = site.check_out(repo, request, &plan).and_then(|site| {
            Round::new(repo, store, request, &plan, &site, &roster, observe).run()
        });
        store.update(|ledger, _| {
            ledger.end(ending.map_or_else(RunEnding::Failed, |()| RunEnding::Completed));
            if let Some(run) = &mut ledger.run {
                run.usage.duration_ms = started.elapsed().as_millis().try_into().ok();
                run.notes.extend(roster.into_notes());
            }
            Ok(())
        })?;
    }
    let ledger = store.read()?;
    let rubric = Some(prompt::rubric(&request.criteria, &ledger.decided).id);
    // After a signal git can no longer be run, which only a pass needs: it then counts as stale.
    let standing = if interrupt::is_requested() && ledger.state() != State::Converged {
        Standing::Current
    } else {
        standing(repo, &ledger, &request.target)?
    };
    Ok(Some(Report::of(&ledger, &RepoState { is_running: false, standing, rubric })))
}

fn standing(repo: &Repo, ledger: &Ledger, target: &Target) -> Result<Standing> {
    if repo.is_stale(target)? {
        return Ok(Standing::Stale);
    }
    if target.source != Source::Index
        || !target.paths.is_everything()
        || ledger.state() != State::Converged
    {
        return Ok(Standing::Current);
    }
    // The index is as it was, but HEAD may have moved under it.
    Ok(match gate::staged(repo, ledger)? {
        result if !result.pass => Standing::Stale,
        result if result.files == 0 && !repo.is_merging() => Standing::Committed,
        _ => Standing::Current,
    })
}

fn refuse_differing_files(repo: &Repo, plan: &Plan) -> Result<()> {
    let differing = repo.differing_on_disk(plan.files.iter().map(|file| &file.change))?;
    if !differing.is_empty() {
        let names: Vec<String> = differing.iter().take(10).map(ToString::to_string).collect();
        let message = format!(
            "--in-place would show the reviewer other content: on disk, {} differs",
            names.join(", ")
        );
        return Err(refuse(message, "stage or stash the edits, or drop --in-place"));
    }
    Ok(())
}

/// The latest review, held against the content and the rubric as they are now.
pub fn status(repo: &Repo, store: &Store) -> Result<Report> {
    let mut is_running = store.is_running();
    let mut ledger = store.read()?;
    if !is_running && ledger.run.as_ref().is_some_and(|run| run.ending.is_none()) {
        // It may have begun just now; if it was killed, this is the time to clean up after it.
        is_running = store.is_running();
        ledger = store.read()?;
        crate::run::scratch::purge::purge();
    }
    let mut now = RepoState { is_running, ..RepoState::default() };
    if let Some(run) = ledger.run.as_ref().filter(|_| !is_running) {
        let Target { base, tree, .. } = &run.target;
        let current =
            crate::config::settings::Settings::load(repo, base, tree).and_then(|settings| {
                let names = run.criteria.clone().or(settings.criteria.map(|names| names.to_vec()));
                criteria::collect(repo, base, tree, names.as_deref())
            });
        // Criteria that can no longer be read are not the ones that the review had.
        now.rubric = Some(
            current
                .map(|criteria| prompt::rubric(&criteria, &ledger.decided).id)
                .unwrap_or_default(),
        );
        now.standing = standing(repo, &ledger, &run.target)?;
    }
    Ok(Report::of(&ledger, &now))
}
