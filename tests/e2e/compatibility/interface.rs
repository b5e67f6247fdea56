//! No name that the release offered is gone: symbols, macros, Rust and Python items, options and
//! environment variables. `stored` holds the JSON fields.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use ktau_tests::{Build, Lab, Link, Process, built, defined_options, require_programs};
use serde_json::{Value, json};

use super::{ktau_of, program_of};

type Names = BTreeSet<String>;

/// Asserts that this build has all of the release's `names`, among which must be `sample`.
#[track_caller]
fn assert_none_gone(released: &Build, sample: &str, names: impl Fn(&Build) -> Names) {
    let (old, new) = (names(released), names(&Build::current()));
    assert!(old.contains(sample), "{sample} was not found among {old:?}");
    assert_eq!(old.difference(&new).collect::<Vec<_>>(), [""; 0], "these are gone");
}

fn output(command: &mut Command) -> String {
    Process::run(command).success().stdout
}

#[test]
fn no_symbol_is_gone() {
    let released = released!();
    require_programs!("nm");
    for (library, sample) in [("libktau.so", "ktau_start"), ("libktau_mpi.so", "MPI_Send")] {
        assert_none_gone(&released, sample, |build| {
            let mut nm = Command::new("nm");
            nm.args(["--dynamic", "--defined-only", "--format=just-symbols"]);
            output(nm.arg(build.file(library))).lines().map(String::from).collect()
        });
    }
}

#[test]
fn no_name_of_a_header_is_gone() {
    let released = released!();
    require_programs!("c++");
    let is_public = |word: &&str| {
        let is_ours = ["ktau", "KTAU", "TAU_", "Tau"].iter().any(|start| word.starts_with(start));
        is_ours && !word.ends_with('_')
    };
    for options in ["-xc TAU.h", "-xc -DKTAU_DISABLE TAU.h", "-xc++ TAU.h ktau_new.h"] {
        assert_none_gone(&released, "KTAU_SCOPE", |build| {
            // With the definitions of macros, and without comments.
            let mut preprocessor = Command::new("cc");
            preprocessor.args(["-E", "-dD", "-P", "-I."]).args(options.split(' '));
            let text = output(preprocessor.current_dir(build.headers()));
            let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            words.filter(is_public).map(String::from).collect()
        });
    }
}

#[test]
fn no_rust_item_is_gone() {
    let calls = output(&mut Command::new(built("examples/released_items")));
    assert_eq!(calls, "1 work\n1 plain\n1 with options\n1 site\n1 Cache::get\n");
}

#[test]
fn no_python_name_or_parameter_is_gone() {
    const LIST: &str = "
import inspect, ktau
def show(name, item):
    print(name)
    if inspect.isfunction(item):
        for place, parameter in enumerate(inspect.signature(item).parameters.values()):
            print(name, parameter.name, '' if parameter.kind == parameter.KEYWORD_ONLY else place)
for name in ktau.__all__:
    item = getattr(ktau, name)
    show(name, item)
    if inspect.isclass(item):
        for member in [*dir(item), *getattr(item, '__annotations__', [])]:
            if not member.startswith('_'):
                show(f'{name}.{member}', getattr(item, member, None))
";
    let released = released!();
    require_programs!("python3");
    assert_none_gone(&released, "Cost.wall_ns", |build| {
        let mut python = Command::new("python3");
        python.args(["-B", "-c", LIST]).env("PYTHONPATH", build.source("profiler-python"));
        output(python.env("LD_LIBRARY_PATH", build.folder())).lines().map(String::from).collect()
    });
}

/// What a `--help` lists: its subcommands, its options, and the values that each option takes.
fn offered(build: &Build, program: &str, subcommand: Option<&str>) -> Names {
    let help = output(Command::new(build.file(program)).args(subcommand).arg("--help"));
    let mut names = Names::new();
    let (mut section, mut option) = ("", "");
    for line in help.lines().filter(|line| !line.is_empty()) {
        let text = line.trim_start();
        let mut words = text.split([' ', ',', ':', ']']).filter(|word| !word.is_empty());
        let indent = line.len() - text.len();
        if indent == 0 {
            section = line;
        } else if section == "Commands:" && indent == 2 {
            let name = words.next().unwrap();
            if name != "help" {
                let inner = offered(build, program, Some(name));
                names.extend(inner.iter().map(|inner| format!("{name} {inner}")));
            }
        } else if let Some(long) = defined_options(line).last() {
            option = long;
            names.extend(defined_options(line).map(str::to_owned));
        } else if text.starts_with("- ") {
            names.extend(words.nth(1).map(|value| format!("{option} {value}")));
        } else if text.starts_with("[possible values:") {
            names.extend(words.skip(2).map(|value| format!("{option} {value}")));
        }
    }
    names
}

