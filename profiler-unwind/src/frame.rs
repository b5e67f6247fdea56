//! One frame of an unwound stack.

use std::sync::Arc;

use crate::{Name, Object};

/// Where a function is, or was when it made a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// In a file's code.
    Native {
        /// The file.
        object: Arc<Object>,
        /// Within the current instruction or the call, as the file states addresses.
        address: u64,
    },
    /// In code that the process generated, at this address of the process.
    Generated(u64),
    /// A frame that comes with its name, such as an interpreter's.
    Named(Arc<Name>),
}
