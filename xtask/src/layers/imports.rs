//! Resolves the paths that modules mention to the modules that define their items.

use super::source::{Crate, Mention, MentionKind, Segments};

/// One place where the file of the module `from` names an item in the file of `to`.
pub struct Import<'a> {
    pub from: &'a [String],
    pub to: &'a [String],
    pub mention: &'a Mention,
}

pub fn of(source: &Crate) -> Vec<Import<'_>> {
    let mut imports = Vec::new();
    for (name, module) in &source.modules {
        for mention in &module.mentions {
            let wanted =
                if mention.kind == MentionKind::Glob { Wanted::Module } else { Wanted::Item };
            let mut resolver = Resolver { source, searching: Vec::new() };
            let to = match resolver.resolve(name, &mention.path, wanted) {
                Some(Target::ItemOf(to)) => to,
                // Naming a module uses nothing yet; naming all of its items does.
                Some(Target::Module(to)) if mention.kind != MentionKind::Item => to,
                _ => continue,
            };
            let (from, to) = (&module.file_module[..], &source.modules[&to].file_module[..]);
            // A module that offers its children's items does not depend on them.
            let is_offer = mention.kind == MentionKind::Reexport && to.starts_with(from);
            if from != to && !is_offer {
                imports.push(Import { from, to, mention });
            }
        }
    }
    imports
}

enum Target {
    Module(Segments),
    ItemOf(Segments),
    OtherCrate,
}

/// Which is meant where a module and a function share a name.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Module,
    Item,
}

struct Resolver<'a> {
    source: &'a Crate,
    /// The lookups under way. Globs can lead back to one, and so does `use name::name`.
    searching: Vec<(Segments, String, Wanted)>,
}

impl Resolver<'_> {
    /// `None` if the module `from` has no such first name: it is a variable, or another crate.
    fn resolve(&mut self, from: &[String], path: &[String], wanted: Wanted) -> Option<Target> {
        let mut module = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            let wanted = if index + 1 < path.len() { Wanted::Module } else { wanted };
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ => match self.look_up(&module, name, wanted) {
                    Some(Target::Module(inner)) => module = inner,
                    // A macro or an `extern` block must have defined it.
                    None if index > 0 => return Some(Target::ItemOf(module)),
                    other => return other,
                },
            }
        }
        Some(Target::Module(module))
    }

    fn look_up(&mut self, module: &[String], name: &str, wanted: Wanted) -> Option<Target> {
        let search = (module.to_vec(), name.to_owned(), wanted);
        if self.searching.contains(&search) {
            return None;
        }
        self.searching.push(search);
        let found = self.named(module, name, wanted).or_else(|| self.by_glob(module, name, wanted));
        self.searching.pop();
        found
    }

    /// What `module` declares, defines or imports under `name`.
    fn named(&mut self, module: &[String], name: &str, wanted: Wanted) -> Option<Target> {
        let modules = &self.source.modules;
        let scope = modules.get(module)?;
        let child = [module, &[name.to_owned()]].concat();
        let mut found = Vec::new();
        if modules.contains_key(&child) {
            found.push(Target::Module(child));
        }
        if scope.defined.contains(name) {
            found.push(Target::ItemOf(module.to_vec()));
        }
        for (_, path) in scope.used.iter().filter(|(used, _)| used == name) {
            found.push(self.resolve(module, path, wanted).unwrap_or(Target::OtherCrate));
        }
        let is_module = |target: &Target| matches!(target, Target::Module(_));
        found.into_iter().min_by_key(|target| is_module(target) != (wanted == Wanted::Module))
    }

    fn by_glob(&mut self, module: &[String], name: &str, wanted: Wanted) -> Option<Target> {
        let source = self.source;
        source.modules.get(module)?.globs.iter().find_map(|glob| {
            match self.resolve(module, glob, Wanted::Module)? {
                Target::Module(other) => self.look_up(&other, name, wanted),
                Target::ItemOf(_) | Target::OtherCrate => None,
            }
        })
    }
}
