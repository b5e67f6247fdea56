//! A job in one file reads as the same job in `profile.N.C.T` files does.

use std::fs;
use std::io::{Read, Write, repeat};

use flate2::write::GzEncoder;
use ktau_analysis::load::{self, profile_of_tau_files, tau_merged};
use ktau_analysis::totals::Totals;
use ktau_core::format::record;
use ktau_core::model::profile::Profile;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const XML: &str = include_str!("../../fuzz/seeds/tauprofile.xml");

fn read(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<Profile, String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = dir.path().join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    load::load(dir.path()).map_err(|error| error.to_string())
}

fn read_xml(text: impl AsRef<[u8]>) -> Result<Profile, String> {
    read(&[("tauprofile.xml", text)])
}

fn tau_file(metric: &str, attributes: &[(&str, &str)], rows: &[String], events: &str) -> String {
    let attribute =
        |(key, value): &_| format!("<attribute><name>{key}</name><value>{value}</value>");
    let metadata: String = attributes.iter().map(attribute).collect();
    let rows: Vec<_> = rows.iter().map(|row| format!("{row} 0 GROUP=\"\"\n")).collect();
    let head = format!("{} templated_functions_MULTI_{metric}\n# {metadata}\n", rows.len());
    format!("{head}{}0 aggregates\n{events}", rows.concat())
}

