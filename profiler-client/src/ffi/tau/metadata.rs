//! Metadata with a context, and structured values, which become JSON. As in TAU, a value is never
//! freed.

use std::ffi::{c_char, c_int};
use std::fmt::Write;

use ktau_core::text::from_bytes;

use super::notes::unmeasured;
use crate::ffi::text::bytes;
use crate::runtime::{self, if_awake};

/// `struct ktau_tau_value`. Members are copied when they are put in.
pub enum Value {
    Text(String),
    Literal(String),
    Array(Vec<String>),
    Object(Vec<(String, String)>),
}

/// More would not fit into an item of metadata.
const LONGEST_ARRAY: usize = 4096;

impl Value {
    fn json(&self) -> String {
        match self {
            Self::Text(text) => quoted(text),
            Self::Literal(literal) => literal.clone(),
            Self::Array(items) => format!("[{}]", items.join(", ")),
            Self::Object(members) => {
                let member = |(key, value): &(String, String)| format!("{}: {value}", quoted(key));
                format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

fn quoted(text: &str) -> String {
    let mut json = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => json.extend(['\\', character]),
            '\0'..' ' => _ = write!(json, "\\u{:04x}", character as u32),
            _ => json.push(character),
        }
    }
    json + "\""
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_value_new(
    kind: c_char,
    text: *const c_char,
    number: f64,
) -> Box<Value> {
    runtime::quietly(|| {
        // SAFETY: the caller vouches for the text.
        let text = from_bytes(unsafe { bytes(text) });
        Box::new(match u8::from_ne_bytes(kind.to_ne_bytes()) {
            b's' => Value::Text(text),
            b'n' if number.is_finite() => Value::Literal(number.to_string()),
            b'l' => Value::Literal(text),
            b'a' => Value::Array(vec!["null".into(); (number as usize).min(LONGEST_ARRAY)]),
            b'o' => Value::Object(Vec::new()),
            _ => Value::Literal("null".into()),
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_value_put(
    into: *mut Value,
    key: *const c_char,
    index: c_int,
    value: *const Value,
) {
    // SAFETY: the caller vouches for all three. The values may be one, so the borrows do not meet.
    runtime::quietly(|| unsafe {
        let json = value.as_ref().map_or_else(|| "null".into(), Value::json);
        match into.as_mut() {
            Some(Value::Object(members)) => members.push((from_bytes(bytes(key)), json)),
            Some(Value::Array(items)) if index >= 0 && index < LONGEST_ARRAY as c_int => {
                items.resize(items.len().max(index as usize + 1), "null".into());
                items[index as usize] = json;
            }
            _ => {}
        }
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_value_keep(key: *const c_char, value: Option<&Value>) {
    let text = runtime::quietly(|| match value {
        Some(Value::Text(text)) => text.clone(),
        value => value.map_or_else(|| "null".into(), Value::json),
    });
    // SAFETY: the caller vouches for the text.
    if_awake(|recorder| recorder.metadata(unsafe { bytes(key) }, text.as_bytes()));
    runtime::quietly(|| drop(text));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_context_metadata(key: *const c_char, value: *const c_char) {
    // SAFETY: the caller vouches for the texts.
    if_awake(|recorder| unsafe { recorder.context_metadata(bytes(key), bytes(value)) });
}

/// Programs declare this one themselves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Tau_metadata_task(key: *const c_char, value: *const c_char, task: c_int) {
    if task != super::identity::ktau_tau_thread() {
        unmeasured(b"the task of Tau_metadata_task", b"the metadata is the calling thread's");
    }
    // SAFETY: the caller vouches for the texts.
    unsafe { crate::ffi::control::ktau_metadata(key, value) };
}
