//! Finding the skills that declare review criteria.
//!
//! A change never configures its own review, so whatever git tracks is read from the base
//! revision, even when a symlink in the user's own skills leads to it.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::domain::change::Oid;
use crate::domain::error::{Result, refuse};
use crate::domain::path::RepoPath;
use crate::domain::prompt::{Criterion, criteria_section};
use crate::git::Repo;
use crate::reviewer::Reviewer;
use crate::sys::files;

const SKILL_FILE: &str = "SKILL.md";
pub const SHARED_SKILLS: &str = ".agents/skills";
const DEEPEST: usize = 4;
/// Symlinks followed in a row inside the base revision.
const MOST_LINKS: usize = 4;

/// The criteria of the skills. `names` picks some; `None` is all, and `none` none.
pub fn collect(
    repo: &Repo,
    base: &Oid,
    tree: &Oid,
    names: Option<&[String]>,
) -> Result<Vec<Criterion>> {
    if names.is_some_and(|names| names.is_empty() || names == ["none"]) {
        return Ok(Vec::new());
    }
    let mut search = Search { repo, base, tree, found: Vec::new() };
    let project = Reviewer::all().map(|reviewer| reviewer.profile().project_skills);
    let project: Vec<RepoPath> =
        project.chain([".copilot/skills", SHARED_SKILLS]).map(RepoPath::from).collect();
    search.in_base(&project, MOST_LINKS)?;
    let homes =
        Reviewer::all().filter_map(|reviewer| Some(reviewer.profile().home_dir()?.join("skills")));
    let on_disk = project.iter().map(|directory| repo.root.join(directory.as_str()));
    for directory in
        on_disk.chain(homes).chain(std::env::home_dir().map(|home| home.join(SHARED_SKILLS)))
    {
        search.on_disk(&directory)?;
    }
    let mut found = search.found;
    found.sort();
    found.dedup();
    let Some(names) = names else { return Ok(found) };
    if let Some(unknown) =
        names.iter().find(|name| !found.iter().any(|criterion| criterion.name == **name))
    {
        let known: Vec<&str> = found.iter().map(|criterion| criterion.name.as_str()).collect();
        let hint = format!("choose from: {}", [known, vec!["none"]].concat().join(", "));
        return Err(refuse(
            format!("no skill named {unknown:?} has a `## Review Criteria` section"),
            hint,
        ));
    }
    found.retain(|criterion| names.contains(&criterion.name));
    Ok(found)
}

struct Search<'a> {
    repo: &'a Repo,
    base: &'a Oid,
    tree: &'a Oid,
    found: Vec<Criterion>,
}

impl Search<'_> {
    fn in_base(&mut self, places: &[RepoPath], links_left: usize) -> Result<()> {
        for (path, version) in self.repo.files(self.base, places)? {
            let is_link = version.mode == "120000";
            if !is_link && path.file_name() != SKILL_FILE {
                continue;
            }
            let content = self.repo.file_at(self.base, &path)?.unwrap_or_default();
            let location = PathBuf::from(path.to_os_string());
            if !is_link {
                self.add(&location, &content)?;
                continue;
            }
            let target = location.with_file_name("").join(&*String::from_utf8_lossy(&content));
            match RepoPath::inside(&target) {
                Some(target) if path.file_name() == SKILL_FILE => {
                    let content = self.repo.file_at(self.base, &target)?;
                    self.add(&location, &content.unwrap_or_default())?;
                }
                Some(target) if links_left > 0 => self.in_base(&[target], links_left - 1)?,
                Some(_) => {}
                None => self.on_disk(&self.repo.root.join(target))?,
            }
        }
        Ok(())
    }

    fn on_disk(&mut self, directory: &Path) -> Result<()> {
        let walk = WalkDir::new(directory).follow_links(true).max_depth(DEEPEST).into_iter();
        // A broken link or a loop is no skill.
        for entry in walk
            .flatten()
            .filter(|entry| entry.file_name() == SKILL_FILE && entry.file_type().is_file())
        {
            let real = fs_err::canonicalize(entry.path())?;
            let submodule = real
                .ancestors()
                .find(|part| self.relative(part).is_some() && part.join(".git").exists());
            let content =
                match (self.relative(&real), submodule.and_then(|part| self.relative(part))) {
                    _ if self.is_behind_tracked_link(entry.path())? => None,
                    (_, Some(submodule)) if self.repo.is_tracked(self.tree, &submodule)? => {
                        self.in_submodule(&submodule, &real)?
                    }
                    (Some(path), _) if self.repo.is_tracked(self.tree, &path)? => {
                        self.repo.file_at(self.base, &path)?
                    }
                    _ => Some(fs_err::read(&real)?),
                };
            self.add(entry.path(), &content.unwrap_or_default())?;
        }
        Ok(())
    }

    /// The file at the commit that the base revision pins the submodule to.
    fn in_submodule(&self, submodule: &RepoPath, file: &Path) -> Result<Option<Vec<u8>>> {
        let root = self.repo.root.join(submodule.to_os_string());
        let pinned = self.repo.files(self.base, std::slice::from_ref(submodule))?.remove(submodule);
        match pinned.zip(RepoPath::inside(file.strip_prefix(&root)?)) {
            Some((pinned, path)) => Repo::open(&root)?.file_at(&pinned.id, &path),
            None => Ok(None),
        }
    }

    fn relative(&self, path: &Path) -> Option<RepoPath> {
        RepoPath::inside(path.strip_prefix(&self.repo.root).ok()?)
    }

    /// Whether the path goes through a symlink that the change adds or edits. The change decides
    /// where such a link leads; the base's own links are followed in `in_base`.
    fn is_behind_tracked_link(&self, path: &Path) -> Result<bool> {
        for link in
            path.ancestors().filter(|part| part.is_symlink()).filter_map(|part| self.relative(part))
        {
            if self.repo.is_tracked(self.tree, &link)?
                && self.repo.file_at(self.base, &link)? != self.repo.file_at(self.tree, &link)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn add(&mut self, file: &Path, content: &[u8]) -> Result<()> {
        // A skill without criteria is none of our business, however it was saved.
        let letters: Vec<u8> = content
            .iter()
            .filter(|byte| byte.is_ascii_alphabetic())
            .map(u8::to_ascii_lowercase)
            .collect();
        if memchr::memmem::find(&letters, b"reviewcriteria").is_none() {
            return Ok(());
        }
        let markdown = files::read_text_from(content, &format!("skill {}", file.display()))?;
        let name = file
            .parent()
            .and_then(Path::file_name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        self.found.extend(criteria_section(&markdown).map(|text| Criterion { name, text }));
        Ok(())
    }
}
