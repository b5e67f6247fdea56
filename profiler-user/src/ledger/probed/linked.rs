//! Nests a linked client's regions among its thread's probed calls.
//!
//! The client keeps its own tree as ever, and announces in the stream each node of it that it moves
//! to. The names are read from its memory, none of which is trusted.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use ktau_core::engine::describe_node;
use ktau_core::engine::site::flag;
use ktau_core::trace::OwnedSite;
use ktau_core::trace::ring::Sense;

use super::{Call, Origin, Track};
use crate::ledger::arena;

/// Bounds what a client can make the daemon remember.
const MAX_NAME_BYTES: usize = 64 << 20;

/// A client's call tree, as far as it has been announced.
pub struct ClientTree {
    arena: Arc<File>,
    /// Each node's caller and site.
    nodes: HashMap<u32, (u32, OwnedSite)>,
    name_bytes: usize,
}

impl ClientTree {
    pub fn new(arena: Arc<File>) -> Self {
        Self { arena, nodes: HashMap::new(), name_bytes: 0 }
    }

    /// The regions from the root down to `node`. `None` if there is no such node.
    pub fn path_to(&mut self, node: u32) -> Option<Vec<&OwnedSite>> {
        let (mut nodes, mut next) = (Vec::new(), node);
        while next != 0 {
            nodes.push(next);
            next = self.caller_of(next)?;
        }
        let sites = nodes.iter().rev().map(|node| &self.nodes[node].1);
        Some(sites.filter(|site| site.flags & flag::LABEL == 0).collect())
    }

    fn caller_of(&mut self, node: u32) -> Option<u32> {
        if let Some(&(caller, _)) = self.nodes.get(&node) {
            return Some(caller);
        }
        let fetch = |offset, len| arena::fetch(&self.arena, offset, len);
        let (caller, site) =
            describe_node(node, fetch).filter(|_| self.name_bytes < MAX_NAME_BYTES)?;
        self.name_bytes += size_of_val(&site) + site.name.len() + site.file.len();
        self.nodes.insert(node, (caller, site));
        Some(caller)
    }
}

impl Track {
    /// Leaves and enters regions until those of `path` are the open ones.
    pub(super) fn follow_client(&mut self, now_ns: u64, path: &[&OwnedSite]) {
        let kept =
            self.regions.iter().zip(path).take_while(|(key, site)| **key == site.key).count();
        for (level, key) in self.regions.split_off(kept).into_iter().enumerate().rev() {
            // It has ended already if it outlasted the probed call in which it began.
            let origin = Origin::Linked { level: kept + level };
            if let Some(depth) = self.calls.iter().rposition(|call| call.origin == origin) {
                self.leave(now_ns, depth, key);
            }
        }
        for (level, site) in path.iter().enumerate().skip(kept) {
            let call = Call {
                origin: Origin::Linked { level },
                stack_pointer: 0,
                is_static: true,
                entered_ns: 0,
            };
            self.enter(now_ns, call, site.key, || site.borrow());
            self.regions.push(site.key);
        }
    }

    /// All since the last call was ktau's own work if that call said so.
    pub(super) fn set_own_work(&mut self, now_ns: u64, begins: bool) {
        if std::mem::replace(&mut self.in_own_work, begins) {
            self.engine.as_own_work(|engine| engine.advance(now_ns));
            self.own_work_ended_ns = now_ns;
            self.step(Sense::OwnWorkEnds);
        } else if begins {
            self.engine.advance(now_ns);
            self.step(Sense::Boundary);
        }
    }
}
