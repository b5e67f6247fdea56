//! What the environment asks of the library. It is read once, at start-up, and if it asks nothing,
//! that takes no allocation and no system call.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use ktau_core::text;

use crate::patterns::{Pattern, Selection};
use crate::{control, live};

/// TAU's defaults.
const THROTTLE_CALLS: u64 = 100_000;
const THROTTLE_MICROSECONDS: u64 = 10;
const PRINTED_CALLS: u64 = 10;
const MAX_WARNINGS: usize = 16;

const NAMES: [&str; 9] = [
    "KTAU_EXCLUDE",
    "KTAU_INCLUDE",
    "KTAU_PRINT",
    "KTAU_RECORD",
    "KTAU_SELECT_FILE",
    "KTAU_SEPARATE",
    "KTAU_THROTTLE",
    "KTAU_THROTTLE_NUMCALLS",
    "KTAU_THROTTLE_PERCALL",
];
/// These also go by TAU's name, without the K.
const SHARED_WITH_TAU: [&str; 2] = ["SELECT_FILE", "THROTTLE"];

#[derive(Debug, Default)]
pub struct Settings {
    pub selection: Selection,
    /// How many calls of each function a thread prints.
    pub printed_calls: u64,
    pub separates_sites: bool,
    pub callpath_depth: Option<usize>,
    throttles: bool,
    throttle_calls: Option<u64>,
    throttle_microseconds: Option<u64>,
    pub warnings: Vec<String>,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub fn get() -> &'static Settings {
    SETTINGS.get_or_init(|| {
        let mut settings = Settings::default();
        // ktau's own names are read last, and win.
        for prefix in [&b"TAU_"[..], b"KTAU_"] {
            for entry in environment().filter(|entry| entry.starts_with(prefix)) {
                let mut parts = entry.splitn(2, |&byte| byte == b'=');
                let name = text::from_bytes(parts.next().unwrap_or_default());
                settings.set(&name, parts.next().unwrap_or_default().trim_ascii());
            }
        }
        if settings.printed_calls > 0 {
            settings.warnings.iter().for_each(|warning| live::print_warning(warning));
        }
        settings
    })
}

/// Empty in a privileged program, whose environment is not its own.
fn environment() -> impl Iterator<Item = &'static [u8]> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: it is null or a null-terminated list of C strings, which are copied before the
    // program can change them.
    let entry = |index| unsafe {
        let is_readable = !environ.is_null() && libc::getauxval(libc::AT_SECURE) == 0;
        let entry = is_readable.then(|| *environ.add(index)).filter(|entry| !entry.is_null())?;
        Some(CStr::from_ptr(entry).to_bytes())
    };
    (0..).map_while(entry)
}

impl Settings {
    /// Whether every start and stop must be looked at.
    pub fn watch_calls(&self) -> bool {
        self.throttles || self.printed_calls > 0 || !self.selection.is_empty()
    }

    pub fn would_throttle(&self, calls: u64, total_ns: u64) -> bool {
        let limit_ns =
            self.throttle_microseconds.unwrap_or(THROTTLE_MICROSECONDS).saturating_mul(1000);
        self.throttles
            && calls >= self.throttle_calls.unwrap_or(THROTTLE_CALLS)
            && total_ns < limit_ns.saturating_mul(calls)
    }

    fn set(&mut self, name: &str, value: &[u8]) {
        if let Err(why) = self.try_set(name, value)
            && self.warnings.len() < MAX_WARNINGS
        {
            self.warnings.push(format!("{name}={}: {why}", text::from_bytes(value)));
        }
    }

    fn try_set(&mut self, name: &str, value: &[u8]) -> Result<(), String> {
        let of_tau = name.strip_prefix("TAU_").filter(|&rest| {
            rest == "CALLPATH_DEPTH" || SHARED_WITH_TAU.iter().any(|start| rest.starts_with(start))
        });
        let patterns = || {
            let parts = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            parts.filter(|part| !part.is_empty()).map(Pattern::glob).collect()
        };
        match name.strip_prefix("KTAU_").or(of_tau) {
            _ if value.is_empty() => {}
            Some("CALLPATH_DEPTH") => self.callpath_depth = Some(number(value)? as usize),
            Some("EXCLUDE") => self.selection.names.exclude.append(&mut patterns()),
            Some("INCLUDE") => self.selection.names.include.append(&mut patterns()),
            Some("PRINT") => {
                self.printed_calls = PRINTED_CALLS;
                let by_switch = || switch(value).ok().map(|on| if on { PRINTED_CALLS } else { 0 });
                self.printed_calls = (number(value).ok().or_else(by_switch))
                    .ok_or(format!("this is no number of calls, so {PRINTED_CALLS} are printed"))?;
            }
            Some("RECORD") => control::set_enabled(switch(value)?),
            Some("SELECT_FILE") => {
                let text = std::fs::read(OsStr::from_bytes(value))
                    .map_err(|error| format!("cannot be read, and is ignored: {error}"))?;
                return self.selection.add_select_file(&text).map_or(Ok(()), Err);
            }
            Some("SEPARATE") => self.separates_sites = switch(value)?,
            Some("THROTTLE") => self.throttles = switch(value)?,
            Some("THROTTLE_NUMCALLS") => self.throttle_calls = Some(number(value)?),
            Some("THROTTLE_PERCALL") => self.throttle_microseconds = Some(number(value)?),
            // ktau's programs have variables of their own, so only a near miss is a mistake.
            Some(_) => {
                if let Some(meant) =
                    NAMES.iter().find(|known| is_near(known.as_bytes(), name.as_bytes(), 2))
                {
                    return Err(format!("there is no such setting. Is {meant} meant?"));
                }
            }
            None => {}
        }
        Ok(())
    }
}

fn number(value: &[u8]) -> Result<u64, &'static str> {
    let parsed = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
    parsed.ok_or("this is no whole number, and is ignored")
}

fn switch(value: &[u8]) -> Result<bool, &'static str> {
    match &value.to_ascii_lowercase()[..] {
        b"1" | b"on" | b"yes" | b"true" => Ok(true),
        b"0" | b"off" | b"no" | b"false" => Ok(false),
        _ => Err("this is neither on nor off, and is ignored"),
    }
}

/// Whether so many insertions, deletions or replacements turn one text into the other.
fn is_near(one: &[u8], other: &[u8], edits: u32) -> bool {
    let same = one.iter().zip(other).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    match (&one[same..], &other[same..]) {
        ([], rest) | (rest, []) => rest.len() <= edits as usize,
        (one, other) => {
            let rests = [(&one[1..], other), (one, &other[1..]), (&one[1..], &other[1..])];
            edits > 0 && rests.iter().any(|(one, other)| is_near(one, other, edits - 1))
        }
    }
}
