//! Names the functions that a process with compiler hooks, and no daemon, knew only by address.

use ktau_core::code_address;
use ktau_core::profile::{Function, Profile};
use ktau_core::tree::TreeBuilder;
use ktau_symbols::NameCache;

pub(super) fn name_functions(profile: &mut Profile) {
    let is_unnamed = |function: &Function| code_address::parse_name(&function.name).is_some();
    let mut names = NameCache::default();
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
