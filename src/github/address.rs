//! Works out which pull request the user means, and in which repository.
//!
//! `PullName` parses the argument, which is a number or a URL. A bare number names no repository,
//! so `repository_of_checkout` and `first_on_github` then find it from the checkout's remotes, in
//! the way that gh does.

use std::fmt;
use std::time::Duration;

use crate::base::error::Result;
use crate::git::Repo;
use crate::git::remote::RemoteUrl;
use crate::sys::process;

/// The time limit for `ssh -G` and `gh auth token`, which only read their own settings.
const DEADLINE: Duration = Duration::from_secs(20);

/// A repository on GitHub. It is displayed as `owner/name`.
#[derive(Clone, Debug, PartialEq)]
pub struct RepoName {
    /// The host in lower case. With `None`, gh's default host applies.
    pub host: Option<String>,
    pub owner: String,
    pub name: String,
}

impl RepoName {
    /// Parses `owner/name` or `host/owner/name`, as gh's `--repo` takes it.
    pub fn parse(text: &str) -> Option<Self> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [owner, name] => Self::new(None, owner, name),
            [host, owner, name] => Self::new(Some(host), owner, name),
            _ => None,
        }
    }

    /// The repository of an HTTP, SSH or scp-like git URL. An SSH alias in it is not resolved.
    pub fn from_remote(url: &str) -> Option<Self> {
        let (host, path) = host_and_path(url)?;
        let path = path.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        Self::new(Some(host), owner, name)
    }

    fn on_host(&self, host: &str) -> Option<Self> {
        Self::new(Some(host), &self.owner, &self.name)
    }

    /// Accepts only plain names, since they become part of a request's path. A `..` or a `?` could
    /// send the request elsewhere.
    fn new(host: Option<&str>, owner: &str, name: &str) -> Option<Self> {
        let is_name = |part: &str| {
            part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && part.contains(|c| c != '.')
        };
        let host = host.map(|host| match host.to_lowercase() {
            alias if matches!(&*alias, "www.github.com" | "ssh.github.com") => "github.com".into(),
            host => host,
        });
        [owner, name].into_iter().chain(host.as_deref()).all(is_name).then(|| Self {
            host: host.clone(),
            owner: owner.to_owned(),
            name: name.to_owned(),
        })
    }

    /// Whether both are one repository. Letter case is ignored, and a missing host matches any
    /// host.
    pub fn is_same(&self, other: &Self) -> bool {
        self.to_string().eq_ignore_ascii_case(&other.to_string())
            && self.host.as_ref().zip(other.host.as_ref()).is_none_or(|(one, other)| one == other)
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.owner, self.name)
    }
}

/// A pull request as the user named it.
#[derive(Clone, Debug, PartialEq)]
pub struct PullName {
    pub number: u64,
    pub repo: Option<RepoName>,
}

impl PullName {
    /// Parses `742`, `#742`, `owner/name#742`, or the URL of any tab of the pull request.
    pub fn parse(text: &str) -> Option<Self> {
        let url = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
        let (repo, number) = match (url, text.split_once('#')) {
            (Some(url), _) => {
                let parts: Vec<&str> = url.split(['?', '#']).next()?.split('/').collect();
                let [host, owner, name, "pull", number, ..] = parts[..] else { return None };
                (Some(RepoName::new(Some(host), owner, name)?), number)
            }
            (None, None) => (None, text),
            (None, Some(("", number))) => (None, number),
            (None, Some((repo, number))) => (Some(RepoName::parse(repo)?), number),
        };
        Some(Self { number: number.parse().ok().filter(|number| *number > 0)?, repo })
    }
}

/// The repositories that the checkout's remotes may refer to, in gh's order of preference. They can
/// be on any host, so `first_on_github` has to choose among them.
pub fn repository_of_checkout(repo: &Repo) -> Result<Vec<RepoName>> {
    let mut names = Vec::new();
    for RemoteUrl { url, gh_default } in repo.remote_urls()? {
        let Some(written) = RepoName::from_remote(&url) else { continue };
        let real_host = ssh_host(&url).and_then(real_host);
        let hosts = real_host.iter().chain(&written.host);
        let chosen = gh_default.as_deref().and_then(RepoName::parse);
        // Both hosts are candidates: ssh may turn `git.acme.com`, which gh knows, into
        // `ssh.acme.com`.
        for name in chosen.iter().chain([&written]) {
            names.extend(hosts.clone().filter_map(|host| name.on_host(host)));
        }
        // A host without a dot, such as `work`, is an alias even if ssh cannot resolve it. gh's
        // default host then applies.
        let has_no_dot = written.host.iter().chain(&real_host).all(|host| !host.contains('.'));
        if has_no_dot && ssh_host(&url).is_some() {
            names.push(RepoName { host: None, ..chosen.unwrap_or(written) });
        }
    }
    names.dedup();
    Ok(names)
}

