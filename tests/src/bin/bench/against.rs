//! Measures this build and another side by side, and prints the ratio of each cost.
//!
//! A round runs every case four times: the other build, this one twice, and the other again. Each
//! side's lower figure counts, so neither a drift nor one slow second favours a side.

use std::time::{Duration, Instant};

use ktau_tests::{Build, Lab};

use crate::cases::{CASES, Side};

/// The most that a cost may rise.
const ALLOWED_RATIO: f64 = 1.05;
/// With fewer, the quartiles say too little about the noise.
const ROUNDS_TO_BE_SURE: usize = 5;

struct Row {
    name: String,
    /// For each round, the other build's figure and this one's.
    rounds: Vec<[f64; 2]>,
}

pub fn compare(other: Build, filters: &[String], rounds: u32, time: Duration) {
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let cases: Vec<_> = CASES.iter().filter(|case| is_wanted(case.name)).collect();
    let names: Vec<_> = CASES.iter().map(|case| case.name).collect();
    assert!(!cases.is_empty(), "no case has such a name; they are: {names:#?}");

    let (start, programs) = (Instant::now(), Lab::quiet());
    let [old, new] = [other, Build::current()].map(|build| Side::new(build, &programs));
    let mut rows = Vec::<Row>::new();
    let mut longest = Duration::ZERO;
    for round in 1..=rounds {
        let round_start = Instant::now();
        eprintln!("round {round}, after {:.0?}", start.elapsed());
        for case in &cases {
            let [first, second, third, fourth] =
                [&old, &new, &new, &old].map(|side| (case.measure)(side, &Lab::quiet()));
            let sides = [first.lowest(fourth), second.lowest(third)];
            for (figure, what) in case.figures {
                let name = format!("{}: {what}", case.name);
                let pair = sides.each_ref().map(|figures| figures[figure]);
                match rows.iter_mut().find(|row| row.name == name) {
                    Some(row) => row.rounds.push(pair),
                    None => rows.push(Row { name, rounds: vec![pair] }),
                }
            }
        }
        longest = longest.max(round_start.elapsed());
        if start.elapsed() + longest > time {
            break;
        }
    }

    println!("| Cost | Theirs | Ours | Ratio | Middle half | Range | |");
    println!("|---|--:|--:|--:|--:|--:|---|");
    for row in &rows {
        println!("{}", row.line());
    }
    println!("\nThese are medians of {} rounds.", rows[0].rounds.len());
}

impl Row {
    fn line(&self) -> String {
        let [old, new] = [0, 1].map(|side| quartiles(self.rounds.iter().map(|it| it[side]))[2]);
        let [least, low, median, high, most] =
            quartiles(self.rounds.iter().map(|[old, new]| new / old));
        let verdict = match (low > ALLOWED_RATIO, median > ALLOWED_RATIO) {
            (true, _) if self.rounds.len() >= ROUNDS_TO_BE_SURE => "costlier",
            (_, true) => "perhaps costlier",
            (_, false) => "",
        };
        let spread = format!("{low:.2} to {high:.2} | {least:.2} to {most:.2}");
        format!("| {} | {old:.2} | {new:.2} | {median:.3} | {spread} | {verdict} |", self.name)
    }
}

/// The least value, the three quartiles and the greatest.
fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 5] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| {
        let place = share * (values.len() - 1) as f64;
        let [below, above] = [place.floor(), place.ceil()].map(|index| values[index as usize]);
        below + (above - below) * place.fract()
    })
}
