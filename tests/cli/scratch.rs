//! `prepare`, the prompt guard and the purge.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal::SIGTERM;

use crate::launch::{background, world};
use crate::support::{HANG, World, eventually, signal, write};

fn prepare(world: &World) -> PathBuf {
    let prepared = world.duck("prepare api.v2").exits(0);
    assert_eq!(prepared.stderr, "");
    prepared.stdout.trim_end().into()
}

fn age(path: &Path) {
    std::fs::File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(25 * 3600))
        .unwrap();
}

#[test]
fn prepare_mints_a_private_directory_each_time() {
    let world = world();
    let (prompt, other) = (prepare(&world), prepare(&world));
    let directory = prompt.parent().unwrap();
    assert_ne!(prompt, other);
    assert!(prompt.ends_with("api.v2.md") && directory.join(".minted-by-run-review").is_file());
    assert!(
        directory
            .strip_prefix(&world.tmp)
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with("rubber-duck-prompt-")
    );
    assert_eq!(directory.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for sections in ["", "a b", "''", "a/b", "..", ".a"] {
        world.duck(&format!("prepare {sections}")).fails(2, "prepare");
    }
}

#[test]
fn only_a_plain_file_in_a_minted_directory_or_the_work_tree_is_a_prompt() {
    let world = world();
    let minted = prepare(&world);
    let launch = |path: &Path, flag: &str| world.duck(&format!("codex {} {flag}", path.display()));
    launch(&minted, "").fails(2, "cannot read prompt file");
    write(&minted, "Review.");
    launch(&minted, "").exits(0);

    let directory = minted.parent().unwrap();
    symlink(directory, world.tmp.join("rubber-duck-prompt-link")).unwrap();
    symlink(&world.home, world.repo.join("outside")).unwrap();
    let strays = [
        world.tmp.join("p.md"),
        directory.join("sub/p.md"),
        world.tmp.join("rubber-duck-prompt-bare/p.md"),
        world.tmp.join("rubber-duck-prompt-link/p.md"),
        world.repo.join("outside/p.md"),
    ];
    for stray in strays {
        write(&stray, "Review.");
        launch(&stray, "--background")
            .fails(2, "prompt file must live in a directory minted by")
            .says("rubber-duck prepare");
    }
    symlink(&minted, directory.join("soft.md")).unwrap();
    std::fs::hard_link(&minted, world.repo.join("hard.md")).unwrap();
    nix::unistd::mkfifo(&directory.join("fifo.md"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for linked in [directory.join("soft.md"), world.repo.join("hard.md"), directory.join("fifo.md")]
    {
        launch(&linked, "").fails(2, "not a symlink or hard link");
    }
}

#[test]
fn the_purge_takes_only_what_is_ours_old_and_dead() {
    let world = world();
    world.play(vec![HANG]);
    let (capture, pid) = background(&world, "codex");
    eventually("the reviewer starts", || !world.calls().is_empty());
    let live = Path::new(&capture).parent().unwrap().to_owned();
    let (fresh, old) = (prepare(&world), prepare(&world));
    let at = |name: &str| world.tmp.join(name);
    write(&at("rubber-duck-old/review.status"), r#"{"tool":"codex","output":"review.jsonl"}"#);
    std::fs::set_permissions(at("rubber-duck-old"), std::fs::Permissions::from_mode(0o555))
        .unwrap();
    std::fs::create_dir(at("rubber-duck-empty")).unwrap();
    write(&at("rubber-duck-review/Cargo.toml"), "");
    write(&at("other/.minted-by-run-review"), "");
    symlink(at("other"), at("rubber-duck-link")).unwrap();

    let gone = [old.parent().unwrap().to_owned(), at("rubber-duck-old"), at("rubber-duck-empty")];
    let kept = [live, at("rubber-duck-review"), at("other"), at("rubber-duck-link")];
    gone.iter().chain(&kept).for_each(|path| age(path));
    prepare(&world);
    assert_eq!(gone.map(|path| path.exists()), [false; 3]);
    assert_eq!(kept.map(|path| path.exists()), [true; 4]);
    assert!(fresh.parent().unwrap().exists());
    signal(pid, SIGTERM);
    world.duck(&format!("codex --extract --wait {capture}")).exits(1);
}
