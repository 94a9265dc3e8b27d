//! A clean place for a reviewer's CLI that reads with its own tools, and a clean `git` for it.
//!
//! A `Snapshot` is a temporary repository whose work tree has exactly the reviewed files. It has
//! none of the checkout's hooks, unstaged edits or untracked files, and only the few settings that
//! are needed to read its history. It borrows the checkout's objects and copies its refs, so
//! `git log` and `git diff main...` work there. `seal` and `first_change` show afterwards whether
//! the reviewer wrote to it.
//!
//! `neutral_environment` keeps the user's diff programs away from the reviewer's own `git diff`, in
//! a snapshot or elsewhere.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::hooks::TRIAL_FILE;
use super::{Git, Repo, fields, nul_terminated};
use crate::base::error::{Context, Result};
use crate::base::path::RepoPath;
use crate::change::Oid;
use crate::sys::{files, process};

/// Overrides of global settings that would alter the files or how `git diff` shows them.
const SETTINGS: &str = "\
[core]
\tbare = false
\tautocrlf = false
\tfsmonitor =
\tuntrackedCache = false
\thooksPath = /dev/null
[color]
\tui = false
\tdiff = false
[diff]
\tnoprefix = false
\tmnemonicPrefix = false
\tsrcPrefix = a/
\tdstPrefix = b/
\trelative = false
\tsubmodule = short
\tignoreSubmodules = none
[gc]
\tauto = 0
[maintenance]
\tauto = false
";

/// Overrides the repository's `.gitattributes`. Each file gets the exact bytes of its blob, so an
/// LFS pointer stays a pointer, and no attribute can hide a file's diff.
const ATTRIBUTES: &str = "* -filter -text -ident !eol !working-tree-encoding !diff\n";

/// A script that replaces `git` on the reviewer's `PATH`, and adds the flags that switch external
/// diff programs off. No setting can switch `diff.external` off.
const WRAPPER: &str = include_str!("plain-diff.sh");

/// What a snapshot contains.
pub enum SnapshotSource<'a> {
    /// The checkout's HEAD and index as they are.
    Index,
    /// `tree` is staged and checked out on top of `head`, or of no commit. The `changed` files are
    /// checked out even if a sparse checkout leaves them out.
    Tree { tree: &'a Oid, head: Option<&'a Oid>, changed: &'a [RepoPath] },
}

/// A temporary checkout. Dropping this does not delete its directory.
pub struct Snapshot {
    repo: Repo,
    /// Whether the source is a partial clone, so that git fetches missing blobs into the snapshot's
    /// own object directory.
    fetches: bool,
}

/// The moment after which nothing in a snapshot should change.
pub struct Seal(ChangeTime);

/// A file's ctime in seconds and nanoseconds. Unlike the mtime, a program cannot set it.
type ChangeTime = (i64, i64);

impl Snapshot {
    /// Creates a snapshot of the repository `source` at `root`. It leaves nothing behind if it
    /// fails.
    pub fn create(source: &Repo, root: &Path, from: &SnapshotSource<'_>) -> Result<Self> {
        let created = Self::build(source, root, from);
        if created.is_err() {
            let _ = files::remove_tree(root);
        }
        let created =
            created.with_context(|| format!("snapshot of {} failed", source.root.display()));
        created.map_err(|failure| match failure.hint {
            None if !failure.is_cancelled() => failure.with_hint(files::NO_ROOM_HINT),
            _ => failure,
        })
    }

    fn build(source: &Repo, root: &Path, from: &SnapshotSource<'_>) -> Result<Self> {
        let git_dir = root.join(".git");
        for directory in ["objects/info", "refs/heads", "info"] {
            fs_err::create_dir_all(git_dir.join(directory))?;
        }
        let repo = Repo::of_git_dir(root, git_dir);
        let write = |name: &str, bytes: &[u8]| fs_err::write(repo.git_dir.join(name), bytes);
        let config = SourceConfig::read(source)?;
        write("config", config.for_snapshot(source)?.as_bytes())?;
        write("info/attributes", ATTRIBUTES.as_bytes())?;
        write("objects/info/alternates", &[source.objects.as_os_str().as_bytes(), b"\n"].concat())?;
        write("HEAD", head_file(source, from)?.as_bytes())?;
        copy_refs(source, &repo.git_dir)?;
        fill_index(source, &repo, from, config.is_sparse)?;
        check_out(&repo, config.is_sparse)?;
        Ok(Self { repo, fetches: !config.promisors.is_empty() })
    }

    pub fn root(&self) -> &Path {
        &self.repo.root
    }

