//! The job step that runs the agents.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::Ticket;
use crate::supervision::{GRACE, Program, file_tail};

/// How the job divides itself into tasks, which `srun` would apply to the agents too.
const TASK_SHAPE: [&str; 9] = [
    "_NTASKS",
    "_NPROCS",
    "_CPUS_PER_TASK",
    "_GPUS_PER_TASK",
    "_TRES_PER_TASK",
    "_CPU_BIND",
    "_GPU_BIND",
    "_TRES_BIND",
    "_DISTRIBUTION",
];

pub(super) struct Step {
    srun: Child,
    output: File,
}

impl Step {
    pub fn start(agent: &Program, nodes: usize, ticket: &Ticket) -> io::Result<Self> {
        let output = tempfile::tempfile()?;
        let mut command = Command::new("srun");
        command
            .args([format!("--nodes={nodes}"), format!("--ntasks={nodes}")])
            .args(["--ntasks-per-node=1", "--job-name=tunery", "--export=ALL"])
            // Each agent has all that the job was granted on its node.
            .args(["--whole", "--overlap", "--cpu-bind=none", "--mpi=none"])
            // The others go on when one is lost.
            .args(["--no-kill", "--kill-on-bad-exit=0", "--wait=0"])
            .arg("--input=all")
            .arg(&agent.path)
            .args(&agent.arguments);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            let rest = text.strip_prefix("SLURM").or(text.strip_prefix("SRUN"));
            if rest.is_some_and(|rest| TASK_SHAPE.iter().any(|it| rest.starts_with(it))) {
                command.env_remove(&name);
            }
        }
        let mut srun = command
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            // Away from the terminal's Ctrl-C, so that trials can end in order.
            .process_group(0)
            .spawn()?;
        if let Some(mut input) = srun.stdin.take() {
            // If `srun` has already failed, its output says why.
            let _ = input.write_all(format!("{}\n", ticket.to_text()).as_bytes());
        }
        Ok(Self { srun, output })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.srun.try_wait(), Ok(None))
    }

    /// The last lines of `srun` and of the agents.
    pub fn output(&self) -> String {
        file_tail(&self.output)
    }

    /// Agents that were dismissed exit by themselves. On TERM, `srun` has the others killed.
    pub fn end(mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            let deadline = Instant::now() + GRACE;
            while Instant::now() < deadline {
                if self.has_ended() {
                    return;
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            let _ = kill_process(Pid::from_child(&self.srun), signal);
        }
        let _ = self.srun.wait();
    }
}
