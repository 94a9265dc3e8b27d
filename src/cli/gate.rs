//! `gate`, and installing what runs it.

use clap::{Args, ValueEnum};

use super::TextOrJson;
use super::exit::Exit;
use super::output;
use crate::command::gate::{self, GateResult};
use crate::command::install::{self, InstalledFile};
use crate::domain::error::{Result, misuse};
use crate::domain::render::terminal;
use crate::domain::text::{self, count};
use crate::git::Repo;

#[derive(Args)]
pub struct GateArgs {
    /// Check the branch's whole diff from REF instead of what is staged
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

#[derive(Args)]
pub struct InstallArgs {
    #[arg(value_enum)]
    what: Installable,
    /// The skill goes into this repository
    #[arg(long)]
    project: bool,
    /// The skill goes into your home directory (the default)
    #[arg(long, conflicts_with = "project")]
    user: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Installable {
    /// A pre-commit hook that runs `gate`
    Hook,
    /// Instructions for claude, codex and copilot
    Skill,
}

pub fn gate(args: &GateArgs) -> Result<Exit> {
    // Git sets this for its commit hooks.
    let is_hook = std::env::var_os("GIT_INDEX_FILE").is_some();
    let result = gate::gate(&Repo::current()?, args.base.as_deref(), is_hook)?;
    match args.format {
        TextOrJson::Text => output::print(&describe(&result, args.base.as_deref()))?,
        TextOrJson::Json => output::print_json(&result)?,
    }
    Ok(Exit::Gate { is_open: result.pass })
}

fn describe(result: &GateResult, base: Option<&str>) -> String {
    if result.pass {
        let excluded = format!("`exclude` covers {}", count(result.excluded.len(), "file"));
        let mut why = match (result.files - result.excluded.len(), result.carried) {
            (0, _) if !result.excluded.is_empty() => {
                return format!("rubber-duck gate: open, {excluded}\n");
            }
            (0, _) => "no content changes".to_owned(),
            (files, false) => format!("a converged review covers {}", count(files, "file")),
            (files, true) => {
                format!("a converged review of {} is carried to this base", count(files, "file"))
            }
        };
        if !result.excluded.is_empty() {
            why += &format!(", and {excluded}");
        }
        return format!("rubber-duck gate: open, {why}\n");
    }
    let lists: [(&str, Vec<String>); 2] = [
        ("Open findings", result.findings.iter().map(terminal::finding_line).collect()),
        (
            "No converged review covers exactly this content",
            result.uncovered.iter().map(ToString::to_string).collect(),
        ),
    ];
    let mut page = "rubber-duck gate: shut\n".to_owned();
    for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        page += &format!("{title}:\n  {}\n", items.join("\n  "));
    }
    let target = base.map(|base| format!(" --base {}", text::one_line(base))).unwrap_or_default();
    page + &format!("Next: rubber-duck review{target}\n")
}

fn items(args: &InstallArgs) -> Result<Vec<InstalledFile>> {
    match args.what {
        Installable::Hook if args.user => {
            Err(misuse("the hook belongs to a repository; leave --user out"))
        }
        Installable::Hook => install::hook(&Repo::current()?),
        Installable::Skill if args.project => install::skill(Some(&Repo::current()?.root)),
        Installable::Skill => install::skill(None),
    }
}

pub fn install(args: &InstallArgs) -> Result<Exit> {
    let items = items(args)?;
    install::install(&items)?;
    if matches!(args.what, Installable::Hook) && Repo::current()?.shares_hooks()? {
        output::note(
            "note: core.hooksPath is set globally, so this hook gates your other repositories too",
        );
    }
    output::print(
        &items
            .iter()
            .map(|item| format!("Installed {}\n", item.path.display()))
            .collect::<String>(),
    )?;
    Ok(Exit::Done)
}

pub fn uninstall(args: &InstallArgs) -> Result<Exit> {
    let items = items(args)?;
    let removed: String = install::uninstall(&items)?
        .iter()
        .map(|path| format!("Removed {}\n", path.display()))
        .collect();
    output::print(if removed.is_empty() { "It was not installed.\n" } else { &removed })?;
    Ok(Exit::Done)
}
