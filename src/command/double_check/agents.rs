//! Which CLI reviews or fixes.

use super::Session;
use crate::domain::error::{Failure, FailureKind, Result, Scope};
use crate::reviewer::Reviewer;
use crate::run::Options;

/// The named CLI alone, since it is never replaced; otherwise those installed, best first.
pub fn candidates(named: Option<Reviewer>) -> Result<Vec<Reviewer>> {
    let mut candidates = Reviewer::candidates(named);
    let names: Vec<&str> = candidates.iter().map(|cli| cli.name()).collect();
    candidates.retain(|cli| cli.find().is_some());
    if candidates.is_empty() {
        let failure =
            Failure::new(FailureKind::Missing, format!("not installed: {}", names.join(", ")));
        return Err(failure.with_hint("`rubber-duck doctor` shows how to install a reviewer"));
    }
    Ok(candidates)
}

/// Moves on to the next CLI when one is logged out or out of quota.
pub fn first_available<T>(
    session: &Session<'_>,
    named: Option<Reviewer>,
    mut run: impl FnMut(Reviewer, Options) -> Result<T>,
) -> Result<T> {
    let candidates = candidates(named)?;
    let mut remaining = candidates.as_slice();
    loop {
        let (cli, rest) = (remaining[0], &remaining[1..]);
        match (run(cli, options_for(session, cli)), rest.first()) {
            (Err(error), Some(next)) if error.scope == Scope::Reviewer => {
                session.note(&format!("{cli} cannot run ({error}); moving on to {next}"));
                remaining = rest;
            }
            (result, _) => return result,
        }
    }
}

/// A model's name means something only to the CLI for which it was given.
fn options_for(session: &Session<'_>, cli: Reviewer) -> Options {
    let options = session.options.clone();
    if candidates(session.reviewer).is_ok_and(|reviewers| reviewers[0] == cli) {
        return options;
    }
    Options { model: None, effort: None, ..options }
}