    /// The directory that must stay writable for git to work in the snapshot, if there is one.
    pub fn writable(&self) -> Option<PathBuf> {
        self.fetches.then(|| self.repo.objects.clone())
    }

    /// The snapshot's directory for the directory `relative` of the checkout. It is the snapshot's
    /// root if any part of that path is not a real directory there, since a staged symlink could
    /// lead out of the snapshot.
    pub fn counterpart(&self, relative: &Path) -> PathBuf {
        let is_directory = |part: &Path| {
            self.root().join(part).symlink_metadata().is_ok_and(|found| found.is_dir())
        };
        if relative.ancestors().all(is_directory) {
            self.root().join(relative).components().collect()
        } else {
            self.root().to_owned()
        }
    }

    /// Copies the objects that the snapshot's refs and index reach, and cuts its link to the
    /// source's objects. All other objects, such as those of the user's stash, are then out of
    /// reach.
    pub fn stop_borrowing(&self) -> Result<()> {
        self.repo.git(&["repack", "-a", "-d", "-n", "--quiet", "--window=0"]).bytes()?;
        Ok(fs_err::remove_file(self.repo.objects.join("info/alternates"))?)
    }

    /// Makes `Repo::is_trial` true in the snapshot.
    pub fn mark_as_trial(&self) -> Result<()> {
        Ok(fs_err::write(self.repo.git_dir.join(TRIAL_FILE), "")?)
    }

    /// Makes `git diff` treat these files as binary, so that it prints none of their lines.
    pub fn hide_diffs(&self, paths: &[RepoPath]) -> Result<()> {
        let mut attributes = ATTRIBUTES.as_bytes().to_vec();
        for path in paths {
            // A space would end the pattern, and other bytes have special meanings too. So each
            // byte that is not plainly safe is replaced with the wildcard `?`.
            let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
            attributes.push(b'/');
            attributes
                .extend(path.bytes().iter().map(|byte| if is_plain(byte) { *byte } else { b'?' }));
            attributes.extend(b" -diff\n");
        }
        Ok(fs_err::write(self.repo.git_dir.join("info/attributes"), attributes)?)
    }

