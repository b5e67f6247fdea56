//! The probes for one file.

use std::collections::{BTreeMap, BTreeSet};

use ktau_core::units::some_of;
use ktau_symbols::{Binary, Exit, Function, Refusal, Role, StaticProbe};

use crate::model::catalog::{Action, Point, Region, RegionId};

/// Its regions are numbered from 0.
#[derive(Default)]
pub struct FilePlan {
    pub regions: Vec<Region>,
    /// By file offset.
    pub points: BTreeMap<u64, PlannedPoint>,
    pub refused: Vec<(String, Refusal)>,
    /// The regions that are the rest of a function whose start was inlined.
    parts: BTreeSet<String>,
}

#[derive(Default)]
pub struct PlannedPoint {
    pub semaphore_offset: Option<u64>,
    pub actions: Point,
}

impl FilePlan {
    pub fn add_static_region(&mut self, name: String, start: &StaticProbe, ends: &[StaticProbe]) {
        let region = self.add_region(name, String::new());
        // An end may have been named twice, once with its provider.
        let ends: BTreeSet<_> = ends.iter().flat_map(|end| &end.sites).collect();
        let ends = ends.into_iter().map(|site| (site, Action::End));
        for (site, action) in ends.chain(start.sites.iter().map(|site| (site, Action::Start))) {
            let point = self.points.entry(site.offset).or_default();
            point.semaphore_offset = site.semaphore_offset.or(point.semaphore_offset);
            point.actions.push((region, action));
        }
    }

    pub fn add_function(&mut self, binary: &Binary, function: &Function) {
        let name = function.row_name();
        let probes = match binary.plan(function) {
            Ok(probes) => probes,
            Err(refusal) if function.role == Role::Implementation => {
                let name = format!("the implementation of {name} at {:#x}", function.address);
                return self.refused.push((name, refusal));
            }
            Err(refusal) => return self.refused.push((name, refusal)),
        };
        if function.role == Role::Part {
            self.parts.insert(name.clone());
        }
        let region = self.add_region(name, function.source.clone().unwrap_or_default());
        for point in probes.points {
            let actions = &mut self.points.entry(point.offset).or_default().actions;
            if point.enters {
                let (loops, has_frame_record) = (probes.loops_to_entry, probes.has_frame_record);
                actions.push((region, Action::Enter { loops, has_frame_record }));
            }
            match point.exit {
                Some(Exit::TailCallIf(jump)) => actions.push((region, Action::Leave(Some(jump)))),
                Some(Exit::Return | Exit::TailCall) => actions.push((region, Action::Leave(None))),
                None => {}
            }
        }
    }

    fn add_region(&mut self, name: String, file: String) -> RegionId {
        self.regions.push(Region { name, file, is_throttled: false });
        self.regions.len() as RegionId - 1
    }

    /// One sentence for each kind of refusal, however many functions it concerns.
    pub fn refusals(&self) -> Vec<String> {
        let mut kinds: Vec<(&Refusal, BTreeSet<&str>)> = Vec::new();
        // A forwarder's calls are counted where it forwards them.
        for (name, refusal) in self.refused.iter().filter(|(_, why)| *why != Refusal::Forwarder) {
            let kind = std::mem::discriminant(refusal);
            match kinds.iter_mut().find(|(known, _)| std::mem::discriminant(*known) == kind) {
                Some((_, names)) => _ = names.insert(name),
                None => kinds.push((refusal, BTreeSet::from([name.as_str()]))),
            }
        }
        let sentence = |(refusal, names): (&Refusal, BTreeSet<&str>)| match names.len() {
            1 => format!("{} is not probed: {refusal}", some_of(names)),
            _ => format!(
                "{} are not probed, as `--list` shows for each. For one of them: {refusal}",
                some_of(names)
            ),
        };
        kinds.into_iter().map(sentence).collect()
    }

    /// Explains the rows that are named `NAME.part.N`, if there are any.
    pub fn note_on_parts(&self) -> Option<String> {
        let names = some_of(self.parts.iter().map(String::as_str));
        (!self.parts.is_empty()).then(|| {
            format!(
                "the compiler has split some functions, and inlined their first tests: {names}. \
                 Such a row counts the calls that got past those tests, and the row without \
                 `.part` only the calls that were not inlined"
            )
        })
    }
}
