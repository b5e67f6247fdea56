//! Adds a file's functions to one plan, and refuses those for which a patch is not certain.

use std::collections::BTreeMap;
use std::ops::Range;

use ktau_common::protocol::NOTE_TYPE;
use ktau_core::format::patch_plan::PatchPlan;

use super::image::Image;
use super::lines::{Lines, Surroundings};
use super::references::References;
use super::refusal::PatchRefusal;
use super::windows::Windows;
use super::{assembler, imports};
use crate::decoder::Code;
use crate::elf::Sections;
use crate::flow::body::{Body, Step};
use crate::flow::planner;
use crate::{Function, Refusal, find_note};

/// The crates that a copy of ktau's library consists of.
const OWN_CRATES: [&str; 8] =
    ["ktau::", "ktau_", "__ktau", "core::", "std::", "alloc::", "bitflags::", "__rust"];

pub(crate) struct Patcher<'a> {
    code: &'a Code<'a>,
    file: Surroundings,
    /// Why nothing in the file can be patched.
    refusal: Option<PatchRefusal>,
    has_own_code: bool,
    has_unwind_tables: bool,
    restartable_sequences: Range<u64>,
    /// The start and the end of the code of each function so far.
    taken: BTreeMap<u64, u64>,
    plan: PatchPlan,
}

impl<'a> Patcher<'a> {
    pub fn new(code: &'a Code<'a>, sections: &Sections) -> crate::Result<Self> {
        let image = Image::read(code.file)?;
        let symbols = &code.table.symbols;
        let has = |name: &str| symbols.iter().any(|symbol| symbol.mangled == name);
        let refusals = [
            (imports::has_text_relocations(code.file, &image), PatchRefusal::TextRelocations),
            (has("__morestack"), PatchRefusal::SplitStacks),
            (has("BORINGSSL_integrity_test"), PatchRefusal::ChecksItself),
        ];
        let unwind = (code.unwind)();
        let covered = symbols.iter().filter(|it| unwind.piece_containing(it.address).is_some());
        let sequences = sections.named("__rseq_cs");
        Ok(Self {
            code,
            refusal: refusals.into_iter().find_map(|(holds, refusal)| holds.then_some(refusal)),
            has_own_code: find_note(code.file, "ktau", NOTE_TYPE).is_some(),
            has_unwind_tables: 2 * covered.count() > symbols.len(),
            restartable_sequences: sequences
                .map_or(0..0, |it| it.address..it.address.saturating_add(it.size)),
            taken: BTreeMap::new(),
            plan: assembler::empty_plan(&image),
            file: Surroundings {
                references: References::find(code, sections, &image),
                setjmp_slots: imports::setjmp_slots(&image, sections),
                image,
            },
        })
    }

    pub fn add(
        &mut self,
        function: &Function,
        extent: Result<Range<u64>, Refusal>,
        key: u64,
    ) -> Result<(), PatchRefusal> {
        if function.is_start_up_code() {
            return Err(PatchRefusal::StartUpCode);
        }
        let extent = extent?;
        self.refusal.clone().map_or(Ok(()), Err)?;
        if self.has_own_code && is_own(&function.name) {
            return Err(PatchRefusal::OwnCode);
        }
        if function.name.trim_start_matches('_') == "vfork" {
            return Err(PatchRefusal::ReturnsTwice);
        }
        if self.has_unwind_tables && (self.code.unwind)().piece_containing(extent.start).is_none() {
            return Err(PatchRefusal::NoUnwindTable);
        }
        let body = Body::decode(self.code, extent)?;
        let is_restartable = |step: &Step| {
            self.restartable_sequences.contains(&step.instruction.memory_displacement64())
        };
        if body.steps.iter().any(is_restartable) {
            return Err(PatchRefusal::RestartableSequence);
        }
        let lines = Lines::new(&self.file, &body, &planner::follow(self.code, &body)?)?;
        let is_taken = |code: Range<u64>| {
            self.taken.range(..code.end).next_back().is_some_and(|(_, &end)| end > code.start)
        };
        if lines.extent().any(is_taken) {
            return Err(PatchRefusal::SharedCode);
        }
        let windows = Windows::choose(&lines)?;
        self.taken.extend(lines.extent().map(|code| (code.start, code.end)));
        assembler::assemble(&mut self.plan, &self.file.image, &lines, &windows, key);
        Ok(())
    }

    pub fn finish(self) -> PatchPlan {
        self.plan
    }
}

/// For `<TYPE as TRAIT>::f`, the type decides if it has a crate, and else the trait.
fn is_own(name: &str) -> bool {
    let is_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let first_path =
        name.split(|c| !is_path(c)).find(|word| word.contains("::") && !word.starts_with(':'));
    let is_of_primitive = first_path.is_none() && name.starts_with('<');
    is_of_primitive || OWN_CRATES.iter().any(|own| first_path.unwrap_or(name).starts_with(own))
}
