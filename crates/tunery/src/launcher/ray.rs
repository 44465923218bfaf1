//! Workers that Ray places, each in an actor with an agent of its own.
//!
//! Ray's API is Python's, so a thread there takes [`Order`]s and answers with [`Report`]s. Trials'
//! messages pass through neither.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender, select};
use tunery_core::controller::{Launch, LauncherEvent};
use tunery_core::ids::WorkerId;
use tunery_core::protocol::WorkerExit;
use tunery_core::record::Failure;
use tunery_core::resources::{Capacity, Node, Resources};

use super::Launcher;
use super::local::{LocalLauncher, LocalOptions};
use crate::cluster::Ticket;
use crate::cluster::agent::{Agent, Farewell, Resident};
use crate::cluster::driver::{
    ClusterLauncher, ClusterOptions, Hub, Manager, Network, Notice, Parting,
};
use crate::cluster::messages::{AgentId, Member, Offer};
use crate::machine::{self, Machine};
use crate::supervision::{Program, output_tail};

const TICK: Duration = Duration::from_millis(100);
/// For the last messages of an actor that has died, whose forks may hold its socket open.
const DRAINING_TIME: Duration = Duration::from_millis(500);
/// How long the end of a run waits for Ray to be told of it.
const CLOSING_TIME: Duration = Duration::from_secs(10);
/// So many actors, one after the other, may fail to join before the run ends.
const MOST_FAILED_STARTS: u32 = 5;

pub enum Order {
    /// Start an actor that calls [`Actor::join`].
    Start {
        worker: WorkerId,
        resources: Arc<Resources>,
        ticket: Ticket,
    },
    /// Kill the actor, and give its resources back.
    Release(WorkerId),
}

pub enum Report {
    /// The nodes that are alive, at first and at every change.
    Nodes(Vec<Node>),
    /// The actor's process has died, on a node that lives. The text is Ray's.
    Died(WorkerId, String),
    /// The actor has gone with its node.
    Lost(WorkerId),
    /// The actor cannot be a worker, which may be the fault of its node alone.
    Unfit(WorkerId, String),
    Broken(String),
}

/// Ray's end of the launcher. Once the orders end it releases every actor, and is dropped.
pub struct Placer {
    pub orders: Receiver<Order>,
    pub reports: Sender<Report>,
}

pub fn ray_launcher(payload: File, network: Network) -> (impl Launcher, Placer) {
    let (order_sender, orders) = crossbeam_channel::unbounded();
    let (reports, report_receiver) = crossbeam_channel::unbounded();
    let actors = Actors {
        orders: order_sender,
        reports: report_receiver,
        all: HashMap::new(),
        of_agent: HashMap::new(),
        failed_starts: None,
        last_awake: SystemTime::now(),
    };
    let options = ClusterOptions {
        network,
        payload,
        work: None,
    };
    let launcher = ClusterLauncher::new(actors, options);
    (launcher, Placer { orders, reports })
}

struct Actors {
    orders: Sender<Order>,
    reports: Receiver<Report>,
    all: HashMap<WorkerId, Tracked>,
    of_agent: HashMap<AgentId, WorkerId>,
    /// Since an actor last joined. `None` until one has.
    failed_starts: Option<u32>,
    /// By the wall clock, which also runs while the machine sleeps.
    last_awake: SystemTime,
}

/// A worker's exit is reported once its connection has ended and the cause is known.
struct Tracked {
    launch: Launch,
    /// While it is connected.
    agent: Option<AgentId>,
    node: Option<String>,
    exit: Option<WorkerExit>,
    /// When it is no longer waited for.
    deadline: Option<Instant>,
    /// The count at its launch, so that actors that fail together count once.
    failed_starts: Option<u32>,
    /// Until then its death is put down to the driver's own silence.
    excused_until: Option<Instant>,
}

impl Tracked {
    fn lost(&self, how: &str) -> WorkerExit {
        let reason = match &self.node {
            Some(node) => format!("node {node} {how}"),
            None => format!("the node of a worker that was starting {how}"),
        };
        WorkerExit::Lost { reason }
    }
}

