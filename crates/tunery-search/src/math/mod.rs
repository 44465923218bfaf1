//! Numerics, apart from the searchers that use them.

pub mod normal;
