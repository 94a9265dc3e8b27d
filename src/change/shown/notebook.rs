//! Presents the change to a Jupyter notebook as a diff of its cells.
//!
//! A notebook is JSON, and most of its bytes are pictures. One with 5 KB of code can have 2 MB of
//! diff, which no call can take. So we compare the cells of its two versions, and not their JSON:
//!
//! ```text
//!  3  [code cell]
//! 19  | rows = load()
//!    -| plot(rows)
//! 20 +| plot(rows[1:])
//!    -[output: a picture, image/png, 400 KB, digest 5d41402a]
//! 22 +[output: a picture, image/png, 380 KB, digest 7c211433]
//! ```
//!
//! Each line keeps the number that it has in the JSON file, so a finding names a real line of a
//! real file. Whatever is cut or only named has a digest, so a change to it still appears as a
//! changed line.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use similar::{ChangeTag, TextDiff};

use super::masking;
use super::patch::{self, CONTEXT_LINES, DIFF_DEADLINE, RENUMBERING};
use crate::base::path::RepoPath;
use crate::base::secrets::MASK;
use crate::base::secrets::mask::Mask;
use crate::base::text;
use crate::change::{FileChange, FileDiff};

const AS_CELLS: &str = "a notebook, shown as its cells with the line numbers of its JSON; outputs are cut short, and pictures are only named";
const SAME_CELLS: &str =
    "its cells are the same: only ids, execution counts or the layout of its JSON differ";
/// The most lines that a reviewer gets of one output or piece of metadata. `MOST_BYTES` applies
/// too.
const MOST_LINES: usize = 10;
const MOST_BYTES: usize = 600;
/// Each run of a cell changes these, and they mean nothing to a reviewer.
const UNSHOWN_KEYS: [&str; 2] = ["execution_count", "id"];

type Object<'a> = BTreeMap<String, &'a RawValue>;

pub fn is_notebook(path: &RepoPath) -> bool {
    path.file_name().to_ascii_lowercase().ends_with(".ipynb")
}

/// Replaces the file's patch with a masked diff of its cells, and returns the remarks for that
/// patch. `contents` are the old and the new version.
///
/// It changes nothing and returns `None` if a version is not a notebook of format 4, as after a
/// merge conflict.
pub fn show_cells(
    file: &mut FileDiff,
    change: &FileChange,
    contents: [Option<&[u8]>; 2],
    mask: &Mask,
) -> Option<Vec<String>> {
    let lines_of = |content: Option<&[u8]>| match content {
        Some(content) => Some(shown_lines(&blocks(content)?, change, mask)),
        None => Some(Vec::new()),
    };
    let (old, new) = (lines_of(contents[0])?, lines_of(contents[1])?);
    let hunks = hunks(&old, &new);
    let mut remarks = vec![AS_CELLS.to_owned()];
    remarks.extend(hunks.is_empty().then(|| SAME_CELLS.to_owned()));
    remarks.extend(hunks.contains(MASK).then(|| masking::REMARK.to_owned()));
    file.patch = [patch::header(file), hunks.into()].concat();
    Some(remarks)
}

/// Shortens a line of a notebook's JSON if it contains a picture. This is for a reviewer that reads
/// the file with a tool.
pub fn without_picture(line: &str) -> String {
    match line.split_once(": ").filter(|(key, _)| is_picture(key.trim().trim_matches('"'))) {
        Some((key, data)) if data.len() > MOST_BYTES && !data.contains(' ') => {
            format!("{key}: [a picture of {}]", text::size(data.len()))
        }
        _ => line.to_owned(),
    }
}

/// A cell's source, an output or a piece of metadata: a heading and the lines under it. Each comes
/// with its line number in the JSON file.
struct Block {
    heading: (u32, String),
    lines: Vec<(u32, String)>,
    /// Whether the reviewer gets only its start.
    is_abridged: bool,
}

/// One line of a notebook as we present it.
struct Line {
    number: u32,
    /// The text that is compared: the heading of the line's block, and the unmasked line. So a line
    /// counts as changed if only a secret in it has changed, or if its markdown cell has become a
    /// code cell.
    real: String,
    /// The masked text that the reviewer gets.
    shown: String,
}

