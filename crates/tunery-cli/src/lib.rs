//! The `tunery` command, as a library so that the Python package can offer it too.

mod arguments;
mod commands;
#[doc(hidden)]
pub mod dashboard;
mod exit;
mod formats;
mod locate;
mod sweep;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, Parser};
use tunery::supervision::Program;

use crate::arguments::{Arguments, Command};
use crate::exit::{Error, Exit};

/// Runs a command line, whose first item is the program's name, and returns its exit code.
///
/// This executable must pass its own command line here, since it is started again for workers.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let path = std::env::current_exe().map_or_else(|_| "tunery".into(), Into::into);
    run_as(vec![path], arguments)
}

/// Like [`run`], where the words of `itself` start this command again, as `python -m tunery` does.
pub fn run_as(itself: Vec<OsString>, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            // If nobody reads the help, nobody would read of that either.
            let _ = error.print();
            return if error.use_stderr() {
                Exit::Misuse
            } else {
                Exit::Success
            }
            .code();
        }
    };
    let mut words = itself.into_iter().chain(["worker".into()]);
    let worker = Program {
        path: words.next().unwrap_or_default(),
        arguments: words.collect(),
        ..Program::default()
    };
    dispatch(arguments.command, worker)
        .unwrap_or_else(Error::show)
        .code()
}

fn dispatch(command: Command, worker: Program) -> Result<Exit, Error> {
    match command {
        Command::Run(arguments) => return commands::run::run(arguments, worker),
        Command::Resume(arguments) => return commands::run::resume(arguments, worker),
        Command::Ls(arguments) => commands::list::list(&arguments)?,
        Command::Best(arguments) => return commands::best::best(&arguments),
        Command::Logs(arguments) => commands::logs::logs(&arguments)?,
        Command::Add(arguments) => commands::steer::add(&arguments)?,
        Command::Stop(arguments) => commands::steer::stop(&arguments)?,
        Command::Export(arguments) => commands::export::export(&arguments)?,
        Command::Dashboard(arguments) => dashboard::serve(arguments)?,
        Command::Report(arguments) => dashboard::report(arguments)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tunery", &mut script);
            std::io::stdout().write_all(&script)?;
        }
        Command::Worker => tunery::command::serve_local().map_err(Error::misuse)?,
    }
    Ok(Exit::Success)
}
