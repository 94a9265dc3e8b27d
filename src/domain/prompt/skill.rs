//! The `## Review Criteria` section of a SKILL.md.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Criterion {
    /// The skill's folder.
    pub name: String,
    pub text: String,
}

/// Everything under each such heading, up to the next heading of its level or above. A skill that
/// `is_named` also gives those under `## <Context> Review Criteria`.
pub fn criteria_section(markdown: &str, is_named: bool) -> Option<String> {
    let headings = Parser::new_ext(markdown, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter().filter_map(|(event, span)| {
        let is_quoted = !markdown[..span.start].rsplit('\n').next().unwrap_or_default().trim().is_empty();
        matches!(event, Event::Start(Tag::Heading { level, .. }) if level <= HeadingLevel::H2 && !is_quoted).then_some(span)
    });
    let headings: Vec<_> = headings.collect();
    let mut sections = Vec::new();
    for (position, heading) in headings.iter().enumerate() {
        let words: Vec<&str> =
            markdown[heading.clone()].trim_end().trim_end_matches('#').split_whitespace().collect();
        let title = words.join(" ").to_lowercase();
        let has_context = title.starts_with("## ") && title.ends_with(" review criteria");
        if title == "## review criteria" || is_named && has_context {
            let end = headings.get(position + 1).map_or(markdown.len(), |next| next.start);
            sections.extend(markdown[heading.end..end].trim().lines().map(str::trim_end));
        }
    }
    (!sections.is_empty()).then(|| sections.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_real_heading_counts() {
        let skill = "---\nname: x\n---\n## PR Review Criteria\nno\n```\n## Review Criteria\nno\n```\n> ## Review Criteria\n\n\
            ## Review Criteria  \n\nyes  \n### Detail\n```\n## fenced\n```\n## Next\nno\n";
        assert_eq!(criteria_section(skill, false).unwrap(), "yes\n### Detail\n```\n## fenced\n```");
        assert!(criteria_section(skill, true).unwrap().starts_with("no\n```"));
        assert_eq!(criteria_section("## Review Criteria\n\n# Other\nno", true), None);
    }
}
