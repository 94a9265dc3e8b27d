//! The reviewer's steps, one short row each, bounded however long the stream is.

use std::collections::VecDeque;

use serde::Serialize;

use crate::base::text;

const ROW_CHARACTERS: usize = 160;
/// Rows kept at each end.
const KEPT: usize = 2_500;

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub event: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
}

#[derive(Default)]
pub struct Trajectory {
    first: Vec<Row>,
    last: VecDeque<Row>,
    omitted: usize,
}

impl Trajectory {
    pub fn push(&mut self, event: &str, text: &str) {
        let row = Row {
            event: text::clip(event, ROW_CHARACTERS),
            text: text::clip(text, ROW_CHARACTERS),
        };
        if self.first.len() < KEPT {
            return self.first.push(row);
        }
        if self.last.len() == KEPT {
            self.last.pop_front();
            self.omitted += 1;
        }
        self.last.push_back(row);
    }

    pub fn into_rows(self) -> Vec<Row> {
        let gap = (self.omitted > 0)
            .then(|| Row { event: "omitted".to_owned(), text: text::count(self.omitted, "step") });
        self.first.into_iter().chain(gap).chain(self.last).collect()
    }
}