/// Parses a notebook into blocks, in the order of the file. `None` unless it is valid and of format
/// 4.
fn blocks(content: &[u8]) -> Option<Vec<Block>> {
    let json = std::str::from_utf8(content).ok()?.trim_start_matches('\u{feff}');
    let line_ends = Vec::from_iter(memchr::memchr_iter(b'\n', json.as_bytes()));
    // A raw value is a slice of `json`, so its address tells where it is.
    let line_at = |part: &str| {
        let offset = part.as_ptr().addr() - json.as_ptr().addr();
        line_ends.partition_point(|end| *end < offset) as u32 + 1
    };
    let mut notebook: Object<'_> = serde_json::from_str(json).ok()?;
    // Older formats keep their code under other keys, which we would cut short.
    parse::<u32>(notebook.get("nbformat")?).filter(|format| *format == 4)?;
    let mut blocks = Vec::new();
    for cell in parse::<Vec<&RawValue>>(notebook.remove("cells")?)? {
        blocks.extend(blocks_of_cell(cell, &line_at)?);
    }
    for (key, value) in notebook {
        let title = format!("the notebook's {key}");
        blocks.extend(abridged_blocks(line_at(value.get()), &title, &parse(value)?));
    }
    blocks.sort_by_key(|block| block.heading.0);
    Some(blocks)
}

fn blocks_of_cell(cell: &RawValue, line_at: &impl Fn(&str) -> u32) -> Option<Vec<Block>> {
    let mut fields: Object<'_> = parse(cell)?;
    let kind: String = parse(fields.remove("cell_type")?)?;
    let source = fields.remove("source")?;
    let mut lines: Vec<(u32, String)> = Vec::new();
    let mut has_ended = true;
    for piece in parse(source).unwrap_or_else(|| vec![source]) {
        // The source is a string, or a list of strings. Each is usually one line, but may be
        // several lines or a part of one.
        for part in parse::<String>(piece)?.split_inclusive('\n') {
            let words = part.trim_end_matches('\n');
            match lines.last_mut().filter(|_| !has_ended) {
                Some((_, begun)) => begun.push_str(words),
                None => lines.push((line_at(piece.get()), words.to_owned())),
            }
            has_ended = part.ends_with('\n');
        }
    }
    let heading = (line_at(cell.get()), format!("{kind} cell"));
    let mut blocks = vec![Block { heading, lines, is_abridged: false }];
    // In the file the outputs come before the source. We put them after it, with the number of the
    // cell's last line, so that the numbers never decrease.
    let end = line_at(&cell.get()[cell.get().len() - 1..]);
    for (key, value) in fields.iter().filter(|(key, _)| !UNSHOWN_KEYS.contains(&key.as_str())) {
        let value: Value = parse(value)?;
        match (key.as_str(), &value) {
            ("outputs", Value::Array(outputs)) => {
                blocks.extend(outputs.iter().flat_map(|output| output_blocks(end, output)));
            }
            ("attachments", Value::Object(files)) => {
                for (name, forms) in files {
                    blocks.extend(mime_blocks(end, &format!("attachment {name}"), forms));
                }
            }
            _ => blocks.extend(abridged_blocks(end, &format!("the cell's {key}"), &value)),
        }
    }
    Some(blocks)
}

fn output_blocks(line: u32, output: &Value) -> Vec<Block> {
    let Some(fields) = output.as_object() else { return abridged_blocks(line, "output", output) };
    let mut blocks = Vec::new();
    for (key, value) in fields {
        match key.as_str() {
            "output_type" | "name" | "execution_count" => {}
            "data" => blocks.extend(mime_blocks(line, "output", value)),
            _ => blocks.extend(abridged_blocks(line, &format!("output: {key}"), value)),
        }
    }
    blocks
}

/// The blocks of an output or attachment that has a form for each of several MIME types, such as
/// `text/plain` and `image/png`.
fn mime_blocks(line: u32, what: &str, forms: &Value) -> Vec<Block> {
    let Some(forms) = forms.as_object() else { return abridged_blocks(line, what, forms) };
    let blocks = forms.iter().map(|(form, data)| {
        if !is_picture(form) {
            return abridged_blocks(line, &format!("{what}: {form}"), data);
        }
        let heading = format!("{what}: a picture, {form}, {}", size_and_digest(&as_text(data)));
        vec![Block { heading: (line, heading), lines: Vec::new(), is_abridged: false }]
    });
    blocks.flatten().collect()
}