impl Manager for Actors {
    fn run(mut self, hub: &Hub, notices: &Receiver<Notice>) {
        let ticks = crossbeam_channel::tick(TICK);
        loop {
            select! {
                recv(notices) -> notice => match notice {
                    Ok(Notice::Close) | Err(_) => break,
                    Ok(notice) => self.on_notice(hub, notice),
                },
                recv(self.reports) -> report => match report {
                    Ok(report) => self.on_report(hub, report),
                    Err(_) => {
                        let problem = "the connection to Ray has ended".into();
                        break hub.report(LauncherEvent::Broken { problem });
                    }
                },
                recv(ticks) -> _ => self.on_tick(hub),
            }
        }
        hub.close();
        drop(self.orders);
        let deadline = Instant::now() + CLOSING_TIME;
        while self.reports.recv_deadline(deadline).is_ok() {}
    }
}

impl Actors {
    fn order(&self, order: Order) {
        // If the placer is gone, its reports have ended too.
        let _ = self.orders.send(order);
    }

    fn on_notice(&mut self, hub: &Hub, notice: Notice) {
        match notice {
            Notice::Launch(launch) => {
                let (worker, resources) = (launch.worker, launch.resources.clone());
                let tracked = Tracked {
                    launch,
                    agent: None,
                    node: None,
                    exit: None,
                    deadline: None,
                    failed_starts: self.failed_starts,
                    excused_until: None,
                };
                self.all.insert(worker, tracked);
                let ticket = hub.ticket().clone();
                self.order(Order::Start {
                    worker,
                    resources,
                    ticket,
                });
            }
            Notice::Joined(agent, member) => self.on_joined(hub, agent, member),
            Notice::Kill(worker) => match self.all.get(&worker) {
                Some(Tracked { agent: None, .. }) => {
                    let exit = WorkerExit::Ended(Failure::new("the worker was killed"));
                    self.conclude(hub, worker, exit);
                }
                _ => hub.kill(worker),
            },
            Notice::Exited(worker, exit) => {
                if let Some(tracked) = self.all.get_mut(&worker) {
                    tracked.exit = Some(exit);
                    tracked.deadline = Some(Instant::now() + CLOSING_TIME);
                    self.order(Order::Release(worker));
                }
            }
            Notice::Parted(agent, parting) => self.on_parted(hub, agent, parting),
            Notice::Close => {}
        }
    }

    fn on_joined(&mut self, hub: &Hub, agent: AgentId, member: Member) {
        let tracked = match member.offer {
            Offer::Worker(worker) => self.all.get_mut(&worker),
            Offer::Node(_) => None,
        };
        let Some(tracked) = tracked.filter(|it| it.node.is_none()) else {
            return hub.hang_up(agent);
        };
        (tracked.agent, tracked.node) = (Some(agent), Some(member.node));
        self.failed_starts = Some(0);
        self.of_agent.insert(agent, tracked.launch.worker);
        hub.launch(agent, tracked.launch.clone());
    }

    fn on_parted(&mut self, hub: &Hub, agent: AgentId, parting: Parting) {
        let worker = self.of_agent.remove(&agent);
        let Some(tracked) = worker.and_then(|worker| self.all.get_mut(&worker)) else {
            return;
        };
        let worker = tracked.launch.worker;
        tracked.agent = None;
        match (tracked.exit.take(), parting) {
            (Some(exit), _) => self.conclude(hub, worker, exit),
            (None, Parting::Lost(how)) => {
                let exit = tracked.lost(&how);
                self.conclude(hub, worker, exit);
            }
            // Only Ray knows whether the trial crashed or its node did.
            (None, Parting::Closed) => tracked.deadline = Some(Instant::now() + hub.timeout()),
        }
    }

    fn on_report(&mut self, hub: &Hub, report: Report) {
        self.excuse_after_sleep(hub);
        let (worker, cause) = match report {
            Report::Nodes(nodes) => {
                return hub.report(LauncherEvent::Capacity(Capacity {
                    nodes,
                    places_workers: true,
                }));
            }
            Report::Broken(problem) => return hub.report(LauncherEvent::Broken { problem }),
            Report::Unfit(worker, problem) => return self.on_unfit(hub, worker, problem),
            Report::Died(worker, cause) => (worker, Some(cause)),
            Report::Lost(worker) => (worker, None),
        };
        let Some(tracked) = self.all.get_mut(&worker).filter(|it| it.exit.is_none()) else {
            return;
        };
        let exit = cause.map_or(tracked.lost("has died"), |cause| {
            if tracked.excused_until.is_some_and(|it| Instant::now() < it) {
                return tracked.lost("gave up on the driver, which was suspended");
            }
            let output = hub.output_of(worker).map(|path| output_tail(&path));
            let details = format!("{}\n{cause}", output.unwrap_or_default());
            WorkerExit::Ended(Failure {
                details: details.trim().into(),
                ..Failure::new("the worker's process died")
            })
        });
        if tracked.agent.is_none() {
            return self.conclude(hub, worker, exit);
        }
        tracked.exit = Some(exit);
        tracked.deadline = Some(Instant::now() + DRAINING_TIME);
    }

