//! Holding calls back after a provider has turned one away.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::base::error::{Failure, Result};
use crate::sys::interrupt;

/// How often a call that is held back looks again.
const TICK: Duration = Duration::from_millis(50);

/// The calls of one reviewer. None is held back until `slow_down`.
#[derive(Default)]
pub struct Pace(Mutex<State>);

#[derive(Default)]
struct State {
    running: usize,
    most_running: Option<usize>,
    /// Before this time no call starts.
    resume: Option<Instant>,
}

/// A call that is running. Dropping it makes room for the next.
pub struct Slot<'a>(&'a Pace);

impl Pace {
    /// Waits until a call may start.
    pub fn enter(&self) -> Result<Slot<'_>> {
        while !interrupt::is_requested() {
            let mut state = self.state();
            if state.resume.is_none_or(|time| time <= Instant::now())
                && state.most_running.is_none_or(|most| state.running < most)
            {
                state.running += 1;
                return Ok(Slot(self));
            }
            drop(state);
            std::thread::sleep(TICK);
        }
        Err(Failure::cancelled())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot<'_> {
    /// Starts no call during the pause, and after it half as many at a time.
    pub fn slow_down(self, pause: Duration) {
        let mut state = self.0.state();
        let half = (state.running / 2).max(1);
        state.most_running = Some(state.most_running.map_or(half, |most| most.min(half)));
        state.resume = state.resume.max(Some(Instant::now() + pause));
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.state().running -= 1;
    }
}
