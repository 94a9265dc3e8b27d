//! Tests that importing format 1 loses no finding and invents no pass. They use variations of a
//! recorded file.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::database::{self, select};
use super::format_1::{migrate, old_files};
use super::rows;
use crate::base::error::Result;
use crate::base::text;
use crate::finding::Finding;
use crate::git::Repo;
use crate::ledger::FileResult;

const RECORDED: &str = include_str!("../../../tests/formats/ledger-1.json");

/// What varies in a branch's file.
#[derive(Clone, Debug)]
struct OldBranch {
    /// The status of each finding, by its id.
    findings: BTreeMap<u32, String>,
    last_finding: u32,
    /// The status of its one file, and whether that file has a pass.
    reading: Value,
    passed: bool,
}

fn old_branch() -> impl Strategy<Value = OldBranch> {
    let findings = prop::collection::btree_map(1..7_u32, "open|fixed|rejected|deferred", 0..5);
    let readings = vec![json!("read"), json!({"skipped": "binary"}), json!({"waived": "why"})];
    (findings, 0..8_u32, prop::sample::select(readings), any::<bool>()).prop_map(
        |(findings, last_finding, reading, passed)| OldBranch {
            findings,
            last_finding,
            reading,
            passed,
        },
    )
}

impl OldBranch {
    /// Its findings name no file, so that git is not asked about them.
    fn json(&self, branch: &str) -> String {
        let mut file: Value = RECORDED.parse().unwrap();
        file["branch"] = branch.into();
        let ledger = &mut file["ledger"];
        let mut findings = Vec::new();
        for (id, status) in &self.findings {
            let mut finding = ledger["findings"][if status == "fixed" { 0 } else { 1 }].clone();
            (finding["id"], finding["status"]) = (json!(id), json!(status));
            finding["path"] = Value::Null;
            findings.push(finding);
        }
        let mut result = ledger["files"][1].clone();
        result["change"]["path"] = branch.into();
        (result["reading"], result["passed"]) = (self.reading.clone(), self.passed.into());
        ledger["findings"] = findings.into();
        ledger["last_finding"] = self.last_finding.into();
        ledger["files"] = json!([result]);
        file.to_string()
    }
}

fn branch_name(number: usize) -> String {
    format!("refs/heads/{number}")
}

/// Migrates these files, one for each branch, as a command on branch 0 does.
fn import(database: &mut Connection, repo: &Repo, files: &[String]) -> Result<()> {
    let directory = repo.git_dir.join("rubber-duck");
    std::fs::create_dir(&directory).unwrap();
    for (number, json) in files.iter().enumerate() {
        let name = format!("{number}-{}.json", &text::digest(branch_name(number))[..12]);
        std::fs::write(directory.join(name), json).unwrap();
    }
    let result = migrate(database, repo, &branch_name(0), old_files(repo));
    std::fs::remove_dir_all(directory).unwrap();
    result
}

fn stored_findings(database: &Connection) -> Vec<Finding> {
    select(database, "SELECT json FROM findings ORDER BY number", []).unwrap()
}

#[test]
fn each_branch_keeps_its_findings_and_only_its_passes_and_waivers_are_passes() {
    let directory = tempfile::tempdir().unwrap();
    let repo = Repo::create_private(directory.path(), None).unwrap();
    proptest!(crate::seeded(32), |(old in prop::collection::vec(old_branch(), 1..4))| {
        let mut database = database::in_memory().unwrap();
        let mut files = Vec::from_iter(old.iter().enumerate().map(|(at, old)| old.json(&branch_name(at))));
        import(&mut database, &repo, &files).unwrap();
        let findings = stored_findings(&database);
        // Each file is imported once, even if it changes afterwards.
        files.iter_mut().for_each(|json| json.push('\n'));
        import(&mut database, &repo, &files).unwrap();
        prop_assert_eq!(&stored_findings(&database), &findings);

        let passes: Vec<FileResult> = select(&database, "SELECT json FROM passes", []).unwrap();
        for (at, old) in old.iter().enumerate() {
            let name = branch_name(at);
            let ledger = rows::load_review(&database, rows::stored_branch(&database, &name).unwrap().unwrap()).unwrap();
            let mut kept = BTreeMap::new();
            for finding in &ledger.findings {
                prop_assert!(finding.branch == name && finding.number.0 <= ledger.counters.finding);
                kept.insert(finding.former_id.unwrap().0, finding.status().name().to_owned());
            }
            prop_assert_eq!(&kept, &old.findings);
            let has_pass = passes.iter().any(|pass| pass.change.path.as_str() == name);
            prop_assert_eq!(has_pass, old.passed || old.reading.get("waived").is_some());
        }
    });
}

#[test]
fn a_cut_file_stops_its_own_branch_and_no_other() {
    let directory = tempfile::tempdir().unwrap();
    let repo = Repo::create_private(directory.path(), None).unwrap();
    proptest!(crate::seeded(16), |(old in old_branch(), damaged in 0..2_usize, cut in any::<Index>())| {
        let mut database = database::in_memory().unwrap();
        let mut files = [0, 1].map(|at| old.json(&branch_name(at)));
        let length = cut.index(files[damaged].len());
        files[damaged].truncate(length);
        let result = import(&mut database, &repo, &files);
        prop_assert_eq!(result.is_err(), damaged == 0);
        let expected = if damaged == 0 { 0 } else { old.findings.len() };
        prop_assert_eq!(stored_findings(&database).len(), expected);
    });
}

#[test]
fn an_id_above_its_files_counter_does_not_take_the_number_of_another_finding() {
    let directory = tempfile::tempdir().unwrap();
    let repo = Repo::create_private(directory.path(), None).unwrap();
    let findings = BTreeMap::from([(1, "open".to_owned())]);
    let old = OldBranch { findings, last_finding: 0, reading: json!("read"), passed: false };
    let mut database = database::in_memory().unwrap();
    import(&mut database, &repo, &[0, 1].map(|at| old.json(&branch_name(at)))).unwrap();
    assert_eq!(stored_findings(&database).len(), 2);
}
