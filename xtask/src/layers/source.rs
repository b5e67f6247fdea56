//! Reads a crate's modules: the names that each one has, and the paths that it mentions.
//!
//! Documentation and whatever lies under `#[cfg(test)]` are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Ident, Item, ItemMod, Lit, Meta, UseTree, Visibility};

/// A path such as `crate::a::B`, in its parts. A module's starts below the crate's root.
pub type Segments = Vec<String>;

type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

pub struct Crate {
    pub modules: BTreeMap<Segments, Module>,
}

#[derive(Default)]
pub struct Module {
    /// The module whose file holds this one: itself, unless it is written inline.
    pub file_module: Segments,
    pub defined: BTreeSet<String>,
    /// The names that `use` brings in, those within functions too, with their paths.
    pub used: Vec<(String, Segments)>,
    /// The paths before each `::*`.
    pub globs: Vec<Segments>,
    pub mentions: Vec<Mention>,
}

pub struct Mention {
    pub path: Segments,
    pub kind: MentionKind,
    /// As `FILE:LINE`.
    pub place: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MentionKind {
    /// A path in code, or in a private `use`.
    Item,
    /// The path before a private `::*`.
    Glob,
    /// A path in a `pub use`.
    Reexport,
}

impl Crate {
    pub fn read(root: &Path, read_file: ReadFile) -> Result<Self> {
        let mut this = Self { modules: BTreeMap::new() };
        this.add_file(&[], root, &root.with_file_name(""), read_file)?;
        Ok(this)
    }

    /// Adds the module `name`, whose children's files lie in `folder`.
    fn add_file(
        &mut self,
        name: &[String],
        file: &Path,
        folder: &Path,
        read_file: ReadFile,
    ) -> Result<()> {
        let text = read_file(file).with_context(|| format!("cannot read {}", file.display()))?;
        let syntax =
            syn::parse_file(&text).with_context(|| format!("cannot parse {}", file.display()))?;
        if is_for_tests(&syntax.attrs) {
            return Ok(());
        }
        self.modules.entry(name.to_vec()).or_default().file_module = name.to_vec();
        let (name, folder) = (name.to_vec(), folder.to_owned());
        let mut visitor = Visitor { source: self, file, name, folder, children: Vec::new() };
        for item in &syntax.items {
            visitor.visit_item(item);
        }
        for Child { name, folder, file } in visitor.children {
            let beside = folder.with_extension("rs");
            let usual = if read_file(&beside).is_ok() { beside } else { folder.join("mod.rs") };
            match file {
                Some(file) => self.add_file(&name, &file, &file.with_file_name(""), read_file)?,
                None => self.add_file(&name, &usual, &folder, read_file)?,
            }
        }
        Ok(())
    }
}

/// A `mod name;`, whose file is yet to be read.
struct Child {
    name: Segments,
    folder: PathBuf,
    /// What its `#[path]` says.
    file: Option<PathBuf>,
}

struct Visitor<'a> {
    source: &'a mut Crate,
    file: &'a Path,
    name: Segments,
    folder: PathBuf,
    children: Vec<Child>,
}

impl Visitor<'_> {
    fn module(&mut self) -> &mut Module {
        self.source.modules.entry(self.name.clone()).or_default()
    }

    fn mention(&mut self, path: &[&Ident], kind: MentionKind) {
        let Some(last) = path.last() else { return };
        let place = format!("{}:{}", self.file.display(), last.span().start().line);
        self.module().mentions.push(Mention { path: segments(path), kind, place });
    }

    fn add_use(&mut self, prefix: &[&Ident], tree: &UseTree, is_public: bool) {
        let kind = |private| if is_public { MentionKind::Reexport } else { private };
        let (last, rename) = match tree {
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(&rename.rename)),
            UseTree::Path(path) => {
                return self.add_use(&[prefix, &[&path.ident]].concat(), &path.tree, is_public);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(prefix, tree, is_public);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.module().globs.push(segments(prefix));
                return self.mention(prefix, kind(MentionKind::Glob));
            }
        };
        let path = if last == "self" { prefix.to_vec() } else { [prefix, &[last]].concat() };
        if let Some(name) = rename.or(path.last().copied()) {
            self.module().used.push((name.to_string(), segments(&path)));
        }
        self.mention(&path, kind(MentionKind::Item));
    }

    /// Finds the paths in a macro's arguments or body, which have no syntax tree.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is_punctuation = |token: &TokenTree, mark| match token {
            TokenTree::Punct(punctuation) => punctuation.as_char() == mark,
            _ => false,
        };
        let mut path = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            let ends_in = |mark, count| {
                let last = tokens[..index].iter().rev().take(count);
                last.filter(|token| is_punctuation(token, mark)).count() == count
            };
            match token {
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Ident(name) if ends_in(':', 2) && !path.is_empty() => path.push(name),
                // A field or a method, unless it ends a range.
                TokenTree::Ident(_) if ends_in('.', 1) && !ends_in('.', 2) => {}
                TokenTree::Ident(name) => {
                    self.mention(&path, MentionKind::Item);
                    path = vec![name];
                }
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
        self.mention(&path, MentionKind::Item);
    }
}

impl Visit<'_> for Visitor<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = head(item);
        if is_for_tests(attributes) {
            return;
        }
        if let Some(name) = name.map(Ident::to_string) {
            if attributes.iter().any(|attribute| attribute.path().is_ident("macro_export")) {
                let path = [&self.name[..], std::slice::from_ref(&name)].concat();
                self.source.modules.entry(vec![]).or_default().used.push((name.clone(), path));
            }
            self.module().defined.insert(name);
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_for_tests(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_mod(&mut self, module: &ItemMod) {
        let file_module = self.module().file_module.clone();
        self.name.push(module.ident.to_string());
        self.folder.push(module.ident.to_string());
        if let Some((_, items)) = &module.content {
            self.module().file_module = file_module;
            for item in items {
                self.visit_item(item);
            }
        } else {
            let file = path_attribute(&module.attrs).map(|path| self.file.with_file_name(path));
            self.children.push(Child {
                name: self.name.clone(),
                folder: self.folder.clone(),
                file,
            });
        }
        self.name.pop();
        self.folder.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.add_use(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            let names: Vec<_> = path.segments.iter().map(|segment| &segment.ident).collect();
            self.mention(&names, MentionKind::Item);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn segments(path: &[&Ident]) -> Segments {
    path.iter().map(ToString::to_string).collect()
}

/// An item's attributes, and the name that it defines, unless that is a module's.
fn head(item: &Item) -> (&[Attribute], Option<&Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Mod(item) => (&item.attrs, None),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("cfg")).any(|list| {
        let condition = list.tokens.to_string().replace(' ', "");
        condition == "test" || condition.starts_with("all(test,")
    })
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    attributes.iter().find_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("path") => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
            _ => None,
        },
        _ => None,
    })
}
