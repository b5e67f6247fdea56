//! Why a file, a pattern or a function cannot be used.

use std::io;
use std::path::PathBuf;

use ktau_core::near::did_you_mean;

/// The result of this crate's fallible calls.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure that concerns a whole file or pattern.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("cannot read {path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path:?} is not an ELF program or library")]
    NotElf { path: PathBuf },
    #[error("{path:?} is not {} code, the only kind that can be probed", crate::arch::MACHINE.name)]
    ForeignMachine { path: PathBuf },
    #[error("{path:?} is damaged: {problem}; rebuild or reinstall it")]
    Malformed { path: PathBuf, problem: &'static str },
    #[error("{path:?} was replaced or deleted after it was mapped; only root can still read it")]
    Replaced { path: PathBuf },
    #[error("{program:?} was not found on PATH; give its full path")]
    NoSuchProgram { program: PathBuf },
    #[error(
        "{path:?} has no function symbols; use an unstripped build, or install its debug file{}",
        debug_file.as_ref().map(|file| format!(" as {}", file.display())).unwrap_or_default()
    )]
    NoSymbols { path: PathBuf, debug_file: Option<PathBuf> },
    #[error("the pattern {pattern:?} lacks a name; write NAME or LIBRARY:NAME, such as libc:read")]
    EmptyPattern { pattern: String },
    #[error("no function in {path:?} matches {pattern:?}{}{}", suggest_or_list(near), strip_hint(*stripped))]
    NoMatch { path: PathBuf, pattern: String, near: Vec<String>, stripped: bool },
    #[error("{path:?} has no static probes; use a build that has them (often --enable-dtrace)")]
    NoStaticProbes { path: PathBuf },
    #[error("{path:?} has no static probe {name:?}{}", suggest(near))]
    NoSuchStaticProbe { path: PathBuf, name: String, near: Vec<String> },
    #[error("several providers in {path:?} have the static probe {name:?}{}", suggest(choices))]
    AmbiguousStaticProbe { path: PathBuf, name: String, choices: Vec<String> },
}

fn suggest(names: &[String]) -> String {
    did_you_mean(names).map(|question| format!("; {question}")).unwrap_or_default()
}

fn suggest_or_list(names: &[String]) -> String {
    match names {
        [] => "; `--list '*'` shows those that it has".to_owned(),
        _ => suggest(names),
    }
}

fn strip_hint(stripped: bool) -> &'static str {
    if stripped {
        " (the file is stripped: install its debug file to see more than exported functions)"
    } else {
        ""
    }
}

/// Why one function is not probed. The message completes "cannot probe NAME: ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum Refusal {
    #[error(
        "it is in a Go program, whose stacks move and change threads, so calls cannot be paired; \
         profile it without probes"
    )]
    Go,
    #[error(
        "it is an indirect function (ifunc), and ktau cannot tell which implementations it picks \
         from; probe those by their own names"
    )]
    IndirectFunction,
    #[error("it only calls another copy of the same function, where the call is counted")]
    Forwarder,
    #[error("neither its symbol nor the unwind tables say where it ends; give it a .size")]
    UnknownSize,
    #[error("its code is not in an executable part of the file; rebuild or reinstall the file")]
    NotCode,
    #[error("it is too large to check; probe its callers or callees")]
    TooLarge,
    #[error("the bytes at {0:#x} are not an instruction that ktau knows; probe its callers")]
    Undecodable(u64),
    #[error("the jump at {0:#x} lands inside another instruction; probe its callers")]
    OverlappingInstructions(u64),
    #[error("the instruction at {0:#x} uses its code as data; probe its callers")]
    DataInCode(u64),
    #[error("it runs on past its end at {0:#x}; probe its callers")]
    FallsThrough(u64),
    #[error("ktau cannot tell whether the jump at {0:#x} leaves it; probe its callers")]
    UnclearJump(u64),
    #[error("the kernel cannot safely probe the instruction at {0:#x}; probe its callers")]
    UnsafeInstruction(u64),
}
