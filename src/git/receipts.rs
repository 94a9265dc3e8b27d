//! Stores receipts in a git ref, so that they can be pushed and fetched like code. `crate::receipt`
//! knows what a receipt says, and checks its signature.
//!
//! Each commit of the ref adds two files, `ab/ID.json` and `ab/ID.json.sig`, where `ab` is the
//! start of the receipt's id. So two people never write to the same file.

use std::collections::BTreeMap;

use super::{Repo, fields};
use crate::base::error::{Result, refuse};
use crate::base::limits::RECEIPT_BYTES;
use crate::base::text;
use crate::change::Oid;

pub const RECEIPTS_REF: &str = "refs/rubber-duck/receipts";
/// Below this is a ref for each remote, with the receipts that it had at the last fetch. The next
/// fetch then needs to download only the new ones.
const FETCHED_REFS: &str = "refs/rubber-duck/fetched";
/// About the most bytes of receipts that are kept in memory at once.
const BATCH_BYTES: usize = 4 * RECEIPT_BYTES;

/// The blobs of one receipt.
#[derive(Clone)]
pub struct ReceiptFiles {
    pub id: String,
    pub body: Oid,
    pub signature: Option<Oid>,
}

impl Repo {
    /// Fetches the receipts of `remote`, and returns their latest commit. It is `None` if the
    /// remote has no receipts.
    pub fn fetch_receipts(&self, remote: &str) -> Result<Option<Oid>> {
        let Some(tip) = self.remote_ref(remote, RECEIPTS_REF)? else { return Ok(None) };
        if self.fetched_receipts(remote)?.as_ref() == Some(&tip) {
            return Ok(Some(tip));
        }
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-filter"];
        let quietly = ["--no-write-fetch-head", "--no-auto-maintenance", "--refmap="];
        self.git(&fetch).args(quietly).args(["--", remote, RECEIPTS_REF]).bytes()?;
        if self.commit(tip.as_str())?.as_ref() != Some(&tip) {
            return Err(refuse(
                format!("its {RECEIPTS_REF} is no commit, so it holds no receipts"),
                format!("delete it with `git push REMOTE :{RECEIPTS_REF}`, then `receipt push`"),
            ));
        }
        self.remember_receipts(remote, &tip)?;
        Ok(Some(tip))
    }

    /// The latest commit of receipts that is known from `remote`, without asking it.
    pub fn fetched_receipts(&self, remote: &str) -> Result<Option<Oid>> {
        self.commit(&fetched_ref(remote))
    }

    /// Records that the receipts of `remote` are at `tip`. That only saves time later, so it is not
    /// an error if it fails, as it does when another process has locked the ref.
    pub fn remember_receipts(&self, remote: &str, tip: &Oid) -> Result<()> {
        self.git(&["update-ref", &fetched_ref(remote), tip.as_str()]).attempt().map(drop)
    }

    /// Calls `visit` with each receipt in `commit` and with the bytes of its body. Those are `None`
    /// if the body is larger than `RECEIPT_BYTES`.
    pub fn visit_receipts(
        &self,
        commit: &Oid,
        mut visit: impl FnMut(ReceiptFiles, Option<Vec<u8>>),
    ) -> Result<()> {
        let files = self.files(commit, &[])?;
        let blobs = BTreeMap::from_iter(files.iter().map(|(path, file)| (path.as_str(), &file.id)));
        let receipts = Vec::from_iter(blobs.iter().filter_map(|(path, body)| {
            Some(ReceiptFiles {
                id: path.strip_suffix(".json")?.rsplit('/').next()?.to_owned(),
                body: (*body).clone(),
                signature: blobs.get(format!("{path}.sig").as_str()).copied().cloned(),
            })
        }));
        let bodies = Vec::from_iter(receipts.iter().map(|receipt| receipt.body.clone()));
        let mut sizes = self.blob_sizes(&bodies)?.into_iter();
        let (mut start, mut bytes) = (0, 0);
        for end in 1..=receipts.len() {
            bytes += sizes.next().flatten().unwrap_or_default();
            if bytes >= BATCH_BYTES || end == receipts.len() {
                let contents = self.blobs_up_to(RECEIPT_BYTES, &bodies[start..end])?;
                for (receipt, content) in receipts[start..end].iter().zip(contents) {
                    visit(receipt.clone(), content);
                }
                (start, bytes) = (end, 0);
            }
        }
        Ok(())
    }

    /// Creates a commit on top of `tip` that adds one receipt. It moves no ref.
    pub fn add_receipt(
        &self,
        tip: Option<&Oid>,
        id: &str,
        body: &[u8],
        signature: &[u8],
    ) -> Result<Oid> {
        let folder = &id[..2];
        let mut added = Vec::new();
        for (ending, content) in [("json", body), ("json.sig", signature)] {
            let blob = self.git(&["hash-object", "-w", "--stdin"]).input(content).oid()?;
            added.push((format!("100644 blob {blob}"), format!("{id}.{ending}")));
        }
        let inner = self.tree_with(tip.map(|tip| format!("{tip}:{folder}")), &added)?;
        let added = [(format!("040000 tree {inner}"), folder.to_owned())];
        let root = self.tree_with(tip.map(Oid::to_string), &added)?;
        self.synthetic_commit(&root, tip.as_slice())
    }

    /// Creates a tree with the entries of the tree `old`, if that exists, and those of `added`.
    /// Each of `added` is a `MODE TYPE ID` and a name, and replaces an old entry of that name.
    fn tree_with(&self, old: Option<String>, added: &[(String, String)]) -> Result<Oid> {
        let mut listing = Vec::new();
        if let Some(old) = old
            && self.git(&["cat-file", "-t", &old]).optional()?.is_some_and(|kind| kind != "blob")
        {
            listing = self.git(&["ls-tree", "-z", "--full-tree", &old]).bytes()?;
        }
        let mut input = Vec::new();
        for entry in fields(&listing) {
            if !added.iter().any(|(_, name)| entry.ends_with(format!("\t{name}").as_bytes())) {
                input.extend(entry.iter().chain(b"\0"));
            }
        }
        for (object, name) in added {
            input.extend(format!("{object}\t{name}\0").bytes());
        }
        self.git(&["mktree", "-z"]).input(input).oid()
    }
}

/// `remote` may be a URL, which is not valid in the name of a ref, so it is hashed.
fn fetched_ref(remote: &str) -> String {
    format!("{FETCHED_REFS}/{}", &text::digest(remote)[..16])
}
