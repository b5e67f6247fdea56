//! The client library: its controls and settings, and the example of each way in.

mod controls;
mod languages;
mod python;
mod skipping;
mod tau;
mod unharmed;

use std::process::Command;

use ktau_tests::{Finished, Lab, Process, Report, Thread};
use serde_json::Value;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Runs a program that profiles itself.
#[track_caller]
fn by_itself(lab: &Lab, command: &mut Command) -> (Finished, Report) {
    let finished = Process::run(command.env("PROFILEDIR", lab.path("own"))).success();
    (finished, Report::read(&lab.directory().join("own")))
}

/// The item of this name in one of a thread's lists, such as `labels`.
#[track_caller]
fn named<'a>(thread: &'a Thread, list: &str, name: &str) -> &'a Value {
    let mut items = thread.more[list].as_array().into_iter().flatten();
    items.find(|item| item["name"] == name).unwrap_or_else(|| panic!("{list} lacks {name}"))
}

fn function_names(thread: &Thread) -> Vec<&str> {
    let mut names: Vec<_> = thread.functions.iter().map(|function| &*function.name).collect();
    names.sort_unstable();
    names
}
