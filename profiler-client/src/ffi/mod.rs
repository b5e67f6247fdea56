//! The C interface. `include/ktau.h` documents it.
//!
//! Every text is null or a C string, and every handle is null or came from this library.

mod bindings;
mod control;
mod hooks;
mod name_filter;
mod note;
mod objects;
mod patched;
mod perfstubs;
mod query;
mod regions;
mod scopes;
mod symbols;
mod tau;
mod text;
mod tools;
