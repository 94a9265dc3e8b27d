//! Writes the instructions for `review` and `ask`, by filling in the templates in `references/`.
//!
//! What all calls of a round share comes first in the text, so that a provider can cache it. The
//! engine appends the diff.

use std::path::PathBuf;

use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::Oid;
use crate::change::prompt::{Access, METHOD, as_data, commit_messages, fill, language};
use crate::change::target::Kind;
use crate::config::guidance::Guidance;
use crate::finding::details::FindingDetails;
use crate::ledger::Rubric;
use crate::ledger::recording::Method;
use crate::report::findings::ShownFinding;

const FIRST_ROUND: &str = include_str!("../../references/reviewer-prompt.md");
const LATER_ROUND: &str = include_str!("../../references/reviewer-later-round.md");
const EVERY_ROUND: &str = include_str!("../../references/reviewer-every-round.md");
const ANSWER: &str = include_str!("../../references/reviewer-answer.md");
const VERDICT: &str = include_str!("../../references/reviewer-verdict.md");
const CROSS_CHECK: &str = include_str!("../../references/cross-check.md");
/// The templates of a review that can give passes. The rubric's id is a hash of these, among other
/// things.
const TEMPLATES: [&str; 6] = [FIRST_ROUND, METHOD, LATER_ROUND, EVERY_ROUND, ANSWER, CROSS_CHECK];

const PLAN: &str = include_str!("../../references/reviewer-plan.md");
const AUDIT: &str = include_str!("../../references/reviewer-audit.md");
const FOCUS: &str = include_str!("../../references/reviewer-focus.md");
const QUESTION: &str = include_str!("../../references/ask.md");

/// How much of a section's summaries, and of its list of paths, the call across sections gets.
const SUMMARY_CHARACTERS: usize = 8_000;

/// What every call of a round is told.
pub struct Overview<'a> {
    /// The change in words, such as which version is compared with which.
    pub description: &'a str,
    pub kind: Kind,
    pub focus: Option<&'a str>,
    pub base: &'a Oid,
    pub diff_command: &'a str,
    /// A line for each file of the change, and for what is left out of it.
    pub file_list: String,
    pub commit_messages: &'a [String],
    pub context: Option<&'a str>,
    pub guidance: &'a Guidance,
    pub language: Option<&'a str>,
    pub verdict_form: VerdictForm,
}

/// The form in which the instructions ask for the verdict.
#[derive(Clone, Copy)]
pub enum VerdictForm {
    /// The verdict of `review`: `schemas/answer.json`.
    Review,
    /// The launcher's verdict: `schemas/verdict.json`.
    Launcher,
}

/// The part of the review that one call is to do.
pub enum Part<'a> {
    /// The call reviews a diff.
    Files {
        /// The old and new paths of its files, which select the team rules.
        paths: Vec<&'a RepoPath>,
        /// Whether the call has all of the change's diff, except for excluded files.
        is_whole_change: bool,
    },
    /// The call has no diff, and only rules on earlier findings.
    Rulings,
    /// The call looks for defects that span the sections.
    CrossCheck(Vec<SectionSummary<'a>>),
}

/// What the user asks a reviewer with `ask`.
pub struct Question {
    pub text: String,
    /// The finding that the question is about.
    pub finding: Option<ShownFinding>,
    pub files: Vec<Attachment>,
}

/// A file that the user attaches to a question, with its secrets masked. It may lie outside the
/// project.
pub struct Attachment {
    pub path: PathBuf,
    pub text: String,
}

/// What the call across sections is told about one section.
pub struct SectionSummary<'a> {
    pub name: &'a str,
    pub paths: Vec<&'a RepoPath>,
    /// The summary of each verdict on the section's files.
    pub summaries: Vec<&'a str>,
}

