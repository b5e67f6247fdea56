//! The feature `disabled`.

use std::process::Command;

#[test]
fn a_program_keeps_no_trace_of_the_library() {
    // Apart from the workspace's build, whose libktau.so this would replace.
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/disabled");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "-p", "ktau", "--features", "disabled", "--example", "demo"]);
    let built = cargo.args(["--target-dir", target]).env("CARGO_PROFILE_DEV_DEBUG", "false");
    let built = built.output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    let program = std::fs::read(format!("{target}/debug/examples/demo")).unwrap();
    let holds = |text: &str| program.windows(text.len()).any(|bytes| bytes == text.as_bytes());
    assert!(holds("touch_memory"), "the program's own symbols are there");
    assert!(!holds("ktau"), "no symbol, section or text of the library is");
}
