//! Other repositories: their addresses, fetching from them and pushing to them.

use super::Repo;
use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::sys::process::Output;

impl Repo {
    /// The remotes' URLs in gh's order: the one chosen with `gh repo set-default`, then upstream,
    /// github and origin.
    pub fn remote_urls(&self) -> Result<Vec<String>> {
        let listing = self.git(&["config", "--get-regexp", r"^remote\..*\.(url|gh-resolved)$"]);
        let listing = listing.optional()?.unwrap_or_default();
        let entries: Vec<(&str, &str)> =
            listing.lines().filter_map(|line| line.split_once(' ')).collect();
        let urls = entries.iter().filter_map(|(key, url)| Some((key.strip_suffix(".url")?, *url)));
        let mut urls: Vec<(&str, &str)> = urls.collect();
        urls.sort_by_key(|(remote, _)| {
            let is_chosen = entries.contains(&(&format!("{remote}.gh-resolved"), "base"));
            (
                !is_chosen,
                ["remote.upstream", "remote.github", "remote.origin"].map(|name| name != *remote),
            )
        });
        Ok(urls.into_iter().map(|(_, url)| url.to_owned()).collect())
    }

    pub fn fetch(&self, url: &str, refspec: &str) -> Result<()> {
        let fetch =
            ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", url, refspec];
        self.git(&fetch).bytes().map(drop)
    }

    /// Where the ref `name` points at `url`. `None` if it is not there.
    pub fn remote_ref(&self, url: &str, name: &str) -> Result<Option<Oid>> {
        let listing = self.git(&["ls-remote", "--", url, name]).text()?;
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|(_, listed)| *listed == name).and_then(|(id, _)| Oid::parse(id)))
    }

    /// Pushes the commit to the ref `name`, never by force. A refusal is in the output.
    pub fn push(&self, url: &str, commit: &Oid, name: &str) -> Result<Output> {
        let push = ["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--", url];
        self.git(&push).args([format!("{commit}:{name}")]).attempt()
    }
}