/// The first of `names` that is on `GH_HOST`, or else on github.com or a host that gh has a login
/// for, or else that has no host. So a mirror on GitLab is never chosen, and never sent a token.
pub fn first_on_github(names: &[RepoName]) -> Option<&RepoName> {
    let preferred = std::env::var("GH_HOST").unwrap_or_default().to_lowercase();
    let on = |is_wanted: &dyn Fn(&str) -> bool| {
        names.iter().find(|name| name.host.as_deref().is_some_and(is_wanted))
    };
    on(&|host| host == preferred)
        .or_else(|| on(&|host| host == "github.com" || has_login(host)))
        .or_else(|| names.iter().find(|name| name.host.is_none()))
}

fn host_and_path(url: &str) -> Option<(&str, &str)> {
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once(':')?,
    };
    Some((authority.rsplit('@').next()?.split(':').next()?, path))
}

/// The host name that git passes to ssh for this URL, which may be an alias. It is `None` if the
/// URL does not use ssh.
fn ssh_host(url: &str) -> Option<&str> {
    let is_ssh = url.split_once("://").is_none_or(|(scheme, _)| scheme.contains("ssh"));
    let (host, _) = host_and_path(url)?;
    // ssh would take such a name for an option.
    (is_ssh && !host.starts_with('-')).then_some(host)
}

/// The host that ssh's settings give for `alias`, such as `github.com` for `github.com-work`.
fn real_host(alias: &str) -> Option<String> {
    let output = process::run(process::command("ssh").args(["-G", alias]), b"", DEADLINE).ok()?;
    output.stdout_text().lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
}

/// Whether gh has a token for `host`.
fn has_login(host: &str) -> bool {
    let mut gh = process::command("gh");
    gh.args(["auth", "token", &format!("--hostname={host}")]);
    // gh would offer these tokens to any host at all.
    gh.env_remove("GH_ENTERPRISE_TOKEN").env_remove("GITHUB_ENTERPRISE_TOKEN");
    process::run(&mut gh, b"", DEADLINE).is_ok_and(|output| output.status.success())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_pull_request_is_named_by_number_or_url() {
        for (text, repo) in [
            ("742", None),
            ("#742", None),
            ("acme/shop#742", RepoName::parse("acme/shop")),
            (
                "https://git.acme.example/acme/shop/pull/742/files?w=1#diff-1",
                RepoName::parse("git.acme.example/acme/shop"),
            ),
        ] {
            assert_eq!(PullName::parse(text), Some(PullName { number: 742, repo }), "{text}");
        }
        for text in ["", "0", "main", "https://github.com/acme/shop/issues/7", "../..#7"] {
            assert_eq!(PullName::parse(text), None, "{text}");
        }
    }

    #[test]
    fn every_form_of_remote_gives_the_repository() {
        for url in [
            "https://github.com/acme/shop",
            "https://user:secret@github.com/acme/shop.git/",
            "git@github.com:acme/shop.git",
            "ssh://git@ssh.github.com:443/acme/shop.git",
        ] {
            assert_eq!(
                RepoName::from_remote(url),
                RepoName::parse("github.com/acme/shop"),
                "{url}"
            );
        }
        assert_eq!(RepoName::from_remote("work:acme/shop"), RepoName::parse("work/acme/shop"));
        assert_eq!(RepoName::from_remote("/srv/git/shop.git"), None);
        assert_eq!(RepoName::from_remote("file:///srv/git/shop.git"), None);
    }

    #[test]
    fn only_the_host_of_an_ssh_remote_is_shown_to_ssh() {
        for (url, host) in [
            ("git@GitHub.com-Work:acme/shop", Some("GitHub.com-Work")),
            ("git+ssh://git@work:22/acme/shop", Some("work")),
            ("https://github.com/acme/shop", None),
            ("-Fsettings:acme/shop", None),
        ] {
            assert_eq!(ssh_host(url), host, "{url}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn every_spelling_gives_the_same_repository(
            host in r"[a-z]{1,4}\.example",
            owner in "[aB1][aB1_-]{0,4}",
            name in "[.aB1_-]{0,4}[aB1]",
            number in 1..u64::MAX,
            remote in r"(https://(me:pw@)?HOST/|ssh://git@HOST(:22)?/|git@HOST:)PATH(\.git)?/?",
            tab in r"(/files)?(\?w=1)?(#a/b)?",
        ) {
            let repo = Some(RepoName { host: Some(host.clone()), owner, name });
            let path = repo.as_ref().unwrap().to_string();
            let remote = remote.replace("HOST", &host).replace("PATH", &path);
            prop_assert_eq!(&RepoName::from_remote(&remote), &repo);
            for text in [format!("{host}/{path}#{number}"), format!("https://{host}/{path}/pull/{number}{tab}")] {
                prop_assert_eq!(PullName::parse(&text), Some(PullName { number, repo: repo.clone() }));
            }
        }

        #[test]
        fn no_name_can_lead_a_request_elsewhere(text in r"[a.]{0,2}[?#%{: ]?/[a.]{0,2}[?#%{:/]?") {
            let pull = PullName::parse(&format!("https://a.example/{text}/pull/1"));
            let remote = RepoName::from_remote(&format!("a.example:{text}"));
            for repo in [RepoName::parse(&text), remote, pull.and_then(|pull| pull.repo)].iter().flatten() {
                for part in [&repo.owner, &repo.name] {
                    prop_assert!(part.contains('a') && part.trim_matches(['a', '.']).is_empty(), "{}", repo);
                }
            }
        }
    }
}
