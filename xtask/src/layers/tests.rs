use std::io::ErrorKind;
use std::path::Path;

use super::source::Crate;
use super::{imports, rules};

/// A crate of these files, whose root is `lib.rs`.
fn made_of(files: &[(&str, &str)]) -> Crate {
    let read = |path: &Path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| text.to_string()).ok_or(ErrorKind::NotFound.into())
    };
    Crate::read(Path::new("lib.rs"), &read).unwrap()
}

/// The members of each circle.
fn circles(files: &[(&str, &str)]) -> Vec<String> {
    let circles = rules::circles(&imports::of(&made_of(files)));
    let titles = circles.iter().map(|circle| circle.lines().next().unwrap());
    titles.map(|title| title.split_once(": ").unwrap().1.to_owned()).collect()
}

/// The circles where `b` imports `a`, and `a` has this code.
fn circles_with(code: &str) -> Vec<String> {
    circles(&[
        ("lib.rs", "mod a; mod b; pub use b::{B, b}; pub use std::mem::take;"),
        ("a.rs", &format!("pub struct A; {code}")),
        (
            "b.rs",
            "pub struct B(crate::a::A); pub fn b() {} #[macro_export] macro_rules! m { () => {} }",
        ),
    ])
}

#[test]
fn an_import_counts_however_it_is_written() {
    for code in [
        "use crate::b::B;",
        "use super::{b::{B as C}};",
        "use crate::b::*;",
        "use crate::B;",
        "pub use crate::b::B;",
        "use crate::*; fn f(_: B) {}",
        "use crate::b::{self as other}; fn f(_: other::B) {}",
        "fn f() { use self::super::b; b::b() }",
        "fn f() { crate::b() }",
        "fn f() -> Vec<crate::b::B> {}",
        "impl crate::b::B {}",
        "fn f() { assert!(0..crate::b::MADE_BY_A_MACRO) }",
        "fn f() { crate::m!() }",
        "macro_rules! n { () => { $crate::B } }",
        "mod inline { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
    ] {
        assert_eq!(circles_with(code), ["a -> b -> a"], "{code}");
    }
}

#[test]
fn documentation_tests_and_namesakes_do_not_count() {
    for code in [
        "/// See [`crate::b::B`].\nfn f() {}",
        "#[cfg(test)] use crate::b::B;",
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(all(test, unix))] mod has_no_file;",
        "impl A { #[cfg(test)] fn f(_: crate::B) {} }",
        "use other::b::B; fn f(b: B) -> ::b::B { b }",
        "use crate::take;",
        "use crate::*; fn f() { assert!(x.b(), \"crate::B\") }",
        "pub(in crate::b) fn f() {}",
    ] {
        assert_eq!(circles_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_long_circle_is_shown_once_with_its_places() {
    let source = made_of(&[
        ("lib.rs", "mod a; mod b; #[path = \"else/where.rs\"] mod c;"),
        ("a.rs", "use crate::b::B;"),
        ("b/mod.rs", "\nuse crate::c::C;"),
        ("else/where.rs", "use crate::a::A;"),
    ]);
    let expected = "a circle of imports: a -> b -> c -> a
    a.rs:1: crate::b::B
    b/mod.rs:2: crate::c::C
    else/where.rs:1: crate::a::A";
    assert_eq!(rules::circles(&imports::of(&source)), [expected]);
}

#[test]
fn folders_can_make_a_circle_that_their_files_do_not() {
    let found = circles(&[
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "mod high; mod low;"),
        ("a/high.rs", "use crate::b::B;"),
        ("a/low.rs", "pub struct Low;"),
        ("b.rs", "pub struct B(crate::a::low::Low);"),
    ]);
    assert_eq!(found, ["a -> b -> a"]);
}

#[test]
fn a_parent_may_offer_a_child_that_needs_it_but_not_use_it() {
    let with = |parent: &str| {
        let parent = format!("mod child; pub struct Parent; {parent}");
        circles(&[("lib.rs", &parent), ("child.rs", "pub struct Child(super::Parent);")])
    };
    assert_eq!(with("pub use child::Child; fn f(child: u8) -> u8 { child }"), [""; 0]);
    assert_eq!(with("pub use child::Child; fn f(_: Child) {}"), ["crate -> child -> crate"]);
    assert_eq!(with("pub use child::*; fn f(_: Child) {}"), ["crate -> child -> crate"]);
}

#[test]
fn layers_forbid_imports_upwards_and_sideways_and_modules_outside_them() {
    let source = made_of(&[
        ("lib.rs", "mod low; mod left; mod right; mod top; mod stray;"),
        ("low.rs", "use crate::top::Up;"),
        ("left.rs", "use crate::{low::Down, right::Sideways};"),
        ("right.rs", ""),
        ("top.rs", ""),
        ("stray.rs", ""),
    ]);
    let layers: rules::Layers = &[&["low"], &["left", "right"], &["top"]];
    let expected = [
        "left may not import right\n    left.rs:1: crate::right::Sideways",
        "low may not import top\n    low.rs:1: crate::top::Up",
        "stray is in no layer",
    ];
    assert_eq!(rules::against_layers(&source, &imports::of(&source), layers), expected);
}
