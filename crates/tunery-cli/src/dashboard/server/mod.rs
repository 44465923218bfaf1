//! The HTTP server: the page and its JSON API, on the loopback interface only.

mod guard;
mod reading;
mod refusal;
mod shelf;
mod steering;

use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tunery_store::Location;

use super::page;
use crate::exit::{Error, note};
use refusal::Refusal;
use shelf::Shelf;

const USUAL_PORT: u16 = 8642;

pub(super) fn run(root: Location, port: Option<u16>) -> Result<(), Error> {
    let shelf = Arc::new(Shelf::new(root)?);
    let listener = listen(port)?;
    let token: Arc<str> = page::secret().into();
    let router = routes(page::html(None))
        .with_state(shelf.clone())
        .layer(middleware::from_fn_with_state(token.clone(), guard::guard));

    writeln!(
        io::stdout(),
        "http://{}/?token={token}",
        listener.local_addr()?
    )?;
    if io::stderr().is_terminal() {
        note("Open this URL in a browser. Ctrl-C ends the dashboard, not the experiment.");
    }
    // Reading a large journal then overlaps with the time it takes to open a browser.
    shelf.read_ahead();

    serve(listener, router).map_err(|error| Error::failure(format!("cannot serve: {error}")))
}

fn serve(listener: TcpListener, router: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime
        .block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await })
}

fn listen(port: Option<u16>) -> Result<TcpListener, Error> {
    let bind = |port| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Error::misuse(format!(
                "cannot listen on port {port}: {error}; choose another with --port"
            ))
        })
    };
    port.map_or_else(|| bind(USUAL_PORT).or_else(|_| bind(0)), bind)
}

fn routes(page: String) -> Router<Arc<Shelf>> {
    let experiment = Router::new()
        .route("/", get(reading::summary))
        .route("/space", get(reading::space))
        .route("/curves", get(reading::curves))
        .route("/importance", get(reading::importance))
        .route("/pareto", get(reading::pareto))
        .route("/stop", post(steering::stop_experiment))
        .route("/trials", get(reading::trials).post(steering::add_trial))
        .route("/trials/{trial}", get(reading::trial))
        .route("/trials/{trial}/output", get(reading::output))
        .route("/trials/{trial}/{action}", post(steering::steer_trial));
    let wrong_method = "this address takes another method: GET to read, POST to steer";
    Router::new()
        .route("/", get(Html(page)))
        .route("/api/experiments", get(reading::experiments))
        .nest("/api/experiments/{name}", experiment)
        .method_not_allowed_fallback(async move || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, wrong_method)
        })
        .fallback(async || Refusal::not_found("there is nothing at this address"))
}
