//! `init`: sets up a clone in one command. It looks for a reviewer, installs the skills and the git
//! hooks, and with `--team` writes the files for receipts.
//!
//! It is safe to run again, since each step leaves alone what is already there.

use std::fmt::Write;
use std::path::PathBuf;

use clap::Args;

use crate::base::command_line::{flag, pathspec, word};
use crate::base::error::{Failure, Result, refuse};
use crate::base::text;
use crate::cli::exit::Exit;
use crate::cli::output::{self, listing, report_all};
use crate::git::Repo;
use crate::hooks::HookEvent;
use crate::hooks::install::{self, HookInstallation};
use crate::setup::doctor::tools::Problem;
use crate::setup::{doctor, skill, team};
use crate::sys::files::Installed;

#[derive(Args)]
pub struct InitArgs {
    /// Require a review only before a push, not before each commit
    #[arg(long)]
    pre_push: bool,
    /// Also list your key in .rubber-duck.toml, and write a workflow that checks receipts
    #[arg(long)]
    team: bool,
    /// With --team: your SSH key [default: git's user.signingKey]
    #[arg(long, value_name = "PATH", requires = "team")]
    key: Option<PathBuf>,
    /// With --team: the repository and commit of rubber-duck's GitHub Action
    #[arg(long, value_name = "OWNER/NAME@COMMIT", requires = "team", value_parser = parse_action)]
    action: Option<String>,
}

/// Only plain characters are accepted, since the value goes into the workflow's YAML unescaped.
fn parse_action(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/@._-".contains(c));
    let has_parts =
        text.split_once('@').is_some_and(|(name, at)| name.contains('/') && !at.is_empty());
    let is_valid = is_plain && has_parts;
    is_valid.then(|| text.to_owned()).ok_or("name a repository and a commit, as OWNER/NAME@COMMIT")
}

/// What the steps have to say so far. A step that is refused does not stop the others, so the user
/// sees every problem at once.
#[derive(Default)]
struct Steps {
    /// The text for stdout.
    page: String,
    notes: Vec<String>,
    refusals: Vec<Failure>,
}

impl Steps {
    /// Adds a line about one file. It starts with `if_new` if the file was just written, and
    /// otherwise with `if_known`.
    fn say(&mut self, if_new: &str, if_known: &str, done: &Installed) {
        self.page += &listing(if done.is_new { if_new } else { if_known }, [&done.place]);
    }

    /// Returns the step's value, or keeps its refusal for later.
    fn attempt<T>(&mut self, step: Result<T>) -> Option<T> {
        step.map_err(|refusal| self.refusals.push(refusal)).ok()
    }
}

pub fn init(args: &InitArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let mut steps = Steps::default();
    find_reviewer(&mut steps)?;
    let skills = steps.attempt(skill::add_missing()).unwrap_or_default();
    steps.notes.extend(skills.differing.iter().map(|path| {
        format!(
            "{} differs from this release's skill, and was left as it is; `rubber-duck install skill` replaces it",
            path.display()
        )
    }));
    let events = if args.pre_push { &[HookEvent::PrePush][..] } else { &HookEvent::ALL };
    let HookInstallation { installed, found, notes, refusals, block } =
        install::install(&repo, events, false)?;
    for done in skills.installed.iter().chain(&installed) {
        steps.say("Installed", "Already installed:", done);
    }
    steps.page += &listing("The gate already appears in", found);
    steps.notes.extend(notes);
    let next = if args.team { set_up_team(&repo, args, &mut steps)? } else { None };
    steps.refusals.extend(refusals);

    output::print(&steps.page)?;
    steps.notes.iter().for_each(|note| output::prose_note(&format!("note: {note}")));
    if !steps.refusals.is_empty() {
        let exit = report_all(&steps.refusals);
        output::print(&format!("{block}Next: fix that, and run this again\n"))?;
        return Ok(exit);
    }
    let what_needs_review = if args.pre_push { "A push" } else { "A commit or a push" };
    let next = next.unwrap_or("stage a change, then rubber-duck review".to_owned());
    output::print_prose(&format!("{what_needs_review} now needs a review.\nNext: {next}\n"))?;
    Ok(Exit::Done)
}

/// Adds the reviewer that a review would use, and any problems, to `steps`. It fails if no reviewer
/// is installed, since the hooks would then stop every commit.
fn find_reviewer(steps: &mut Steps) -> Result<()> {
    let diagnosis = doctor::diagnose();
    let Some(reviewer) = diagnosis.reviewer() else {
        let first = diagnosis.reviewers.iter().flat_map(|tool| &tool.problems).next();
        let example = first.map(|problem| format!(", for instance with `{}`", problem.fix));
        return Err(refuse(
            "no reviewer that the settings allow is installed, so nothing was set up",
            format!(
                "install one{}; `rubber-duck doctor` lists them all",
                example.unwrap_or_default()
            ),
        ));
    };
    writeln!(steps.page, "Found the reviewer {}", reviewer.name)?;
    let of_reviewer = reviewer.problems.iter().filter(|_| !reviewer.usable);
    for Problem { problem, fix } in of_reviewer {
        steps.refusals.push(refuse(format!("{} cannot review yet: {problem}", reviewer.name), fix));
    }
    steps
        .refusals
        .extend(diagnosis.problems.iter().map(|problem| refuse(&problem.problem, &problem.fix)));
    Ok(())
}

/// Adds the user's key and the workflow. Returns the command that stages and reviews those files,
/// if one of them needs that.
fn set_up_team(repo: &Repo, args: &InitArgs, steps: &mut Steps) -> Result<Option<String>> {
    // Without a signer the workflow would fail every pull request.
    let Some(settings) = steps.attempt(team::add_signer(repo, args.key.as_deref())) else {
        return Ok(None);
    };
    steps.say("Added your key to", "Your key is already in", &settings);
    let workflow = steps.attempt(team::add_workflow(repo, args.action.as_deref()));
    if let Some(workflow) = &workflow {
        steps.say("Wrote", "The check of receipts is already in", workflow);
        if team::lacks_action(repo, &workflow.place)? {
            steps.notes.push(format!(
                "before you commit {}, replace {} with rubber-duck's repository and a commit that you trust",
                workflow.place,
                team::UNKNOWN_ACTION
            ));
        }
    }
    let key = args.key.as_ref().map(|key| format!(" {}", flag("--key", &key.to_string_lossy())));
    writeln!(
        steps.page,
        "Once the base branch has these, follow each push with: rubber-duck receipt push{}",
        key.unwrap_or_default()
    )?;
    let (mut force, mut changed) = ("", Vec::new());
    for Installed { place, is_new } in [settings].into_iter().chain(workflow) {
        let is_ignored = repo.ignores(&place)?;
        if is_ignored {
            steps.notes.push(format!(
                "git ignores {}, and it counts only once it is committed",
                text::one_line(&place)
            ));
            force = "--force ";
        }
        changed.extend(
            (is_new || is_ignored)
                .then(|| word(pathspec(&place.as_str().into(), &repo.current_directory()))),
        );
    }
    Ok((!changed.is_empty())
        .then(|| format!("git add {force}{} && rubber-duck review", changed.join(" "))))
}
