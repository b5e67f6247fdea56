//! Cuts a call tree down to the paths that a TAU file can hold, keeping all of its cost.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::tree::{CallTree, Node};

/// The most frames in a path, the root included.
pub const DEPTH_LIMIT: usize = 128;
/// The most bytes in a path. With two kernel leaves and the figures, a row stays under 64 KiB,
/// past which pprof crashes.
pub const PATH_BYTES_LIMIT: usize = 24 << 10;
/// About the most bytes of call-path rows in one file. The paths with the most time stay.
pub const FILE_BYTES_LIMIT: usize = 64 << 20;
/// The same for stacks, which every process of a build has by the thousand.
pub const STACKS_BYTES_LIMIT: usize = 1 << 20;

/// The figures, groups and kernel leaves of a typical row.
const ROW_BYTES: usize = 96;
pub(super) const SEPARATOR: &str = " => ";

pub(super) struct Folded {
    /// Its nodes point into the functions of the original tree; it has none of its own.
    pub tree: CallTree,
    /// Paths that went into an ancestor for their depth or size.
    pub paths_folded: usize,
}

pub(super) fn fold(
    tree: &CallTree,
    names: &[&str],
    depth_limit: usize,
    bytes_limit: usize,
) -> Folded {
    let collapsed = collapse_recursion(tree, names, depth_limit.min(DEPTH_LIMIT));
    let trimmed = trim_to_size(collapsed.tree, names, bytes_limit);
    Folded { paths_folded: collapsed.paths_folded + trimmed.paths_folded, ..trimmed }
}

/// Where a node goes in the smaller tree.
#[derive(Clone, Copy)]
enum Place {
    /// Its calls count there.
    At(u32),
    /// Only its cost does, and likewise for all its descendants.
    Inside(u32),
}

fn add_to(into: &mut [Node], place: Place, node: &Node) {
    let (Place::At(index) | Place::Inside(index)) = place;
    let target = &mut into[index as usize];
    target.own += &node.own;
    if let Place::At(_) = place {
        target.calls = target.calls.saturating_add(node.calls);
    }
}

/// A call to a function that is on the path already counts as a call of that frame.
fn collapse_recursion(tree: &CallTree, names: &[&str], depth_limit: usize) -> Folded {
    let mut small = CallTree { functions: Vec::new(), nodes: vec![Node::default()] };
    let mut known: HashMap<(u32, u32), Place> = HashMap::new();
    let mut places: Vec<Place> = Vec::with_capacity(tree.nodes.len());
    let mut paths_folded = 0;
    for node in &tree.nodes {
        let place = match places.get(node.parent as usize) {
            None => Place::At(0),
            Some(&Place::At(parent)) => {
                *known.entry((parent, node.function)).or_insert_with(|| {
                    let (mut depth, mut bytes) = (2, names[0].len());
                    for frame in small.path_up(parent as usize) {
                        let function = small.nodes[frame].function;
                        if function == node.function {
                            return Place::At(frame as u32);
                        }
                        depth += 1;
                        bytes += SEPARATOR.len() + names[function as usize].len();
                    }
                    bytes += SEPARATOR.len() + names[node.function as usize].len();
                    if depth > depth_limit || bytes > PATH_BYTES_LIMIT {
                        return Place::Inside(parent);
                    }
                    small.nodes.push(Node { parent, function: node.function, ..Node::default() });
                    Place::At(small.nodes.len() as u32 - 1)
                })
            }
            Some(&inside) => inside,
        };
        paths_folded += usize::from(matches!(place, Place::Inside(_)));
        add_to(&mut small.nodes, place, node);
        places.push(place);
    }
    Folded { tree: small, paths_folded }
}

fn trim_to_size(tree: CallTree, names: &[&str], bytes_limit: usize) -> Folded {
    let totals = tree.node_totals();
    let mut path_bytes: Vec<usize> = Vec::with_capacity(tree.nodes.len());
    for node in &tree.nodes {
        let before =
            path_bytes.get(node.parent as usize).map_or(0, |bytes| bytes + SEPARATOR.len());
        path_bytes.push(before + names[node.function as usize].len());
    }
    // No child has more time than its parent and the sort is stable, so parents come first.
    let mut by_time: Vec<usize> = (0..tree.nodes.len()).collect();
    by_time.sort_by_cached_key(|&index| Reverse(totals[index].wall_ns()));
    let mut kept = vec![false; tree.nodes.len()];
    let mut file_bytes = 0;
    for index in by_time {
        // An event makes about two rows: its group and its routine.
        file_bytes += (path_bytes[index] + ROW_BYTES) * (1 + 2 * totals[index].events().len());
        kept[index] = index == 0 || file_bytes <= bytes_limit;
    }
    let paths_folded = kept.iter().filter(|&&kept| !kept).count();
    if paths_folded == 0 {
        return Folded { tree, paths_folded };
    }

    let mut nodes = vec![Node::default()];
    let mut places: Vec<Place> = Vec::with_capacity(tree.nodes.len());
    for (node, kept) in tree.nodes.iter().zip(kept) {
        let place = match places.get(node.parent as usize) {
            None => Place::At(0),
            Some(&Place::At(parent)) if kept => {
                nodes.push(Node { parent, function: node.function, ..Node::default() });
                Place::At(nodes.len() as u32 - 1)
            }
            Some(&(Place::At(parent) | Place::Inside(parent))) => Place::Inside(parent),
        };
        add_to(&mut nodes, place, node);
        places.push(place);
    }
    Folded { tree: CallTree { functions: Vec::new(), nodes }, paths_folded }
}
