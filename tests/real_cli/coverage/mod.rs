//! `rubber-duck review`: the coverage that it reports, against what the model was really sent.

mod large_change;
mod lazy_readers;
mod own_commit;
mod whole_change;

use crate::model::{Request, Step};

/// The saved pieces of the diff that the prompt lists.
fn pieces(request: &Request) -> Vec<&str> {
    listed(request).filter(|(path, _)| path.starts_with('/')).map(|(path, _)| path).collect()
}

/// The files that the prompt lists with this kind of change.
fn files<'a>(request: &'a Request, kind: &str) -> Vec<&'a str> {
    listed(request).filter(|(_, remark)| remark.contains(kind)).map(|(path, _)| path).collect()
}

fn listed(request: &Request) -> impl Iterator<Item = (&str, &str)> {
    request.prompt.lines().filter_map(|line| line.strip_prefix("- `")?.split_once('`'))
}

fn read_each(paths: Vec<&str>) -> Vec<Step> {
    paths.into_iter().map(Step::read).collect()
}
