//! `receipt push` and `receipt show`. A receipt takes the passes and findings of a branch from the
//! author's clone to colleagues and to CI.
//!
//! This file has the flags and the text output, and `push.rs` and `show.rs` do the work. The format
//! of a receipt is in `receipt/`, and the check that uses receipts is in `gate/receipts.rs`.

mod push;
mod show;

use std::path::PathBuf;

use clap::Subcommand;

use self::push::{PushedReceipt, ReceiptRequest};
use self::show::{ShownReceipt, ShownReceipts};
use crate::base::command_line::{flag, word};
use crate::base::error::Result;
use crate::base::text::{self, count};
use crate::change::Version;
use crate::cli::exit::Exit;
use crate::cli::output::{self, TextOrJson};
use crate::finding::details::Severity;
use crate::gate::result;
use crate::git::Repo;
use crate::ledger::Rubric;
use crate::ledger::store::LedgerStore;
use crate::receipt::{Covered, ReceiptFinding, ReceiptPass, ReceiptReview};
use crate::report::formats::terminal;

#[derive(Subcommand)]
pub enum ReceiptCommand {
    /// Sign what was reviewed on this branch, and send it to a remote
    #[command(after_help = "Example:\n  git push && rubber-duck receipt push")]
    Push {
        /// A name or a URL [default: where `git push` goes]
        remote: Option<String>,
        /// The base branch [default: as for `review`]
        #[arg(long, value_name = "REF")]
        base: Option<String>,
        /// The SSH key to sign with [default: git's user.signingKey]
        #[arg(long, value_name = "PATH")]
        key: Option<PathBuf>,
        /// The output format
        #[arg(long, value_enum, default_value_t)]
        format: TextOrJson,
    },
    /// Fetch and print the receipts for a commit's files
    #[command(after_help = "Example:\n  rubber-duck receipt show origin/feature")]
    Show {
        /// The commit
        #[arg(default_value = "HEAD")]
        rev: String,
        /// The base branch, whose settings list the signers [default: as for `review`]
        #[arg(long, value_name = "REF")]
        base: Option<String>,
        /// Also fetch receipts from this remote or URL, such as a fork
        #[arg(long, value_name = "REMOTE")]
        from: Vec<String>,
        /// The output format
        #[arg(long, value_enum, default_value_t)]
        format: TextOrJson,
    },
}

pub fn run(command: ReceiptCommand) -> Result<Exit> {
    let repo = Repo::current()?;
    match command {
        ReceiptCommand::Push { remote, base, key, format } => {
            let (remote, base, key) = (remote.as_deref(), base.as_deref(), key.as_deref());
            let request = ReceiptRequest { remote, base, key };
            let pushed = push::push(&repo, &LedgerStore::of(&repo)?, &request)?;
            match format {
                TextOrJson::Text => {
                    output::print_prose(&describe_push(&pushed, &push_command(&request, &pushed)))?
                }
                TextOrJson::Json => output::print_json(&pushed)?,
            }
            Ok(Exit::Gate { is_open: pushed.gate.pass })
        }
        ReceiptCommand::Show { rev, base, from, format } => {
            let shown = show::show(&repo, &rev, base.as_deref(), &from)?;
            match format {
                TextOrJson::Text => output::print_prose(&describe_all(&shown, &rev))?,
                TextOrJson::Json => output::print_json(&shown)?,
            }
            Ok(Exit::Done)
        }
    }
}

/// The command that repeats this push. A password in the remote's URL is left out.
fn push_command(request: &ReceiptRequest<'_>, pushed: &PushedReceipt) -> String {
    let mut words = vec!["rubber-duck receipt push".to_owned()];
    // `pushed.remote` has no login. But the user name in an SSH address is no secret, and the push
    // needs it.
    let shown =
        |remote: &str| word(if remote.starts_with("ssh://") { remote } else { &pushed.remote });
    words.extend(request.remote.map(shown));
    words.extend(request.base.map(|base| flag("--base", base)));
    words.extend(request.key.map(|key| flag("--key", &key.to_string_lossy())));
    words.join(" ")
}

