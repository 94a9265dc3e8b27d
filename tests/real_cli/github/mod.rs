//! A stateful stand-in for GitHub on loopback, with a bare repository behind it. The real gh
//! reaches it as the HTTP proxy of `github.localhost`.

mod http;
mod state;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

pub use http::{Call, Reply};
pub use state::{BRANCH, FORMER_REPO, LOGIN, REPO, State, TOKEN, git};

use crate::harness::World;

pub enum Fault {
    /// This answer, and no effect.
    Refuse(Reply),
    /// The effect, but this answer.
    StoreThen(Reply),
    /// No effect and no answer, until gh is ended.
    Silence,
}

type Trap = dyn FnMut(&mut State, &Call) -> Option<Fault> + Send;

pub struct GitHub {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    trap: Mutex<Box<Trap>>,
    stopped: AtomicBool,
}

impl GitHub {
    /// Starts the server, and aims the world's gh at it.
    pub fn start(world: &mut World, bare: &Path) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind to loopback");
        let address = listener.local_addr().expect("the bound address");
        let shared = Arc::new(Shared {
            state: Mutex::new(State::new(bare)),
            trap: Mutex::new(Box::new(|_, _| None)),
            stopped: AtomicBool::new(false),
        });
        let server = Arc::clone(&shared);
        thread::spawn(move || {
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !server.stopped.load(Ordering::SeqCst)) {
                let server = Arc::clone(&server);
                thread::spawn(move || server.serve(&stream));
            }
        });
        world.set_env("GH_HOST", "github.localhost");
        world.set_env("HTTP_PROXY", format!("http://{address}"));
        // The scripted model is on loopback too, and is reached directly.
        world.set_env("NO_PROXY", "127.0.0.1");
        world.set_env("GH_TOKEN", TOKEN);
        world.set_env("GH_TELEMETRY", "false");
        Self { address, shared }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }

    /// Lets `trap` see each call first, to change the state or to choose a fault.
    pub fn trap(&self, trap: impl FnMut(&mut State, &Call) -> Option<Fault> + Send + 'static) {
        *self.shared.trap.lock().unwrap() = Box::new(trap);
    }

    /// The next calls of this name get these faults, one each.
    pub fn fail(&self, name: &'static str, faults: impl IntoIterator<Item = Fault>) {
        let mut faults = Vec::from_iter(faults).into_iter();
        self.trap(move |_, call| if call.name() == name { faults.next() } else { None });
    }

    /// The bodies of the comments under our own login.
    pub fn posted(&self) -> Vec<String> {
        let state = self.state();
        let ours = state.comments.iter().filter(|comment| comment["user"]["login"] == LOGIN);
        ours.map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    pub fn labels(&self) -> Vec<String> {
        self.state().labels.clone()
    }

    pub fn set_labels(&self, labels: &[&str]) {
        self.state().labels = labels.iter().map(|label| (*label).to_owned()).collect();
    }

    /// The name of every write that was attempted since this was last asked, but for those that
    /// only try the token.
    pub fn take_writes(&self) -> Vec<String> {
        let mut calls = std::mem::take(&mut self.state().calls);
        calls.retain(|call| !call.is_probe());
        for pair in calls.windows(2).filter(|pair| pair[1].is_write()) {
            assert_eq!(
                pair[0].name(),
                "GET pulls/7",
                "the head is read straight before {:?}",
                pair[1]
            );
        }
        calls.iter().filter(|call| call.is_write()).map(Call::name).collect()
    }
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let call = Call::read(stream)?;
        let mut state = self.state.lock().unwrap();
        state.calls.push(call.clone());
        let fault = self.trap.lock().unwrap()(&mut state, &call);
        match fault {
            None => state.answer(&call).send(stream),
            Some(Fault::Refuse(reply)) => reply.send(stream),
            Some(Fault::StoreThen(reply)) => {
                state.answer(&call);
                reply.send(stream)
            }
            Some(Fault::Silence) => {
                drop(state);
                io::copy(&mut stream, &mut io::sink()).map(drop)
            }
        }
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Only a connection wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}
