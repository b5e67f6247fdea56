//! The plan for each file that has been seen, and what has come of each pattern.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use ktau_core::format::patch_plan::{PatchPlan, PatchedFunction};
use ktau_core::text::printable;
use ktau_core::units::{count, counted, some_of};
use ktau_symbols::{Binary, ElfFile, FileId, Function, PatchRefusal, Pattern, Refusal};

/// A file that is rebuilt during the run may keep its inode: its id, its time of change, and whether
/// it is the program.
type Version = (FileId, Option<(i64, u64)>, bool);

enum Outcome {
    Unseen,
    Missing(String),
    Found,
}

pub struct Catalog {
    patterns: Vec<(Pattern, Outcome)>,
    plans: HashMap<Version, Arc<FilePlan>>,
    /// The first file to have a function of each name.
    first_with_name: HashMap<String, PathBuf>,
    /// By a process, and not only beforehand.
    pub was_asked: bool,
}

pub struct FilePlan {
    path: String,
    is_stripped: bool,
    pub verdicts: Vec<(PatchedFunction, Result<(), PatchRefusal>)>,
    /// A [`PatchPlan`].
    pub encoded: Vec<u8>,
}

impl Catalog {
    pub fn new(patterns: Vec<Pattern>) -> Self {
        let patterns = patterns.into_iter().map(|pattern| (pattern, Outcome::Unseen)).collect();
        Self { patterns, plans: HashMap::new(), first_with_name: HashMap::new(), was_asked: false }
    }

    /// The libraries that patterns name.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().filter_map(|(pattern, _)| pattern.library())
    }

    /// `None` if no pattern is about the file.
    pub fn plan(&mut self, file: ElfFile, is_program: bool) -> Option<Arc<FilePlan>> {
        self.patterns.iter().find(|(pattern, _)| pattern.applies_to(file.path(), is_program))?;
        let changed = rustix::fs::fstat(&file).ok().map(|it| (it.st_ctime, it.st_ctime_nsec));
        let version = (file.id(), changed, is_program);
        if !self.plans.contains_key(&version) {
            let path = file.path().display().to_string();
            let binary = Binary::load(file);
            let is_stripped = binary.as_ref().is_ok_and(Binary::is_stripped);
            let made = binary.and_then(|binary| self.make(&binary, is_program));
            let (mut plan, verdicts) = made.unwrap_or_else(|error| {
                let warnings = vec![format!("{path} is not instrumented: {error}")];
                (PatchPlan { warnings, ..PatchPlan::default() }, Vec::new())
            });
            let mut made = FilePlan { path, is_stripped, verdicts, encoded: Vec::new() };
            plan.warnings.extend(made.refusals());
            made.encoded = plan.encode();
            self.plans.insert(version, Arc::new(made));
        }
        self.plans.get(&version).cloned()
    }

    /// Why each pattern has matched nothing in the files that it is about.
    pub fn complaints(&self) -> impl Iterator<Item = &String> {
        self.patterns.iter().filter_map(|(_, outcome)| match outcome {
            Outcome::Missing(complaint) => Some(complaint),
            Outcome::Unseen | Outcome::Found => None,
        })
    }

    pub fn has_seen_all(&self) -> bool {
        self.unseen().next().is_none()
    }

    pub fn unmet(&self) -> Vec<String> {
        let unseen = self.unseen().map(|pattern| {
            let what = if pattern.library().is_some() { "such library" } else { "program" };
            format!("{pattern} matches nothing: no {what} has been seen")
        });
        self.complaints().cloned().chain(unseen).collect()
    }

    fn unseen(&self) -> impl Iterator<Item = &Pattern> {
        self.patterns.iter().filter(|it| matches!(it.1, Outcome::Unseen)).map(|it| &it.0)
    }

    #[expect(clippy::type_complexity, reason = "it is the two halves of a `FilePlan`")]
    fn make(
        &mut self,
        binary: &Binary,
        is_program: bool,
    ) -> ktau_symbols::Result<(PatchPlan, Vec<(PatchedFunction, Result<(), PatchRefusal>)>)> {
        let functions = self.find(binary, is_program);
        if functions.is_empty() {
            return Ok(Default::default());
        }
        let rows: Vec<_> = functions.iter().map(|function| self.row(binary, function)).collect();
        let keyed: Vec<_> = functions.iter().zip(rows.iter().map(|row| row.site().key)).collect();
        let (mut plan, verdicts) = binary.patch(&keyed)?;
        let verdicts: Vec<_> = rows.into_iter().zip(verdicts).collect();
        let patched = verdicts.iter().filter(|(_, verdict)| verdict.is_ok()).map(|(row, _)| row);
        plan.functions = BTreeSet::from_iter(patched).into_iter().cloned().collect();
        Ok((plan, verdicts))
    }

    fn find(&mut self, binary: &Binary, is_program: bool) -> Vec<Function> {
        let mut functions = BTreeMap::new();
        let applies = |pattern: &Pattern| pattern.applies_to(binary.file().path(), is_program);
        for (pattern, outcome) in self.patterns.iter_mut().filter(|it| applies(&it.0)) {
            match (binary.find(pattern), &*outcome) {
                (Ok(found), _) => {
                    for function in found {
                        functions.entry(function.address).or_insert(function);
                    }
                    *outcome = Outcome::Found;
                }
                (Err(_), Outcome::Found) => {}
                // A launcher comes before the program that is meant.
                (Err(error), _) => *outcome = Outcome::Missing(error.to_string()),
            }
        }
        for function in functions.values_mut() {
            // A row has room for a few names, which should be those that were asked for.
            function.aliases.sort_by_key(|name| !self.patterns.iter().any(|it| it.0.matches(name)));
        }
        functions.into_values().collect()
    }

    fn row(&mut self, binary: &Binary, function: &Function) -> PatchedFunction {
        let (name, path) = (function.row_name(), binary.file().path());
        let first = self.first_with_name.entry(name.clone()).or_insert_with(|| path.to_owned());
        let object = path.file_name().filter(|_| first != path).map(|it| it.display().to_string());
        let source = function.source.clone();
        let object =
            object.filter(|it| source.as_ref().is_none_or(|source| !source.starts_with(it)));
        PatchedFunction { name, file: Vec::from_iter(object.into_iter().chain(source)).join(", ") }
    }
}

