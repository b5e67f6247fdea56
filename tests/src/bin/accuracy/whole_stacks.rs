//! How many stacks reach their root, in stock programs under load.

use std::process::Command;

use ktau_tests::{CHECKOUT, Lab, Nginx, Postgres, Process, Redis, Report, built, fetch_page};

type Profile = fn(&Lab) -> Report;

const REQUESTS: usize = 2000;

/// Calls `show` with each program's name, its share of whole stacks and its number of events.
pub fn measure(mut show: impl FnMut(&str, f64, u64)) {
    let programs: [(&str, Profile); 7] = [
        ("Redis", redis),
        ("nginx", nginx),
        ("PostgreSQL", postgres),
        ("Python's http.server", python),
        ("gcc", compile),
        ("A server in Go", go),
        ("A server in Rust", rust),
    ];
    for (name, profile) in programs {
        let report = profile(&Lab::quiet());
        show(name, report.whole_share(), report.sum(|it| it.total.group("KERNEL").calls));
    }
}

fn under_load(lab: &Lab, server: &Process, load: impl FnOnce()) -> Report {
    let session = lab.ktaud(&["--stacks"]).attach(&[server.pid()]);
    load();
    session.detach().report
}

fn serving_pages(lab: &Lab, server: &Process, port: &str) -> Report {
    under_load(lab, server, || (0..REQUESTS).for_each(|_| drop(fetch_page(port, "/page"))))
}

/// For a server that prints `port` and its number.
fn web_server(lab: &Lab, command: &Command) -> Report {
    let mut server = Process::spawn(command);
    let port = server.await_stdout("port ");
    serving_pages(lab, &server, &port)
}

fn redis(lab: &Lab) -> Report {
    let redis = Redis::start(lab);
    let load = || drop(redis.client("redis-benchmark", &["-q", "-n", &REQUESTS.to_string()]));
    under_load(lab, &redis.server, load)
}

fn nginx(lab: &Lab) -> Report {
    let nginx = Nginx::start(lab);
    serving_pages(lab, &nginx.server, &nginx.port)
}

fn postgres(lab: &Lab) -> Report {
    let postgres = Postgres::start(lab);
    let pgbench = |options: &[&str]| Process::run(&postgres.client("pgbench", options)).success();
    pgbench(&["--initialize", "--quiet"]);
    under_load(lab, &postgres.server, || drop(pgbench(&["--client=4", "--transactions=500"])))
}

fn python(lab: &Lab) -> Report {
    std::fs::write(lab.path("page"), Nginx::PAGE).expect("the lab is writable");
    let script = "from http.server import *\n\
                  server = ThreadingHTTPServer(('127.0.0.1', 0), SimpleHTTPRequestHandler)\n\
                  print('port', server.server_port, flush=True)\n\
                  server.serve_forever()";
    let mut python = Command::new("/usr/bin/python3");
    web_server(lab, python.args(["-c", script]).current_dir(lab.directory()))
}

fn compile(lab: &Lab) -> Report {
    let source = format!("{CHECKOUT}/tests/workloads/unlinked.c");
    let mut compile = Command::new("gcc");
    compile.args(["-O2", "-D_GNU_SOURCE", &source, "-o", &lab.path("unlinked")]);
    lab.ktaud(&["--stacks"]).launch(&compile).finish().success().report
}

fn go(lab: &Lab) -> Report {
    let (source, program) = (format!("{CHECKOUT}/tests/workloads/web_server.go"), lab.path("web"));
    Process::run(Command::new("go").args(["build", "-ldflags=-s -w", "-o", &program, &source]))
        .success();
    web_server(lab, &Command::new(program))
}

fn rust(lab: &Lab) -> Report {
    web_server(lab, &Command::new(built("examples/web_server")))
}
