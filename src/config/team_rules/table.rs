//! The table of the files that contain team rules, and the formats that they are in.
//!
//! To read one more tool's file:
//!
//! 1. Add a row to `RULE_FILES`. `file(".acmerules")` is enough for a plain text file at the root.
//!    Add `.nestable()`, `.for_review()` or `.with(Imports::Mentions)` if they apply; the fields of
//!    `RuleFileKind` explain them.
//! 2. If front matter says where the rule applies, describe its keys in a `GlobKeys`, and add
//!    `.in_form(Form::WithFrontMatter(..))`. Any other format needs a new variant of `Form`.
//! 3. Add the file to the table in `docs/details/team-rules.md`.
//!
//! No other code has to change: `reading.rs` handles every row in the same way.

use serde::Deserialize;

use super::syntax::{self, FrontMatter, Imports};

/// Every kind of file that is read. Within one folder, a prompt has the rules in this order.
pub const RULE_FILES: &[RuleFileKind] = &[
    file("REVIEW.md").nestable().for_review(),
    file(".cursor/BUGBOT.md").nestable().for_review().with(Imports::Links),
    file(".gemini/styleguide.md").for_review(),
    file(".coderabbit.yaml").for_review().in_form(Form::PathInstructions),
    file(".coderabbit.yml").for_review().in_form(Form::PathInstructions),
    file("AGENTS.md").nestable().with(Imports::Mentions),
    file("CLAUDE.md").nestable().with(Imports::Mentions),
    file(".claude/CLAUDE.md").nestable().with(Imports::Mentions),
    file(".claude/rules/*.md")
        .nestable()
        .with(Imports::Mentions)
        .in_form(Form::WithFrontMatter(CLAUDE_KEYS)),
    file("GEMINI.md").nestable().with(Imports::Mentions),
    file(".github/copilot-instructions.md"),
    file(".github/instructions/*.instructions.md").in_form(Form::WithFrontMatter(COPILOT_KEYS)),
    file(".cursor/rules/*.mdc").nestable().in_form(Form::WithFrontMatter(CURSOR_KEYS)),
    file(".cursorrules"),
];

const CLAUDE_KEYS: GlobKeys =
    GlobKeys { globs: "paths", always_if: None, never_if: None, needs_globs: false };

const COPILOT_KEYS: GlobKeys = GlobKeys {
    globs: "applyTo",
    always_if: None,
    never_if: Some(("excludeAgent", "code-review")),
    needs_globs: true,
};

const CURSOR_KEYS: GlobKeys = GlobKeys {
    globs: "globs",
    always_if: Some(("alwaysApply", "true")),
    never_if: None,
    needs_globs: true,
};

/// One kind of file, which is a row of `RULE_FILES`.
pub struct RuleFileKind {
    /// Its path, relative to the folder that it applies to. A path such as `.cursor/rules/*.mdc`
    /// means every file with that suffix, at any depth below that directory.
    pub path: &'static str,
    /// Whether it is also read in folders below the root. Such a file applies only to its own
    /// folder, as `web/AGENTS.md` does to `web`.
    pub is_nestable: bool,
    /// Whether it is written for reviews, which gives it priority when the prompt is short of
    /// space.
    pub is_for_review: bool,
    /// How it brings in other files.
    pub imports: Imports,
    form: Form,
}

/// The format of a file.
enum Form {
    /// All of the text is one rule.
    Plain,
    /// The front matter says where the rule applies, and the rest of the text is the rule.
    WithFrontMatter(GlobKeys),
    /// CodeRabbit's YAML, in which each entry of `reviews.path_instructions` is a rule.
    PathInstructions,
}

/// The keys that one tool uses in its front matter.
struct GlobKeys {
    /// The key whose value is the globs.
    globs: &'static str,
    /// A key and a value with which the rule applies to its whole folder, whatever its globs are.
    always_if: Option<(&'static str, &'static str)>,
    /// A key and a value with which the rule is not meant for a reviewer.
    never_if: Option<(&'static str, &'static str)>,
    /// Whether a rule without globs is left out, because its own tool loads it only on request.
    needs_globs: bool,
}

/// A rule as it is written in its file, before it is matched to the changed files. With no globs,
/// it applies to the file's whole folder.
#[derive(Debug, PartialEq)]
pub struct ParsedRule {
    pub globs: Vec<String>,
    pub text: String,
}

/// A row for a plain text file that is read only at the root, and has no imports.
const fn file(path: &'static str) -> RuleFileKind {
    RuleFileKind {
        path,
        is_nestable: false,
        is_for_review: false,
        imports: Imports::None,
        form: Form::Plain,
    }
}

impl RuleFileKind {
    const fn nestable(self) -> Self {
        Self { is_nestable: true, ..self }
    }

