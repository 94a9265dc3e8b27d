//! Many reviews at once, with processes killed at random moments and disks that fill up. It
//! fails unless it counts no harm of any kind. Linux only.
//!
//!     cargo test --test stress [-- --reviews 200 --at-a-time 50 --seed 1]
//!
//! The seed fixes every case; where in a run its fault lands still depends on the scheduler.

mod case;
mod disk;
mod model;
mod processes;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod tally;
mod trial;

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use clap::Parser;

use self::case::Case;
use self::disk::Filling;
use self::tally::{Harm, Tally};
use self::trial::Trial;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 200)]
    reviews: usize,
    #[arg(long, default_value_t = 50)]
    at_a_time: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Limit the size of files even where a real disk can be filled
    #[arg(long)]
    no_mounts: bool,
}

fn main() -> ExitCode {
    let Arguments { reviews, at_a_time, seed, no_mounts } = Arguments::parse();
    std::sync::LazyLock::force(&support::FAKE);
    let filling = if no_mounts { Filling::SizeLimit } else { Filling::best() };
    println!("{reviews} reviews, {at_a_time} at a time, seed {seed}; full disk: {filling}");

    let mut random = fastrand::Rng::with_seed(seed);
    let cases: Vec<Case> = (0..reviews).map(|number| Case::draw(number, &mut random)).collect();
    let shared_tmp = tempfile::Builder::new().prefix("duck-stress-").tempdir().unwrap();
    let (tally, next, started) = (Tally::default(), AtomicUsize::new(0), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..at_a_time {
            scope.spawn(|| {
                while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                    Trial::new(case, shared_tmp.path(), &tally).run(filling);
                }
            });
        }
    });
    for copy in scene::credential_copies(shared_tmp.path()) {
        tally.harm(Harm::CredentialCopy, &copy.display().to_string());
    }
    println!("finished in {:.0?}", started.elapsed());
    if tally.report() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
