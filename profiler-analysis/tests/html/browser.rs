//! Opens a report in headless Chromium and Firefox, works it, and asks it questions.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{env, fs, io};

use ktau_analysis::html::HtmlReport;
use serde_json::{Value, json};

const BROWSERS: [&str; 2] = ["Chromium", "Firefox"];

/// Browsers are slow to start, so all tests share `driver.js`. It ends with its input.
static DRIVER: LazyLock<Result<Mutex<Child>, String>> = LazyLock::new(|| {
    let node = on_path(&["node"])?;
    let chromium = on_path(&["chromium", "chromium-browser", "google-chrome"])?;
    let firefox = on_path(&["firefox-esr", "firefox"])?;
    // npm's programs lie in `node_modules/.bin`.
    let puppeteer = on_path(&["../puppeteer-core/package.json"])?;
    let mut driver = Command::new(node);
    driver.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/html/driver.js"));
    driver.args([chromium, firefox]).env("NODE_PATH", puppeteer.ancestors().nth(2).unwrap());
    Ok(Mutex::new(driver.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()))
});

fn on_path(names: &[&str]) -> Result<PathBuf, String> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut files =
        env::split_paths(&path).flat_map(|dir| names.iter().map(move |it| dir.join(it)));
    let why = || format!("{} is not on PATH; `cargo xtask test` installs it", names[0]);
    files.find(|file| file.is_file()).ok_or_else(why)
}

/// What each step gives in each browser. A step is an expression that may call the functions of
/// `page.js`, or else an action of the `user` of `driver.js`.
///
/// Without the browsers it says so and returns nothing; with `CI=true` that is a failure.
pub fn ask(report: &HtmlReport, steps: &[&str]) -> Vec<(&'static str, Value)> {
    let driver = match &*DRIVER {
        Ok(driver) => driver,
        Err(why) => {
            assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "this test cannot run: {why}");
            // The test runner hides what a passing test prints with `eprintln!`.
            let _ = writeln!(io::stderr(), "SKIPPED: {why}");
            return Vec::new();
        }
    };
    let mut html = Vec::new();
    report.write(&mut html).unwrap();
    let helpers = include_str!("page.js").replace("export ", "");
    write!(html, "<script>{helpers}</script>").unwrap();
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("report.html");
    fs::write(&file, html).unwrap();
    fs::write(dir.path().join("other.html"), "<!doctype html><title>other</title>").unwrap();

    let mut line = String::new();
    let mut driver = driver.lock().unwrap_or_else(PoisonError::into_inner);
    writeln!(driver.stdin.as_mut().unwrap(), "{}", json!({ "file": file, "steps": steps }))
        .unwrap();
    BufReader::new(driver.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let answers: [Value; 2] = serde_json::from_str(&line).expect("the driver has ended");
    let checked = |(browser, mut answer): (&'static str, Value)| {
        assert_eq!(answer["errors"], json!([]), "in {browser}");
        (browser, answer["values"].take())
    };
    BROWSERS.into_iter().zip(answers).map(checked).collect()
}
