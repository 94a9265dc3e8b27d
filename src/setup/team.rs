//! The two files that `init --team` writes: the user's key goes into `signers` in the project's
//! settings, and a GitHub workflow checks the receipts of each pull request.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::base::error::{Result, refuse};
use crate::change::skip::SETTINGS_FILE;
use crate::config::signer;
use crate::git::Repo;
use crate::receipt::keys;
use crate::sys::files::{self, Installed, put};

const WORKFLOWS: &str = ".github/workflows";
const WORKFLOW_NAME: &str = "rubber-duck.yml";
const WORKFLOW: &str = include_str!("../../action/receipts-workflow.yml");
/// The workflow's placeholder for the repository and commit of rubber-duck's GitHub Action. It
/// stays until the user names them.
pub const UNKNOWN_ACTION: &str = "OWNER/rubber-duck@COMMIT";

/// Lists the user's public key in `signers`, and changes nothing else in the file.
pub fn add_signer(repo: &Repo, named_key: Option<&Path>) -> Result<Installed> {
    let signer = keys::public_key(repo, named_key)?;
    let by_hand = format!("add this key to `signers` yourself: {}", signer.line());
    let path = repo.root.join(SETTINGS_FILE);
    refuse_link(repo, &path, &by_hand)?;
    let before = files::optional(fs_err::read(&path))?.unwrap_or_default();
    let after = String::from_utf8(before)
        .map_err(|_| "is not UTF-8".to_owned())
        .and_then(|text| signer::added_to(&text, &signer))
        .map_err(|why| refuse(format!("{SETTINGS_FILE} {why}, so it was left alone"), by_hand))?;
    let mode = path.metadata().map_or(0o644, |file| file.mode() & 0o777);
    Ok(Installed { place: SETTINGS_FILE.to_owned(), ..put(&path, &after, mode)? })
}

/// Writes the workflow, unless one of the project's workflows already checks receipts. `action`
/// replaces `UNKNOWN_ACTION`. A workflow that an earlier `init` wrote with that placeholder is
/// written again, if nobody has edited it.
pub fn add_workflow(repo: &Repo, action: Option<&str>) -> Result<Installed> {
    let folder = repo.root.join(WORKFLOWS);
    let text_of = |path: &Path| files::read_text(path, "workflow").unwrap_or_default();
    for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name());
        let is_workflow =
            path.extension().is_some_and(|extension| extension == "yml" || extension == "yaml");
        let text = if is_workflow { text_of(&path) } else { String::new() };
        let is_unfinished = name == WORKFLOW_NAME && text == WORKFLOW;
        if !is_unfinished && (text.contains("mode: receipts") || text.contains("--receipts")) {
            return Ok(Installed {
                place: format!("{WORKFLOWS}/{}", name.display()),
                is_new: false,
            });
        }
    }
    let (path, place) = (folder.join(WORKFLOW_NAME), format!("{WORKFLOWS}/{WORKFLOW_NAME}"));
    let by_hand = "add the job from docs/details/team.md of rubber-duck to a workflow yourself";
    refuse_link(repo, &path, by_hand)?;
    if path.exists() && text_of(&path) != WORKFLOW {
        return Err(refuse(format!("{place} checks no receipts, and was left alone"), by_hand));
    }
    let workflow = WORKFLOW.replace(UNKNOWN_ACTION, action.unwrap_or(UNKNOWN_ACTION));
    Ok(Installed { place, ..put(&path, &workflow, 0o644)? })
}

/// Whether the workflow at `place`, a path from the repository's root, still has `UNKNOWN_ACTION`.
pub fn lacks_action(repo: &Repo, place: &str) -> Result<bool> {
    Ok(files::read_text(&repo.root.join(place), "workflow")?.contains(UNKNOWN_ACTION))
}

/// Refuses to write through a symbolic link. Whoever made the repository chose where its links
/// lead, which could be any file of the user's.
fn refuse_link(repo: &Repo, path: &Path, hint: &str) -> Result<()> {
    match files::link_on_way(&repo.root, path) {
        Some(link) => {
            Err(refuse(format!("{} is a link, so it was left alone", link.display()), hint))
        }
        None => Ok(()),
    }
}