    fn on_unfit(&mut self, hub: &Hub, worker: WorkerId, problem: String) {
        let Some(tracked) = self.all.get(&worker) else {
            return;
        };
        if tracked.failed_starts == self.failed_starts {
            self.failed_starts = self.failed_starts.map(|count| count + 1);
        }
        let has_hope = self.failed_starts.is_some_and(|it| it < MOST_FAILED_STARTS);
        if has_hope && tracked.node.is_none() {
            self.conclude(hub, worker, WorkerExit::Lost { reason: problem });
        } else {
            hub.report(LauncherEvent::Broken { problem });
        }
    }

    /// Actors end themselves when the driver is silent, and Ray reports that as any other death.
    fn excuse_after_sleep(&mut self, hub: &Hub) {
        let before = std::mem::replace(&mut self.last_awake, SystemTime::now());
        if before.elapsed().is_ok_and(|gap| gap >= hub.timeout()) {
            let until = Some(Instant::now() + hub.timeout());
            (self.all.values_mut()).for_each(|tracked| tracked.excused_until = until);
        }
    }

    fn on_tick(&mut self, hub: &Hub) {
        self.excuse_after_sleep(hub);
        let (now, mut lost) = (Instant::now(), Vec::new());
        for (worker, tracked) in &mut self.all {
            if tracked.deadline.take_if(|it| *it <= now).is_some() {
                match tracked.agent {
                    Some(agent) => hub.hang_up(agent),
                    None => lost.push((*worker, tracked.lost("no longer answers"))),
                }
            }
        }
        for (worker, exit) in lost {
            self.conclude(hub, worker, exit);
        }
    }

    fn conclude(&mut self, hub: &Hub, worker: WorkerId, exit: WorkerExit) {
        self.all.remove(&worker);
        self.order(Order::Release(worker));
        hub.report_exit(worker, exit);
    }
}

/// The agent inside an actor.
pub struct Actor {
    agent: Agent,
    member: Member,
    payload: File,
}

impl Actor {
    pub fn join(ticket: &Ticket, worker: WorkerId, node: String) -> io::Result<Self> {
        let mut agent = Agent::join(ticket)?;
        let offer = Offer::Worker(worker);
        Ok(Self {
            payload: agent.payload()?,
            member: Member { node, offer },
            agent,
        })
    }

    /// Makes this process the worker, and gives the worker's socket and payload.
    pub fn host(self) -> io::Result<(OwnedFd, File)> {
        let (launcher, socket) = Resident::new(bare_machine())?;
        let payload = self.payload.try_clone()?;
        self.serve(launcher)?;
        Ok((socket, payload))
    }

    /// Has `server` start the worker, as a process of its own.
    pub fn supervise(self, server: Program) -> io::Result<()> {
        let launcher = LocalLauncher::new(LocalOptions {
            server,
            spawn: None,
            machine: bare_machine(),
            payload: Some(self.payload.try_clone()?.into()),
            terminal: false,
        });
        self.serve(launcher)
    }

    /// When the service ends, so does the process, whatever its trial is doing.
    fn serve(self, launcher: impl Launcher + 'static) -> io::Result<()> {
        let serve = move || {
            let never = AtomicBool::new(false);
            let served = self.agent.serve(self.member, Box::new(launcher), &never);
            match served {
                // The driver is about to have it killed, which Ray does not report as a crash.
                Ok(Farewell::Dismissed) => std::thread::sleep(CLOSING_TIME),
                Ok(Farewell::Left) => {}
                Ok(Farewell::CutOff(problem)) => eprintln!("the driver is lost: {problem}"),
                Err(error) => eprintln!("the worker cannot be started: {error}"),
            }
            // SAFETY: it takes no pointers.
            unsafe { libc::_exit(1) }
        };
        let thread = std::thread::Builder::new().name("tunery-agent".into());
        thread.spawn(serve).map(drop)
    }
}

/// Ray has already given the actor its share, and has set `CUDA_VISIBLE_DEVICES`.
fn bare_machine() -> Machine {
    Machine {
        hostname: machine::hostname(),
        ip: machine::ip_address(),
        resources: Default::default(),
        gpus: Vec::new(),
    }
}
