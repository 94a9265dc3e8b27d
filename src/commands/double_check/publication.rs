//! What a double-check is going to post, and the journal that keeps it while it is being posted.
//!
//! Only a [`Publication`] is ever posted as a verdict. Its main fields are private, so it can only
//! come from the engine's review, from an earlier verdict that is carried, or from the [`Journal`].

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::review::{ReviewAttempt, flaw, path_strings};
use super::rules::answer::{Answer, ItemPlace};
use super::rules::ending::Ending;
use super::rules::review::{Assessment, Fixes, ReviewSummary, secret_items};
use super::rules::scope::{ReviewScope, is_excluded};
use super::rules::verdict_line::{BaseBranch, PostedVerdict, PostedVerdictDetails};
use super::setup::Setup;
use super::workspace::PullChange;
use crate::base::error::{Failure, Result};
use crate::base::secrets::added::FileSecret;
use crate::base::text;
use crate::change::Omission;
use crate::engine::proof::Examined;
use crate::github::{GitHub, transport};
use crate::ledger::FileStatus;
use crate::sys::{files, own_secrets};

/// A verdict, with all that is needed to post it. The journal stores it as JSON, so its keys must
/// not change.
#[derive(Clone, Serialize, Deserialize)]
pub struct Publication {
    ending: Ending,
    #[serde(rename = "receipt")]
    posted_verdict: PostedVerdict,
    /// `None` for a carried verdict.
    #[serde(rename = "account")]
    summary: Option<ReviewSummary>,
    /// How many of the ending's label steps are done, so that none is repeated after a crash.
    pub steps_done: usize,
}

impl Publication {
    /// The verdict of a review. It is `ready` only if the reply is proven, has no flaw and leaves
    /// no must-fix open, and if the description declares each file with `added` secrets to be a
    /// fixture.
    pub fn reviewed(attempt: &ReviewAttempt, setup: &Setup, added: &[FileSecret]) -> Self {
        let (tier, ReviewAttempt { examined, earlier }) = (setup.floor.tier, attempt);
        let mut review = match (examined.answer().ok().cloned(), flaw(attempt, setup)) {
            (Some(answer), None) => Assessment::of(answer, tier, earlier),
            (answer, flaw) => Assessment::flawed(answer, flaw.unwrap_or_default(), tier, earlier),
        };
        let mut places = places_of_answer(&review, examined);
        let secrets = secret_items(added, &setup.pull.body);
        for (item, FileSecret { path, lines, .. }) in &secrets {
            // Passing no diff gives the item a link but no inline comment, above which GitHub would
            // quote the line with the secret.
            let commits = [&setup.change.merge_base, &setup.change.head];
            let place =
                ItemPlace::new(path.clone(), Some(*lines), &[], &setup.pull.html_url, commits);
            places.insert(item.id.clone(), place);
        }
        review.add_secret_items(secrets.into_iter().map(|(item, _)| item));
        review.mask(own_secrets::mask());
        let base =
            BaseBranch { name: setup.change.base_name.clone(), tip: setup.change.base_tip.clone() };
        Self {
            ending: Ending::of(review.verdict(), setup.is_recheck),
            posted_verdict: PostedVerdict {
                head: setup.change.head.clone(),
                patch_id: setup.change.patch_id.clone(),
                verdict: Some(review.verdict()),
                carried_from: None,
                details: Some(PostedVerdictDetails::of(&review, &setup.change.merge_base, base)),
            },
            summary: Some(summary(review, places, examined, setup)),
            steps_done: 0,
        }
    }

    /// The earlier verdict, if stage 01 has found that it applies to this change too.
    pub fn carried(setup: &Setup) -> Option<Self> {
        if setup.scope != ReviewScope::Carry {
            return None;
        }
        let posted_verdict = PostedVerdict { carried_from: None, ..setup.prior.clone()? };
        let carried =
            Self { ending: Ending::Carried, posted_verdict, summary: None, steps_done: 0 };
        Some(carried.bound_to(&setup.change))
    }

    /// The same verdict, moved to the head and the merge base of `change`. The caller must have
    /// made sure that this is the same change, as it is after a plain rebase.
    pub fn bound_to(&self, change: &PullChange) -> Self {
        let mut bound = self.clone();
        let posted_verdict = &mut bound.posted_verdict;
        if posted_verdict.head != change.head {
            posted_verdict.carried_from.get_or_insert(posted_verdict.head.clone());
            posted_verdict.head = change.head.clone();
        }
        if let Some(details) = &mut posted_verdict.details {
            details.merge_base = change.merge_base.clone();
        }
        bound
    }

    /// Adds what became of the fixes, with secrets masked.
    pub fn set_fixes(&mut self, mut fixes: Fixes) {
        let checks = fixes.pushed.iter_mut().flat_map(|pushed| &mut pushed.checks);
        for words in fixes.withheld.iter_mut().chain(checks) {
            *words = own_secrets::mask().text(words).into_owned();
        }
        if let Some(summary) = &mut self.summary {
            summary.fixes = fixes;
        }
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }

    pub fn posted_verdict(&self) -> &PostedVerdict {
        &self.posted_verdict
    }

    pub fn summary(&self) -> Option<&ReviewSummary> {
        self.summary.as_ref()
    }
}

