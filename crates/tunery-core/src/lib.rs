//! Trial states, records, the controller and the schedulers of Tunery. No I/O and no clock.
//!
//! It serves Tunery's other crates, and changes without notice. Use the `tunery` crate instead.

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
