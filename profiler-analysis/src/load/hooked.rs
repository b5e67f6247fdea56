//! Names the functions that a process with compiler hooks, and no daemon, knew only by address.

use std::cell::RefCell;

use ktau_core::model::code_address;
use ktau_core::model::profile::{Function, Profile};
use ktau_core::model::tree::TreeBuilder;
use ktau_symbols::NameCache;

pub(super) fn name_functions(profile: &mut Profile) {
    thread_local! {
        /// A job's ranks have a record each, and all run one program.
        static NAMES: RefCell<NameCache> = RefCell::default();
    }
    NAMES.with_borrow_mut(|names| name_with(profile, names));
}

fn name_with(profile: &mut Profile, names: &mut NameCache) {
    let is_unnamed = |Function { name, .. }: &Function| {
        code_address::parse_name(name).is_some() || code_address::parse_place(name).is_some()
    };
    for mpi in profile.threads.iter_mut().filter_map(|thread| thread.mpi.as_mut()) {
        if mpi.collectives.iter().any(|site| code_address::parse_place(&site.name).is_some()) {
            names.name_collectives(mpi);
        }
    }
    let mut unnamed_file = None;
    for tree in profile.threads.iter_mut().map(|thread| &mut thread.tree) {
        if tree.functions.iter().any(is_unnamed) {
            names.name_functions(&mut tree.functions);
            // Functions that now have one name become one.
            let mut joined = TreeBuilder::default();
            joined.add(tree, usize::MAX);
            *tree = joined.finish();
            let unnamed = tree.functions.iter().find(|function| is_unnamed(function));
            unnamed_file = unnamed_file.or(unnamed.map(|function| function.file.clone()));
        }
    }
    profile.warnings.extend(unnamed_file.map(|file| {
        format!("functions are shown by address where a file is stripped, rebuilt or gone: {file}")
    }));
}
