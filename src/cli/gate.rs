//! `gate`, as text or JSON.

use clap::Args;

use super::TextOrJson;
use super::exit::Exit;
use super::output;
use crate::command::gate::{self, GateResult};
use crate::domain::error::Result;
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

pub fn gate(args: &GateArgs) -> Result<Exit> {
    // Git sets this for its commit hooks.
    let is_hook = std::env::var_os("GIT_INDEX_FILE").is_some();
    let repo = Repo::current()?;
    let result = gate::gate(&repo, args.base.as_deref(), is_hook)?;
    if let Some(base) = &args.base
        && let Some(note) = repo.stale_base_note(base)?
    {
        output::note(&format!("note: {note}"));
    }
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
