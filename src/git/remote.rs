//! Other repositories: their addresses, fetching from them and pushing to them.

use super::Repo;
use crate::base::error::Result;
use crate::change::Oid;
use crate::sys::process::Output;

const PUSH: [&str; 4] = ["push", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"];

/// One address of a remote.
pub struct RemoteUrl {
    pub url: String,
    /// What `gh repo set-default` has noted on the remote: `base` for its own repository, or
    /// `OWNER/NAME` for another on its host.
    pub gh_default: Option<String>,
}

impl Repo {
    /// The remotes' URLs in gh's order: the one chosen with `gh repo set-default`, then upstream,
    /// github and origin. One that `insteadOf` rewrites comes rewritten, and then as it is written.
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

    /// The remote to which `git push` sends this branch, or else the first.
    pub fn push_remote(&self) -> Result<Option<String>> {
        let head = self.head_ref()?.unwrap_or_default();
        let branch = head.trim_start_matches("refs/heads/");
        let remotes = self.remotes()?;
        let own = |key: &str| format!("branch.{branch}.{key}");
        for key in [&own("pushRemote"), "remote.pushDefault", &own("remote")] {
            let remote = self.git(&["config", key]).optional()?;
            // A dot is this repository, for a branch that tracks a local one.
            if let Some(remote) = remote.filter(|remote| remote != ".") {
                return Ok(Some(remote));
            }
        }
        Ok(remotes.into_iter().next())
    }

    /// From where to fetch what was pushed to `remote`, which may push to another address.
    pub fn push_address(&self, remote: &str) -> Result<String> {
        let fetched = self.git(&["remote", "get-url", "--", remote]).optional()?;
        let pushed = self.git(&["remote", "get-url", "--push", "--", remote]).optional()?;
        Ok(pushed.filter(|url| Some(url) != fetched.as_ref()).unwrap_or(remote.to_owned()))
    }

    /// Where the receipts of a branch against `base` may be: first the remote that `base` is a
    /// branch of, then the one that is pushed to, then `others`.
    pub fn remotes_with_receipts(
        &self,
        base: Option<&str>,
        others: &[String],
    ) -> Result<Vec<String>> {
        let mut remotes = Vec::new();
        if let Some(base) = base {
            let full_name = ["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options"];
            let name = self.git(&full_name).args([base]).optional()?.unwrap_or_default();
            let is_its = |remote: &String| name.starts_with(&format!("refs/remotes/{remote}/"));
            remotes.extend(self.remotes()?.into_iter().find(is_its));
        }
        for remote in self.push_remote()?.iter().chain(others) {
            if !remotes.contains(remote) {
                remotes.push(remote.clone());
            }
        }
        Ok(remotes)
    }

    /// Where the ref `name` points at `url`. `None` if it is not there.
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

    /// Pushes the commit to the ref `name`, never by force. A refusal is in the output.
    pub fn push(&self, url: &str, commit: &Oid, name: &str) -> Result<Output> {
        self.git(&PUSH).args(["--quiet", "--", url, &format!("{commit}:{name}")]).attempt()
    }

    /// Git's words, if the server lets us push nothing at all. Nothing is sent.
    pub fn push_refusal(&self, url: &str, commit: &Oid, name: &str) -> Result<Option<String>> {
        let trial = self.git(&PUSH).args(["--dry-run", "--porcelain", "--", url]);
        let output = trial.args([format!("{commit}:{name}")]).attempt()?;
        // Git lists the ref once it is let in, also if the ref has moved on.
        Ok(output.stdout.is_empty().then(|| output.stderr_text()))
    }
}
