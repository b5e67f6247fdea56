//! Collects each figure over the rounds, and prints them as a Markdown table.

use std::fmt;

struct Row {
    name: String,
    goal: Option<f64>,
    values: Vec<f64>,
}

#[derive(Default)]
pub struct Table(Vec<Row>);

impl Table {
    /// A figure that should be at most `goal`.
    pub fn goal(&mut self, name: &str, value: f64, goal: f64) {
        self.add(name, value, Some(goal));
    }

    pub fn note(&mut self, name: &str, value: f64) {
        self.add(name, value, None);
    }

    pub fn add(&mut self, name: &str, value: f64, goal: Option<f64>) {
        match self.0.iter_mut().find(|row| row.name == name) {
            Some(row) => row.values.push(value),
            None => self.0.push(Row { name: name.to_owned(), goal, values: vec![value] }),
        }
    }
}

pub fn verdict(low: f64, high: f64, goal: Option<f64>) -> &'static str {
    match goal {
        Some(goal) if high <= goal => "met",
        Some(goal) if low > goal => "missed",
        Some(_) => "unclear",
        None => "",
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "| Figure | Median | Range | Goal | |\n|---|--:|--:|--:|---|")?;
        let rounds = self.0.iter().map(|row| row.values.len()).max().unwrap_or(0);
        for Row { name, goal, values } in &self.0 {
            let mut values = values.clone();
            values.sort_by(f64::total_cmp);
            let (low, median, high) =
                (values[0], values[values.len() / 2], values[values.len() - 1]);
            let digits = if median.abs() >= 100.0 {
                0
            } else if median.abs() >= 10.0 {
                1
            } else {
                2
            };
            let verdict = verdict(low, high, *goal);
            let some = format!(", in {} of {rounds} rounds", values.len());
            let some = if values.len() < rounds { &some } else { "" };
            let goal =
                goal.map(|goal| ((goal * 1000.0).round() / 1000.0).to_string()).unwrap_or_default();
            writeln!(
                out,
                "| {name} | {median:.digits$} | {low:.digits$} to {high:.digits$}{some} | {goal} | {verdict} |"
            )?;
        }
        Ok(())
    }
}
