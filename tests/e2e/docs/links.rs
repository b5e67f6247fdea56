//! Links between the pages, and mentions of them in the code.

use std::fs;
use std::path::Path;

use ktau_tests::{CHECKOUT, Process, shell};

use super::page::Page;

/// Whether `target`, a path with an optional `#heading`, exists as seen from the page `from`.
fn exists(from: &str, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let from = Path::new(CHECKOUT).join(from);
    let path = if file.is_empty() { from } else { from.with_file_name(file) };
    if anchor.is_empty() {
        return path.exists();
    }
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().filter(|line| line.starts_with('#')).any(|heading| anchor_of(heading) == anchor)
}

fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
}

#[test]
fn every_link_leads_to_a_page_and_its_heading() {
    let mut broken = Vec::new();
    for Page { name, .. } in Page::all() {
        let text = fs::read_to_string(Path::new(CHECKOUT).join(&name)).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        let missing = targets.filter(|target| !target.contains("://") && !exists(&name, target));
        broken.extend(missing.map(|target| format!("{name}: {target}")));
    }
    assert_eq!(broken, [""; 0]);
    assert!(!exists("README.md", "docs/numbers.md#no-such-heading"));
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(Path::new(CHECKOUT).join("README.md")).unwrap();
    for Page { name, .. } in Page::all().filter(|page| page.name != "README.md") {
        assert!(readme.contains(&format!("]({name})")), "README.md has no link to {name}");
    }
}

#[test]
fn every_page_that_the_code_names_exists() {
    let mut grep = shell(r"grep -rIoh 'docs/[a-z-]*\.md' profiler-* dist xtask");
    let named = Process::run(grep.current_dir(CHECKOUT)).success().stdout;
    for page in named.lines() {
        assert!(exists("README.md", page), "the code names {page}");
    }
}
