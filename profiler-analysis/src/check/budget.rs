//! Budgets, as the command line and a TOML file give them.

use std::collections::BTreeMap;

use ktau_core::text::printable;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::metric::Metric;
use super::routine;
use crate::load::decode_text;

const PER_CALL: &str = "/call";

/// The limits on one function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    pub function: String,
    /// The limits leave out its callees.
    pub own_only: bool,
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// As the user wrote it.
    pub name: String,
    pub metric: Metric,
    /// It is the mean of a call that is limited, not the sum of all.
    pub per_call: bool,
    pub most: f64,
    /// What is forgiven once: an amount of the metric or, for a latency, the slowest calls.
    pub warm_up: f64,
}

impl Budget {
    /// Adds a limit such as `syscalls` or `wall/call`.
    pub fn add_limit(&mut self, name: &str, most: &str) -> Result<(), String> {
        let name = name.trim();
        let bare = name.strip_suffix(PER_CALL);
        let metric: Metric = bare.unwrap_or(name).parse()?;
        if let Some((group, name)) = metric.group().zip(metric.routine()) {
            routine::check_name(group, name)?;
        }
        if bare.is_some() && matches!(metric, Metric::Latency(_) | Metric::Calls) {
            return Err(format!("`{name}` makes no sense; leave out `{PER_CALL}`"));
        }
        let (name, most) = (printable(name), metric.parse_amount(most)?);
        self.limits.push(Limit { name, metric, per_call: bare.is_some(), most, warm_up: 0.0 });
        Ok(())
    }

    /// Forgives `amount` of a metric that has a limit already. `calls` is for latencies.
    pub fn add_warm_up(&mut self, name: &str, amount: &str) -> Result<(), String> {
        let metric: Metric = name.trim().parse()?;
        let amount = metric.parse_amount(amount)?;
        let applies = |limit: &&mut Limit| match limit.metric {
            Metric::Latency(_) => metric == Metric::Calls,
            _ => metric == limit.metric,
        };
        match self.limits.iter_mut().filter(applies).map(|limit| limit.warm_up = amount).count() {
            0 if metric == Metric::Calls => Err(
                "`calls` only leaves the slowest calls out of a percentile or `max`, since a profile \
                 does not keep the first calls apart. Forgive an amount, as in `faults=20`, or cut \
                 the start off a trace with `ktau replay --from`"
                    .to_owned(),
            ),
            0 => Err(format!(
                "a warm-up of `{}` applies to no limit; name a metric that has one, or `calls` for a percentile",
                printable(name)
            )),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {message}")]
pub struct BudgetError {
    pub line: usize,
    message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BudgetFile {
    #[serde(default)]
    budget: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    function: String,
    #[serde(default, rename = "self")]
    own_only: bool,
    #[serde(default)]
    max: Amounts,
    #[serde(default)]
    max_per_call: Amounts,
    #[serde(default)]
    warm_up: Amounts,
}

type Amounts = BTreeMap<Spanned<String>, Value>;

/// Reads a file of `[[budget]]` tables.
pub fn parse_budgets(bytes: &[u8]) -> Result<Vec<Budget>, BudgetError> {
    let text = decode_text(bytes, |bytes| String::from_utf8_lossy(bytes).into_owned());
    let error = |offset: usize, message: &str| BudgetError {
        line: 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count(),
        message: printable(&message.trim().replace('\n', "; ")),
    };
    let file: BudgetFile = toml::from_str(&text).map_err(|refusal| {
        let mut error = error(refusal.span().map_or(0, |span| span.start), refusal.message());
        // Quoted, so that an invisible character such as a no-break space shows.
        let line = text.lines().nth(error.line - 1).unwrap_or_default();
        error.message += &format!(", in {:?}", &line[..line.floor_char_boundary(100)]);
        if line.trim() == "[budget]" {
            error.message += "; write [[budget]]";
        }
        error
    })?;
    if file.budget.is_empty() {
        return Err(error(0, "there is no budget; add `[[budget]]`, a `function` and a `max`"));
    }
    let budget = |entry: Spanned<Entry>| {
        let start = entry.span().start;
        let Entry { function, own_only, max, max_per_call, warm_up } = entry.into_inner();
        let mut budget = Budget { function, own_only, limits: Vec::new() };
        type Add = fn(&mut Budget, &str, &str) -> Result<(), String>;
        let tables: [(_, _, Add); 3] = [
            (max, "", Budget::add_limit),
            (max_per_call, PER_CALL, Budget::add_limit),
            (warm_up, "", Budget::add_warm_up),
        ];
        for (amounts, suffix, add) in tables {
            let mut amounts: Vec<_> = amounts.into_iter().collect();
            amounts.sort_by_key(|(name, _)| name.span().start);
            for (name, value) in amounts {
                let added = amount_text(&value).and_then(|amount| {
                    add(&mut budget, &format!("{}{suffix}", name.get_ref()), &amount)
                });
                added.map_err(|message| error(name.span().start, &message))?;
            }
        }
        match budget.limits.is_empty() {
            true => Err(error(start, "this budget limits nothing; add `max` or `max_per_call`")),
            false => Ok(budget),
        }
    };
    file.budget.into_iter().map(budget).collect()
}

fn amount_text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Table(_) => {
            Err("put a metric with a dot in quotes, as in `\"TCP.calls\" = 0`".into())
        }
        _ => Err("give a number, or a duration in quotes such as \"2ms\"".into()),
    }
}
