//! `doctor --live`: a real review of a tiny repository with a planted bug.
//!
//! It runs the same code as `review`, so it shows that the login, the confinement and the verdict
//! all work. The repository is temporary, and none of the user's code is sent.

use std::time::Instant;

use serde::Serialize;

use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::change::Paths;
use crate::config::settings::Settings;
use crate::git::Repo;
use crate::git::target::Selection;
use crate::ledger::kept_flags::KeptFlags;
use crate::ledger::store::LedgerStore;
use crate::report::Report;
use crate::report::findings::ShownFinding;
use crate::review;
use crate::review::request::{DEFAULT_MAX_ROUNDS, ReviewRequest};
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::Usage;
use crate::run::options::Options;
use crate::run::scratch::cleanup::OwnedScratch;
use crate::sandbox::confinement::Confinement;

const FILE: &str = "stats.py";
const BEFORE: &str = "def total(values):\n    return sum(values)\n";
const ADDED: &str = "\n\ndef mean(values):\n    \"\"\"The arithmetic mean of a list that is not empty.\"\"\"\n    return total(values) / (len(values) - 1)\n";
/// The line of the sample that divides by `len(values) - 1`.
const BUG_LINE: u32 = 7;
/// The stall limit, unless the settings have one. It is short, since so small a change needs no
/// long thought.
const STALL_SECONDS: u64 = 120;

/// How one reviewer did on the sample.
#[derive(Default, Serialize)]
pub struct Trial {
    pub found_bug: bool,
    pub model: Option<String>,
    pub confinement: Option<Confinement>,
    pub unenforced: Vec<String>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    pub failure: Option<Failure>,
}

impl Trial {
    /// Has `reviewer` review the sample, with the provider and the deny rules that it would have in
    /// `project`.
    pub fn run(reviewer: Reviewer, options: Options, project: &Project) -> Self {
        let started = Instant::now();
        let mut trial = match review_sample(reviewer, options, project) {
            Ok(report) => Self::of(report),
            Err(failure) => Self { failure: Some(failure), ..Self::default() },
        };
        trial.usage.duration_ms = started.elapsed().as_millis().try_into().ok();
        trial
    }

    fn of(report: Report) -> Self {
        // The sample has no other defect that could be blocking.
        let is_the_bug = |finding: &ShownFinding| {
            finding.details.is_blocking() || finding.details.line == Some(BUG_LINE)
        };
        let unread = (!report.coverage.unread.is_empty()).then(|| {
            let reason = format!("the sample stayed unread: {}", report.notes.join("; "));
            Failure::new(FailureKind::NoVerdict, reason)
        });
        let mut trial = Self {
            found_bug: report.findings.iter().any(is_the_bug),
            reviewer_calls: report.reviewer_calls,
            usage: report.usage,
            failure: report.failure.or(unread),
            ..Self::default()
        };
        if let Some(section) = report.sections.into_iter().next() {
            trial.model = section.model;
            trial.confinement = section.confinement;
            trial.unenforced = section.unenforced;
        }
        trial
    }
}

fn review_sample(reviewer: Reviewer, options: Options, project: &Project) -> Result<Report> {
    let owned = OwnedScratch::create()?;
    let repo = Repo::create_private(&owned.scratch.private(), None)?;
    repo.stage_edit(FILE, BEFORE, &format!("{BEFORE}{ADDED}"))?;
    let defaults = Settings::default();
    let request = ReviewRequest {
        target: repo.target(&Selection::Staged, Paths::default())?,
        named_plan: None,
        reviewer: Some(reviewer),
        panel: Vec::new(),
        options: Options {
            stall_seconds: options.stall_seconds.or(Some(STALL_SECONDS)),
            // The sandbox would mount the sample at the project's path, among the project's own
            // dependencies.
            no_run: true,
            ..options
        },
        project: project.clone(),
        sections: Vec::new(),
        jobs: 1,
        kept: KeptFlags::default(),
        gives_base: false,
        gives_context: false,
        criteria: Some(Vec::new()),
        language: None,
        exclusions: defaults.exclusions(),
        gate_settings: defaults.gate_settings(),
        section_bytes: defaults.section_bytes(),
        window_bytes: None,
        max_calls: Some(1),
        in_place: false,
        all: false,
        fresh: false,
        max_rounds: DEFAULT_MAX_ROUNDS,
        usual_max_rounds: DEFAULT_MAX_ROUNDS,
        notes: Vec::new(),
    };
    review::review(&repo, &LedgerStore::of(&repo)?, &[request], &|_| {})?
        .context("the sample is in use")
}