impl FilePlan {
    pub fn patched(&self) -> usize {
        self.verdicts.iter().filter(|(_, verdict)| verdict.is_ok()).count()
    }

    pub fn summary(&self) -> String {
        let (patched, refused) = (self.patched() as u64, self.refused().count() as u64);
        let only = if self.is_stripped { " (stripped, so only exported ones)" } else { "" };
        let summary =
            format!("instrumenting {} of {}{only}", counted(patched, "function"), self.path);
        match refused {
            0 => summary,
            _ => format!("{summary}, and leaving {} alone, as --list shows", count(refused)),
        }
    }

    /// One sentence for each kind of refusal, however many functions it concerns.
    pub fn refusals(&self) -> Vec<String> {
        let mut kinds: Vec<(&PatchRefusal, BTreeSet<&str>)> = Vec::new();
        for (name, refusal) in self.refused() {
            match kinds.iter_mut().find(|(known, _)| known.is_like(refusal)) {
                Some((_, names)) => _ = names.insert(name),
                None => kinds.push((refusal, BTreeSet::from([name]))),
            }
        }
        let sentence = |(refusal, names): (&PatchRefusal, BTreeSet<&str>)| match names.len() {
            1 => format!("{} is not instrumented: {refusal}", some_of(names)),
            _ => format!(
                "{} are not instrumented, as `--list` shows for each. For one of them: {refusal}",
                some_of(names)
            ),
        };
        let mut sentences: Vec<_> = kinds.into_iter().map(sentence).collect();
        let patched = self.verdicts.iter().filter(|(_, verdict)| verdict.is_ok());
        let patched: BTreeSet<_> = patched.map(|(row, _)| row.name.as_str()).collect();
        let partly: BTreeSet<_> =
            self.refused().map(|(name, _)| name).filter(|name| patched.contains(name)).collect();
        if !partly.is_empty() {
            let names = some_of(partly);
            sentences.push(format!(
                "only some copies are instrumented, so calls may be missing, of {names}"
            ));
        }
        sentences
    }

    pub fn listing(&self) -> String {
        let path = printable(&self.path);
        let line = |(row, verdict): &(PatchedFunction, Result<(), PatchRefusal>)| {
            let name = match &*row.file {
                "" => printable(&row.name),
                file => printable(&format!("{} ({file})", row.name)),
            };
            match verdict {
                Ok(()) => format!("{name}\t{path}\tinstrumented\n"),
                Err(refusal) if is_needless(refusal) => {
                    format!("{name}\t{path}\tnot needed: {refusal}\n")
                }
                Err(refusal) => format!("{name}\t{path}\trefused: {refusal}\n"),
            }
        };
        let mut lines: Vec<_> = self.verdicts.iter().map(line).collect();
        lines.sort();
        lines.concat()
    }

    fn refused(&self) -> impl Iterator<Item = (&str, &PatchRefusal)> {
        let all = self.verdicts.iter();
        let refused = all.filter_map(|(row, verdict)| Some((&*row.name, verdict.as_ref().err()?)));
        refused.filter(|(_, refusal)| !is_needless(refusal))
    }
}

/// A forwarder's calls are counted where it forwards them.
fn is_needless(refusal: &PatchRefusal) -> bool {
    matches!(refusal, PatchRefusal::Flow(Refusal::Forwarder) | PatchRefusal::StartUpCode)
}