fn describe_push(pushed: &PushedReceipt, push_again: &str) -> String {
    let PushedReceipt { remote, gate, .. } = pushed;
    let base = text::one_line(&pushed.base);
    let mut page = match &pushed.receipt {
        Some(id) if pushed.is_new => format!("Pushed receipt {id} to {remote}.\n"),
        Some(id) => format!("{remote} already has this receipt, as {}.\n", text::one_line(id)),
        None if gate.pass => {
            "Pushed no receipt, since this branch needs none from you.\n".to_owned()
        }
        None => {
            "Pushed no receipt, since no file of this branch has passed review in this clone.\n"
                .to_owned()
        }
    };
    let next = result::next_with_receipts(gate, &pushed.base, push_again);
    page += &result::describe(gate, &format!(" against {base}"), &next);
    page
}

fn describe_all(shown: &ShownReceipts, revision: &str) -> String {
    let mut parts = Vec::from_iter(shown.receipts.iter().map(describe));
    if parts.is_empty() {
        parts.push(format!(
            "There is no receipt for the files of {}. Its author makes one with\n`rubber-duck receipt push`.\n",
            text::one_line(revision)
        ));
    }
    let mut page = parts.join("\n") + &result::ignored_receipts(&shown.ignored_receipts);
    page.extend(shown.notes.iter().map(|note| text::one_line(note) + "\n"));
    page
}

fn describe(ShownReceipt { signer, signed }: &ShownReceipt) -> String {
    let receipt = &signed.receipt;
    let signer = match signer {
        Some(name) => name.clone(),
        None => format!("{}, which is not in `signers`", signed.key),
    };
    let mut page = format!(
        "Receipt {}, signed by {signer}\n{}, {} from {} to the tree {}\n",
        text::one_line(&signed.id),
        text::minute(receipt.created),
        count(receipt.files.len(), "file"),
        receipt.base.short(),
        receipt.tree.short(),
    );
    let reviews = receipt.reviews.iter().enumerate().map(|(at, review)| review_line(at, review));
    page += &result::list("Reviews", reviews);
    page += &result::list("Passes", receipt.passes.iter().map(pass_line));
    let denials =
        receipt.denials.iter().map(|one| format!("{}: {}", one.change.path, one.reviewer));
    page += &result::list("Kept from a reviewer by a deny rule", denials);
    page + &result::list("Findings", receipt.findings.iter().map(finding_line))
}

fn review_line(at: usize, review: &ReceiptReview) -> String {
    let Rubric { id, criteria, decisions, .. } = &review.rubric;
    let mut line = format!("{}. {}, rubric {id}", at + 1, review.label());
    line.extend(criteria.iter().map(|name| format!(", {name}")));
    line.extend(decisions.iter().map(|text| format!("; ruled out: {text}")));
    line
}

fn pass_line(pass: &ReceiptPass) -> String {
    let change = &pass.change;
    let is_mode_shown = change.old.iter().chain(&change.new).any(|file| file.mode != "100644");
    let version = |version: &Option<Version>| match version {
        Some(Version { mode, id }) if is_mode_shown => format!("{} ({mode})", id.short()),
        Some(Version { id, .. }) => id.short().to_owned(),
        None => "none".to_owned(),
    };
    let mut line = format!("{} {} -> {}", change.path, version(&change.old), version(&change.new));
    line.extend(change.renamed_from.iter().map(|source| format!(", renamed from {source}")));
    let why = pass.why.as_deref().unwrap_or_default();
    line += &match (pass.covered, pass.review) {
        (Covered::Read, Some(at)) => format!(", read in review {}", at + 1),
        (Covered::Read, None) => ", read".to_owned(),
        (Covered::Skipped, _) => format!(", skipped: {why}"),
        (Covered::Waived, _) => format!(", waived: {why}"),
    };
    line.extend(pass.carried_from.is_some().then_some(", reused on a new base"));
    line
}

fn finding_line(finding: &ReceiptFinding) -> String {
    let severity = if finding.severity == Severity::Blocking { "blocking" } else { "non-blocking" };
    let reason = finding.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    let line = terminal::finding_line(&finding.into());
    format!("{line} ({severity}, {}{reason})", finding.outcome.name())
}
