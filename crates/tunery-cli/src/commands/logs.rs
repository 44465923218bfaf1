//! `tunery logs`: a trial's output, byte for byte.

use std::io::Write;

use tunery::progress::text::printable;
use tunery_core::spec::TrainableKind;

use crate::arguments::LogsArguments;
use crate::exit::{Error, note};
use crate::locate;

const PIECE_BYTES: usize = 1 << 20;

pub fn logs(arguments: &LogsArguments) -> Result<(), Error> {
    let mut experiment = locate::open(&arguments.target.experiment)?;
    let trial = locate::trial(experiment.state(), &arguments.trial)?;
    let (id, output) = (trial.id, &experiment.state().spec.trainable.output);
    let mut files = Vec::from(
        [&output.stdout, &output.stderr].map(|name| (format!("{}/{name}", trial.directory), 0)),
    );
    files.dedup();
    let mut out = std::io::stdout().lock();
    loop {
        // Asked before reading, so that the last read comes after the last write.
        let goes_on =
            arguments.follow && !experiment.state().trial(id).is_ended() && experiment.is_live();
        for (path, offset) in &mut files {
            while let Some(piece) = experiment
                .read_file(path, *offset, PIECE_BYTES)?
                .filter(|it| !it.is_empty())
            {
                out.write_all(&piece)?;
                *offset += piece.len() as u64;
            }
        }
        out.flush()?;
        if !goes_on {
            break;
        }
        super::pause(&experiment);
        experiment.refresh(&mut |_, _, _| {})?;
    }
    let state = experiment.state();
    if let Some(failure) = state.trial(id).failure() {
        // A command's details are the end of the output above.
        if state.spec.trainable.kind != TrainableKind::Command {
            failure
                .details
                .lines()
                .for_each(|line| note(printable(line)));
        }
        note(format_args!(
            "{} failed: {}",
            state.label(id),
            printable(&failure.summary)
        ));
    }
    Ok(())
}
