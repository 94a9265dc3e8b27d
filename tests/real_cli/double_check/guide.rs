//! The guide's transcripts of pull requests.

use super::scene::*;
use crate::support::{Ran, transcript};

#[test]
fn the_guide_shows_what_a_double_check_prints() {
    let scene = Scene::new(BUGGY);
    scene.author.push("test.sh", CHECK);
    let run = |script: &str| Ran::of(scene.world.command("sh").args(["-ec", script]));
    transcript::check("docs/guide.md", "## Pull requests", None, &scene.world.root, run);
    assert_eq!(scene.github.labels(), ["double-checked"]);
}
