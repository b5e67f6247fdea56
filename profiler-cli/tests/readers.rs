//! Each format in its real reader. `cargo xtask test` installs the readers.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use ktau_core::format::output::{self, Layout, TauOptions};
use ktau_core::model::profile::UserEvent;
use ktau_fixtures::{AWKWARD_NAMES, Fixture, KernelSpan};
use serde_json::Value;
use tempfile::TempDir;

/// Two ranks, on which awkward name `i` has `i + 1` calls of 1 us in user code and 3 us in `read`.
/// The second rank has one more function.
fn job(layout: Layout) -> TempDir {
    let mut fixture = Fixture::new("job");
    fixture.profile.run.command = AWKWARD_NAMES.map(str::to_owned).to_vec();
    for rank in 0..2 {
        for (calls, name) in (1..).zip(AWKWARD_NAMES) {
            fixture.calls(&[name], calls, 1000, &[KernelSpan::syscall("read", 2, 3000)]);
        }
        if rank == 1 {
            fixture.calls(&["extra"], 100, 1234, &[]);
        }
        let thread = fixture.end_thread(rank);
        thread.user_events.extend(AWKWARD_NAMES.map(|name| UserEvent::of_value(name.into(), 1.5)));
        thread.metadata.extend(AWKWARD_NAMES.map(|name| (name.to_owned(), name.to_owned())));
    }
    let dir = tempfile::tempdir().unwrap();
    output::write_record(dir.path(), "all", &fixture.profile).unwrap();
    output::write_tau(dir.path(), &fixture.profile, &TauOptions { layout, callpath_depth: None })
        .unwrap();
    dir
}

/// Whether the command works. If not, the test is skipped, or fails in CI.
fn available(program: &str, arguments: &[&str]) -> bool {
    let works =
        Command::new(program).args(arguments).output().is_ok_and(|output| output.status.success());
    if !works {
        let why = format!("`{program} {}` fails; use `cargo xtask test`", arguments.join(" "));
        assert!(std::env::var("CI").as_deref() != Ok("true"), "this test cannot run: {why}");
        // The test runner would hide `eprintln!`.
        let _ = writeln!(std::io::stderr(), "SKIPPED: {why}");
    }
    works
}

fn output_of(dir: &Path, program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).current_dir(dir).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn export(dir: &TempDir, format: &str) {
    output_of(
        dir.path(),
        env!("CARGO_BIN_EXE_ktau"),
        &["report", ".", "--format", format, "-o", format],
    );
}

/// The rows that a Python expression gives as a pandas data frame.
fn frame(dir: &TempDir, expression: &str) -> Vec<Value> {
    let script = format!("import hatchet, pandas; print(({expression}).to_json(orient='records'))");
    serde_json::from_str(&output_of(dir.path(), "python3", &["-c", &script])).unwrap()
}

/// Asserts that each awkward name has a row of its own, with these values for each of its calls.
#[track_caller]
fn assert_rows(rows: &[&Value], [name, calls]: [&str; 2], per_call: &[(&str, f64)]) {
    assert_eq!(rows.len(), AWKWARD_NAMES.len(), "{rows:#?}");
    assert_eq!(rows.iter().map(|row| &row[name]).collect::<HashSet<_>>().len(), rows.len());
    for row in rows {
        for &(column, value) in per_call {
            assert_eq!(
                row[column].as_f64(),
                Some(value * row[calls].as_f64().unwrap()),
                "{column} of {row}"
            );
        }
    }
}

#[test]
fn hatchet_reads_the_merged_and_the_multi_layout() {
    if !available("python3", &["-c", "import hatchet"]) {
        return;
    }
    let read = |layout| {
        let table = "hatchet.GraphFrame.from_tau('./').dataframe.reset_index()";
        frame(
            &job(layout),
            &format!("{table}.assign(node=lambda rows: [node._depth for node in rows['node']])"),
        )
    };
    let functions = |rows| {
        let on_rank_0 =
            |row: &&Value| row["node"] == 1 && row["rank"] == 0 && row["name"] != "extra";
        <[Value]>::iter(rows).filter(on_rank_0).collect::<Vec<_>>()
    };
    let (merged, multi) = (read(Layout::Merged), read(Layout::Multi));
    assert_rows(&functions(&merged), ["name", "Calls"], &[("time", 1.0), ("time (inc)", 4.0)]);
    let exclusive: f64 = merged.iter().filter_map(|row| row["time"].as_f64()).sum();
    assert!((exclusive - (2.0 * 4.0 * 300.0 + 123.4)).abs() < 1e-6, "{exclusive}");
    let per_call = [
        ("time", 4.0),
        ("KTAU_USER_TIME", 1.0),
        ("KTAU_SYSCALL_CALLS", 2.0),
        ("KTAU_KERNEL_TIME (inc)", 3.0),
    ];
    assert_rows(&functions(&multi), ["name", "Calls"], &per_call);
}

