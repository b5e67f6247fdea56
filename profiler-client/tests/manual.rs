//! The manual, where it repeats the code.

use ktau_common::protocol::CLIENT_SYSCALLS;

#[test]
fn it_lists_the_system_calls_that_a_filter_must_allow() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/instrumenting.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let (_, rest) = manual.split_once("must allow these system calls:\n\n").unwrap();
    let list = rest.split("\n\n").next().unwrap();
    let listed: Vec<_> = list.split(',').map(|name| name.trim().trim_matches('`')).collect();
    assert_eq!(listed, CLIENT_SYSCALLS);
}
