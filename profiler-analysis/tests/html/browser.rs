//! Opens a report in headless Chromium and asks it questions.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use ktau_analysis::html::HtmlReport;
use ktau_core::profile::Profile;
use serde_json::{Value, json};

const CATCH_ERRORS: &str =
    "<script>window.errors = []; onerror = (message) => errors.push(message);</script>";

fn chromium() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    env::split_paths(&path).flat_map(|dir| names.map(|name| dir.join(name))).find(|it| it.is_file())
}

/// Runs `script`, the body of a function that may call those of `page.js`, and returns its result.
/// Without a browser it says so and returns `None`; with `CI=true` that is a failure.
pub fn ask(profile: &Profile, script: &str) -> Option<Value> {
    let Some(chromium) = chromium() else {
        let why = "Chromium is not on PATH; `cargo xtask test` installs it";
        assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "this test cannot run: {why}");
        // The test runner hides what a passing test prints with `eprintln!`.
        let _ = writeln!(io::stderr(), "SKIPPED: {why}");
        return None;
    };
    let mut html = Vec::new();
    HtmlReport::of(profile).write(&mut html).unwrap();
    let helpers = include_str!("page.js");
    write!(
        html,
        "{CATCH_ERRORS}<script type=module>{helpers}\nanswer(() => {{{script}}})</script>"
    )
    .unwrap();
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("report.html"), html).unwrap();

    let mut browser = Command::new(chromium);
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    browser.args(["--window-size=1400,1000", "--timeout=240000"]);
    if rustix::process::geteuid().is_root() {
        browser.arg("--no-sandbox");
    }
    browser.arg(format!("--user-data-dir={}/browser", dir.path().display()));
    let output =
        browser.arg(format!("file://{}/report.html", dir.path().display())).output().unwrap();

    let dom = String::from_utf8_lossy(&output.stdout);
    let bytes = dom.split_once("ANSWER").and_then(|(_, rest)| rest.split_inclusive(']').next());
    let bytes = bytes.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let bytes: Vec<u8> = serde_json::from_str(bytes).expect("the script did not run");
    let mut answer: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!((&answer["errors"], &answer["error"]), (&json!([]), &Value::Null));
    Some(answer["value"].take())
}
