//! The tunery command.
