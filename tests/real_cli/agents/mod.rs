//! The real gemini, opencode and qwen over ACP.

mod reviewing;
mod routes;

use crate::harness::{Agent, Outcome, Run, World};

pub fn world_with(agent: Agent) -> World {
    let mut world = World::new();
    world.install(agent);
    world
}

pub fn review(world: &World, reviewer: &str, flags: &[&str]) -> Outcome {
    world.duck(&["review", "--reviewer", reviewer, "--format", "json"]).args(flags).run()
}
