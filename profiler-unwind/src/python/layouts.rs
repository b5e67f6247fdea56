//! The layout of each version. `tests/python.rs` checks them against the headers.

use ktau_common::stack::python::{ABSENT, PythonLayout};

const V3_9: PythonLayout = PythonLayout {
    runtime_interpreters: 32,
    interpreter_next: 0,
    interpreter_threads: 8,
    thread_next: 8,
    thread_id: 176,
    thread_frame: 24,
    cframe_frame: ABSENT,
    frame_previous: 24,
    frame_code: 32,
    frame_is_entry: ABSENT,
    frame_owner: ABSENT,
    code_name: 112,
    code_file: 104,
    code_line: 40,
    code_version: ABSENT,
    string_length: 16,
    string_state: 32,
    string_kind_bit: 2,
    string_ascii: 48,
    string_wide: 72,
};

const V3_11: PythonLayout = PythonLayout {
    runtime_interpreters: 40,
    interpreter_threads: 16,
    thread_id: 152,
    thread_frame: 56,
    cframe_frame: 8,
    frame_previous: 48,
    frame_is_entry: 68,
    code_name: 128,
    code_file: 112,
    code_line: 72,
    ..V3_9
};

const V3_12: PythonLayout = PythonLayout {
    interpreter_threads: 72,
    thread_id: 136,
    cframe_frame: 0,
    frame_previous: 8,
    frame_code: 0,
    frame_is_entry: ABSENT,
    frame_owner: 70,
    code_line: 68,
    code_version: 92,
    string_ascii: 40,
    string_wide: 56,
    ..V3_11
};

/// From 3.13, `_PyRuntime` begins with a `_Py_DebugOffsets`. This much of it is needed.
pub const DEBUG_OFFSETS_WORDS: usize = 81;

/// `start` has the first words of `_PyRuntime`.
pub fn of_version(minor: u8, start: &[u64; DEBUG_OFFSETS_WORDS]) -> Option<PythonLayout> {
    match minor {
        9 | 10 => Some(V3_9),
        11 => Some(V3_11),
        12 => Some(V3_12),
        13 => published(start, Parts { thread: 19, frame: 28, code: 34, string: 67 }, false),
        14 => published(start, Parts { thread: 22, frame: 31, code: 39, string: 77 }, true),
        _ => None,
    }
}

/// The word of `_Py_DebugOffsets` at which each structure's part begins.
struct Parts {
    thread: usize,
    frame: usize,
    code: usize,
    string: usize,
}

/// `interns_atomically`: without the GIL, a string's first field of state is a whole byte.
fn published(
    words: &[u64; DEBUG_OFFSETS_WORDS],
    Parts { thread, frame, code, string }: Parts,
    interns_atomically: bool,
) -> Option<PythonLayout> {
    let [cookie, _version, free_threaded, ..] = *words;
    let offset = |index: usize| u16::try_from(words[index]).ok();
    let (code_line, string_ascii) = (offset(code + 5)?, offset(string + 3)?);
    (cookie.to_ne_bytes() == *b"xdebugpy").then_some(PythonLayout {
        runtime_interpreters: offset(5)?,
        interpreter_next: offset(8)?,
        interpreter_threads: offset(9)?,
        thread_next: offset(thread + 2)?,
        thread_frame: offset(thread + 4)?,
        thread_id: offset(thread + 5)?,
        cframe_frame: ABSENT,
        frame_previous: offset(frame + 1)?,
        frame_code: offset(frame + 2)?,
        frame_is_entry: ABSENT,
        frame_owner: offset(frame + 5)?,
        code_file: offset(code + 1)?,
        code_name: offset(code + 3)?,
        code_line,
        // These two are not published, and lie as far from their neighbours as in 3.12.
        code_version: code_line.checked_add(V3_12.code_version - V3_12.code_line)?,
        string_wide: string_ascii.checked_add(V3_12.string_wide - V3_12.string_ascii)?,
        string_state: offset(string + 1)?,
        string_length: offset(string + 2)?,
        string_kind_bit: if interns_atomically && free_threaded != 0 { 8 } else { 2 },
        string_ascii,
    })
}
