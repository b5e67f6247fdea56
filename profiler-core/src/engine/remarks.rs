//! The part of a [`Harvest`](super::Harvest) that is not the plain tree: notes, labels and polls.

use std::collections::HashMap;

use super::facts;
use super::layout::NoteRecord;
use super::notes::{self, Topic, Values, figure};
use super::site::flag;
use crate::annotations::Annotations;
use crate::cost::Cost;
use crate::text;
use crate::tree::{CallTree, Node, Step};

#[derive(Clone, Debug, Default)]
pub(super) struct Remarks {
    /// The key and the flags of each function after the root's.
    pub sites: Vec<(u64, u32)>,
    /// What was paused or reset away, if there ever was a pause or a reset.
    pub set_aside: Option<Cost>,
    pub is_paused: bool,
    figures: HashMap<u64, Values>,
    notes: Vec<(Topic, u64, Vec<u8>, Values)>,
}

impl Remarks {
    /// `tail` is what follows the record. Warnings go to `warnings`.
    pub fn read(
        &mut self,
        note: NoteRecord,
        tail: &[u8],
        warnings: &mut Vec<String>,
    ) -> Option<()> {
        let name = tail.get(..note.len as usize)?;
        match Topic::from_number(note.topic)? {
            Topic::Private => {}
            Topic::Metadata | Topic::ThreadName if !facts::is_whole(name, &note.values) => {}
            Topic::Warning => warnings.push(text::from_bytes(name)),
            Topic::Figures => _ = self.figures.insert(note.subject, note.values),
            topic => self.notes.push((topic, note.subject, name.to_vec(), note.values)),
        }
        Some(())
    }

    fn has(&self, function: u32, flags: u32) -> bool {
        let site = (function as usize).checked_sub(1).and_then(|index| self.sites.get(index));
        site.is_some_and(|site| site.1 & flags != 0)
    }

    /// Whether [`Remarks::applied_to`] would change anything.
    pub fn change_the_tree(&self) -> bool {
        let special = flag::LABEL | flag::ASYNC | flag::RESUMED;
        self.set_aside.is_some()
            || !self.figures.is_empty()
            || self.sites.iter().any(|site| site.1 & special != 0)
    }

    /// The tree as reports show it: labels are folded into their regions, later polls are no calls,
    /// and what has not run since a reset is gone. Call paths may then occur more than once.
    pub fn applied_to(&self, tree: &CallTree) -> CallTree {
        let mut shown = CallTree { functions: vec![tree.functions[0].clone()], nodes: Vec::new() };
        let mut functions = vec![0; tree.functions.len()];
        let mut nodes: Vec<Option<u32>> = Vec::with_capacity(tree.nodes.len());
        for node in &tree.nodes {
            let Some(&parent) = nodes.get(node.parent as usize) else {
                shown.nodes.push(node.clone());
                nodes.push(Some(0));
                continue;
            };
            let (parent, recorded) = (parent.unwrap_or(0), &tree.functions[node.function as usize]);
            if node.calls == 0 && node.own == Cost::default() {
                nodes.push(None);
            } else if self.has(node.function, flag::LABEL) {
                let region = &mut shown.nodes[parent as usize];
                region.own += &node.own;
                let labels = &mut shown.functions[region.function as usize].labels;
                if !labels.contains(&recorded.file) {
                    labels.push(recorded.file.clone());
                }
                nodes.push(Some(parent));
            } else {
                let function = &mut functions[node.function as usize];
                if *function == 0 {
                    *function = shown.functions.len() as u32;
                    shown.functions.push(self.with_figures(node.function, recorded));
                }
                if self.has(node.function, flag::ASYNC | flag::RESUMED) {
                    let polls = &mut shown.functions[*function as usize].polls;
                    *polls = polls.saturating_add(node.calls);
                }
                let calls = if self.has(node.function, flag::RESUMED) { 0 } else { node.calls };
                nodes.push(Some(shown.nodes.len() as u32));
                shown.nodes.push(Node { parent, function: *function, calls, ..node.clone() });
            }
        }
        for call in shown.functions.iter_mut().flat_map(|function| &mut function.slowest) {
            call.node = nodes[call.node as usize].unwrap_or(0);
        }
        shown
    }

    fn with_figures(&self, index: u32, function: &crate::tree::Function) -> crate::tree::Function {
        let site = (index as usize).checked_sub(1).and_then(|index| self.sites.get(index));
        let values = site.and_then(|site| self.figures.get(&site.0)).copied().unwrap_or_default();
        crate::tree::Function {
            errors: values[figure::ERRORS],
            polls: values[figure::POLLS],
            suspended_ns: values[figure::SUSPENDED_NS],
            ..function.clone()
        }
    }

    pub fn annotate(&self, tree: &CallTree, annotations: &mut Annotations) {
        let aside_ns = self.set_aside.as_ref().map_or(0, Cost::wall_ns);
        annotations.set_aside_ns = annotations.set_aside_ns.saturating_add(aside_ns);
        // Of names and metadata, the one that was set last holds.
        let mut notes: Vec<_> = self.notes.iter().filter(|note| note.3[0] > 0).collect();
        notes.sort_by_key(|note| note.3[0]);
        for &(topic, subject, ref name, values) in notes {
            match topic {
                Topic::UserEvent => {
                    annotations.add_user_event(&notes::user_event(text::from_bytes(name), values));
                }
                Topic::Metadata => {
                    let (key, value) = name.split_at(name.len().min(subject as usize));
                    annotations.metadata.insert(text::from_bytes(key), text::from_bytes(value));
                }
                Topic::ThreadName => annotations.thread_name = Some(text::from_bytes(name)),
                Topic::AllocationSite => {
                    let file = text::from_bytes(name);
                    annotations.add_allocations(&file, subject as u32, values[0], values[1]);
                }
                Topic::Figures | Topic::Warning | Topic::Private => {}
            }
        }
        if self.sites.iter().any(|site| site.1 & flag::LABEL != 0) {
            self.total_labels(tree, annotations);
        }
    }

    fn total_labels(&self, tree: &CallTree, annotations: &mut Annotations) {
        let totals = tree.node_totals();
        let mut open = vec![0_u32; tree.functions.len()];
        for step in tree.walk() {
            let (Step::Enter(index) | Step::Leave(index)) = step;
            let Node { function, calls, .. } = tree.nodes[index];
            if !self.has(function, flag::LABEL) || calls == 0 {
                continue;
            }
            let (label, open) = (&tree.functions[function as usize], &mut open[function as usize]);
            if step == Step::Enter(index) {
                let once = if *open == 0 { &totals[index] } else { &Cost::default() };
                annotations.add_label(&label.file, calls, once);
                *open += 1;
            } else {
                *open -= 1;
            }
        }
    }
}
