//! Looks up the regions that a linked client announces among its thread's probe hits.
//!
//! The client keeps its own tree as ever, and announces each node of it that it moves to. The names
//! are read from its memory, none of which is trusted.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use ktau_core::engine::site::flag;
use ktau_core::engine::{OwnedSite, describe_node};

use crate::aggregate::arena;

/// Bounds what a client can make the daemon remember.
const MAX_NAME_BYTES: usize = 64 << 20;

/// A client's call tree, as far as it has been announced.
pub struct ClientTree {
    arena: Arc<File>,
    /// Each node's caller and site.
    nodes: HashMap<u32, (u32, Arc<OwnedSite>)>,
    name_bytes: usize,
}

impl ClientTree {
    pub fn new(arena: Arc<File>) -> Self {
        Self { arena, nodes: HashMap::new(), name_bytes: 0 }
    }

    /// The regions from the root down to `node`. `None` if there is no such node.
    ///
    /// Labels are left out. A label belongs to a linked region even where a probed function sets
    /// it, so it is taken from the client's own tree in the end.
    pub fn path_to(&mut self, mut node: u32) -> Option<Vec<Arc<OwnedSite>>> {
        let mut path = Vec::new();
        while node != 0 {
            let (caller, site) = self.describe(node)?;
            if site.flags & flag::LABEL == 0 {
                path.push(site);
            }
            node = caller;
        }
        path.reverse();
        Some(path)
    }

    fn describe(&mut self, node: u32) -> Option<(u32, Arc<OwnedSite>)> {
        if let Some(known) = self.nodes.get(&node) {
            return Some(known.clone());
        }
        let fetch = |offset, len| arena::fetch(&self.arena, offset, len);
        let (caller, site) =
            describe_node(node, fetch).filter(|_| self.name_bytes < MAX_NAME_BYTES)?;
        self.name_bytes += size_of_val(&site) + site.name.len() + site.file.len();
        Some(self.nodes.entry(node).or_insert((caller, Arc::new(site))).clone())
    }
}
