//! Spaces, searchers and analyses, through the crate's public interface.

mod analysis;
mod conformance;
mod driver;
mod methods;
mod random_search;
mod spaces;
mod study;
