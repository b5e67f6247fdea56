//! The shape of the call tree. Its costs belong to each [period](super::period).

use std::collections::HashMap;

use ktau_core::model::profile::CallTree;
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Paths {
    parent: Vec<u32>,
    function: Vec<u32>,
    /// The nodes whose cost goes to their caller while library frames are hidden.
    library: Vec<u32>,
}

impl Paths {
    /// `of_program` is `tree` [without its library frames](CallTree::without_library_frames).
    pub fn new(tree: &CallTree, of_program: &CallTree) -> Self {
        let children = children(of_program);
        let mut paths = Self::default();
        // For each node so far, the one that has its cost in `of_program`.
        let mut holders: Vec<u32> = Vec::new();
        for (index, node) in (0..).zip(&tree.nodes) {
            let above = holders.get(node.parent as usize).copied();
            let holder =
                above.map_or(Some(0), |above| children.get(&(above, node.function)).copied());
            holders.push(holder.or(above).unwrap_or(0));
            paths.parent.push(node.parent);
            paths.function.push(node.function);
            paths.library.extend(holder.is_none().then_some(index));
        }
        paths
    }

    /// Adds a node, and returns its index.
    pub fn push(&mut self, parent: u32, function: u32) -> u32 {
        self.parent.push(parent);
        self.function.push(function);
        self.parent.len() as u32 - 1
    }
}

/// Each node but the root, by its parent and its function.
pub(super) fn children(tree: &CallTree) -> HashMap<(u32, u32), u32> {
    let nodes = (0..).zip(&tree.nodes).skip(1);
    nodes.map(|(index, node)| ((node.parent, node.function), index)).collect()
}