    const fn for_review(self) -> Self {
        Self { is_for_review: true, ..self }
    }

    const fn with(self, imports: Imports) -> Self {
        Self { imports, ..self }
    }

    const fn in_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// Splits `path` at its `/*` into a directory and a suffix. A single file has no suffix.
    pub fn start_and_suffix(&self) -> (&'static str, Option<&'static str>) {
        self.path.split_once("/*").map_or((self.path, None), |(start, end)| (start, Some(end)))
    }

    /// The rules in a file of this kind, or why they cannot be read.
    pub fn rules_in(&self, text: &str) -> Result<Vec<ParsedRule>, String> {
        match &self.form {
            Form::Plain => Ok(vec![ParsedRule { globs: Vec::new(), text: text.to_owned() }]),
            Form::WithFrontMatter(keys) => Ok(Vec::from_iter(keys.rule_in(text))),
            Form::PathInstructions => path_instructions(text),
        }
    }
}

impl GlobKeys {
    /// The rule in `text`, unless its front matter says that it does not apply.
    fn rule_in(&self, text: &str) -> Option<ParsedRule> {
        let (front, body) = FrontMatter::split(text);
        let says = |entry: Option<(&str, &str)>| {
            entry.is_some_and(|(key, wanted)| {
                front.values(key).iter().any(|value| value.eq_ignore_ascii_case(wanted))
            })
        };
        let is_always = says(self.always_if);
        let globs = if is_always { Vec::new() } else { front.values(self.globs) };
        let applies = is_always || !self.needs_globs || !globs.is_empty();
        (applies && !says(self.never_if)).then(|| ParsedRule { globs, text: body.to_owned() })
    }
}

/// The part of CodeRabbit's settings that has rules. Nothing else is taken from them. In
/// particular, the paths that CodeRabbit ignores are still reviewed.
#[derive(Deserialize)]
struct CodeRabbit {
    reviews: Option<Reviews>,
}

#[derive(Deserialize)]
struct Reviews {
    path_instructions: Option<Vec<PathInstruction>>,
}

#[derive(Deserialize)]
struct PathInstruction {
    path: Option<String>,
    instructions: Option<String>,
}

fn path_instructions(text: &str) -> Result<Vec<ParsedRule>, String> {
    let settings: Option<CodeRabbit> = serde_saphyr::from_str(text).map_err(|error| {
        let line = error.location().map(|at| format!(", on line {}", at.line()));
        format!("it is no YAML of the form that CodeRabbit reads{}", line.unwrap_or_default())
    })?;
    let entries = settings.and_then(|all| all.reviews?.path_instructions).unwrap_or_default();
    let rule = |PathInstruction { path, instructions }| {
        let globs = syntax::items(&path.unwrap_or_default());
        Some(ParsedRule { globs, text: instructions? })
    };
    Ok(entries.into_iter().filter_map(rule).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The globs of each rule that a file of this kind gives.
    fn globs(path: &str, text: &str) -> Vec<Vec<String>> {
        let kind = RULE_FILES.iter().find(|kind| kind.path.starts_with(path)).unwrap();
        kind.rules_in(text).unwrap().into_iter().map(|rule| rule.globs).collect()
    }

    #[test]
    fn each_tool_has_its_own_rule_for_a_file_without_globs() {
        let (everywhere, nowhere) = (vec![Vec::<String>::new()], Vec::<Vec<String>>::new());
        let of = |path, front| globs(path, &format!("---\n{front}\n---\nA rule.\n"));
        assert_eq!(of(".claude/rules", "globs: lib/**"), everywhere);
        assert_eq!(of(".cursor/rules", "globs: lib/**\nalwaysApply: True"), everywhere);
        assert_eq!(of(".cursor/rules", "description: x\nglobs:\nalwaysApply: false"), nowhere);
        assert_eq!(of(".github/instructions", "description: x"), nowhere);
        assert_eq!(of(".github/instructions", "applyTo: a\nexcludeAgent: [code-review]"), nowhere);
        assert_eq!(of(".github/instructions", "applyTo: a\nexcludeAgent: cloud-agent"), [["a"]]);
    }

    #[test]
    fn coderabbit_gives_its_path_instructions_and_nothing_else() {
        let text = "reviews:\n  path_filters: ['!dist/**']\n  path_instructions:\n    - path: '**/*.{js,ts}'\n      instructions: |\n        No var.\n";
        assert_eq!(globs(".coderabbit", text), [["**/*.{js,ts}"]]);
        for empty in ["", "# nothing\n", "language: en\n", "reviews:\n"] {
            assert!(globs(".coderabbit", empty).is_empty(), "{empty}");
        }
        assert!(path_instructions("reviews:\n  path_instructions: 7\n").is_err());
    }
}
