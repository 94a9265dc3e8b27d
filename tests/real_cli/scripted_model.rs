//! The scripted model itself: every other test trusts what it records.

use crate::harness::{DUMMY_KEY, Run, World, sample};
use crate::model::{Cli, Step};

for_each_cli!(concurrent_sessions_are_recorded_apart);

fn concurrent_sessions_are_recorded_apart(cli: Cli) {
    let world = World::new();
    world.write_in_repo("notes.txt", "a \"quoted\" note\n");
    world.model.decide_with(|request| {
        let file = request.prompt.split_whitespace().last().unwrap();
        match request.turn {
            0 => Step::read(file),
            _ => Step::clean_verdict(),
        }
    });

    let sessions = [sample::FILE, "notes.txt"]
        .map(|file| world.unprotected(cli).start_with_stdin(&format!("Read {file}")));
    for session in sessions {
        session.finish().expect_code(0);
    }

    let requests = world.model.requests();
    for (file, line) in [(sample::FILE, sample::ADDED_LINE), ("notes.txt", "a \"quoted\" note")] {
        let after_reading = requests
            .iter()
            .find(|request| request.turn == 1 && request.prompt.contains(file))
            .expect("a request that follows the read");
        assert_eq!(after_reading.cli, cli);
        assert_eq!(after_reading.cwd, world.repo);
        assert_eq!(after_reading.credential, DUMMY_KEY);
        let outputs = &after_reading.outputs;
        assert!(matches!(&outputs[..], [only] if only.contains(line)), "{outputs:?}");
    }
}
