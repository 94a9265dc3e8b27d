//! Bringing a finding into the content that it has been traced to.

use super::trace::{Trace, TraceStanding, new_name};
use super::{Finding, Fix};
use crate::domain::change::FileChange;
use crate::domain::content::Present;

impl Finding {
    /// Sets whether it is fixed in this content, and its path there. It also records this content,
    /// from which the next edits are traced.
    pub fn follow(&mut self, trace: &Trace, present: &Present) {
        self.is_fixed = !matches!(trace.standing, TraceStanding::Open);
        if let Some(own) = &trace.seen.own {
            self.statement.move_to_file(&own.path);
        }
        match &trace.standing {
            TraceStanding::Open => self.follow_sighting(trace, present),
            TraceStanding::Fixed => {}
            TraceStanding::FixedByGrowth(fix) => self.follow_fix(fix, present),
        }
    }

    fn follow_fix(&mut self, fix: &Fix, present: &Present) {
        let mut later = fix.clone();
        for file in &mut later.content.files {
            *file = present.changes.get(&file.path).unwrap_or(file).clone();
        }
        later.content.home = present.home_of(&later.content.files);
        if !self.fixes.iter().any(|known| known.content.files == later.content.files) {
            self.fixes.push(later);
        }
    }

    fn follow_sighting(&mut self, trace: &Trace, present: &Present) {
        let mut here = trace.seen.clone();
        for file in &mut here.files {
            let was_own = here.own.as_ref().is_some_and(|own| own.path == file.path);
            let by_lines =
                trace.moved.as_ref().filter(|(from, _)| *from == file.path).map(|(_, to)| to);
            let moved =
                new_name(&file.outcome(), present).or(present.renames.get(&file.path)).or(by_lines);
            let Some(path) = moved.or(present.holds(file).then_some(&file.path)).cloned() else {
                continue;
            };
            // An edit that came with a rename may be the fix, so the seen version stays.
            let version =
                if present.holds(file) { present.state(&path).version } else { file.new.clone() };
            *file = FileChange { new: version, ..present.change_of(&path) };
            here.home = present.home_of(std::slice::from_ref(file));
            if was_own {
                here.own = Some(file.outcome());
                self.statement.move_to_file(&path);
            }
        }
        self.enter(here);
    }
}
