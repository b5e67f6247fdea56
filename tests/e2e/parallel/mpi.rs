//! What `--mpi` counts.

use std::collections::BTreeSet;
use std::process::Command;

use ktau_tests::{Lab, Process, Report, lab, require_programs, shell};
use serde_json::Value;

use super::jobs::{Mpi, compile, line_of, read, row, text};

/// Each item of a list that threads have, with its rank.
fn items<'a>(report: &'a Report, list: &'a str) -> impl Iterator<Item = (u32, &'a Value)> {
    report.threads.iter().flat_map(move |thread| {
        thread.more[list].as_array().into_iter().flatten().map(|item| (thread.node, item))
    })
}

/// As `traffic.c` prints them.
fn messages(report: &Report) -> BTreeSet<String> {
    let line = |(rank, it): (u32, &Value)| {
        let (function, peer) =
            (it["function"].as_str().unwrap(), it["peer"].as_i64().unwrap_or(-1));
        format!(
            "{rank} {function} {peer} {} {} {}",
            it["calls"], it["sent_bytes"], it["received_bytes"]
        )
    };
    items(report, "messages").map(line).collect()
}

fn counts_every_kind_of_call(lab: &Lab, mpi: Mpi) {
    compile(lab, &mpi.compiler("mpicc"), "traffic.c", "traffic");
    let _node = lab.serve("socket", &[], &[]);
    let job = mpi.run(lab, "-np 3 ./ktau run --mpi -o prof -- ./traffic");
    let report = read(lab, "prof");
    let (counted, expected) = (messages(&report), job.stdout.lines().map(String::from).collect());
    assert_eq!(
        counted.symmetric_difference(&expected).collect::<Vec<_>>(),
        [""; 0],
        "{counted:#?}"
    );
    assert_eq!(report.warnings_about("MPI"), 0);

    // 40, 44 and 48 bytes, five times each.
    let of_isend = items(&report, "message_sizes").filter(|(_, it)| it["function"] == "MPI_Isend");
    let sizes =
        of_isend.map(|(_, it)| ["min_bytes", "max_bytes", "sends"].map(|key| it[key].as_u64()));
    assert_eq!(sizes.collect::<Vec<_>>(), [[32, 63, 5].map(Some); 3]);

    // From rank 0: its own 12; Isend, Sendrecv, Put, Get and Get_accumulate; Startall and Ssend.
    let text = text(lab, "prof", &["--by", "rank"]);
    let [to_1, to_2] = [200 + 48 + 16 + 24 + 8, 14 + 24];
    let all = format!("{} B", 12 + to_1 + to_2);
    let from_0 = row(&text, "Who sent to whom", &all).join(" ");
    assert_eq!(from_0, format!("0 12 B {to_1} B {to_2} B {all}"));
    assert_eq!(row(&text, "MPI messages", "MPI_Irecv"), ["-", "-", "15", "660", "B", "MPI_Irecv"]);
}

#[test]
fn every_kind_of_call_has_its_bytes_and_peers_with_open_mpi() {
    let lab = lab!();
    require_programs!("mpirun", "mpicc.openmpi");
    counts_every_kind_of_call(&lab, Mpi::Open);
}

#[test]
fn every_kind_of_call_has_its_bytes_and_peers_with_mpich() {
    let lab = lab!();
    require_programs!("mpiexec.mpich", "mpicc.mpich");
    counts_every_kind_of_call(&lab, Mpi::Mpich);
}

