//! Trial states, records, the controller and the schedulers of Tunery. No I/O and no clock.

pub mod analysis;
pub mod controller;
pub mod credit;
pub mod hooks;
pub mod ids;
pub mod protocol;
pub mod record;
pub mod request;
pub mod resources;
pub mod result;
pub mod scheduler;
pub mod spec;
pub mod state;
pub mod stopper;
mod validation;
