//! A hyperparameter tuning engine.

#[doc(hidden)]
pub mod launcher;
#[doc(hidden)]
pub mod progress;
