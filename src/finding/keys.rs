//! The keys under which the ledger lists a finding, and those under which a change looks for its findings.
//!
//! A ledger keeps its findings for ever, and the gate runs on every commit, so it must not read them all.
//! Wherever the rule would call a finding open, the two sets have a key in common: a line of its edit or
//! of its fix, or something of its work.

use super::Finding;
use super::edit::Edit;
use super::file_edits::FileEdits;
use super::lines::Line;
use super::loaded_change::LoadedChange;
use crate::base::path::RepoPath;
use crate::base::secrets::Fingerprint;

impl Finding {
    pub fn keys(&self) -> Vec<Line> {
        let fixes = self.fixes.iter().flat_map(|fix| &fix.edits);
        let edits = self.occurrences.iter().flat_map(|occurrence| &occurrence.edits).chain(fixes);
        let mut keys = Vec::from_iter(edits.flat_map(Edit::keys));
        keys.extend(self.occurrences.iter().flat_map(|occurrence| &occurrence.quoted));
        keys.extend(self.paths().map(path_key));
        keys.extend(self.marked_fixed.then(marked_key));
        keys.extend(self.secrets.iter().map(secret_key));
        keys.extend(self.is_on_secret().then(key_of_all_secrets));
        keys.extend(self.fixes.iter().flat_map(|fix| fix.work.keys()));
        for work in &self.open_in {
            keys.extend(work.keys());
            if let Some(branch) = work.branch.as_ref().filter(|_| self.awaits_ruling()) {
                keys.push(branch_key(branch, work.commit().is_some()));
            }
        }
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}

impl LoadedChange {
    pub fn keys(&self) -> Vec<Line> {
        let context = &self.git_context;
        let mut keys = context.keys();
        for sides @ [old, new] in self.changed_files() {
            keys.extend(FileEdits::new(sides).keys());
            if old.is_opaque() || new.is_opaque() {
                keys.push(path_key(new.path));
            }
        }
        keys.extend(context.branch_names().map(|branch| branch_key(branch, false)));
        let added = self.secrets.added.iter().map(|secret| &secret.fingerprint);
        keys.extend(added.chain(&self.secrets.removed).map(secret_key));
        // In order, the ledger reads each of its pages once.
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The keys of all findings that were seen in commits of this branch. They matter only if that commit
    /// has been amended or rebased since. A staged change needs none of them: it has the branch's commits in
    /// its base, unless they were reset to the base of their review, which `Work::keys` covers.
    pub fn keys_of_branch_commits(&self) -> Vec<Line> {
        let context = &self.git_context;
        let branches = context.branch_names().filter(|_| !context.commits.is_empty());
        branches.map(|branch| branch_key(branch, true)).collect()
    }

    /// The further keys of what a reviewer may be told: all findings in the changed files, and those
    /// for which the user wants a ruling.
    pub fn keys_for_review(&self) -> impl Iterator<Item = Line> {
        self.changes.keys().map(path_key).chain([marked_key()])
    }
}

fn path_key(path: &RepoPath) -> Line {
    Line::named(&["path", path.as_str()])
}

fn branch_key(branch: &str, is_committed: bool) -> Line {
    Line::named(&[branch, if is_committed { "committed" } else { "uncommitted" }])
}

fn secret_key(secret: &Fingerprint) -> Line {
    Line::named(&["secret", secret.as_str()])
}

/// Every finding on a secret is listed under this. Where there is none, the gate need not look for secrets.
pub fn key_of_all_secrets() -> Line {
    Line::named(&["any secret"])
}

fn marked_key() -> Line {
    Line::named(&["marked as fixed"])
}
