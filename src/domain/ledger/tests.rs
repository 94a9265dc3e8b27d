//! The ledger against random histories, with an oracle that shares none of its logic.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;

use super::*;
use crate::domain::change::{FileDiff, Oid, Paths};
use crate::domain::error::Failure;
use crate::domain::finding::{Content, Decision, FindingId, Severity, Statement, Status};
use crate::domain::place::Grounding;
use crate::domain::target::{Kind, Source};

const FILES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Action {
    /// Stages one of a few versions of a file, so that old content comes back; 0 unstages it.
    Edit {
        file: usize,
        version: u8,
    },
    Review {
        raises: Option<(usize, bool)>,
        leaves_unread: Option<usize>,
        fails_after: Option<usize>,
        fresh: bool,
    },
    Decide {
        finding: u32,
        decision: Decision,
    },
    Waive(usize),
}

fn action() -> impl Strategy<Value = Action> {
    use prop::option::weighted;
    let file = || 0..FILES.len();
    let why = || "why".to_owned();
    let decisions =
        vec![Decision::Fixed, Decision::Reject(why()), Decision::Defer(why()), Decision::Reopen];
    prop_oneof![
        4 => (file(), 0_u8..4).prop_map(|(file, version)| Action::Edit { file, version }),
        4 => (weighted(0.3, (file(), any::<bool>())), weighted(0.2, file()), weighted(0.15, file()), prop::bool::weighted(0.05))
            .prop_map(|(raises, leaves_unread, fails_after, fresh)| Action::Review { raises, leaves_unread, fails_after, fresh }),
        3 => (1_u32..5, prop::sample::select(decisions)).prop_map(|(finding, decision)| Action::Decide { finding, decision }),
        1 => file().prop_map(Action::Waive),
    ]
}

type Staged = BTreeMap<usize, u8>;

#[derive(Default)]
struct History {
    ledger: Ledger,
    staged: Staged,
    /// Versions that a reviewer read, or that the user waived.
    vouched: HashSet<(usize, u8)>,
    /// The blocking findings that the user has not rejected: the file, and all that was staged.
    accused: BTreeMap<u32, (usize, Staged)>,
    rejected: HashSet<u32>,
    marked: HashSet<u32>,
    reviewed: Staged,
}

fn change(file: usize, version: u8) -> FileChange {
    FileDiff::sample(FILES[file], &format!("+{version}")).change
}

impl History {
    fn changes(&self) -> Vec<FileChange> {
        self.staged.iter().map(|(file, version)| change(*file, *version)).collect()
    }

    fn play(&mut self, action: &Action) {
        let now = Timestamp::UNIX_EPOCH;
        match action {
            Action::Edit { file, version: 0 } => drop(self.staged.remove(file)),
            Action::Edit { file, version } => drop(self.staged.insert(*file, *version)),
            Action::Review { .. } if self.staged.is_empty() => {}
            Action::Review { raises, leaves_unread, fails_after, fresh } => {
                self.review(*raises, *leaves_unread, *fails_after, *fresh)
            }
            Action::Decide { finding, decision } => {
                if self
                    .ledger
                    .decide(&[FindingId(*finding)..=FindingId(*finding)], decision, now)
                    .is_ok()
                {
                    self.rejected.remove(finding);
                    self.rejected
                        .extend(matches!(decision, Decision::Reject(_)).then_some(finding));
                    self.marked.extend(matches!(decision, Decision::Fixed).then_some(finding));
                }
            }
            Action::Waive(file) => {
                if self.ledger.waive(&FILES[*file].into(), "why").is_ok() {
                    self.vouched.insert((*file, self.reviewed[file]));
                }
            }
        }
        self.ledger.settle(now);
    }

