//! A hyperparameter tuning engine.

#[doc(hidden)]
pub mod launcher;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod supervision;
#[doc(hidden)]
pub mod wire;
#[doc(hidden)]
pub mod worker;
