//! How functions, threads, commands and instants are named to a reader.

use std::time::{Duration, UNIX_EPOCH};

use ktau_core::model::profile::{
    CallTree, Function, FunctionKind, OpenMp, Profile, Role, Run, Thread,
};
use ktau_core::text::printable;
use ktau_core::units::count;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub(crate) fn kind_name(function: &Function) -> &'static str {
    match function.kind {
        _ if function.openmp == Some(OpenMp::Construct) => "openmp",
        _ if function.openmp == Some(OpenMp::Wait) => "openmp_wait",
        FunctionKind::Function => "function",
        FunctionKind::Marker => "marker",
        FunctionKind::Wrapper => "wrapper",
        FunctionKind::General => "general",
    }
}

/// The name, with the call site if that is what sets the function apart. Safe on a terminal.
pub(crate) fn function_label(function: &Function) -> String {
    match function {
        Function { separate: true, name, file, line: 0, .. } => {
            printable(&format!("{name} ({file})"))
        }
        Function { separate: true, name, file, line, .. } => {
            printable(&format!("{name} ({file}:{line})"))
        }
        Function { name, .. } => printable(name),
    }
}

/// A name that is short enough for a sentence.
pub(crate) fn brief(name: &str) -> String {
    const LONGEST: usize = 60;
    shorten(name, LONGEST)
}

/// Cuts the middle out, since names tend to differ at their ends.
pub(crate) fn shorten(name: &str, room: usize) -> String {
    if name.width() <= room {
        return name.to_owned();
    }
    let bytes_fitting = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> usize {
        let fits = |character: &char| {
            room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left).is_some()
        };
        characters.take_while(fits).map(char::len_utf8).sum()
    };
    let head = bytes_fitting(&mut name.chars(), (room - 2) / 2);
    let tail = bytes_fitting(&mut name.chars().rev(), (room - 2).div_ceil(2));
    format!("{}..{}", &name[..head], &name[name.len() - tail..])
}

/// Such as `a.c:3`, if the source is known. Safe on a terminal.
pub(crate) fn source_place(function: &Function) -> Option<String> {
    let line = function.known_line().map(|line| format!(":{line}")).unwrap_or_default();
    (!function.file.is_empty()).then(|| printable(&function.file) + &line)
}

/// The name of a function's row. The root's own cost is whatever lay in no function.
pub fn row_label(tree: &CallTree, function: usize) -> String {
    match function {
        0 => "(outside functions)".to_owned(),
        _ => function_label(&tree.functions[function]),
    }
}

/// Such as `0.0.1 worker (pid 7, tid 9)`. Safe on a terminal.
pub fn thread_label(thread: &Thread) -> String {
    let Thread { node, context, thread: index, pid, tid, .. } = thread;
    let mut details = match thread.role {
        Role::Overflow(threads) => format!("the sum of {} threads", count(threads)),
        _ if pid == tid => format!("pid {pid}"),
        _ => format!("pid {pid}, tid {tid}"),
    };
    match thread.inner_ids {
        Some((pid, tid)) if pid == tid => details += &format!("; inner pid {pid}"),
        Some((pid, tid)) => details += &format!("; inner pid {pid}, tid {tid}"),
        None => {}
    }
    if thread.role == Role::KernelWorker {
        details += "; kernel worker";
    }
    if thread.partial {
        details += "; partial";
    }
    let named = format!("{node}.{context}.{index} {}", printable(&thread.name));
    format!("{} ({details})", named.trim_end())
}

/// Such as `2031-05-04T12:00:00.123456Z`.
pub(crate) fn timestamp(unix_ns: u64) -> String {
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(unix_ns)).to_string()
}

/// The program that a process runs, given its first thread.
pub fn program_name(thread: &Thread) -> &str {
    thread.program()
}

/// The run's command as a shell would take it.
pub(crate) fn command_line(profile: &Profile) -> String {
    quoted_words(&profile.run.command)
}

/// A word as a shell would take it. Safe on a terminal.
pub fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => format!("'{}'", printable(word).replace('\'', "'\\''")),
    }
}

/// Safe on a terminal.
pub(crate) fn quoted_words(words: &[String]) -> String {
    const LONGEST: usize = 300;
    let mut line = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    if line.len() > LONGEST {
        line.replace_range(line.floor_char_boundary(LONGEST).., " ...");
    }
    if line.is_empty() { "(command unknown)".to_owned() } else { line }
}

/// When the run began, to the second, if that is known.
pub(crate) fn start_of(run: &Run) -> Option<String> {
    let unix_ns = Some(run.started_unix_ns).filter(|&unix_ns| unix_ns != 0)?;
    Some(format!("{:.19} UTC", timestamp(unix_ns).replace('T', " ")))
}