/// One abridged block for the value, or none if the value is empty.
fn abridged_blocks(line: u32, title: &str, value: &Value) -> Vec<Block> {
    let words = as_text(value);
    if ["", "{}"].contains(&words.as_str()) {
        return Vec::new();
    }
    let lines = words.lines().map(|words| (line, words.to_owned())).collect();
    vec![Block { heading: (line, title.to_owned()), lines, is_abridged: true }]
}

/// The text of a value. A notebook writes text as a string or a list of strings. Any other value is
/// given as JSON.
fn as_text(value: &Value) -> String {
    let pieces = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    pieces.iter().map(Value::as_str).collect::<Option<_>>().unwrap_or_else(|| value.to_string())
}

fn is_picture(form: &str) -> bool {
    form.starts_with("image/") || form == "application/pdf"
}

fn size_and_digest(words: &str) -> String {
    format!("{}, digest {}", text::size(words.len()), &text::digest(words)[..8])
}

fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

/// Turns the blocks into lines. A block is masked before it is cut, since half a key would not be
/// recognised as one. The lines under a heading start with `|`, so that no line of code can pose as
/// the heading of a markdown cell, which would make the code after it look like prose.
fn shown_lines(blocks: &[Block], change: &FileChange, mask: &Mask) -> Vec<Line> {
    let heading = |number: u32, words: &str| Line {
        number,
        real: format!("[{words}]"),
        shown: format!("[{}]", text::one_line(&mask.text(words))),
    };
    let mut all = Vec::new();
    for Block { heading: (start, title), lines, is_abridged } in blocks {
        all.push(heading(*start, title));
        let real = Vec::from_iter(lines.iter().map(|(_, words)| words.as_str())).join("\n");
        let masked = masking::masked(mask, change, &real);
        let mut shown = &*masked;
        if *is_abridged {
            let room = shown.split_inclusive('\n').take(MOST_LINES).map(str::len).sum::<usize>();
            shown = text::first_lines(shown, room.min(MOST_BYTES));
        }
        for ((number, real), shown) in lines.iter().zip(shown.split_inclusive('\n').chain([""])) {
            let shown = format!("| {}", shown.trim_end_matches('\n'));
            all.push(Line { number: *number, real: format!("{title}| {real}"), shown });
        }
        if shown.len() < masked.len() {
            all.pop_if(|last| last.shown == "| ");
            all.push(heading(
                *start,
                &format!("cut here; all of it has {}", size_and_digest(&real)),
            ));
        }
    }
    all
}

/// The hunks of the diff between two versions. Every line gets a header with its numbers, which is
/// a `RENUMBERING` except at the start of a hunk.
fn hunks(old: &[Line], new: &[Line]) -> String {
    let [old_texts, new_texts] =
        [old, new].map(|lines| Vec::from_iter(lines.iter().map(|line| line.real.as_str())));
    let diff = TextDiff::configure().timeout(DIFF_DEADLINE).diff_slices(&old_texts, &new_texts);
    let number = |lines: &[Line], at: usize| lines.get(at).or(lines.last()).map_or(0, |l| l.number);
    let mut patch = String::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        let mut start = "@@";
        for edit in &group {
            for change in diff.iter_changes(edit) {
                let at_old = change.old_index().unwrap_or(edit.old_range().start);
                let at_new = change.new_index().unwrap_or(edit.new_range().start);
                let (marker, shown) = match change.tag() {
                    ChangeTag::Delete => ('-', &*old[at_old].shown),
                    ChangeTag::Insert => ('+', &*new[at_new].shown),
                    // Each version may reveal a part of this line that the other hides.
                    ChangeTag::Equal if old[at_old].shown != new[at_new].shown => (' ', MASK),
                    ChangeTag::Equal => (' ', &*new[at_new].shown),
                };
                let (in_old, in_new) = (number(old, at_old), number(new, at_new));
                patch += &format!("{start} -{in_old} +{in_new} @@\n{marker}{shown}\n");
                start = RENUMBERING;
            }
        }
    }
    patch
}
