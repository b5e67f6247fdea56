//! Means of many noisy differences, with their confidence intervals, as a Markdown table.

use std::fmt;

/// Of the normal distribution. There are enough values for that to stand in for Student's.
const QUANTILE_95: f64 = 1.96;

#[derive(Default)]
pub struct Means(Vec<(String, Option<f64>, Vec<f64>)>);

impl Means {
    /// One more value of a figure whose mean should be at most `goal`.
    pub fn add(&mut self, name: &str, value: f64, goal: Option<f64>) {
        match self.0.iter_mut().find(|row| row.0 == name) {
            Some((.., values)) => values.push(value),
            None => self.0.push((name.to_owned(), goal, vec![value])),
        }
    }
}

impl fmt::Display for Means {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.0.is_empty() {
            writeln!(
                out,
                "\n| Figure | Mean | 95% interval | Pairs | Goal | |\n|---|--:|--:|--:|--:|---|"
            )?;
        }
        for (name, goal, values) in &self.0 {
            let count = values.len() as f64;
            let mean = values.iter().sum::<f64>() / count;
            let variance = values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
            let margin = QUANTILE_95 * (variance / count).sqrt();
            let (low, high) = (mean - margin, mean + margin);
            let verdict = crate::table::verdict(low, high, *goal);
            let goal = goal.map(|goal| goal.to_string()).unwrap_or_default();
            writeln!(
                out,
                "| {name} | {mean:.1} | {low:.1} to {high:.1} | {count} | {goal} | {verdict} |"
            )?;
        }
        Ok(())
    }
}
