//! `rubber-duck review`: what it reports as read, against what the model was really sent.

mod cost;
mod large_change;
mod lost_history;
mod own_commit;
mod reading;
mod whole_change;
mod whole_loop;

use std::sync::{Arc, Mutex};

use crate::harness::{Outcome, Run, World};
use crate::model::{Cli, Request, Step};

fn review(world: &World, cli: Cli) -> Outcome {
    world.duck(&["review", "--reviewer", cli.name(), "--format", "json"]).run()
}

/// Opens the first file that the prompt lists, and then approves.
fn follow_the_prompt(request: &Request) -> Step {
    let mut listed = request.prompt.lines().filter_map(|line| line.strip_prefix("- `"));
    match listed.find(|line| line.contains("` (") && !line.contains("(deleted")) {
        Some(line) if request.turn == 0 => Step::read(line.split('`').next().unwrap()),
        _ => Step::clean_verdict(),
    }
}

/// Lets `policy` decide, and keeps the text of each request that it answers with a verdict.
fn record_verdicts(
    world: &World,
    policy: impl Fn(&Request) -> Step + Send + Sync + 'static,
) -> Arc<Mutex<Vec<String>>> {
    let texts = Arc::new(Mutex::new(Vec::new()));
    let recorded = Arc::clone(&texts);
    world.model.decide_with(move |request| {
        let step = policy(request);
        if matches!(step, Step::Verdict(_)) {
            recorded.lock().unwrap().push(request.text());
        }
        step
    });
    texts
}
