//! `show`: prints findings in full, with the code that they are about. With `--run` it also replays
//! their reproductions. It calls no model.

use std::ops::RangeInclusive;

use clap::{Args, ValueEnum};

use crate::base::error::{Result, refuse};
use crate::base::{binary, text};
use crate::change::target::Target;
use crate::change::{Oid, Paths};
use crate::cli::exit::Exit;
use crate::cli::{arguments, output};
use crate::config::settings::Settings;
use crate::finding::reproduction::{Outcome, Ran, Replay};
use crate::finding::{Finding, FindingId};
use crate::git::Repo;
use crate::git::target::Selection;
use crate::ledger::StoredReview;
use crate::ledger::store::LedgerStore;
use crate::report::formats::one_finding::WholeFinding;
use crate::review::deny_filter::DenyFilter;
use crate::review::replay::Replayer;
use crate::review::status;
use crate::reviewer::project::Project;
use crate::run::options::Options;
use crate::sys::{interrupt, own_secrets};

#[derive(Args)]
pub struct ShowArgs {
    /// Findings, as F1 or F4-F6
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    /// Run the script that reproduces the finding on a copy of your work tree. Calls no model, and exits 3 unless the script succeeds
    #[arg(long)]
    run: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: ShowFormat,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum ShowFormat {
    #[default]
    Text,
    Json,
    Markdown,
}

pub fn show(args: &ShowArgs) -> Result<Exit> {
    let ranges = arguments::finding_ranges(&args.ids)?;
    let repo = Repo::current()?;
    let mut findings =
        whole_findings(&repo, &arguments::store_for_findings(&repo, &ranges)?, &ranges)?;
    let replays = if args.run { replay(&repo, &mut findings)? } else { Vec::new() };
    let screen = output::screen(&repo);
    let pages: Vec<String> = match args.format {
        ShowFormat::Text => findings.iter().map(|finding| finding.as_text(&screen)).collect(),
        ShowFormat::Markdown => findings.iter().map(|finding| finding.as_markdown()).collect(),
        ShowFormat::Json => vec![text::printable_json(&serde_json::json!({"findings": findings}))?],
    };
    output::print(&pages.join("\n"))?;
    for (id, Ran { ending, .. }) in &replays {
        output::note(&match ending.outcome() {
            Outcome::Passes => format!(
                "{id}: the reproduction passes now. Stage the fix and review again to settle the finding"
            ),
            Outcome::Fails => format!("{id}: the reproduction still fails"),
            Outcome::ProvesNothing => {
                format!("{id}: the reproduction {ending}, which proves nothing")
            }
        });
    }
    let passes = replays.iter().all(|(_, ran)| ran.ending.outcome() == Outcome::Passes);
    Ok(if args.run { Exit::Replay { passes } } else { Exit::Done })
}

/// Loads the findings in `ranges`, with their code. Both ends of a range must exist, and an id
/// between them may be missing.
fn whole_findings(
    repo: &Repo,
    store: &LedgerStore,
    ranges: &[RangeInclusive<FindingId>],
) -> Result<Vec<WholeFinding>> {
    let (ledger, now) = status::current(repo, store)?;
    let mut findings = ledger.findings;
    // An id that this change does not have may be the number of another change's finding, as `log`
    // prints it.
    let highest = ledger.counters.finding;
    let named = ranges.iter().flat_map(|range| range.start().0..=range.end().0.min(highest));
    let mut others = Vec::from_iter(named.map(FindingId));
    others.retain(|id| !findings.iter().any(|finding| finding.id == *id));
    findings.extend(store.findings(&others)?.into_iter().map(Finding::out_of_context));
    let mut ends = ranges.iter().flat_map(|range| [range.start(), range.end()]);
    if let Some(unknown) = ends.find(|id| !findings.iter().any(|finding| finding.id == **id)) {
        return Err(refuse(
            format!("there is no finding {unknown}"),
            "`rubber-duck status` lists those of this change",
        ));
    }
    findings.retain(|finding| ranges.iter().any(|range| range.contains(&finding.id)));
    findings.sort_by_key(|finding| finding.id);
    let texts = repo.texts(findings.iter().filter_map(blob_of))?;
    let whole = |finding: &Finding| {
        let text = blob_of(finding).and_then(|blob| texts.get(blob));
        // The whole file is masked before the lines are cut out, since a few lines from the middle
        // of a private key would not be recognised as one.
        let text = text.zip(finding.path()).map(|(text, path)| {
            let files =
                ledger.run.iter().flat_map(StoredReview::files).filter(|file| file.path == *path);
            let names = files.filter_map(|file| file.renamed_from.as_ref()).chain([path]);
            own_secrets::mask().file_with_names(names, &binary::legible_text(text)).into_owned()
        });
        let is_edited =
            now.on_disk.get(&finding.number).is_some_and(|current_lines| current_lines.is_edited);
        WholeFinding::new(finding, text.as_deref(), is_edited)
    };
    Ok(findings.iter().map(whole).collect())
}

/// Runs each finding's reproduction on the files that `review --worktree` would take, and returns
/// the results by id. They are also added to `findings` for printing, but are not stored in the
/// ledger.
fn replay(repo: &Repo, findings: &mut [WholeFinding]) -> Result<Vec<(String, Ran)>> {
    let with_script = findings.iter_mut().filter_map(|WholeFinding { finding, .. }| {
        Some((&finding.id, finding.details.reproduction.as_mut()?))
    });
    let with_script = Vec::from_iter(with_script);
    if with_script.is_empty() {
        return Err(refuse(
            "there is no reproduction to run",
            "`rubber-duck review` has the reviewer check a fix",
        ));
    }
    interrupt::catch()?;
    let Target { base, tree, .. } = repo.target(&Selection::Worktree, Paths::default())?;
    let options = Settings::load(repo, &base, &tree)?.fill(Options::default(), None);
    let project = Project::at(repo, &base)?.in_checkout(repo, Some(&tree))?;
    let deny_filter = DenyFilter::new(None, &project);
    let mut replayer = Replayer::new(repo, [&base, &tree], &deny_filter, &options);
    let mut results = Vec::new();
    for (id, reproduction) in with_script {
        let ran = replayer.run(&reproduction.script)?;
        reproduction.replay = Some(Replay { tree: tree.clone(), ran: ran.clone() });
        results.push((id.clone(), ran));
    }
    Ok(results)
}

/// The version of the file to which the finding's line numbers refer. For a deleted file, that is
/// the base's version.
fn blob_of(finding: &Finding) -> Option<&Oid> {
    let mut files = finding.occurrences.iter().flat_map(|seen| &seen.files);
    let deleted = files.find(|file| Some(&file.path) == finding.path() && file.new.is_none());
    finding.stated_in.as_ref().or_else(|| Some(&deleted?.old.as_ref()?.id))
}
