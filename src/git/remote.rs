//! Remotes: their addresses, which of them to use, listing their refs, and pushing to them.

use super::Repo;
use crate::base::error::Result;
use crate::change::Oid;
use crate::sys::process::Output;

const PUSH: [&str; 4] = ["push", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"];

/// One address of a remote.
pub struct RemoteUrl {
    pub url: String,
    /// The remote's `gh-resolved` setting, which `gh repo set-default` writes. It is `base` if the
    /// remote's own repository is the default, or `OWNER/NAME` for another one on its host.
    pub gh_default: Option<String>,
}

impl Repo {
    /// The URLs of the remotes in the order in which gh tries them: the one chosen with
    /// `gh repo set-default`, then `upstream`, `github`, `origin` and the rest. A URL that
    /// `insteadOf` rewrites is listed twice, first rewritten and then as it is configured.
    pub fn remote_urls(&self) -> Result<Vec<RemoteUrl>> {
        let mut names = self.remotes()?;
        names.sort_by_key(|name| ["upstream", "github", "origin"].map(|first| first != name));
        let mut all = Vec::new();
        for name in names {
            let setting = |key| self.git(&["config", &format!("remote.{name}.{key}")]).optional();
            let rewritten = self.git(&["remote", "get-url", "--", &name]).optional()?;
            let mut urls = Vec::from_iter(rewritten.into_iter().chain(setting("url")?));
            urls.dedup();
            let gh_default = setting("gh-resolved")?;
            all.extend(
                urls.into_iter().map(|url| RemoteUrl { url, gh_default: gh_default.clone() }),
            );
        }
        all.sort_by_key(|remote| remote.gh_default.is_none());
        Ok(all)
    }

    /// The remote to which `git push` sends the current branch. If none is configured, it is the
    /// first of `remotes`.
    pub fn push_remote(&self) -> Result<Option<String>> {
        let head = self.head_ref()?.unwrap_or_default();
        let branch = head.trim_start_matches("refs/heads/");
        let remotes = self.remotes()?;
        let of_branch = |key: &str| format!("branch.{branch}.{key}");
        for key in [&of_branch("pushRemote"), "remote.pushDefault", &of_branch("remote")] {
            let remote = self.git(&["config", key]).optional()?;
            // A dot is this repository, for a branch that tracks a local one.
            if let Some(remote) = remote.filter(|remote| remote != ".") {
                return Ok(Some(remote));
            }
        }
        Ok(remotes.into_iter().next())
    }

    /// Where to fetch from in order to see what was pushed to `remote`. That is its push URL if it
    /// has a separate one, and otherwise `remote` itself.
    pub fn push_address(&self, remote: &str) -> Result<String> {
        let fetched = self.git(&["remote", "get-url", "--", remote]).optional()?;
        let pushed = self.git(&["remote", "get-url", "--push", "--", remote]).optional()?;
        Ok(pushed.filter(|url| Some(url) != fetched.as_ref()).unwrap_or(remote.to_owned()))
    }

    /// The remotes to ask for a branch's receipts, each once: the remote of the base branch `base`,
    /// then the one that the branch is pushed to, then `others`.
    pub fn remotes_with_receipts(
        &self,
        base: Option<&str>,
        others: &[String],
    ) -> Result<Vec<String>> {
        let mut remotes = Vec::new();
        if let Some(base) = base {
            let full_name = ["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options"];
            let name = self.git(&full_name).args([base]).optional()?.unwrap_or_default();
            let has_base = |remote: &String| name.starts_with(&format!("refs/remotes/{remote}/"));
            remotes.extend(self.remotes()?.into_iter().find(has_base));
        }
        for remote in self.push_remote()?.iter().chain(others) {
            if !remotes.contains(remote) {
                remotes.push(remote.clone());
            }
        }
        Ok(remotes)
    }

    /// Asks the repository at `url` for the id of its ref `name`. It is `None` if there is no such
    /// ref.
    pub fn remote_ref(&self, url: &str, name: &str) -> Result<Option<Oid>> {
        let listing = self.git(&["ls-remote", "--", url, name]).text()?;
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|(_, listed)| *listed == name).and_then(|(id, _)| Oid::parse(id)))
    }

    /// The name of every ref at `url`.
    pub fn remote_ref_names(&self, url: &str) -> Result<Vec<String>> {
        let listing = self.git(&["ls-remote", "--", url]).text()?;
        Ok(listing.lines().filter_map(|line| Some(line.split_once('\t')?.1.to_owned())).collect())
    }

    /// Pushes `commit` to the ref `name`, never by force, and without running hooks. A rejected
    /// push is not an error, so the caller must check the output.
    pub fn push(&self, url: &str, commit: &Oid, name: &str) -> Result<Output> {
        self.git(&PUSH).args(["--quiet", "--", url, &format!("{commit}:{name}")]).attempt()
    }

    /// Tries a push without sending anything, and returns git's message if the server allows no
    /// push at all.
    pub fn push_refusal(&self, url: &str, commit: &Oid, name: &str) -> Result<Option<String>> {
        let trial = self.git(&PUSH).args(["--dry-run", "--porcelain", "--", url]);
        let output = trial.args([format!("{commit}:{name}")]).attempt()?;
        // Git lists the ref once the server has granted access, even if the push would be rejected
        // because the ref has moved on.
        Ok(output.stdout.is_empty().then(|| output.stderr_text()))
    }
}
