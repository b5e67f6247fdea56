//! `ktau export`, read by Debian's Prometheus and by Go's pprof.

use std::fs;
use std::path::Path;
use std::process::Command;

use ktau_tests::{
    AS_NOBODY, CHECKOUT, Lab, Process, eventually, fetch_page, free_port, lab, require_programs,
    shell, workload, wrapped,
};
use serde_json::Value;

use super::server::{ON_REQUEST, end_interval, launch};

/// The exporter, which runs without root, and its port.
fn export(lab: &Lab, dir: &Path, options: &[&str]) -> (Process, String) {
    let mut command = Command::new(lab.install("ktau"));
    command.arg("export").arg(dir).args(["--listen", ":0"]).args(options);
    let mut exporter = Process::spawn(&wrapped(AS_NOBODY, &command));
    let line = exporter.await_stderr("ktau: serving http://127.0.0.1:");
    let port = line.trim_end().trim_end_matches("/metrics").rsplit(':').next().unwrap().to_owned();
    (exporter, port)
}

/// The values of the series that begin so, and hold `label`.
fn values(page: &str, name: &str, label: &str) -> Vec<f64> {
    let lines = page.lines().filter(|line| line.starts_with(name) && line.contains(label));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

fn getppids(port: &str) -> f64 {
    values(&fetch_page(port, "/metrics"), "ktau_kernel_calls_total", r#"routine="getppid""#)
        .iter()
        .sum()
}

fn assert_promtool_accepts(lab: &Lab, page: &str) {
    fs::write(lab.path("metrics"), page).unwrap();
    Process::run(shell("promtool check metrics <metrics").current_dir(lab.directory())).success();
}

#[test]
fn counters_follow_a_history_through_its_joins_and_a_plain_run_through_its_snapshots() {
    let lab = lab!();
    for options in [&["--history", "1ns"][..], &[]] {
        let mut session = launch(&lab, "incident", &[options, &["--interval", "1000s"]].concat());
        let (_exporter, port) = export(&lab, &session.output, &[]);
        assert_eq!(getppids(&port), 0.0);
        for (intervals, expected) in [(1, 10.0), (1, 20.0), (3, 50.0)] {
            for _ in 0..intervals {
                session.process.request(1);
                end_interval(&mut session);
            }
            assert_eq!([getppids(&port), getppids(&port)], [expected; 2]);
        }
        let kernel_ns =
            session.finish().success().report.sum(|it| it.total.group("KERNEL").time_ns);
        let seconds: f64 =
            values(&fetch_page(&port, "/metrics"), "ktau_kernel_seconds_total", "").iter().sum();
        // Before its exec a plain run's first snapshot may have had figures under another label.
        assert!(options.is_empty() || (seconds * 1e9 - kernel_ns as f64).abs() < 100.0);
    }
}

#[test]
fn many_programs_with_odd_names_stay_within_the_limit_and_add_up() {
    require_programs!("promtool");
    let lab = lab!();
    let mut script = shell(
        r#"for n in $(seq 60); do name="$1/p$n\"\\{}"; ln -s "$0" "$name"; "$name" forks 1; done"#,
    );
    script.arg(workload("incident", &[]).get_program()).arg(lab.directory());
    let run = lab.launch(&script);
    let (_exporter, port) = export(&lab, &run.output, &["--max-series", "200"]);
    let page = fetch_page(&port, "/metrics");
    assert_promtool_accepts(&lab, &page);
    let calls = values(&page, "ktau_kernel_calls_total", "");
    let all = run.report.sum(|thread| thread.total.routines.iter().map(|it| it.calls).sum());
    assert!(calls.len() <= 200 && page.contains(r#"\"\\{}""#), "{page}");
    assert_eq!(calls.iter().sum::<f64>(), all as f64);
    assert!(values(&page, "ktau_labels_folded_total", "")[0] > 0.0);
}

#[test]
fn prometheus_scrapes_it_and_answers_every_query_of_the_dashboard() {
    require_programs!("prometheus", "promtool");
    let lab = lab!();
    let mut session = launch(&lab, "incident_marked", &["--history", "1h", "--interval", "200ms"]);
    let (_exporter, port) = export(&lab, &session.output, &[]);
    let config = format!(
        "scrape_configs: [{{job_name: ktau, scrape_interval: 1s, static_configs: [{{targets: ['127.0.0.1:{port}']}}]}}]"
    );
    fs::write(lab.path("prometheus.yml"), config).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        &address,
    ]);
    let _prometheus = Process::spawn(prometheus.current_dir(lab.directory()));
    let query = |expression: &str| {
        let url = format!("http://{address}");
        let answer = Process::run(
            Command::new("promtool").args(["query", "instant", "-o", "json", &url, expression]),
        );
        serde_json::from_str::<Vec<Value>>(&answer.stdout).ok()
    };
    session.process.request(25);
    eventually("Prometheus has the count", || {
        let found = query(
            r#"ktau_kernel_calls_total{program="incident_marked",group="SYSCALL",routine="getppid"}"#,
        )?;
        (found.first()?["value"][1] == "250").then_some(())
    });

    let dashboard: Value =
        serde_json::from_slice(&fs::read(format!("{CHECKOUT}/dist/grafana.json")).unwrap())
            .unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let mut expression =
            panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        for variable in ["$instance", "$cgroup", "$program"] {
            expression = expression.replace(variable, ".*");
        }
        // A good run has no losses.
        let may_be_empty = expression.contains("ktau_losses_total");
        eventually(&format!("{expression} has an answer"), || {
            session.process.request(0);
            query(&expression).filter(|series| may_be_empty || !series.is_empty())
        });
    }
    assert_promtool_accepts(&lab, &fetch_page(&port, "/metrics"));
}

#[test]
fn pprof_fetches_the_whole_or_the_last_seconds() {
    require_programs!("go");
    let lab = lab!();
    let mut session = launch(&lab, "incident_marked", &ON_REQUEST);
    for requests in [30, 4] {
        session.process.request(requests);
        end_interval(&mut session);
    }
    let (_exporter, port) = export(&lab, &session.output, &[]);
    let calls_of_handle = |query: &str| {
        let mut pprof = Command::new("go");
        pprof.args(["tool", "pprof", "-top", "-symbolize=none", "-sample_index=calls"]);
        pprof.arg(format!("http://127.0.0.1:{port}/debug/pprof/profile{query}"));
        let top = Process::run(pprof.env("PPROF_TMPDIR", lab.directory())).success().stdout;
        let row =
            top.lines().find(|line| line.ends_with(" handle")).unwrap_or_else(|| panic!("{top}"));
        row.split_whitespace().next().unwrap().to_owned()
    };
    assert_eq!(["", "?seconds=0.000001"].map(calls_of_handle), ["34", "4"]);
}
