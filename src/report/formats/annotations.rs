//! Annotations for GitHub Actions, which shows them beside the code of a pull request.
//!
//! An annotation is a workflow command: a line such as `::error file=a.py,line=2::message` that a
//! job prints, so it needs no token. The runner obeys any line of that form, and therefore this
//! file also defuses such lines in ordinary output.

use crate::base::path::RepoPath;
use crate::base::text;

#[derive(Clone, Copy)]
pub enum AnnotationLevel {
    Error,
    Warning,
    Notice,
}

pub struct Annotation<'a> {
    pub level: AnnotationLevel,
    pub title: &'a str,
    pub path: Option<&'a RepoPath>,
    /// The first line and the last. They are ignored without a `path`.
    pub lines: Option<(u32, u32)>,
    pub message: &'a str,
}

impl Annotation<'_> {
    /// The workflow command. It is a single line, even if the title or the message has several.
    pub fn command(&self) -> String {
        let level = match self.level {
            AnnotationLevel::Error => "error",
            AnnotationLevel::Warning => "warning",
            AnnotationLevel::Notice => "notice",
        };
        let mut properties = format!("title={}", escape_property(self.title));
        if let Some(path) = self.path {
            properties += &format!(",file={}", escape_property(path.as_str()));
            properties
                .extend(self.lines.map(|(first, last)| format!(",line={first},endLine={last}")));
        }
        let rest = format!("{level} {properties}::{}", escape_data(self.message));
        format!("::{}\n", without_commands(&rest))
    }
}

/// Puts a backslash into whatever GitHub's runner would take for a command: `::` at the start of
/// the line or after leading space, and `##[` anywhere. A file can be named `::add-mask::x`, and a
/// finding can quote anything.
pub fn without_commands(line: &str) -> String {
    let mut line = line.replace("##[", "##\\[");
    if line.trim_start().starts_with("::") {
        line = line.replacen("::", "\\::", 1);
    }
    line
}

fn escape_data(text: &str) -> String {
    text::printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_starts_no_command_and_sets_no_property() {
        let annotation = Annotation {
            level: AnnotationLevel::Error,
            title: "a::b",
            path: Some(&"a,line=9.py".into()),
            lines: Some((2, 3)),
            message: "100%\r\n::add-mask::x",
        };
        assert_eq!(
            annotation.command(),
            "::error title=a%3A%3Ab,file=a%2Cline=9.py,line=2,endLine=3::100%25\\r%0A::add-mask::x\n"
        );
    }

    #[test]
    fn only_what_the_runner_would_obey_gets_a_backslash() {
        for (line, shown) in [
            (" \t\u{a0}::notice::x", " \t\u{a0}\\::notice::x"),
            ("a ###[group]b ##[c", r"a ###\[group]b ##\[c"),
            ("std::fs ## [a] #[b]", "std::fs ## [a] #[b]"),
        ] {
            assert_eq!(without_commands(line), shown);
        }
    }
}