    /// One section for each file.
    fn review(
        &mut self,
        raises: Option<(usize, bool)>,
        leaves_unread: Option<usize>,
        fails_after: Option<usize>,
        fresh: bool,
    ) {
        let changes = self.changes();
        let tree = Oid::parse(&crate::domain::text::digest(format!("{:?}", self.staged))).unwrap();
        let blob = |change: &FileChange| (change.path.clone(), change.new.clone().unwrap().id);
        let content = Content {
            tree: tree.clone(),
            changed: changes.iter().map(|change| change.path.clone()).collect(),
            blobs: changes.iter().map(blob).collect(),
            is_history: false,
        };
        if fresh {
            self.ledger.forget();
            self.vouched.clear();
            self.accused
                .retain(|id, _| self.ledger.findings.iter().any(|finding| finding.id.0 == *id));
        }
        self.ledger.follow(&changes, &content);
        self.ledger.begin(run(tree, &changes), true);
        self.reviewed = self.staged.clone();
        for (done, (file, version)) in self.staged.clone().into_iter().enumerate() {
            if fails_after == Some(done) {
                return self.ledger.end(RunEnding::Failed(Failure::cancelled()));
            }
            let raised = raises.filter(|(accused, _)| *accused == file).map(|(_, blocks)| blocks);
            let is_read = leaves_unread != Some(file);
            let own = |finding: &&Finding| {
                finding.path().is_some_and(|path| {
                    path.as_str() == FILES[file] || !content.changed.contains(path)
                })
            };
            let outcome = SectionReview {
                section: FILES[file].to_owned(),
                review: review(),
                readings: vec![(
                    change(file, version),
                    if is_read { Reading::Read } else { Reading::Unread },
                )],
                statements: Vec::from_iter(
                    raised.map(|blocks| statement(file, blocks, self.ledger.last_finding)),
                ),
                asked: self.ledger.open_findings().filter(own).map(|finding| finding.id).collect(),
                is_follow_up: false,
                part: None,
                locks_beside_manifests: Vec::new(),
                due: vec![change(file, version)],
                awaits_cross_check: false,
            };
            self.ledger.record(outcome, &content, Timestamp::UNIX_EPOCH);
            self.ledger.settle(Timestamp::UNIX_EPOCH);
            self.vouched.extend(is_read.then_some((file, version)));
            self.accused.extend(
                (raised == Some(true))
                    .then(|| (self.ledger.last_finding, (file, self.staged.clone()))),
            );
        }
        self.ledger.end(RunEnding::Completed);
    }

    fn gate_is_open(&self) -> bool {
        self.ledger.open_findings().next().is_none()
            && self.ledger.uncovered(self.changes()).is_empty()
    }
}

fn run(tree: Oid, changes: &[FileChange]) -> Run {
    let base = Oid::parse(&"1".repeat(40)).unwrap();
    let target = Target {
        kind: Kind::Staged,
        source: Source::Index,
        base,
        tree,
        head: None,
        base_ref: None,
        commit: None,
        paths: Paths::default(),
        description: String::new(),
        secrets: Vec::new(),
    };
    let sections = vec![Section {
        name: String::new(),
        files: changes.to_owned(),
        failure: None,
        review: None,
    }];
    Run {
        target,
        sections,
        criteria: None,
        planned: None,
        chosen_sections: Vec::new(),
        excluded: Vec::new(),
        too_large: Vec::new(),
        max_rounds: u32::MAX,
        round: None,
        ending: None,
        reviewer_calls: 0,
        usage: Usage::default(),
        notes: Vec::new(),
    }
}

fn review() -> Review {
    let (capture, summary, recorded_not_built, unenforced, rubric) = Default::default();
    Review {
        context: None,
        number: 0,
        reviewer: "codex".into(),
        model: None,
        capture,
        summary,
        recorded_not_built,
        thin: false,
        confinement: None,
        unenforced,
        rubric,
    }
}

fn statement(file: usize, blocks: bool, unique: u32) -> Statement {
    Statement {
        severity: if blocks { Severity::Blocking } else { Severity::NonBlocking },
        place: String::new(),
        claim: format!("claim {unique}"),
        evidence: String::new(),
        path: Some(FILES[file].into()),
        line: None,
        grounding: Grounding::InDiff,
        reviewer: "codex".into(),
    }
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn the_gate_never_opens_for_content_that_has_not_converged(actions in prop::collection::vec(action(), 1..40)) {
        let mut history = History::default();
        for action in &actions {
            history.play(action);
            if history.ledger.state() == State::Converged && history.staged == history.reviewed {
                prop_assert!(history.gate_is_open(), "converged, but the gate is shut");
            }
            if !history.gate_is_open() {
                continue;
            }
            for (file, version) in &history.staged {
                prop_assert!(history.vouched.contains(&(*file, *version)), "nobody read {file}");
            }
            for (id, (file, staged)) in history.accused.iter().filter(|(id, _)| !history.rejected.contains(id)) {
                // A fix in another file leaves the accused one as it was, and parts may be committed.
                let may_stand = history.marked.contains(id);
                prop_assert!(may_stand || history.staged.get(file) != staged.get(file), "F{id} is still in {file}");
            }
        }
    }
}

#[test]
fn old_entries_are_pruned_but_never_an_open_finding_or_the_latest_review() {
    let mut history = History::default();
    let review =
        |raises| Action::Review { raises, leaves_unread: None, fails_after: None, fresh: false };
    let edit = |version| Action::Edit { file: 0, version };
    for action in
        [edit(1), review(Some((0, true))), edit(2), review(None), edit(3), review(Some((0, true)))]
    {
        history.play(&action);
    }
    let ledger = &mut history.ledger;
    assert_eq!((ledger.findings.len(), ledger.files.len()), (2, 2));
    ledger.settle(Timestamp::from_second(31 * 24 * 3600).unwrap());
    assert_eq!(
        ledger.findings.iter().map(|finding| (finding.id.0, finding.status)).collect::<Vec<_>>(),
        [(2, Status::Open)]
    );
    assert_eq!(
        ledger.files.iter().map(|record| &record.change).collect::<Vec<_>>(),
        [&change(0, 3)]
    );
}
