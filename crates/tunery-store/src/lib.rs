//! The journal, checkpoints and per-trial files of Tunery.
