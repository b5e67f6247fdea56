//! Writes TAU's `profile.N.C.T`, in the form that pprof, ParaProf and Hatchet all accept.

mod fold;
mod metadata;
mod names;
mod rows;
mod sheet;

pub use self::fold::{DEPTH_LIMIT, FILE_BYTES_LIMIT, PATH_BYTES_LIMIT};
pub use self::metadata::{PEAK_RSS_ATTRIBUTE, run_tag, tag_in_header};
use self::names::Names;
use self::rows::ThreadTables;
use self::sheet::Sheet;
pub use self::sheet::{KPROFILE_FOLDER, Layout, METRIC_PREFIX};
use crate::model::profile::{Profile, Thread};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TauOptions {
    pub layout: Layout,
    /// The most frames in a call path, the root included; [`DEPTH_LIMIT`] at most.
    pub callpath_depth: Option<usize>,
}

pub fn file_name(thread: &Thread) -> String {
    format!("profile.{}.{}.{}", thread.node, thread.context, thread.thread)
}

/// The N, C and T of `profile.N.C.T`. TAU writes node -1 for a program that never set one.
pub fn parse_file_name(name: &str) -> Option<[i64; 3]> {
    let numbers = name.strip_prefix("profile.")?.split('.').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<i64>>>()?.try_into().ok()
}

/// What the files of all threads of a profile have in common.
pub(crate) struct Writer<'a> {
    profile: &'a Profile,
    names: Names<'a>,
    sheets: Vec<Sheet>,
    depth_limit: usize,
}

impl<'a> Writer<'a> {
    pub fn new(profile: &'a Profile, options: &TauOptions) -> Self {
        Self {
            profile,
            names: Names::new(profile, if options.layout == Layout::Kprofile { "()" } else { "" }),
            sheets: Sheet::all(options.layout, &profile.run),
            depth_limit: options.callpath_depth.unwrap_or(DEPTH_LIMIT),
        }
    }

    /// The files that each thread has.
    pub fn sheets(&self) -> &[Sheet] {
        &self.sheets
    }

    /// The figures of one of the profile's threads.
    pub fn thread(&'a self, thread: &'a Thread) -> ThreadTables<'a> {
        ThreadTables::new(self.profile, &self.names, thread, self.depth_limit)
    }
}
