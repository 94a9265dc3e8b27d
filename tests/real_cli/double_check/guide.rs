//! The guide's transcripts of pull requests.

use std::path::Path;

use super::scene::*;
use crate::support::{BINARY, Ran, transcript};

#[test]
fn the_guide_shows_what_a_double_check_prints() {
    let scene = Scene::new(BUGGY);
    scene.author.push_to_main("test.sh", CHECK);
    let run = |script: &str| {
        let directory = Path::new(BINARY).parent().unwrap().display();
        Ran::of(
            scene.world.command("sh").args(["-ec", &format!("PATH={directory}:$PATH; {script}")]),
        )
    };
    transcript::check("docs/guide.md", "## Pull requests", None, &scene.world.root, run);
    assert_eq!(scene.github.labels(), ["double-checked"]);
}
