//! Folded stacks: `frame;frame;frame nanoseconds`, as flame graph tools read them.

use std::io::{self, Write};
use std::rc::Rc;

use ktau_core::model::profile::{CallTree, Profile};

use super::stacks::{self, Frame, Spent};

pub fn write(mut out: impl Write, profile: &Profile, tree: &CallTree) -> io::Result<()> {
    stacks::for_each(profile, tree, escape, |stack, spent| {
        let ns = match spent {
            Spent::User(_, cost) => cost.user_ns,
            Spent::Kernel(routine) => routine.amount.exclusive_ns,
        };
        if ns > 0 { writeln!(out, "{} {ns}", stack.join(";")) } else { Ok(()) }
    })
}

fn escape(frame: Frame) -> Rc<str> {
    let mut name = frame.name.replace(';', "\\x3b");
    // Readers trim a line, and take a second number at its end for a differential profile's.
    if let Some((start, last)) = name.rsplit_once(' ')
        && last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        name = format!("{start}\\x20{last}");
    }
    name.into()
}