/// The job of [`XML`], from a file for each thread and metric.
fn expected() -> Profile {
    let mut files = Vec::new();
    for (metric, [alone, main, fill]) in
        [("TIME", ["5 5", "29.5 90", "60.5 60.5"]), ("CYCLES", ["1 1", "2 9", "7 7"])]
    {
        let first = [format!("\"main\" 1 0 {alone}")];
        let second = [
            format!("\"main\" 1 3 {main}"),
            format!("\"fill<int>\" 3 0 {fill}"),
            format!("\"main => fill<int>\" 3 0 {fill}"),
        ];
        let events = "1 userevents\n\"bytes\" 2 3 1 2 10\n";
        for (node, pid, rows, events) in [(0, "7", &first[..], ""), (1, "8", &second, events)] {
            let text = tau_file(metric, &[("Hostname", "n1"), ("pid", pid)], rows, events);
            files.push((format!("MULTI__{metric}/profile.{node}.0.0"), text));
        }
    }
    read(&files).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// The same job as ParaProf packs it. Of the words, `1.` is a real, `1` an integer and `'1` a text.
fn packed() -> Vec<u8> {
    let words = "2 2 0 0  1 'Hostname 'n1  2 0 0 0 1 'pid '7 1 0 0 1 'pid '8
        2 'TIME 'CYCLES  1 'TAU_USER  3 'fill<int> 1 0 'main 1 0 'main_=>_fill<int> 0  1 'bytes
        2  1 0 0  3 0 3. 0. 60.5 60.5 7. 7. 1 1. 3. 29.5 90. 2. 9. 2 3. 0. 60.5 60.5 7. 7.
                  1 0 2 1. 3. 2. 10.
           0 0 0  1 1 1. 0. 5. 5. 1. 1.  0";
    let mut bytes = b"\0P\0P\0K".to_vec();
    for word in words.split_whitespace() {
        if let Some(text) = word.strip_prefix('\'') {
            bytes.extend((text.len() as u16).to_be_bytes());
            bytes.extend(text.replace("_=>_", " => ").bytes());
        } else if word.contains('.') {
            bytes.extend(word.parse::<f64>().unwrap().to_be_bytes());
        } else {
            bytes.extend(word.parse::<i32>().unwrap().to_be_bytes());
        }
    }
    bytes
}

#[test]
fn both_formats_give_what_the_separate_files_give() {
    let expected = Ok(expected());
    assert_eq!(read(&[("job.ppk", gzip(&packed()))]), expected);
    assert_eq!(read(&[("JOB.PPK", packed())]), expected);
    assert_eq!(read(&[("tauprofile.xml.gz", gzip(XML.as_bytes()))]), expected);
    for text in [
        XML.to_owned(),
        XML.replace("</profile_xml>\n", "</profile_xml>\n\0"),
        XML.replace('\n', "\r\n"),
        XML.replace('\n', " "),
        format!("\u{feff}<?xml version=\"1.0\"?>\n{XML}\n\n"),
    ] {
        assert_eq!(read_xml(text), expected);
    }
}

#[test]
fn of_several_snapshots_the_last_holds() {
    let later = "<profile_xml><profile thread=\"0.0.0.7\"><interval_data metrics=\"0\">1 9 0 50 50\
        </interval_data></profile></profile_xml>";
    let profile = read_xml(format!("{XML}{later}")).unwrap();
    let main = &profile.threads[0].tree.flat()[1];
    assert_eq!((main.calls, main.total.wall_ns()), (9, 50_000));
}

#[test]
fn bytes_that_are_not_utf_8_lose_nothing() {
    let (before, after) = XML.split_once("n1").unwrap();
    let profile = read_xml([before.as_bytes(), b"n\xe9 & 1", after.as_bytes()].concat()).unwrap();
    assert_eq!((profile.run.host.as_str(), profile.threads.len()), ("n\\xe9 & 1", 2));
}

#[test]
fn a_thread_without_metadata_is_on_its_processs_host() {
    let rows = ["\"main\" 1 0 5 5".to_owned()];
    let named = |host| tau_file("TIME", &[("Hostname", host), ("pid", "7")], &rows, "");
    let bare = || tau_file("TIME", &[], &rows, "");
    let files =
        [("0.0.0", named("a")), ("0.0.1", bare()), ("1.0.0", named("b")), ("1.0.1", bare())];
    let files = files.into_iter().chain([("2.0.0", bare())]);
    let files: Vec<_> = files.map(|(name, text)| (format!("profile.{name}"), text)).collect();
    let threads = read(&files).unwrap().threads;
    let places: Vec<_> = threads.iter().map(|it| (&*it.metadata["Hostname"], it.pid)).collect();
    assert_eq!(places, [("a", 7), ("a", 7), ("b", 7), ("b", 7), ("", 0)]);
    assert_eq!(Totals::of(&threads).hosts.len(), 2);
}

#[test]
fn damage_is_named_with_its_line() {
    let damaged = [
        (XML[..XML.find("29.5").unwrap()].to_owned(), "line 18: it ends early"),
        (XML.replace("29.5", "lots"), "line 20: expected a number, found `lots`"),
        (XML.replace("29.5", "nan"), "line 20: a row of thread 1.0.0 is impossible"),
        (XML.replace("29.5 ", ""), "line 20"),
        (XML.replace("\n2 3 0", "\n5 3 0"), "line 20: the id 5 has no name"),
        (XML.replace("<profile thread=\"1", "<profile thread=\"2"), "line 15"),
        ("<html></html>".to_owned(), "no thread's profile"),
        (String::new(), "no thread's profile"),
    ];
    for (text, expected) in damaged {
        let message = read_xml(text).unwrap_err();
        assert!(message.contains("tauprofile.xml: ") && message.contains(expected), "{message}");
    }
    for whole in [packed(), gzip(&packed())] {
        assert!((0..whole.len()).all(|len| tau_merged::parse(&whole[..len]).is_err()));
    }
    assert!(read(&[("a.ppk", packed()), ("b.ppk", packed())]).unwrap_err().contains("several"));
}

#[test]
fn endless_input_is_refused_at_a_limit() {
    let head = XML.split_once("<interval_data").unwrap().0;
    let many_metrics = format!("{head}<interval_data metrics=\"{}\">", "0 ".repeat(300)) + "\n";
    let many_threads = [&packed()[..22], &[0; 4], &i32::MAX.to_be_bytes()].concat();
    let deep = "<a>\n".repeat(100);
    let heads = [head.as_bytes(), many_metrics.as_bytes(), deep.as_bytes(), &many_threads];
    for (head, expected) in heads.into_iter().zip(["128 MiB", "256 metrics", "nested", "threads"]) {
        let message = tau_merged::parse(head.chain(repeat(b' '))).unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains("limit"), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_gives_an_error_or_a_valid_profile(is_xml: bool, edits in prop::collection::vec(any::<[Index; 2]>(), 1..4)) {
        let whole = if is_xml { XML.into() } else { packed() };
        let mut bytes = whole.clone();
        for [to, from] in edits {
            bytes[to.index(whole.len())] = *from.get(&whole);
        }
        for thread in tau_merged::parse(&bytes[..]).unwrap_or_default() {
            prop_assert!(record::decode(&record::encode(&profile_of_tau_files([0; 3], &thread.files()))).is_ok());
        }
    }
}
