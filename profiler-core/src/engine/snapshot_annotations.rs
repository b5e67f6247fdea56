//! The part of an [`ArenaSnapshot`](super::ArenaSnapshot) that is not the plain tree: annotations,
//! labels and polls.

use std::collections::HashMap;

use super::annotations::{self, AnnotationKind, Values, figure};
use super::layout::AnnotationRecord;
use super::metadata;
use super::mpi::RecordedMpi;
use super::site::flag;
use crate::model::annotations::Annotations;
use crate::model::cost::Cost;
use crate::model::event::EventId;
use crate::model::tree::{CallTree, Function, Node, Step};
use crate::{Key, text};

#[derive(Clone, Debug, Default)]
pub(super) struct RecordedAnnotations {
    /// The key and the flags of each function after the root's.
    pub sites: Vec<(u64, u32)>,
    /// What was paused or reset away, if there ever was a pause or a reset.
    pub discarded: Option<Cost>,
    pub is_paused: bool,
    pub resets: u64,
    mpi: RecordedMpi,
    figures: HashMap<u64, Values>,
    annotations: Vec<(AnnotationKind, u64, Vec<u8>, Values)>,
}

impl RecordedAnnotations {
    /// `tail` is what follows the record. Warnings go to `warnings`.
    pub fn read(
        &mut self,
        annotation: AnnotationRecord,
        tail: &[u8],
        warnings: &mut Vec<String>,
        event: impl FnOnce(Key) -> Option<EventId>,
    ) -> Option<()> {
        let name = tail.get(..annotation.len as usize)?;
        match AnnotationKind::from_number(annotation.kind)? {
            AnnotationKind::Private if name.is_empty() => {}
            AnnotationKind::Private => {
                self.mpi.read((annotation.subject, name, annotation.values), event)?;
            }
            AnnotationKind::Metadata | AnnotationKind::ThreadName
                if !metadata::is_whole(name, &annotation.values) => {}
            AnnotationKind::Warning => warnings.push(text::from_bytes(name)),
            AnnotationKind::Figures => {
                _ = self.figures.insert(annotation.subject, annotation.values)
            }
            kind => {
                self.annotations.push((kind, annotation.subject, name.to_vec(), annotation.values))
            }
        }
        Some(())
    }

    fn has(&self, function: u32, flags: u32) -> bool {
        let site = (function as usize).checked_sub(1).and_then(|index| self.sites.get(index));
        site.is_some_and(|site| site.1 & flags != 0)
    }

    fn is_label(&self, function: u32) -> bool {
        self.has(function, flag::LABEL) && !self.has(function, flag::PARAMETER)
    }

    /// Whether [`RecordedAnnotations::applied_to`] would change anything.
    pub fn change_the_tree(&self) -> bool {
        let special = flag::LABEL | flag::ASYNC | flag::RESUMED;
        self.discarded.is_some()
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
            } else if self.is_label(node.function) {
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
        for (recorded, &shown_as) in tree.functions.iter().zip(&functions).skip(1) {
            if shown_as == 0 {
                let root = &mut shown.functions[0];
                root.skipped_calls = root.skipped_calls.saturating_add(recorded.skipped_calls);
            }
        }
        for call in shown.functions.iter_mut().flat_map(|function| &mut function.slowest) {
            call.node = nodes[call.node as usize].unwrap_or(0);
        }
        shown
    }

    fn with_figures(&self, index: u32, function: &Function) -> Function {
        let site = (index as usize).checked_sub(1).and_then(|index| self.sites.get(index));
        let values = site.and_then(|site| self.figures.get(&site.0)).copied().unwrap_or_default();
        Function {
            errors: values[figure::ERRORS],
            polls: values[figure::POLLS],
            suspended_ns: values[figure::SUSPENDED_NS],
            ..function.clone()
        }
    }

    pub fn annotate(&self, tree: &CallTree, annotations: &mut Annotations) {
        self.mpi.add_to(&mut annotations.mpi);
        let discarded_ns = self.discarded.as_ref().map_or(0, Cost::wall_ns);
        annotations.set_aside_ns = annotations.set_aside_ns.saturating_add(discarded_ns);
        // Of names and metadata, the one that was set last holds.
        let mut given: Vec<_> =
            self.annotations.iter().filter(|annotation| annotation.3[0] > 0).collect();
        given.sort_by_key(|annotation| annotation.3[0]);
        for &(kind, subject, ref name, values) in given {
            match kind {
                AnnotationKind::UserEvent => {
                    annotations
                        .add_user_event(&annotations::user_event(text::from_bytes(name), values));
                }
                AnnotationKind::Metadata => {
                    let (key, value) = name.split_at(name.len().min(subject as usize));
                    annotations.metadata.insert(text::from_bytes(key), text::from_bytes(value));
                }
                AnnotationKind::ThreadName => {
                    annotations.thread_name = Some(text::from_bytes(name))
                }
                AnnotationKind::AllocationSite => {
                    let file = text::from_bytes(name);
                    annotations.add_allocations(&file, subject as u32, values[0], values[1]);
                }
                AnnotationKind::Figures | AnnotationKind::Warning | AnnotationKind::Private => {}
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
            if !self.is_label(function) || calls == 0 {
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
