use std::fs;
use std::path::Path;

use ktau_core::format::output::{self, Error, Existing, Layout, TauOptions};
use ktau_fixtures::Fixture;

/// Does what the collector of one rank does.
fn collect(
    dir: &Path,
    id: &str,
    rank: u32,
    existing: Existing,
    layout: Layout,
) -> Result<(), Error> {
    output::prepare(dir, id, existing)?;
    finish(dir, id, rank, layout)
}

fn finish(dir: &Path, id: &str, rank: u32, layout: Layout) -> Result<(), Error> {
    let mut fixture = Fixture::new(id);
    fixture.calls(&[id], 1, 1000, &[]).end_thread(rank);
    output::write_record(dir, &format!("host/{rank}"), &fixture.profile)?;
    output::write_tau(dir, &fixture.profile, &TauOptions { layout, callpath_depth: None })
}

fn listing(dir: &Path) -> Vec<String> {
    let names = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

fn assert_holds_only(dir: &Path, id: &str, ranks: usize) {
    assert_eq!(output::run_id(dir).unwrap().as_deref(), Some(id));
    assert_eq!(listing(dir).len(), 1 + 2 * ranks, "{:?}", listing(dir));
    for path in output::record_paths(dir).unwrap() {
        assert_eq!(ktau_core::format::record::decode(&fs::read(path).unwrap()).unwrap().run.id, id);
    }
    for rank in 0..ranks {
        let text = fs::read_to_string(dir.join(format!("profile.{rank}.0.0"))).unwrap();
        assert!(text.contains(&format!("\"{id}\" 1 0")), "{text}");
    }
}

#[test]
fn a_second_run_is_refused_with_the_fix() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("deep/er");
    collect(&dir, "first", 0, Existing::Refuse, Layout::Merged).unwrap();
    collect(&dir, "first", 1, Existing::Refuse, Layout::Merged).unwrap();
    let message = output::prepare(&dir, "second", Existing::Refuse).unwrap_err().to_string();
    assert!(message.contains("(first)") && message.contains("--overwrite"), "{message}");
    assert_holds_only(&dir, "first", 2);
}

#[test]
fn overwriting_deletes_only_what_ktau_wrote() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path();
    let others = ["ktau.notes.txt", "profile.7.0.0", "profile.json"];
    others.iter().for_each(|name| fs::write(dir.join(name), "mine").unwrap());
    assert!(matches!(output::prepare(dir, "a", Existing::Refuse), Err(Error::Occupied { .. })));
    collect(dir, "a", 0, Existing::Overwrite, Layout::Multi).unwrap();
    collect(dir, "b", 0, Existing::Overwrite, Layout::Kprofile).unwrap();
    output::prepare(dir, "c", Existing::Overwrite).unwrap();
    assert_eq!(listing(dir), ["ktau.notes.txt", "ktau.run", "profile.7.0.0", "profile.json"]);
}

#[test]
fn a_link_in_the_way_is_replaced_and_not_followed() {
    let root = tempfile::tempdir().unwrap();
    let (dir, target) = (root.path().join("out"), root.path().join("precious"));
    fs::create_dir(&dir).unwrap();
    fs::write(&target, "intact").unwrap();
    std::os::unix::fs::symlink(&target, dir.join("profile.0.0.0")).unwrap();
    collect(&dir, "run", 0, Existing::Overwrite, Layout::Merged).unwrap();
    assert_eq!(fs::read_to_string(target).unwrap(), "intact");
    assert_holds_only(&dir, "run", 1);
}

#[test]
fn ranks_that_race_to_replace_a_run_keep_each_others_files() {
    for existing in [Existing::Overwrite, Existing::MoveAside] {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("ktau-out");
        let mut previous: Option<(String, usize)> = None;
        for round in 0..20 {
            let (id, ranks) = (format!("job{round}"), 12 - round % 3 * 2);
            let start = std::sync::Barrier::new(ranks);
            std::thread::scope(|scope| {
                for rank in 0..ranks as u32 {
                    let (dir, id, start) = (&dir, &id, &start);
                    scope.spawn(move || {
                        start.wait();
                        collect(dir, id, rank, existing, Layout::Merged).unwrap();
                    });
                }
            });
            assert_holds_only(&dir, &id, ranks);
            if let (Some((id, ranks)), Existing::MoveAside) =
                (previous.replace((id, ranks)), existing)
            {
                assert_holds_only(&root.path().join("ktau-out.old"), &id, ranks);
            }
        }
    }
}

#[test]
fn a_displaced_run_follows_its_files_or_fails_but_never_mixes_in() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("ktau-out");
    output::prepare(&dir, "slow", Existing::MoveAside).unwrap();
    collect(&dir, "quick", 0, Existing::MoveAside, Layout::Merged).unwrap();
    finish(&dir, "slow", 0, Layout::Merged).unwrap();
    assert_holds_only(&root.path().join("ktau-out.old"), "slow", 1);

    collect(&dir, "last", 0, Existing::Overwrite, Layout::Merged).unwrap();
    assert!(matches!(finish(&dir, "quick", 1, Layout::Merged), Err(Error::TakenOver { .. })));
    assert_holds_only(&dir, "last", 1);
}

#[test]
fn a_run_that_never_began_can_give_the_directory_back() {
    let dir = tempfile::tempdir().unwrap();
    output::prepare(dir.path(), "typo", Existing::Refuse).unwrap();
    output::release(dir.path(), "typo");
    collect(dir.path(), "real", 0, Existing::Refuse, Layout::Merged).unwrap();
    output::release(dir.path(), "real");
    assert_holds_only(dir.path(), "real", 1);
}

#[test]
fn a_failed_write_leaves_no_temporary_file() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("profile.0.0.0")).unwrap();
    let error = collect(dir.path(), "run", 0, Existing::Refuse, Layout::Merged).unwrap_err();
    assert!(error.to_string().contains("profile.0.0.0"), "{error}");
    assert!(listing(dir.path()).iter().all(|name| !name.ends_with(".tmp")));
}
