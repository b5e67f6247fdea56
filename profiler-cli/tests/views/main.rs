//! What `ktau` shows of stacks, throttled functions, overhead, builds and damaged input.

mod files;
mod opening;
mod parallel;
mod processes;
mod stacks;
mod throttling;

use std::process::Command;

use ktau_core::format::output::{self, TauOptions};
use ktau_core::model::profile::Profile;
use tempfile::TempDir;

const MS: u64 = 1_000_000;

/// An output directory.
struct Written(TempDir);

impl Written {
    fn new(profile: &Profile) -> Self {
        let dir = tempfile::tempdir().unwrap();
        output::write_record(dir.path(), "only", profile).unwrap();
        Self(dir)
    }

    fn tau_file(&self, profile: &Profile) -> String {
        output::write_tau(self.0.path(), profile, &TauOptions::default()).unwrap();
        std::fs::read_to_string(self.0.path().join("profile.0.0.0")).unwrap()
    }

    /// The exit status of a shell command in which `$K` is ktau, and all that it printed, with
    /// single spaces between the columns.
    fn shell(&self, script: &str) -> (i32, String) {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(self.0.path()).env_remove("COLUMNS");
        let output = shell.env("K", env!("CARGO_BIN_EXE_ktau")).output().unwrap();
        let bytes = [output.stdout, output.stderr].concat();
        let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        (
            output.status.code().unwrap(),
            String::from_utf8_lossy(&bytes).lines().map(squeezed).collect(),
        )
    }

    #[track_caller]
    fn says(&self, arguments: &str, status: i32, passages: &[&str]) -> String {
        let (found, text) = self.shell(&format!("$K {arguments}"));
        assert_eq!(found, status, "{arguments}:\n{text}");
        for passage in passages {
            assert!(text.contains(passage), "{arguments}: no {passage:?} in\n{text}");
        }
        text
    }
}