/// The places of the items that come from this reply. An item kept from an earlier verdict gets no
/// place, and so no link, since its line numbers may be those of another head.
fn places_of_answer(
    review: &Assessment,
    examined: &Examined<Answer>,
) -> BTreeMap<String, ItemPlace> {
    let mut places = BTreeMap::new();
    if let Ok(answer) = examined.answer() {
        for item in answer.items.iter().filter(|item| review.items.contains(item)) {
            places.extend(answer.places.get(&item.id).map(|at| (item.id.clone(), at.clone())));
        }
    }
    places
}

fn summary(
    review: Assessment,
    places: BTreeMap<String, ItemPlace>,
    examined: &Examined<Answer>,
    setup: &Setup,
) -> ReviewSummary {
    let evidence = examined.evidence();
    let excluded =
        setup.files.iter().filter(|file| is_excluded(file) && setup.scope.includes(file.path()));
    let mut skipped =
        Vec::from_iter(excluded.map(|file| format!("{} ({})", file.path(), Omission::Excluded)));
    for (file, status) in &evidence.readings {
        if let FileStatus::Skipped(why) = status {
            skipped.push(format!("{} ({why})", file.path));
        }
    }
    ReviewSummary {
        places,
        review,
        reviewer: match &evidence.model {
            Some(model) => format!("{} ({model})", evidence.reviewer),
            None => evidence.reviewer.to_string(),
        },
        same_vendor: evidence.is_same_vendor,
        confinement: evidence
            .confinement
            .map_or("unknown", |confinement| confinement.name())
            .to_owned(),
        scope: setup.scope_in_words(),
        first_review: setup.freshness(),
        read: path_strings(evidence.files(&FileStatus::Read)),
        unread: path_strings(evidence.files(&FileStatus::Unread)),
        skipped,
        fixes: Fixes::default(),
    }
}

/// A file with the publication that is being posted to one pull request.
///
/// Posting takes several writes, and the process can die between two of them. For example, once the
/// needs-work label is removed, the labels no longer tell that the ending was `RecheckPass`. With
/// the journal, the next double-check finishes that same ending.
///
/// The file is in the user's cache, since the working directory may contain the pull request's own
/// files. It is believed only if its verdict is also on GitHub. Without a usable cache there is no
/// path, nothing is saved, and the next double-check reviews again.
pub struct Journal(Option<PathBuf>);

impl Journal {
    pub fn of(github: &GitHub<'_>) -> Self {
        let host = github.repo.host.clone().or(std::env::var("GH_HOST").ok());
        let host = host.unwrap_or_else(|| "github.com".to_owned());
        let name = text::digest(format!("{host}/{}#{}", github.repo, github.number).to_lowercase());
        let directory = files::cache_dir().map(|cache| cache.join("double-check"));
        let usable = directory.filter(|directory| files::create_private_dir(directory).is_ok());
        Self(usable.map(|directory| directory.join(&name[..32])))
    }

    /// Keeps two double-checks on this machine from both finding no comment and both posting one.
    /// `None` if there can be no lock file.
    pub fn lock(&self, longest_wait: Duration) -> Result<Option<File>> {
        let lock = self.0.as_ref().map(|path| files::open_lock(&path.with_extension("lock")));
        let Some(Ok(lock)) = lock else { return Ok(None) };
        let started = Instant::now();
        while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            if started.elapsed() > longest_wait {
                return Err(Failure::system("another run is still posting to this pull request"));
            }
            transport::sleep(Duration::from_millis(100))?;
        }
        Ok(Some(lock))
    }

    pub fn save(&self, publication: &Publication) {
        if let (Some(path), Ok(json)) = (&self.0, serde_json::to_vec(publication)) {
            let _ = files::replace(path, &json);
        }
    }

    /// The publication that was saved and never cleared, if there is one and it can be read.
    pub fn unfinished(&self) -> Option<Publication> {
        serde_json::from_slice(&std::fs::read(self.0.as_ref()?).ok()?).ok()
    }

    pub fn clear(&self) {
        if let Some(path) = &self.0 {
            let _ = std::fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_journal_whose_place_is_free_text_opens_whole() {
        let head = "a".repeat(40);
        let item = json!({
            "id": "D1", "origin": "new", "class": "must_fix", "worth_fixing": true,
            "where": "`total` in cart.py, line 2", "claim": "c", "evidence": "e",
        });
        let journal = json!({
            "ending": "first_fail",
            "receipt": {
                "head": head, "patch_id": null, "verdict": "needs-work", "carried_from": null,
                "record": {"merge_base": head, "tier": "low", "complete": true, "open": [item]},
            },
            "account": {
                "tier": "low", "intent": "i", "items": [item], "tests_and_docs": "t", "summary": "s",
                "flaw": null, "reviewer": "codex", "confinement": "sandbox", "scope": "full",
                "first_review": "absent", "read": ["cart.py"], "unread": [], "skipped": [],
                "fixes": {"pushed": null, "withheld": null},
                "places": {"D1": {"path": "cart.py", "lines": [2, 2], "url": "u", "in_diff": null}},
            },
            "steps_done": 1,
        });
        assert_eq!(json!(Publication::deserialize(&journal).unwrap()), journal);
    }
}
