//! The index keys by which the ledger finds the findings that a change may have.
//!
//! The ledger keeps its findings for ever, and the gate runs on every commit, so it must not read
//! them all. Each finding is therefore listed under some keys, and a change looks up keys of its
//! own. For example, a finding on the added line `tls = 0` is listed under the hash of that line,
//! and every diff that adds or removes the line looks that hash up.
//!
//! Whenever `matching` would call a finding open in a change, the two must share a key: a line of
//! the finding's edit or fix, or a key of its line of work. Otherwise the gate would miss the
//! finding. A key that is shared by chance only costs time.

use super::Finding;
use super::edit::Edit;
use super::file_edits::FileEdits;
use super::lines::Line;
use super::loaded_change::LoadedChange;
use crate::base::path::RepoPath;
use crate::base::secrets::Fingerprint;

impl Finding {
    /// The keys under which the ledger lists the finding.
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
    /// The keys that every search for this change's findings looks up.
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
        // With the keys in order, SQLite reads each page of the index only once.
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The keys of the findings that await a ruling and were seen in commits of this branch. Such a
    /// finding matters here only if its commit has been amended or rebased since.
    ///
    /// A staged change needs none of these keys. Its base has the branch's commits, unless the
    /// branch was reset to the base of their review, and `LineOfWork::keys` covers that case.
    pub fn keys_of_branch_commits(&self) -> Vec<Line> {
        let context = &self.git_context;
        let branches = context.branch_names().filter(|_| !context.commits.is_empty());
        branches.map(|branch| branch_key(branch, true)).collect()
    }

    /// The further keys that a review looks up, since a reviewer may be told of more than the gate
    /// needs: all findings in the changed files, and those that the user has marked as fixed.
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

/// The key of the findings on this secret.
pub fn secret_key(secret: &Fingerprint) -> Line {
    Line::named(&["secret", secret.as_str()])
}

/// Every finding on a secret is listed under this key. If the ledger has none, the gate need not
/// search the change for secrets.
pub fn key_of_all_secrets() -> Line {
    Line::named(&["any secret"])
}

fn marked_key() -> Line {
    Line::named(&["marked as fixed"])
}
