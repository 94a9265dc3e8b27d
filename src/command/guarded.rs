//! What the deny rules of the first reviewer keep out of its prompts.

use std::path::PathBuf;

use crate::domain::finding::Finding;
use crate::domain::ledger::DeniedFile;
use crate::domain::path::RepoPath;
use crate::domain::read_rules::ReadRules;
use crate::domain::shown::ShownFile;
use crate::reviewer::{Project, Reviewer};

#[derive(Default)]
pub struct Guarded {
    reviewer: Option<Reviewer>,
    rules: ReadRules,
    root: PathBuf,
    pub files: Vec<DeniedFile>,
}

impl Guarded {
    /// With the reviewer's rules. Settings that cannot be read deny nothing here, since they stop the
    /// call itself.
    pub fn new(reviewer: Option<Reviewer>, project: &Project) -> Self {
        let terms = reviewer.and_then(|reviewer| reviewer.terms(project).ok());
        let Some(terms) = terms else { return Self::default() };
        Self { reviewer, rules: terms.rules, root: project.root.clone(), files: Vec::new() }
    }

    /// Takes the text out of each of `files` that is denied. One of which nothing would be shown, such
    /// as a lock file beside its manifest, stays skipped.
    pub fn withhold(&mut self, files: &mut [ShownFile]) {
        for file in files {
            if let Some((reviewer, rule)) = self.reviewer.zip(file.denial(&self.rules, &self.root))
            {
                let (path, rule) = (file.path().clone(), rule.source.clone());
                self.files.push(DeniedFile { path, reviewer: reviewer.id(), rule });
                file.deny();
            }
        }
    }

    pub fn covers(&self, path: &RepoPath) -> bool {
        self.rules.of_file(&self.root, path).is_some()
    }

    /// Whether the finding's file is denied. The finding is then withheld too, since it may quote it.
    pub fn covers_finding(&self, finding: &Finding) -> bool {
        finding.path().is_some_and(|path| self.covers(path))
    }
}
