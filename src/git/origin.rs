//! The one remote of a private repository: who logs in there, and how much is fetched.

use super::Repo;
use crate::base::error::Result;

/// The remote's name. It is not `origin`, for which the user's global settings may have something.
const ORIGIN: &str = "rubber-duck-origin";
const FETCH: [&str; 4] = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];

impl Repo {
    /// Makes `url` the origin. Unless objects are borrowed, files are fetched only when needed.
    pub fn with_origin(mut self, url: &str) -> Self {
        self.pinned.push(format!("remote.{ORIGIN}.url={url}"));
        if !self.borrows_objects() {
            self.pinned.push(format!("remote.{ORIGIN}.promisor=true"));
            self.pinned.push(format!("remote.{ORIGIN}.partialCloneFilter=blob:none"));
        }
        // The empty value drops the user's helpers, which would answer first and store gh's token.
        if let Some(server) = server_of(url) {
            self.pinned.push(format!("credential.{server}.helper="));
            self.pinned.push(format!("credential.{server}.helper=!gh auth git-credential"));
        }
        self
    }

    /// Whether it has the old versions of all files, which it takes from the user's checkout.
    pub fn borrows_objects(&self) -> bool {
        self.objects.join("info/alternates").exists()
    }

    pub fn fetch(&self, refspec: &str) -> Result<()> {
        self.git(&FETCH).args(["--", ORIGIN, refspec]).bytes().map(drop)
    }

    /// Fetches in one go the missing files of `revisions`, which are as for `git rev-list`. A
    /// snapshot cannot fetch them, since it has no login.
    pub fn fetch_files(&self, revisions: &[String]) -> Result<()> {
        if self.borrows_objects() {
            return Ok(());
        }
        let list = self.git(&["rev-list", "--objects", "--missing=print", "--quiet"]);
        let missing = list.args(revisions).args(["--"]).text()?.replace('?', "");
        if missing.is_empty() {
            return Ok(());
        }
        // Told of our commits, the server would take it that we have their files.
        let git = self.git(&[&["-c", "fetch.negotiationAlgorithm=noop"], &FETCH[..]].concat());
        git.args(["--no-write-fetch-head", "--stdin", ORIGIN])
            .input(missing + "\n")
            .bytes()
            .map(drop)
    }
}

/// `https://host` of an address at which git asks for a password.
fn server_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))?;
    Some(format!("{scheme}://{}", rest.split('/').next()?))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_users_helper_neither_answers_for_the_origin_nor_is_told_its_password() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path();
        let script = |name: &str| {
            let text = format!(
                "#!/bin/sh\necho \"$@\" >> \"$0.log\"; echo username=u; echo password={name}"
            );
            fs_err::write(path.join(name), text).unwrap();
            fs_err::set_permissions(path.join(name), PermissionsExt::from_mode(0o755)).unwrap();
        };
        ["gh", "stale"].into_iter().for_each(script);
        let settings = format!("[credential]\nhelper = {}/stale", path.display());
        fs_err::write(path.join("settings"), settings).unwrap();
        let repo =
            Repo::create_private(path, None).unwrap().with_origin("https://hub.invalid/a/b.git");
        let credential = |verb: &str, host: &str, more: &str| {
            let git =
                repo.git(&["credential", verb]).env("PATH", path).env("GIT_CONFIG_NOSYSTEM", "1");
            let git = git.env("GIT_CONFIG_GLOBAL", path.join("settings"));
            git.input(format!("url=https://{host}/fork/b.git\n{more}")).text().unwrap()
        };
        assert!(credential("fill", "hub.invalid", "").contains("password=gh"));
        credential("approve", "hub.invalid", "username=u\npassword=gh\n");
        assert!(!path.join("stale.log").exists());
        assert!(credential("fill", "mirror.invalid", "").contains("password=stale"));
    }
}
