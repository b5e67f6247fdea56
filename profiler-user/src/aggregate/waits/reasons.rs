//! Names the reasons of a thread's waits.

use std::collections::HashMap;
use std::sync::Arc;

use ktau_core::engine::site::flag;
use ktau_core::model::library_frames::own_frames;
use ktau_core::model::routine::SOFTIRQS;
use ktau_core::model::tree::Function;
use ktau_core::model::waits::{NO_ROUTINE, Reason, Step, Waker};
use ktau_core::{Key, Kind, text};
use ktau_unwind::{Frame, Name, PerfMap};

use super::kind::{Verdict, Whereabouts, judge};
use crate::aggregate::names::{self, Names};
use crate::aggregate::stacks::DEBUGINFOD;
use crate::model::catalog::{Action, SharedCatalog};
use crate::model::waits::{Interned, RawChain, RawPlace, RawReason, RawStep, RawWaker};

/// The innermost functions that a wait keeps, and that a step of its chain does.
const MOST_FUNCTIONS: usize = 24;
const MOST_FUNCTIONS_OF_A_STEP: usize = 4;

pub struct Reasons<'a> {
    names: &'a mut Names,
    catalog: Option<&'a SharedCatalog>,
    /// With the process whose code it names.
    perf_map: Option<(u32, Arc<PerfMap>)>,
    places: HashMap<Interned<RawPlace>, Arc<Whereabouts>>,
}

impl<'a> Reasons<'a> {
    pub fn new(
        names: &'a mut Names,
        catalog: Option<&'a SharedCatalog>,
        perf_map: Option<(u32, Arc<PerfMap>)>,
    ) -> Self {
        Self { names, catalog, perf_map, places: HashMap::new() }
    }

    pub fn reason(&mut self, raw: &RawReason) -> Reason {
        let (place, routine) = (self.place(raw.place.as_ref()), routine_name(raw.routine));
        let Verdict { kind, object, is_idle } = judge(raw, &routine, &place);
        let woken_by = raw.waker.as_ref().map(|waker| self.waker(waker));
        Reason { stack: place.stack.clone(), routine, kind, object, woken_by, is_idle }
    }

    pub fn chain(&mut self, raw: &RawChain) -> Vec<Step> {
        let steps = raw.iter().map(|&RawStep { ref reason, time_ns, queued_ns }| {
            let mut reason = self.reason(reason);
            reason.stack.truncate(MOST_FUNCTIONS_OF_A_STEP);
            Step { reason, time_ns, queued_ns }
        });
        steps.collect()
    }

    fn waker(&mut self, raw: &RawWaker) -> Waker {
        let interrupt = |name| Waker { name, is_interrupt: true, ..Waker::default() };
        match *raw {
            RawWaker::Interrupt(key) => interrupt(self.cause_of(key)),
            RawWaker::Disk(ref disk) => interrupt(format!("disk {disk}")),
            RawWaker::Task { ref name, pid, tid, handle, ref place, .. } => Waker {
                name: name.clone(),
                is_interrupt: false,
                pid,
                tid,
                is_followed: handle.is_some(),
                function: self.place(place.as_ref()).stack.first().cloned(),
            },
        }
    }

    fn cause_of(&mut self, key: Key) -> String {
        let name = match key.kind() {
            Some(Kind::Softirq) => SOFTIRQS.get(key.id() as usize).map(|&name| name.to_owned()),
            _ => self.names.of_interrupt(key),
        };
        match name.as_deref() {
            Some("local_timer" | "arch_timer" | "TIMER" | "HRTIMER") => "timer".to_owned(),
            Some("NET_RX" | "NET_TX") => "network".to_owned(),
            Some("BLOCK") => "disk".to_owned(),
            _ => name.unwrap_or_else(|| "unknown".to_owned()),
        }
    }

    fn place(&mut self, raw: Option<&Interned<RawPlace>>) -> Arc<Whereabouts> {
        let Some(raw) = raw else { return Arc::default() };
        if let Some(known) = self.places.get(raw) {
            return Arc::clone(known);
        }
        let regions = |stack| Whereabouts { stack, is_region: true, ..Whereabouts::default() };
        let mut place = match &**raw {
            RawPlace::Stack { pid, frames } => self.of_frames(*pid, frames),
            RawPlace::Probe(point) => regions(Vec::from_iter(self.probed_function(*point))),
            RawPlace::Regions(sites) => {
                let sites = sites.get().into_iter().flatten();
                let functions = sites.filter(|site| site.flags & flag::LABEL == 0).map(|site| {
                    let (name, file) = (text::from_bytes(&site.name), text::from_bytes(&site.file));
                    Function { name, file, ..Function::default() }
                });
                let mut functions = Vec::from_iter(functions);
                self.names.code.name_functions(&mut functions);
                regions(functions.into_iter().map(|function| function.name).collect())
            }
        };
        place.stack.pop_if(|outermost| outermost == "_start");
        place.stack.dedup();
        place.stack.truncate(MOST_FUNCTIONS);
        Arc::clone(self.places.entry(raw.clone()).or_insert(Arc::new(place)))
    }

    fn probed_function(&self, point: u32) -> Option<String> {
        let catalog = self.catalog?.lock();
        let mut actions = catalog.points.get(point as usize)?.iter();
        let (region, _) = actions.rfind(|(_, action)| matches!(action, Action::Enter { .. }))?;
        Some(catalog.regions.get(*region as usize)?.name.clone())
    }

    fn of_frames(&self, pid: u32, frames: &[Frame]) -> Whereabouts {
        let function =
            |it: &Name| Function { file: it.file.clone(), ..Function::frame(&it.name, &it.object) };
        let perf_map = self.perf_map.as_ref().filter(|(owner, _)| *owner == pid);
        let mut functions = Vec::new();
        for frame in frames {
            match frame {
                Frame::Native { object, address } => {
                    let names = object.names(*address, &DEBUGINFOD);
                    functions.extend(names.iter().rev().map(|name| function(name)));
                }
                Frame::Named(name) => functions.push(function(name)),
                Frame::Generated(address) => functions.extend(
                    perf_map.and_then(|(_, map)| map.name(*address)).map(|it| function(it)),
                ),
            }
        }
        let own = own_frames(&functions);
        let library = &functions[..own.first().copied().unwrap_or(0)];
        let is_python = |function: &Function| function.file.ends_with(".py");
        Whereabouts {
            is_python: own.first().is_some_and(|&index| is_python(&functions[index]))
                && !functions[library.len()].file.contains("/lib/python3")
                && !library.iter().any(is_python),
            library: library.iter().map(|function| function.name.clone()).collect(),
            stack: own.into_iter().map(|index| functions[index].name.clone()).collect(),
            is_region: false,
        }
    }
}

/// As the causes of blocked time have it.
pub fn routine_name(routine: u32) -> String {
    names::of_routine(routine).unwrap_or_else(|| NO_ROUTINE.to_owned())
}
