//! Finds functions and safe probe points in ELF files.
//!
//! Files may be hostile. They are read with bounded `pread`s and never mapped, only regular files
//! are opened, and damage gives an [`Error`] or a [`Refusal`].
//!
//! | To get | Call |
//! |---|---|
//! | the files of a process | [`mapped_files`]`(pid)`, then [`MappedFile::open`] for an [`ElfFile`] |
//! | the files of a command not yet started | [`launch_files`]`(command)`, a [`LaunchFiles`] |
//! | a file's identity, and a path to attach by | [`ElfFile::id`], [`ElfFile::attach_path`] |
//! | the files that a pattern is about | [`Pattern::applies_to`]`(path, is_program)` |
//! | functions | [`Binary::load`]`(file)`, then [`Binary::matching`], or [`Binary::find`] for an error with near names |
//! | probe points | [`Binary::plan`]`(&function)`: a [`ProbePlan`] or a [`Refusal`] |
//! | patches for `--instrument` | [`Binary::patch`]`(&functions)`: a plan, and a [`PatchRefusal`] for each function that it leaves alone |
//! | static probes (USDT) | [`ElfFile::static_probe`]`("[provider:]name")`, whose `sites` have `offset` and `semaphore_offset` |
//! | a note, and its place in a process | [`find_note`]`(&file, owner, type)`, [`ElfFile::process_address`]`(address, &mapped.mappings)` |
//! | names for compiler hooks | [`NameCache::name`]`(path, build_id, address)` |
//!
//! An *address* is a virtual address as the file states it, and an *offset* is a place in the file.
//!
//! ```
//! use ktau_symbols::{Binary, Exit, Pattern, mapped_files};
//!
//! let pattern: Pattern = "libc:getpid".parse()?;
//! for mapped in mapped_files(std::process::id())? {
//!     if !pattern.applies_to(&mapped.path, mapped.is_program) {
//!         continue;
//!     }
//!     let binary = Binary::load(mapped.open()?)?;
//!     for function in binary.find(&pattern)? {
//!         let plan = match binary.plan(&function) {
//!             Ok(plan) => plan,
//!             Err(refusal) => {
//!                 eprintln!("cannot probe {}: {refusal}", function.name);
//!                 continue;
//!             }
//!         };
//!         for point in &plan.points {
//!             println!("{:?} + {:#x}", binary.file().attach_path(), point.offset);
//!             if point.enters {
//!                 println!("  opens a call, unless it is a turn of a loop: {}", plan.loops_to_entry);
//!             }
//!             match point.exit {
//!                 Some(Exit::Return | Exit::TailCall) => println!("  ends it"),
//!                 Some(Exit::TailCallIf(jump)) => println!("  ends it if {jump:?} holds"),
//!                 None => {}
//!             }
//!         }
//!     }
//! }
//! # Ok::<(), ktau_symbols::Error>(())
//! ```
//!
//! # Pairing entries and exits
//!
//! No return address is ever rewritten. A plan has an ordinary probe at the entry and at each way
//! out, and the stack pointer (SP) is the same at all of them. For each hit, in this order:
//!
//! 1. Open calls with a lower SP were left by an exception or `longjmp`: close them.
//! 2. If the point [`enters`](ProbePoint::enters), open a call. An open call with the same SP was
//!    abandoned, so close that first; but if it is this function's and the plan
//!    [`loops_to_entry`](ProbePlan::loops_to_entry), the hit is a turn of a loop: ignore it.
//! 3. If the point has an [`exit`](ProbePoint::exit), close this function's open call with the same
//!    SP. For [`Exit::TailCallIf`], do so only if [`Condition::holds`] for the flags register. If
//!    there is no such call, ignore the hit: the call began before the probes, or other code jumped
//!    into the function, or a file without unwind tables made an inner jump look like a tail call.
//!
//! One point can do both 2 and 3. Two functions can share an exit's offset, where hand-written
//! code shares its ending.
//!
//! A tail call ends the caller, as it does on the real stack: after `wrap` jumps to `work`, no
//! frame is left open whether or not `work` is probed, and `work` counts as called by `wrap`'s
//! caller. Jump tables and computed `goto`s are told from tail calls beforehand, and get no probe.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod aarch64;
mod access;
mod aliases;
mod arch;
mod binary;
mod condition;
mod debug_file;
mod decoder;
mod demangle;
mod elf;
mod error;
mod flow;
mod function;
mod got;
mod launch;
mod lines;
mod mapping;
mod names;
mod namesakes;
mod notes;
mod pattern;
mod plan;
mod process;
mod root;
mod search;
mod symbol_sections;
mod symbols;
mod unwind;
mod usdt;
mod variables;

pub use access::{Contents, bare_name};
pub use binary::Binary;
pub use condition::Condition;
pub use elf::{ElfFile, FileId};
pub use error::{Error, Refusal, Result};
pub use flow::PatchRefusal;
pub use function::{Function, Role};
pub use launch::{LaunchFiles, launch_files};
pub use mapping::Mapping;
pub use names::NameCache;
pub use notes::find_note;
pub use pattern::Pattern;
pub use plan::{Exit, ProbePlan, ProbePoint};
pub use process::{MappedFile, mapped_files};
pub use root::Root;
pub use usdt::{StaticProbe, StaticProbeSite};
pub use variables::Variables;
