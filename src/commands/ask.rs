//! `ask`: puts a question about the code, a change or one finding to a reviewer, and prints the
//! reply.
//!
//! A reply changes no finding and gives no pass. `review/ask.rs` makes the call.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::base::error::{Result, misuse, refuse};
use crate::base::text;
use crate::cli::arguments::{Document, RunOptions};
use crate::cli::exit::Exit;
use crate::cli::output::{self, TextOrJson};
use crate::cli::request::{self, ReviewArgs, TargetArgs};
use crate::finding::FindingId;
use crate::git::Repo;
use crate::ledger::store::LedgerStore;
use crate::report::findings::ShownFinding;
use crate::report::formats::wording;
use crate::review::instructions::{Attachment, Question};
use crate::review::{ask, status};
use crate::reviewer::caller;
use crate::reviewer::registry::Reviewer;
use crate::sys::own_secrets;

#[derive(Args)]
pub struct AskArgs {
    /// The question, in quotes. To ask about a finding, put its id first
    #[arg(value_name = "TEXT", required = true)]
    words: Vec<String>,
    /// Attach a log or a note from anywhere; - is stdin (repeatable)
    #[arg(long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
    /// Who to ask [default: the one that raised the finding]
    #[arg(long, value_enum, value_name = "R")]
    reviewer: Option<Reviewer>,
    /// The output format
    #[arg(long, value_enum, default_value_t, hide_short_help = true)]
    format: TextOrJson,
    #[command(flatten)]
    run: RunOptions,
}

pub fn ask(args: AskArgs) -> Result<Exit> {
    let id = args.words.first().and_then(|word| FindingId::parse(word));
    let text = args.words[usize::from(id.is_some())..].join(" ");
    if text.trim().is_empty() {
        return Err(misuse("the question is missing: rubber-duck ask [F3] \"<the question>\""));
    }
    let repo = Repo::current()?;
    let mut store = LedgerStore::of(&repo)?;
    if let Some(id) = id {
        store = store.with_finding(id)?;
    }
    caller::check_network()?;
    let files = args.files.iter().map(|path| attachment(path)).collect::<Result<_>>()?;
    let finding = id.map(|id| current_finding(&repo, &store, id)).transpose()?;
    let raiser =
        finding.as_ref().and_then(|finding| Reviewer::named(&finding.details.reviewer.to_string()));
    let reviewer = args.reviewer.or(raiser.filter(|raiser| raiser.adapter().is_installed()));

    let ledger = store.read()?;
    // A question about a finding of a plan, an audit or a range reuses that review's target, since
    // `ask` has no flag that could name it.
    let reviewed = ledger.run.as_ref().map(|run| &run.target).filter(|target| {
        target.subject.is_some() && finding.is_some() && args.target == TargetArgs::default()
    });
    let flags = ReviewArgs::for_single_reviewer(args.target.or_latest(&ledger), reviewer, args.run);
    let target = match reviewed {
        Some(target) => target.clone(),
        None => request::target_of_question(&repo, &ledger, &flags.change)?,
    };
    request::resolve_shims(&target)?;
    let (requests, _) = request::requests(&repo, &ledger, &flags, target)?;
    let question = Question { text: own_secrets::mask().text(&text).into_owned(), finding, files };
    let reply = ask::ask(&repo, &store, &requests[0], &question, &output::note)?;
    match args.format {
        TextOrJson::Text => {
            output::print(&format!("{}\n", text::printable(reply.answer.trim_end())))?;
            reply.unenforced.iter().for_each(|gap| output::note(&format!("not enforced: {gap}")));
            let cost = wording::cost(reply.reviewer_calls, &reply.usage);
            output::note(&format!(
                "Answered by {} ({cost}). A reply changes no finding, and is not a review.",
                reply.reviewer
            ));
        }
        TextOrJson::Json => output::print_json(&reply)?,
    }
    Ok(Exit::Done)
}

fn attachment(path: &Path) -> Result<Attachment> {
    let Document { file, text } = Document::read(path, "file")?;
    // The path is kept as the user named it, with links unresolved. A deny rule may match the link,
    // or the file that it leads to.
    let path = if file.is_some() { std::path::absolute(path)? } else { path.to_owned() };
    Ok(Attachment { path, text: text::printable(&text) })
}

fn current_finding(repo: &Repo, store: &LedgerStore, id: FindingId) -> Result<ShownFinding> {
    let (ledger, _) = status::current(repo, store)?;
    ledger.findings.iter().find(|finding| finding.id == id).map(ShownFinding::from).ok_or_else(
        || {
            refuse(
                format!("there is no finding {id} on this change"),
                "`rubber-duck status` lists them; for one of an earlier audit, plan or range, run that review again first, which is free for the same content",
            )
        },
    )
}
