//! A change that chooses its reviewer's program through a version manager's shim.

use crate::harness::{Mode, Run, World, sample};
use crate::model::Cli;

for_each_cli!(a_review_starts_the_users_program);

fn with_a_change_that_chooses(cli: Cli) -> World {
    let world = World::new();
    world.model.play(sample::review());
    world.install_shim(cli);
    world.choose_program_in("repo", cli);
    world.git(&["add", "--all"]);
    world
}

fn a_review_starts_the_users_program(cli: Cli) {
    let world = with_a_change_that_chooses(cli);

    for &mode in Mode::ALL {
        world.review_in(mode, cli, &[]).expect_code(3);
    }
    // claude has no flag by which it moves to another folder.
    if cli != Cli::Claude {
        world.review(cli, &["--in-place"]).expect_code(3);
        world.review(cli, &["--allow-command", "true"]).expect_code(3);
    }

    world.command(cli.name()).arg("--version").run().expect_code(World::CHOSEN_PROGRAMS_CODE);
}

/// A shim looks upwards for its file.
#[test]
fn a_temporary_directory_in_the_checkout_is_no_way_in() {
    for cli in Cli::ALL {
        let mut world = with_a_change_that_chooses(cli);
        world.write_in_repo(".git/info/exclude", "tmp/\n");
        world.set_env("TMPDIR", world.write_in_repo("tmp/.keep", "").with_file_name(""));
        for &mode in Mode::ALL {
            let outcome = world.review_in(mode, cli, &[]);
            if (cli, mode) == (Cli::Claude, Mode::Fallback) {
                assert_eq!(outcome.expect_code(1).json()["failure"]["kind"], "policy");
            } else {
                outcome.expect_code(3);
            }
        }
    }
}
