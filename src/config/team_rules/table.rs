//! The one table of the files that hold rules. To read another tool's files, add a row to `RULE_FILES`.

use serde::Deserialize;

use super::syntax::{self, FrontMatter, Imports};

/// One kind of file.
pub struct RuleFile {
    /// Its path from the folder that it speaks for. If that ends in `/*` and a suffix, every file with
    /// that suffix at any depth below is meant.
    pub place: &'static str,
    /// Whether it may also lie in a folder below the root, and then speaks for that folder alone.
    pub is_nestable: bool,
    pub is_for_review: bool,
    pub imports: Imports,
    form: Form,
}

enum Form {
    /// All of the text is one rule.
    Plain,
    /// Front matter says where the rest applies.
    WithFrontMatter(GlobKeys),
    /// YAML, in which each of `reviews.path_instructions` is a rule.
    PathInstructions,
}

struct GlobKeys {
    globs: &'static str,
    /// With this key and value the rule applies everywhere, whatever its globs.
    always_if: Option<(&'static str, &'static str)>,
    /// With this key and value the rule is not for a reviewer.
    never_if: Option<(&'static str, &'static str)>,
    /// A rule without globs is one that the tool loads only on request.
    needs_globs: bool,
}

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

/// Within one folder, a prompt has the rules in this order.
pub const RULE_FILES: [RuleFile; 14] = [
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

const fn file(place: &'static str) -> RuleFile {
    RuleFile {
        place,
        is_nestable: false,
        is_for_review: false,
        imports: Imports::None,
        form: Form::Plain,
    }
}

/// A rule as its file states it. With no globs it applies to all of the file's folder.
#[derive(Debug, PartialEq)]
pub struct StatedRule {
    pub globs: Vec<String>,
    pub text: String,
}

impl RuleFile {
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

    /// The file; or the directory, with the suffix of the files in it.
    pub fn start_and_suffix(&self) -> (&'static str, Option<&'static str>) {
        self.place.split_once("/*").map_or((self.place, None), |(start, end)| (start, Some(end)))
    }

    /// The rules in a file of this kind, or why they cannot be read.
    pub fn rules_in(&self, text: &str) -> Result<Vec<StatedRule>, String> {
        match &self.form {
            Form::Plain => Ok(vec![StatedRule { globs: Vec::new(), text: text.to_owned() }]),
            Form::WithFrontMatter(keys) => Ok(Vec::from_iter(keys.rule_in(text))),
            Form::PathInstructions => path_instructions(text),
        }
    }
}

impl GlobKeys {
    fn rule_in(&self, text: &str) -> Option<StatedRule> {
        let (front, body) = FrontMatter::split(text);
        let says = |entry: Option<(&str, &str)>| {
            entry.is_some_and(|(key, wanted)| {
                front.values(key).iter().any(|value| value.eq_ignore_ascii_case(wanted))
            })
        };
        let is_always = says(self.always_if);
        let globs = if is_always { Vec::new() } else { front.values(self.globs) };
        let applies = is_always || !self.needs_globs || !globs.is_empty();
        (applies && !says(self.never_if)).then(|| StatedRule { globs, text: body.to_owned() })
    }
}

/// CodeRabbit's settings. We take nothing else from them, and least of all the paths that it ignores.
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

fn path_instructions(text: &str) -> Result<Vec<StatedRule>, String> {
    let settings: Option<CodeRabbit> = serde_saphyr::from_str(text).map_err(|error| {
        let line = error.location().map(|at| format!(", on line {}", at.line()));
        format!("it is no YAML of the form that CodeRabbit reads{}", line.unwrap_or_default())
    })?;
    let entries = settings.and_then(|all| all.reviews?.path_instructions).unwrap_or_default();
    let rule = |PathInstruction { path, instructions }| {
        let globs = syntax::items(&path.unwrap_or_default());
        Some(StatedRule { globs, text: instructions? })
    };
    Ok(entries.into_iter().filter_map(rule).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The globs of each rule that a file of this kind gives.
    fn globs(place: &str, text: &str) -> Vec<Vec<String>> {
        let kind = RULE_FILES.iter().find(|kind| kind.place.starts_with(place)).unwrap();
        kind.rules_in(text).unwrap().into_iter().map(|rule| rule.globs).collect()
    }

    #[test]
    fn each_tool_has_its_own_rule_for_a_file_without_globs() {
        let (everywhere, nowhere) = (vec![Vec::<String>::new()], Vec::<Vec<String>>::new());
        let of = |place, front| globs(place, &format!("---\n{front}\n---\nA rule.\n"));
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
