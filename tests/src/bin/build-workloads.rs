//! Compiles the named workloads, or all, ahead of the tests: as the user rather than as root, and
//! for the guests. `--for ARCHITECTURE FOLDER` compiles all for the build in that folder.

use ktau_tests::{Build, build_workloads, workload_path};

fn main() {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => build_workloads(&Build::current()),
        [option, architecture, folder] if option == "--for" => {
            build_workloads(&Build::for_guests(architecture, folder.as_ref()));
        }
        names => names.iter().for_each(|name| drop(workload_path(name))),
    }
}
