//! The model behind the API of a case. It behaves as that case's CLI would.

use std::time::Duration;

use crate::case::{Case, Conduct};
use crate::scene::{TRACES, Trace};
use crate::support::api::{Server, clean, error, found, hand_in, play, read};
use crate::support::{World, write};

pub fn serve(case: &Case, world: &World) -> Server {
    let (conduct, has_cue) = (case.conduct, case.cue.is_some());
    let pause = Duration::from_millis(case.pause_ms);
    let home = world.home.clone();
    Server::start(move |posted| {
        let leave = |trace: Trace| write(&home.join(TRACES).join(format!("{trace:?}")), "");
        let reply = |message| play(&[message], posted, posted.tokens());
        if conduct == Conduct::ReadsNothing {
            return reply(hand_in(clean()));
        }
        if posted.turn() == 0 {
            let mut with_draft = read("calc.py");
            with_draft["content"] = clean().to_string().into();
            return reply(with_draft);
        }
        if has_cue {
            leave(Trace::ReachedCue);
            while !home.join("go").exists() {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        std::thread::sleep(pause);
        if conduct == Conduct::QuitsAfterDraft {
            return error(400, "the model has gone");
        }
        leave(Trace::ReachedVerdict);
        let has_bug =
            posted.body.to_string().contains("+    return total(values) / len(values) # BUG");
        reply(hand_in(if has_bug { found() } else { clean() }))
    })
}
