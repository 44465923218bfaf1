//! The dashboard: one page for watching and steering experiments, served or as a file.
//!
//! It reads journals and leaves request files, so it needs no connection to a driver and never
//! unpickles. `content` turns an experiment into plain data, `server` and `report` deliver that
//! data, and the page in `assets` draws it.

mod content;
mod notebook;
mod page;
mod report;
mod server;

use std::io::{self, Write};
use std::path::PathBuf;

use tunery::runner::default_storage;

use crate::exit::Error;
use crate::locate;

pub use notebook::notebook_html;
pub use report::report_html;

#[derive(clap::Args)]
pub(crate) struct DashboardArgs {
    /// An experiment, or a directory or bucket of them [default: ~/tunery_results]
    path: Option<String>,
    /// The port on 127.0.0.1; 0 for any free one [default: 8642, or else any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    /// The experiment's directory, URI or name
    experiment: String,
    /// The file to write; - for standard output [default: NAME.html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Prints the dashboard's URL and serves it until the process ends.
pub(crate) fn serve(args: DashboardArgs) -> Result<(), Error> {
    let path = args.path.unwrap_or_else(default_storage);
    server::run(locate::location(&path)?, args.port)
}

/// Writes a report and prints its path.
pub(crate) fn report(args: ReportArgs) -> Result<(), Error> {
    let location = locate::location(&args.experiment)?;
    let html = report_html(&location, None)?;
    let named = || format!("{}.html", location.name()).into();
    let path = args.output.unwrap_or_else(named);
    if path.as_os_str() == "-" {
        return Ok(io::stdout().write_all(html.as_bytes())?);
    }
    let name = path.display();
    std::fs::write(&path, html)
        .map_err(|error| Error::failure(format!("cannot write {name}: {error}")))?;
    Ok(writeln!(io::stdout(), "{name}")?)
}
