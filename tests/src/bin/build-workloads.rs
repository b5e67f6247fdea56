//! Compiles the named workloads, or all, ahead of the tests: as the user rather than as root, and
//! for the guests.

fn main() {
    let names: Vec<_> = std::env::args().skip(1).collect();
    if names.is_empty() {
        ktau_tests::build_workloads();
    }
    for name in names {
        ktau_tests::workload_path(&name);
    }
}
