use std::fs;

use ktau_fixtures::random_profile;

use crate::Written;

#[test]
fn a_report_that_fails_leaves_the_earlier_file() {
    let dir = Written::new(&random_profile(1));
    let script = "mkdir out; echo good >out/a; ulimit -f 1; $K report . --format json -o out/a";
    let (status, text) = dir.shell(script);
    assert!(status == 1 && text.contains("ulimit -f"), "{text}");
    dir.says("report . --by thread --function none -o out/a", 1, &[]);
    assert_eq!(dir.shell("ls -A out; cat out/a").1, "a\ngood\n");
}

#[test]
fn a_replaced_file_keeps_its_mode_and_its_symbolic_links() {
    let dir = Written::new(&random_profile(1));
    let script = "touch a; chmod 640 a; ln -s a b; $K report . -o b; stat -c %a a; head -1 a";
    assert_eq!(dir.shell(script).1, "640\n./app\n");
    assert_eq!(dir.shell("umask 022; $K report . -o new; stat -c %a new").1, "644\n");
}

/// The exclusive and inclusive microseconds of `main`, `solve` and `dot`, each of which calls the next.
fn tau_profile([main, solve, dot]: [&str; 3]) -> Written {
    let text = format!(
        "3 templated_functions_MULTI_TIME\n# Name Calls Subrs Excl Incl ProfileCalls\n\
         \"main\" 1 1 {main} 0\n\"solve\" 1 4 {solve} 0\n\"dot\" 4 0 {dot} 0\n0 aggregates\n"
    );
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("profile.0.0.0"), text).unwrap();
    Written(dir)
}

#[test]
fn an_impossible_figure_of_tau_is_named_and_leaves_the_total_right() {
    let sound =
        [[1000, 10_000], [3000, 9000], [6000, 6000]].map(|row| row.map(|us| us.to_string()));
    let rows = |figures: &[[String; 2]; 3]| figures.each_ref().map(|row| row.join(" "));
    tau_profile(rows(&sound).each_ref().map(String::as_str)).says(
        "check . --function dot --max calls=4",
        0,
        &[],
    );
    let too_large_or_small = [["-6275", "1E300", "20000"], ["-6275", "1E300", "7"]];
    for row in 0..3 {
        for (column, wrong_figures) in too_large_or_small.into_iter().enumerate() {
            for wrong in wrong_figures {
                let mut figures = sound.clone();
                figures[row][column] = wrong.to_owned();
                let dir = tau_profile(rows(&figures).each_ref().map(String::as_str));
                let place = format!("profile.0.0.0:{}: ", row + 3);
                dir.says("report .", 0, &[&place, "1 thread spent 10.0 ms "]);
                dir.says("check . --function dot --max calls=4", 2, &["tau_rows_repaired"]);
            }
        }
    }
}
