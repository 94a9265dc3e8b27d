//! Which repository on GitHub a checkout belongs to, found as gh finds it.

use std::time::Duration;

use super::address::{RepoName, ssh_host};
use crate::base::error::Result;
use crate::git::Repo;
use crate::git::remote::RemoteUrl;
use crate::sys::process;

/// For ssh and gh, which only read their own settings here.
const DEADLINE: Duration = Duration::from_secs(20);

/// The repositories that the checkout's remotes may stand for, in gh's order and on any host.
pub fn of_checkout(repo: &Repo) -> Result<Vec<RepoName>> {
    let mut names = Vec::new();
    for RemoteUrl { url, gh_default } in repo.remote_urls()? {
        let Some(written) = RepoName::from_remote(&url) else { continue };
        let real_host = ssh_host(&url).and_then(real_host);
        let hosts = real_host.iter().chain(&written.host);
        let chosen = gh_default.as_deref().and_then(RepoName::parse);
        // Both hosts count: ssh may turn `git.acme.com`, which gh knows, into `ssh.acme.com`.
        for name in chosen.iter().chain([&written]) {
            names.extend(hosts.clone().filter_map(|host| name.on_host(host)));
        }
        // A name such as `work` is an alias, even where ssh cannot say for what. gh's own host applies.
        let has_no_dot = written.host.iter().chain(&real_host).all(|host| !host.contains('.'));
        if has_no_dot && ssh_host(&url).is_some() {
            names.push(RepoName { host: None, ..chosen.unwrap_or(written) });
        }
    }
    names.dedup();
    Ok(names)
}

/// The first of `names` that is on `GH_HOST`, or else on any host that gh knows. So a mirror on GitLab
/// is passed over, and is never sent a token.
pub fn first_on_github(names: &[RepoName]) -> Option<&RepoName> {
    let preferred = std::env::var("GH_HOST").unwrap_or_default().to_lowercase();
    let on = |is_wanted: &dyn Fn(&str) -> bool| {
        names.iter().find(|name| name.host.as_deref().is_some_and(is_wanted))
    };
    on(&|host| host == preferred)
        .or_else(|| on(&|host| host == "github.com" || has_login(host)))
        .or_else(|| names.iter().find(|name| name.host.is_none()))
}

/// The host that ssh's settings give for `alias`, such as `github.com` for `github.com-work`.
fn real_host(alias: &str) -> Option<String> {
    let output = process::run(process::command("ssh").args(["-G", alias]), b"", DEADLINE).ok()?;
    output.stdout_text().lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
}

fn has_login(host: &str) -> bool {
    let mut gh = process::command("gh");
    gh.args(["auth", "token", &format!("--hostname={host}")]);
    // gh would offer these to any host at all.
    gh.env_remove("GH_ENTERPRISE_TOKEN").env_remove("GITHUB_ENTERPRISE_TOKEN");
    process::run(&mut gh, b"", DEADLINE).is_ok_and(|output| output.status.success())
}