#[test]
fn fortrans_three_bindings_give_the_rows_of_c() {
    let lab = lab!();
    require_programs!("mpifort.openmpi", "mpifort.mpich");
    let rows = |rank: u32| {
        let peer = 1 - rank;
        let point_to_point =
            [format!("MPI_Irecv {peer} 1 0 20"), format!("MPI_Isend {peer} 1 20 0")];
        let collectives = ["MPI_Allreduce -1 1 4 4", "MPI_Barrier -1 1 0 0"].map(String::from);
        [point_to_point, collectives].concat().into_iter().map(move |row| format!("{rank} {row}"))
    };
    for mpi in [Mpi::Open, Mpi::Mpich] {
        for binding in [77, 90, 2008] {
            let compiler = format!("{} -DBINDING={binding}", mpi.compiler("mpifort"));
            compile(&lab, &compiler, "bindings.F90", "ring");
            let out = format!("{mpi:?}-{binding}");
            let job = mpi.run(&lab, &format!("-np 2 ./ktau run --mpi -o {out} -- ./ring"));
            assert_eq!(job.stdout, "3\n");
            let report = read(&lab, &out);
            assert_eq!(messages(&report), rows(0).chain(rows(1)).collect(), "{out}");
            for thread in report.threads_with("MPI_Init") {
                let calls = thread.functions.iter().map(|it| format!("{} {}", it.name, it.calls));
                let names =
                    ["Init", "Irecv", "Isend", "Waitall", "Barrier", "Allreduce", "Finalize"];
                assert_eq!(
                    calls.collect::<Vec<_>>(),
                    names.map(|it| format!("MPI_{it} 1")),
                    "{out}"
                );
            }
            let line = line_of("bindings.F90", "the sum");
            let sites = items(&report, "collectives").filter(|(_, it)| it["line"] == line);
            assert_eq!(sites.filter(|(_, it)| it["file"] == "bindings.F90").count(), 2, "{out}");
        }
    }
}

#[test]
fn the_last_rank_at_each_site_is_named_with_what_delayed_it() {
    let lab = lab!();
    require_programs!("mpirun", "mpicc");
    compile(&lab, "mpicc -O1", "late.c", "late");
    let _node = lab.serve("socket", &[], &[]);
    let job = Mpi::Open.run(&lab, "-np 3 ./ktau run --mpi -o prof -- ./late");
    let [after_sleep, after_work] = ["after sleep", "after work"].map(|it| line_of("late.c", it));

    // A rank's own clock reads within the time before the call, and around the time inside.
    let report = read(&lab, "prof");
    for line in job.stdout.lines() {
        let figures: Vec<u64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        let is_wanted = |(rank, it): &(u32, &Value)| {
            u64::from(*rank) == figures[0] && it["line"] == after_sleep
        };
        let (rank, site) = items(&report, "collectives").find(is_wanted).unwrap();
        let [before_ns, inside_ns] =
            [&site["before"]["wall_ns"], &site["inside_ns"]].map(|it| it.as_u64().unwrap());
        assert_eq!(site["calls"], 2);
        assert!(
            before_ns >= figures[1] / 100 * 99 && inside_ns <= figures[2] / 100 * 101,
            "{line} {site}"
        );
        let routines = site["before"]["routines"].as_array().unwrap().iter();
        let blocked = routines
            .filter(|it| it["name"] == "blocked")
            .map(|it| it["exclusive_ns"].as_u64().unwrap());
        assert_eq!(blocked.sum::<u64>() > 400_000_000, rank == 1, "{site}");
    }

    let text = text(&lab, "prof", &["--by", "rank"]);
    let last = |line: usize| row(&text, "The last rank", &format!("in main (late.c:{line})"));
    assert_eq!(
        [&last(after_sleep)[..3], &last(after_work)[..3]],
        [["2", "3", "1"], ["2", "3", "0"]]
    );
    assert!(last(after_sleep).join(" ").contains("blocked in clock_nanosleep"), "{text}");
    // On a loaded machine, most of that work's delay is a wait for the CPU.
    for (rank, site) in items(&report, "collectives").filter(|(_, it)| it["line"] == after_work) {
        assert_eq!(site["before"]["user_ns"].as_u64().unwrap() > 150_000_000, rank == 0, "{site}");
    }
}

#[test]
fn an_option_that_saw_nothing_says_so() {
    let lab = lab!();
    let files = ["libktau.so", "libktau_mpi.so", "libktau_openmp.so", "libktau_kokkos.so"];
    files.iter().for_each(|name| drop(lab.install(name)));
    let options = ["--mpi", "--openmp", "--kokkos"];
    let warnings = ["--mpi saw no MPI call", "--openmp saw no", "--kokkos saw no"];
    let run = lab.ktaud(&options).launch(&shell("true")).finish().success();
    run.ktaud.assert_mentions(&warnings);
    assert!(run.report.threads.iter().all(|thread| thread.more["messages"].is_null()));
    let without_daemon = lab.ktau_run("none", &options, &Command::new("true"));
    Process::run(&without_daemon).success().assert_mentions(&warnings);
    assert_eq!(read(&lab, "ktau-out").warnings_about("saw no"), 3);
}