    /// Records the file system's current time, so that `first_change` can find any later write.
    pub fn seal(&self) -> Result<Seal> {
        let probe = self.repo.objects.join("info/sealed");
        let now = || -> Result<ChangeTime> {
            fs_err::write(&probe, "x")?;
            Ok(change_time(&fs_err::metadata(&probe)?))
        };
        let sealed = now()?;
        // File times are coarse: wait for the next tick, so that no later write shares this one.
        for _ in 0..3000 {
            if now()? > sealed {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(Seal(sealed))
    }

    /// A path that has been written since `seal`, if there is any. `tree` is what the index should
    /// still contain. Git's object directory is not checked.
    pub fn first_change(&self, seal: &Seal, tree: &Oid) -> Result<Option<PathBuf>> {
        let Repo { root, git_dir, index, objects, .. } = &self.repo;
        let mut changed_directory = None;
        for entry in WalkDir::new(root)
            .follow_root_links(false)
            .into_iter()
            .filter_entry(|entry| entry.path() != objects)
        {
            let entry = entry?;
            let path = entry.path();
            if path == git_dir || change_time(&fs_err::symlink_metadata(path)?) <= seal.0 {
                continue;
            }
            // `git status` refreshes the index without changing what it stages.
            if path == index && self.repo.staged_changes(tree.as_str())?.is_empty() {
                continue;
            }
            let relative = Path::new(".").join(path.strip_prefix(root)?);
            if !entry.file_type().is_dir() {
                return Ok(Some(relative));
            }
            // The name of a changed file tells the user more, so the search goes on.
            changed_directory = Some(relative);
        }
        if changed_directory.is_none() && !index.exists() {
            return Ok(Some("./.git/index".into()));
        }
        Ok(changed_directory)
    }
}

fn change_time(metadata: &std::fs::Metadata) -> ChangeTime {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// The text of the snapshot's `HEAD` file. It names the checkout's branch if that is at the wanted
/// commit. Otherwise HEAD is detached or, if no commit is wanted, on a branch that has none.
fn head_file(source: &Repo, from: &SnapshotSource<'_>) -> Result<String> {
    let current = source.commit("HEAD")?;
    let wanted = match from {
        SnapshotSource::Index => current.as_ref(),
        SnapshotSource::Tree { head, .. } => *head,
    };
    Ok(match (source.head_ref()?, wanted) {
        (Some(branch), wanted) if wanted == current.as_ref() => format!("ref: {branch}\n"),
        (_, Some(commit)) => format!("{commit}\n"),
        (_, None) => "ref: refs/heads/rubber-duck-no-commit\n".to_owned(),
    })
}

/// Copies all refs except the stash, and the list of a shallow clone's boundary commits.
fn copy_refs(source: &Repo, git_dir: &Path) -> Result<()> {
    let mut packed = String::new();
    for line in
        source.git(&["for-each-ref", "--format=%(objectname) %(refname) %(symref)"]).text()?.lines()
    {
        let mut words = line.split(' ');
        let (Some(id), Some(name)) = (words.next(), words.next()) else { continue };
        // A stash may contain untracked files, such as `.env`, and `git log --all -p` would print
        // them.
        if name == "refs/stash" {
            continue;
        }
        let per_worktree = ["refs/bisect/", "refs/worktree/", "refs/rewritten/"]
            .iter()
            .any(|start| name.starts_with(start));
        // Symbolic refs and the refs of one worktree need files of their own. All others go into
        // `packed-refs`.
        let loose = match words.next().filter(|target| !target.is_empty()) {
            Some(target) => format!("ref: {target}\n"),
            None if per_worktree => format!("{id}\n"),
            None => {
                writeln!(packed, "{id} {name}")?;
                continue;
            }
        };
        let file = git_dir.join(name);
        fs_err::create_dir_all(file.parent().unwrap_or(git_dir))?;
        fs_err::write(file, loose)?;
    }
    fs_err::write(git_dir.join("packed-refs"), packed)?;
    if let Some(id) = source.resolve("ORIG_HEAD")? {
        fs_err::write(git_dir.join("ORIG_HEAD"), format!("{id}\n"))?;
    }
    for (directory, name) in [(&source.git_dir, "FETCH_HEAD"), (&source.common_dir, "shallow")] {
        files::optional(fs_err::copy(directory.join(name), git_dir.join(name)))?;
    }
    Ok(())
}

fn fill_index(
    source: &Repo,
    snapshot: &Repo,
    from: &SnapshotSource<'_>,
    is_sparse: bool,
) -> Result<()> {
    // Only the index knows which entries are sparse or intent-to-add.
    if is_sparse || matches!(from, SnapshotSource::Index) {
        source.copy_index(&snapshot.index)?;
        // A split index keeps most of its entries in these files.
        for entry in fs_err::read_dir(&source.git_dir)?.flatten() {
            if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                files::optional(fs_err::copy(
                    entry.path(),
                    snapshot.git_dir.join(entry.file_name()),
                ))?;
            }
        }
    }
    if let SnapshotSource::Tree { tree, changed, .. } = from {
        snapshot.git(&["read-tree", "-i", "--reset", tree.as_str()]).bytes()?;
        if is_sparse {
            let names = nul_terminated(changed.iter().map(RepoPath::to_os_string));
            snapshot
                .git(&["update-index", "--no-skip-worktree", "-z", "--stdin"])
                .input(names)
                .bytes()?;
        }
    }
    Ok(())
}

fn check_out(snapshot: &Repo, is_sparse: bool) -> Result<()> {
    let git = snapshot.git(&["-c", "checkout.workers=0", "checkout-index", "--force", "--index"]);
    if !is_sparse {
        return git.args(["--all"]).bytes().map(drop);
    }
    // Before git 2.36, `--all` also writes the files outside a sparse checkout. So the files are
    // listed here: `H` marks those inside it.
    let listing = snapshot.git(&["ls-files", "-t", "-z"]).bytes()?;
    let included = fields(&listing).filter_map(|entry| entry.strip_prefix(b"H "));
    let names = nul_terminated(included.map(|name| OsStr::from_bytes(name).to_owned()));
    git.args(["-z", "--stdin"]).input(names).bytes().map(drop)
}

/// The few settings of the checkout without which its objects and refs cannot be read.
#[derive(Default)]
struct SourceConfig {
    is_sparse: bool,
    is_sha256: bool,
    /// The remotes from which a partial clone fetches missing objects.
    promisors: Vec<String>,
    /// The keys and values from which git works out `@{upstream}`.
    tracking: Vec<(String, String)>,
}

impl SourceConfig {
    fn read(source: &Repo) -> Result<Self> {
        let keys = r"^(core\.sparsecheckout|extensions\.(objectformat|partialclone)|remote\..*\.(promisor|fetch)|branch\..*\.(remote|merge))$";
        // The origin of a private repository is in `pinned`, and is left out here. Fetching from it
        // takes the user's login, which a snapshot must not need.
        let output = Repo { pinned: Vec::new(), ..source.clone() }
            .git(&["config", "-z", "--type=bool-or-str", "--get-regexp", keys])
            .attempt()?
            .stdout;
        let mut config = Self::default();
        for entry in fields(&output).map(String::from_utf8_lossy) {
            match entry.split_once('\n').unwrap_or((&entry, "true")) {
                ("core.sparsecheckout", value) => config.is_sparse = value == "true",
                ("extensions.objectformat", value) => config.is_sha256 = value == "sha256",
                ("extensions.partialclone", remote) => config.promisors.push(remote.to_owned()),
                (key, value) if !key.ends_with(".promisor") => {
                    config.tracking.push((key.to_owned(), value.to_owned()))
                }
                (key, "true") => {
                    let remote =
                        key.strip_prefix("remote.").and_then(|key| key.strip_suffix(".promisor"));
                    config.promisors.extend(remote.map(str::to_owned));
                }
                _ => {}
            }
        }
        Ok(config)
    }

    /// The text of the snapshot's config file.
    fn for_snapshot(&self, source: &Repo) -> Result<String> {
        let mut config = format!("{SETTINGS}[core]\n\trepositoryformatversion = 1\n");
        if self.is_sha256 {
            config.push_str("[extensions]\n\tobjectformat = sha256\n");
        }
        for (key, value) in &self.tracking {
            if let Some((section, rest)) = key.split_once('.')
                && let Some((name, field)) = rest.rsplit_once('.')
            {
                writeln!(config, "[{section} {}]\n\t{field} = {}", quoted(name), quoted(value))?;
            }
        }
        for remote in &self.promisors {
            // This applies the checkout's `insteadOf` aliases, which the snapshot does not get.
            let url = source.git(&["ls-remote", "--get-url", "--", remote]).text()?;
            // A relative path is relative to the checkout, so it is made absolute.
            let is_remote = url
                .split('/')
                .next()
                .is_some_and(|start| start.contains(':') || start.starts_with('~'));
            let url = if is_remote { url } else { source.root.join(url).display().to_string() };
            let (remote, url) = (quoted(remote), quoted(&url));
            writeln!(
                config,
                "[remote {remote}]\n\turl = {url}\n\tpromisor = true\n\tpartialclonefilter = blob:none"
            )?;
        }
        Ok(config)
    }
}

/// Quotes the text for use as a value or as a subsection's name in git's config.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// The environment variables that keep a reviewer's `git` in `directory` from running the user's
/// diff, textconv or fsmonitor programs. It is empty if none is configured.
///
/// Such a program would change what the reviewer reads, and can be anything that the repository
/// configures. A diff program also needs a temporary file, which codex's own sandbox refuses.
///
/// This writes `WRAPPER` into a folder under `private`, and puts that folder first on `PATH`.
pub fn neutral_environment(
    directory: &Path,
    private: &Path,
) -> Result<Vec<(&'static str, OsString)>> {
    let Some(real) = process::find("git") else { return Ok(Vec::new()) };
    let programs = r"^(diff\.external|diff\..*\.(command|textconv)|core\.fsmonitor)$";
    let mut git = Git::at(
        directory,
        &["config", "-z", "--show-scope", "--name-only", "--get-regexp", programs],
    );
    process::remove_env(&mut git.command, |name| name.starts_with("GIT_"));
    let output = git.attempt()?.stdout;
    let listing: Vec<&[u8]> = fields(&output).collect();
    let configured = listing.as_chunks().0.iter().filter(|[scope, _]| *scope != b"command");
    // A shell profile may put the real git first on `PATH` again. So each diff program is also set
    // to `false`, which makes git fail instead of running it.
    let disabled = |[_, key]: &[&[u8]; 2]| {
        // Git before 2.36 would take `false` for the name of an fsmonitor hook.
        let off = if *key == b"core.fsmonitor" { "" } else { "false" };
        format!("'{}'='{off}'", String::from_utf8_lossy(key).replace('\'', r"'\''"))
    };
    let overrides: Vec<String> = configured.map(disabled).collect();
    if overrides.is_empty() {
        return Ok(Vec::new());
    }

    let bin = private.join("bin");
    files::create_private_dir(&bin)?;
    let real = shlex::try_quote(&real.to_string_lossy())?.into_owned();
    files::write_private(&bin.join("git"), WRAPPER.replace("exec git", &format!("exec {real}")))?;
    fs_err::set_permissions(bin.join("git"), std::fs::Permissions::from_mode(0o700))?;
    let inherited = process::search_path();
    let path = std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&inherited)))?;
    Ok(vec![("PATH", path), ("GIT_CONFIG_PARAMETERS", overrides.join(" ").into())])
}