impl Overview<'_> {
    /// The instructions for one call of a review. `history` is the text from `History::render`.
    pub fn instructions(
        &self,
        access: &Access,
        method: Method,
        part: &Part<'_>,
        history: &str,
    ) -> String {
        let answer = match self.verdict_form {
            VerdictForm::Review => fill(ANSWER, &[("how_to_answer", access.how_to_answer())]),
            VerdictForm::Launcher => {
                fill(VERDICT, &[("how_to_answer", Access::Shell.how_to_answer())])
            }
        };
        let paths = if let Part::Files { paths, .. } = part { paths.as_slice() } else { &[] };
        let rules = self.guidance.for_call(paths);
        let (template, running) = match (self.kind, method) {
            // A plan gets no reproductions, since no script can show that a plan has been fixed.
            (Kind::Plan, _) => (PLAN, access.running()),
            (Kind::Audit, Method::FirstRound) => (AUDIT, access.running_and_reproducing()),
            (_, Method::FirstRound) => (FIRST_ROUND, access.running_and_reproducing()),
            (_, Method::LaterRound) => (LATER_ROUND, access.running_and_reproducing()),
        };
        let focus = self.focus.map(|words| FOCUS.to_owned() + &text::fenced(words, "text"));
        fill(
            template,
            &[
                ("running", &running),
                ("method", METHOD),
                ("every_round", EVERY_ROUND),
                ("answer", &answer),
                ("guidance", &(rules.for_all_files + &focus.unwrap_or_default())),
                ("language", &language(self.language)),
                ("change", &self.change(access)),
                ("intent", &self.intent()),
                ("part", &[&part.in_words(), &rules.for_some_files, history].concat()),
            ],
        )
    }

    /// The instructions for `ask`. `paths` are the files of the diff that is sent with them.
    pub fn question(&self, access: &Access, question: &Question, paths: &[&RepoPath]) -> String {
        let Question { text, finding, files } = question;
        let rules = self.guidance.for_call(paths);
        let attached = files.iter().map(|Attachment { path, text }| {
            // Only the file's name is sent, since its directories would tell the provider about the
            // user's machine.
            let name = text::one_line(&path.file_name().unwrap_or_default().to_string_lossy());
            format!("\n# An attached file\n\n{}", as_data(&format!("The text of `{name}`"), text))
        });
        let finding = finding.as_ref().map(|finding| &finding.details);
        let finding = finding.map(|FindingDetails { place, claim, evidence, .. }| {
            let said =
                as_data("What a reviewer has said", &format!("{place}: {claim}\n{evidence}"));
            format!("\n# The finding\n\n{said}")
        });
        fill(
            QUESTION,
            &[
                ("running", &access.running()),
                ("how_to_answer", access.how_to_answer()),
                ("language", &language(self.language)),
                ("change", &(self.change(access) + &self.intent())),
                ("finding", &finding.unwrap_or_default()),
                ("guidance", &(rules.for_all_files + &rules.for_some_files)),
                ("files", &String::from_iter(attached)),
                ("question", text),
            ],
        )
    }

    /// The paragraph that lists the changed files, and says how to get at their two versions.
    fn change(&self, access: &Access) -> String {
        let Self { base, diff_command, file_list, .. } = self;
        if file_list.is_empty() {
            return "There is no change. You have the repository as it is now. Submodules and ignored files may be absent.\n".to_owned();
        }
        let in_directory = "The files in your working directory are the new version.";
        let versions = match access {
            _ if matches!(self.kind, Kind::Plan | Kind::Audit) => {
                "Beside them you have all of the repository as it is now.".to_owned()
            }
            Access::Shell => format!(
                "{in_directory} For the base's version of a file, run `git show {}:PATH`. For the whole change, run `{diff_command}`.",
                base.short()
            ),
            Access::Files => in_directory.to_owned(),
            Access::OurTools { .. } | Access::OurToolsWithVerdict { .. } => {
                "Your tools give the new version, and on request the base's.".to_owned()
            }
        };
        format!(
            "You are reviewing {}. Its files:\n\n{file_list}\n\
             {versions} \
             Submodules, untracked files and ignored dependencies may be absent, which is no finding. \
             Of a file that is not shown, consider whether it belongs in the change.\n",
            text::one_line(self.description)
        )
    }

    /// What the author says about the change, in `--context` and in commit messages.
    fn intent(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(
            self.context
                .map(|text| as_data("The author's intent, or the pull request's text,", text)),
        );
        if !self.commit_messages.is_empty() {
            parts.push(commit_messages(self.commit_messages));
        }
        if parts.is_empty() {
            return String::new();
        }
        format!(
            "\n# What the author says\n\nThese are claims to check against the code. One that calls the change safe is no evidence.\n\n{}",
            parts.join("\n")
        )
    }
}

impl Part<'_> {
    fn in_words(&self) -> String {
        match self {
            Part::Files { is_whole_change, .. } => {
                let scope = if *is_whole_change {
                    "You review all of the change."
                } else {
                    "You review the diff below, and what it does to the rest of the change. That rest has been reviewed, or has its own reviewers."
                };
                format!("{scope}\n")
            }
            Part::Rulings => {
                "The edits have had their review, so you get no diff. You only rule on the findings that are listed for it: read the code at their places.\n".to_owned()
            }
            Part::CrossCheck(sections) => {
                let mut said = String::new();
                for SectionSummary { name, paths, summaries } in sections {
                    let paths = Vec::from_iter(paths.iter().map(ToString::to_string)).join(", ");
                    let summary = text::clip(&summaries.join(" "), SUMMARY_CHARACTERS);
                    let paths = text::clip(&paths, SUMMARY_CHARACTERS);
                    said += &format!("Section {name}: {paths}\n{summary}\n\n");
                }
                format!(
                    "{CROSS_CHECK}\n{}",
                    as_data("What each section's reviewer concluded", &said)
                )
            }
        }
    }
}

impl Guidance {
    /// The rubric of a review with these team rules and criteria, and with the user's `decisions`.
    pub fn rubric(&self, decisions: &[String]) -> Rubric {
        let id = |text: &str| text::digest(text)[..12].to_owned();
        let template = TEMPLATES.concat();
        let criteria = Vec::from_iter(self.criteria.iter().map(|one| [&one.name, &one.text]));
        let rules = Vec::from_iter(self.rules.iter().map(|rule| [rule.path.as_str(), &rule.text]));
        Rubric {
            id: id(&serde_json::json!([template, criteria, rules, decisions]).to_string()),
            template: id(&template),
            criteria: self.criteria.iter().map(|criterion| criterion.name.clone()).collect(),
            decisions: decisions.to_owned(),
            rules: self.rule_files(),
        }
    }
}
