//! What the user has asked of the library.

mod selection;
pub mod settings;