#[test]
fn no_subcommand_option_or_value_is_gone() {
    let released = released!();
    for (program, sample) in [("ktau", "report --format csv"), ("ktaud", "serve --max-threads")] {
        assert_none_gone(&released, sample, |build| offered(build, program, None));
    }
}

/// All that the environment can change about a program that profiles itself.
fn outcome(program: &Command, setting: &str, lab: &Lab) -> Value {
    let folder = tempfile::tempdir_in(lab.directory()).unwrap();
    let mut program = ktau_tests::wrapped(&[], program);
    program.envs(setting.split_whitespace().filter_map(|pair| pair.split_once('=')));
    let ended = Process::run(program.arg("alone").env("PROFILEDIR", folder.path())).success();
    let arguments = ["report", folder.path().to_str().unwrap(), "--format", "json"];
    let report: Value = ktau_of(&Build::current(), &arguments).parse().unwrap();

    let thread = &report["threads"][0];
    let functions = thread["functions"].as_array().into_iter().flatten();
    let functions = functions.map(|row| json!([row["name"], row["calls"], row["throttled"]]));
    let id = report["run"]["id"].as_str().filter(|id| id.contains("job"));
    let profile = fs::read_to_string(folder.path().join("profile.0.0.0")).unwrap_or_default();
    json!({
        "functions": functions.collect::<Vec<_>>(),
        "rank": thread["rank"],
        "id": id,
        "has paths": profile.contains("handle => parse"),
        "printed lines": ended.stderr.lines().count(),
    })
}

#[test]
fn every_environment_variable_has_its_effect() {
    let (released, lab) = (released!(), Lab::default());

    fs::write(lab.path("select"), "BEGIN_EXCLUDE_LIST\npar#\nEND_EXCLUDE_LIST\n").unwrap();
    let [old, new] = [&released, &Build::current()].map(|it| program_of(it, Link::Static, &lab));

    let of_library = [
        "KTAU_EXCLUDE=p?r*,other",
        "KTAU_INCLUDE=parse",
        "KTAU_PRINT=2",
        "KTAU_RECORD=off",
        "KTAU_SEPARATE=on",
        "KTAU_PARENT_RUN=job",
        "SLURM_JOB_ID=job SLURM_STEP_ID=2",
    ];
    let shared_with_tau = ["KTAU", "TAU"].into_iter().flat_map(|tau| {
        let throttle = format!("{tau}_THROTTLE");
        [
            format!("{tau}_SELECT_FILE=select"),
            format!("{tau}_CALLPATH_DEPTH=2"),
            format!("{throttle}=1 {throttle}_NUMCALLS=5 {throttle}_PERCALL=10000000"),
        ]
    });
    let ranks = "OMPI_COMM_WORLD_RANK PMIX_RANK PMI_RANK PALS_RANKID ALPS_APP_PE SLURM_PROCID";
    let ids = "KTAU_RUN_ID PMIX_NAMESPACE OMPI_MCA_ess_base_jobid I_MPI_HYDRA_UUID PALS_APID \
        ALPS_APP_ID PMI_KVSNAME PMI_JOBID";
    let settings = (of_library.into_iter().map(String::from).chain(shared_with_tau))
        .chain(ranks.split(' ').map(|name| format!("{name}=3")))
        .chain(ids.split(' ').map(|name| format!("{name}=job")));

    let without = outcome(&old, "", &lab);
    for setting in settings {
        let expected = outcome(&old, &setting, &lab);
        assert_ne!(expected, without, "{setting} changes nothing that this test sees");
        assert_eq!(outcome(&new, &setting, &lab), expected, "{setting}");
    }
}
