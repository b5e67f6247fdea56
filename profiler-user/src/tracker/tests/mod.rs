//! The tracker on a machine that the tests drive step by step.

mod clients;
mod fake;
mod machine;
mod threads;
