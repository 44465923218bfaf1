use std::process::ExitCode;

fn main() -> ExitCode {
    tunery_cli::run(std::env::args_os()).into()
}