#[test]
fn pandas_reads_the_csv_and_finds_no_formula() {
    if !available("python3", &["-c", "import hatchet"]) {
        return;
    }
    let dir = job(Layout::Merged);
    export(&dir, "csv");
    let rows = frame(&dir, "pandas.read_csv('csv')");
    let functions: Vec<_> = rows.iter().filter(|row| row["node"] == 0).skip(1).collect();
    assert_rows(
        &functions,
        ["function", "calls"],
        &[("self_user_ns", 1000.0), ("total_SYSCALL_calls", 2.0)],
    );
    assert!(functions.iter().any(|row| row["function"] == "'=cmd()"));
    assert!(functions.iter().all(|row| row["self_estimated_overhead_ns"].is_null()));
}

#[test]
fn go_reads_the_pprof_profile() {
    if !available("go", &["tool", "-n", "pprof"]) {
        return;
    }
    let dir = job(Layout::Merged);
    export(&dir, "pprof");
    // Each row's flat and cumulative value, and its name.
    let top = |option: &str| -> Vec<(u64, u64, String)> {
        let text = output_of(
            dir.path(),
            "go",
            &["tool", "pprof", "-top", "-nodefraction=0", "-symbolize=none", option, "pprof"],
        );
        let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|line| {
            let [flat, _, cumulative, name] = line.splitn(4, '%').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let value = |text: &str| {
                text.split_whitespace().next().unwrap().trim_end_matches("ns").parse().unwrap()
            };
            (value(flat), value(cumulative), name[2..].to_owned())
        });
        rows.collect()
    };
    let times = top("-unit=ns");
    assert!(times.contains(&(1_800_000, 1_800_000, "read_[k]".into())), "{times:#?}");
    assert!(times.contains(&(14_000, 56_000, "operator<=>".into())), "{times:#?}");
    assert_eq!(
        times.iter().map(|row| &row.2).collect::<HashSet<_>>().len(),
        AWKWARD_NAMES.len() + 4
    );
    assert!(top("-sample_index=calls").contains(&(100, 100, "extra".into())));
}

#[test]
fn perfetto_finds_kernel_slices_nested_under_their_functions() {
    use ktau_core::format::trace::Record;
    use ktau_core::model::cost::Amount;
    use ktau_fixtures::{CYCLES, TID, TraceFixture};

    if !available("python3", &["-c", "import perfetto.protos"]) {
        return;
    }
    let cycles = |calls| Record::Sum(CYCLES, Amount { calls, ..Amount::default() }.into());
    let mut fixture = TraceFixture::new(&["outer", "<ü>"]);
    fixture.enter(0, 100).push(cycles(5)).enter(1, 200).read(300, 600, 50).push(cycles(7));
    // This read begins a little before its caller's boundary, as another clock may have it.
    fixture.leave(1, 700).read(698, 800, 10);
    let dir = tempfile::tempdir().unwrap();
    output::prepare(dir.path(), "fixture", output::Existing::Refuse).unwrap();
    std::fs::write(output::own_path(dir.path(), "fixture", "all.trace"), fixture.finish(900))
        .unwrap();
    export(&dir, "perfetto");

    let script = ["-c", include_str!("read_perfetto.py"), "perfetto"];
    let found: Value = serde_json::from_str(&output_of(dir.path(), "python3", &script)).unwrap();
    let expected = serde_json::json!({
        "slices": [
            [TID, "outer/<ü>/read/blocked", "SCHED", 350, 550],
            [TID, "outer/<ü>/read", "SYSCALL", 300, 600],
            [TID, "outer/<ü>", "user", 200, 700],
            [TID, "outer/read/blocked", "SCHED", 708, 790],
            [TID, "outer/read", "SYSCALL", 700, 800],
            [TID, "outer", "user", 100, 900],
        ],
        "counters": [[TID, "cycles", 200, 5], [TID, "cycles", 700, 12]],
        "flows": [],
    });
    assert_eq!(found, expected);
}
