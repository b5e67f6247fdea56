//! A rule such as `handle>50ms`.

use std::str::FromStr;

use ktau_core::glob::Glob;
use ktau_core::units;

#[derive(Clone)]
pub struct Trigger {
    /// As the user gave it.
    pub text: String,
    pattern: Glob<char>,
    pub limit_ns: u64,
}

impl Trigger {
    /// Whether a function or a routine has its name.
    pub fn names(&self, name: &str) -> bool {
        self.pattern.matches(name)
    }
}

impl FromStr for Trigger {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write a function or a routine, `>` and a time, in quotes that keep the \
                            shell from taking the `>`: 'handle>50ms'";
        let (name, limit) =
            text.rsplit_once('>').filter(|it| !it.0.trim().is_empty()).ok_or(FORM)?;
        let limit_ns = units::parse_duration(limit).map_err(|error| error.to_string())?;
        Ok(Self { text: text.trim().to_owned(), pattern: Glob::text(name.trim()), limit_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_angle_bracket_begins_the_limit() {
        let trigger: Trigger = " push<int> > 1.5ms".parse().unwrap();
        assert!(trigger.names("push<int>") && !trigger.names("push"));
        assert_eq!(trigger.limit_ns, 1_500_000);
        for bad in ["handle", ">5ms", "handle>", "handle>5", "handle<5ms"] {
            assert!(bad.parse::<Trigger>().is_err(), "{bad}");
        }
    }
}
