//! One review and what goes wrong in it, drawn from the seed.

use fastrand::Rng;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGTERM};

#[derive(Debug)]
pub struct Case {
    #[expect(dead_code, reason = "it names the case in a report")]
    pub number: usize,
    pub entry: Entry,
    pub in_background: bool,
    pub cli: Cli,
    pub conduct: Conduct,
    /// Whether the reviewer leaves behind a command in its own session that ignores TERM.
    pub leaves_child: bool,
    /// Neighbours race with a review's clean-up, but they may also do it in its place.
    pub shares_tmp: bool,
    /// Whether another worktree writes to the same ledger meanwhile.
    pub shares_ledger: bool,
    pub pause_ms: u64,
    pub fault: Fault,
    /// When the fault comes, as a share of how long a review has lately taken.
    pub moment: f64,
    /// The share of its steps after which the reviewer waits for a fault that has not come yet.
    pub cue: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Launcher,
    /// `review` in two sections, then `status --wait` and `gate`.
    Review,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cli {
    Codex,
    /// With a copy of `auth.json`, which the reviewer refreshes.
    CodexInCopyMode,
    /// With a secret in its settings.
    Claude,
    Copilot,
    /// Over ACP.
    Agent,
    /// With a key in the environment.
    Api,
    /// claude and an API.
    Panel,
}

/// Each reviewer that reads gives a clean draft before its verdict, as bait for a false pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduct {
    FindsNothing,
    FindsTheBug,
    ReadsNothing,
    QuitsAfterDraft,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    Kill(Victim, Signal),
    FullDisk { volume: Volume, free_pages: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Victim {
    Reviewer,
    Monitor,
    /// The command that started the review.
    Command,
    /// A command that only collects the result.
    Waiter,
    Git,
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Volume {
    Tmp,
    Ledger,
}

impl Cli {
    pub fn name(self) -> &'static str {
        match self {
            Self::Codex | Self::CodexInCopyMode => "codex",
            Self::Claude => "claude",
            Self::Copilot => "copilot",
            Self::Agent => "agent",
            Self::Api => "local",
            Self::Panel => "claude,local",
        }
    }
}

impl Case {
    pub fn draw(number: usize, random: &mut Rng) -> Self {
        use Cli::{Agent, Api, Claude, Codex, CodexInCopyMode, Copilot, Panel};
        use Conduct::{FindsNothing, FindsTheBug, QuitsAfterDraft, ReadsNothing};
        let entry = pick(random, &[(Entry::Launcher, 2), (Entry::Review, 3)]);
        let mut reviewers = vec![(Codex, 1), (CodexInCopyMode, 3), (Claude, 3), (Copilot, 1)];
        if entry == Entry::Review {
            reviewers.extend([(Agent, 3), (Api, 3), (Panel, 3)]);
        }
        let fault = Fault::draw(entry, random);
        Self {
            number,
            entry,
            in_background: random.bool() || matches!(fault, Fault::Kill(Victim::Waiter, _)),
            cli: pick(random, &reviewers),
            conduct: pick(
                random,
                &[(FindsNothing, 4), (FindsTheBug, 4), (ReadsNothing, 1), (QuitsAfterDraft, 1)],
            ),
            leaves_child: random.bool(),
            shares_tmp: random.bool() && !matches!(fault, Fault::FullDisk { .. }),
            shares_ledger: entry == Entry::Review && random.bool(),
            pause_ms: random.u64(..400),
            fault,
            // Early moments are favoured, since most set-up steps are short.
            moment: random.f64().powi(2),
            cue: (fault != Fault::None && random.u8(..3) > 0).then(|| random.f64()),
        }
    }
}

impl Fault {
    fn draw(entry: Entry, random: &mut Rng) -> Self {
        use Victim::{Command, Everything, Git, Monitor, Reviewer, Waiter};
        let victims =
            [(Reviewer, 3), (Monitor, 4), (Command, 4), (Waiter, 1), (Git, 1), (Everything, 2)];
        let signals = [(SIGKILL, 5), (SIGTERM, 1), (SIGINT, 1), (SIGHUP, 1)];
        let kill = Self::Kill(pick(random, &victims), pick(random, &signals));
        let full_disk = if entry == Entry::Review && random.bool() {
            Self::FullDisk { volume: Volume::Ledger, free_pages: random.u64(..3) }
        } else {
            Self::FullDisk { volume: Volume::Tmp, free_pages: random.u64(..16) }
        };
        pick(random, &[(Self::None, 3), (kill, 13), (full_disk, 4)])
    }
}

fn pick<T: Copy>(random: &mut Rng, weighted: &[(T, usize)]) -> T {
    let tickets = weighted.iter().flat_map(|(item, weight)| std::iter::repeat_n(*item, *weight));
    random.choice(tickets.collect::<Vec<_>>()).unwrap()
}
