//! Keeps the loaded files patched, and says in the profile which could not be.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use ktau_core::format::patch_plan::{PatchPlan, Planner};
use ktau_core::os::discovery;
use ktau_core::os::tool_interface::Text;
use ktau_core::text;

use crate::library::{self, ktau};
use crate::objects::{self, Object};
use crate::pages::Pages;
use crate::thread::Thread;
use crate::{hooks, loader, patch, planner, x86_64};

struct Process {
    /// `None` once it is out of reach.
    planner: Option<Planner>,
    /// The lowest address of each file that has been looked at, with its trampolines.
    seen: BTreeMap<usize, Option<Pages>>,
    warnings: Vec<String>,
}

/// The loader's lock lets one thread in at a time, so this is held only if a fork has come between.
static PROCESS: Mutex<Process> =
    Mutex::new(Process { planner: None, seen: BTreeMap::new(), warnings: Vec::new() });

/// Patches what the program has started with.
pub fn start(planner: Planner, mut objects: Vec<Object>) {
    with_process(|process| {
        if let Some(why) = x86_64::obstacle() {
            return process.warnings.push(format!("a process is not instrumented: {why}"));
        }
        process.planner = Some(planner);
        // Before glibc 2.34, libpthread takes the first place among the constructors.
        let is_alone = status().windows(11).any(|line| line == b"Threads:\t1\n");
        let watched = match planner.wants_libraries {
            // SAFETY: there is no other thread.
            true if is_alone => unsafe { loader::watch(&objects, on_loader_event) },
            true => Err("a thread may be running them already; use `sudo ktaud --probe`"),
            false => Ok(()),
        };
        if let Err(why) = watched {
            let which = if is_alone { "that dlopen loads " } else { "" };
            process.warnings.push(format!("libraries {which}are not instrumented: {why}"));
        }
        objects.retain(|object| object.is_program() || planner.wants_libraries && is_alone);
        process.update(&objects);
    });
}

/// ktaud wakes a process in another network namespace only after its start, when its warnings have
/// found no profile.
pub fn end() {
    if PROCESS.try_lock().is_ok_and(|process| !process.warnings.is_empty()) {
        with_process(|_| {});
    }
}

extern "C" fn on_loader_event() {
    // SAFETY: the loader calls this with its lock held.
    with_process(|process| process.update(&unsafe { objects::all() }));
}

fn with_process(mut work: impl FnMut(&mut Process)) {
    Thread::current().as_own_work(|| {
        let Ok(mut process) = PROCESS.try_lock() else { return };
        library::quietly(|| work(&mut process));
        process.warnings.retain(|warning| !library::warn(warning));
    });
}

/// Opening a file is what the loader has just done, so any seccomp filter allows it.
fn status() -> Vec<u8> {
    let file = planner::open(c"/proc/thread-self/status");
    file.and_then(|file| planner::read_to_end(&file)).unwrap_or_default()
}

impl Process {
    fn update(&mut self, objects: &[Object]) {
        let mut before = std::mem::take(&mut self.seen);
        let mut new = Vec::new();
        for object in objects {
            let start = object.extent().start;
            let known = before.remove(&start);
            new.extend(known.is_none().then_some(object));
            self.seen.insert(start, known.flatten());
        }
        // What is left has been unloaded, and no thread can be in its trampolines.
        drop(before);
        new.retain(is_patchable);
        if !new.is_empty() {
            self.check_filters();
        }
        for object in new {
            let trampolines = self.instrument(&object);
            self.seen.insert(object.extent().start, trampolines);
        }
    }

    fn check_filters(&mut self) {
        let Some(planner) = self.planner else { return };
        let status = status();
        if status.is_empty() {
            self.give_up("it cannot read /proc; mount that");
        } else if discovery::seccomp_filters(&status).unwrap_or(0) != planner.seccomp_filters {
            self.give_up("a seccomp filter might kill it for asking; use `sudo ktaud --probe`");
        }
    }

    fn give_up(&mut self, why: &str) {
        self.planner = None;
        self.warnings.push(format!("what a process loads is no longer instrumented: {why}"));
    }

    fn instrument(&mut self, object: &Object) -> Option<Pages> {
        let path = if object.is_program() { c"/proc/self/exe" } else { object.name() };
        let planner = self.planner?;
        let Ok(file) = planner::open(path) else {
            self.leave_alone(object, "its file cannot be opened; make that readable");
            return None;
        };
        let mut plan = planner::ask(&planner, &file, object.is_program())
            .inspect_err(|error| {
                self.give_up(&format!(
                    "it cannot reach ktau ({error}), which must run on its host and in its namespaces"
                ));
            })
            .ok()??;
        self.warnings.append(&mut plan.warnings);
        if plan.functions.is_empty() {
            return None;
        }
        carry_out(object, &plan).inspect_err(|why| self.leave_alone(object, why)).ok()
    }

    fn leave_alone(&mut self, object: &Object, why: &str) {
        let name = match object.is_program() {
            true => std::env::current_exe().unwrap_or_default().display().to_string(),
            false => text::from_bytes(object.name().to_bytes()),
        };
        self.warnings.push(format!("{name} is not instrumented: {why}"));
    }
}

/// The hooks run the loader's code and ktau's own. The vDSO has no file.
fn is_patchable(object: &Object) -> bool {
    let is_own = library::get().own_code.contains(&object.extent());
    object.is_program()
        || object.name().to_bytes().contains(&b'/') && !is_own && !loader::is_loader(object)
}

fn carry_out(object: &Object, plan: &PatchPlan) -> Result<Pages, &'static str> {
    patch::check(object, plan)?;
    for site in plan.functions.iter().map(|function| function.site()) {
        (ktau().describe)(site.key, Text::new(site.name), Text::new(site.file), site.flags);
    }
    // SAFETY: the code is what the plan was made for. The program has not started, or else the loader
    // has only just mapped the library.
    let trampolines = unsafe { patch::apply(object, plan, &x86_64::hook_addresses()) }?;
    if library::get().own_code.contains(&object.extent()) {
        hooks::NEIGHBOURS[0].store(trampolines.addresses().start, Relaxed);
        hooks::NEIGHBOURS[1].store(trampolines.addresses().end, Relaxed);
    }
    Ok(trampolines)
}
