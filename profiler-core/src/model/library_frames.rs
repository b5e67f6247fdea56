//! Gives the cost of standard libraries to the program's functions that called them.
//!
//! By their innermost frames, all programs spend their time in `write`, `malloc` and `futex`. The
//! reader wants to know which of their own functions asked for that.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::model::profile::{CallTree, Function, Node, Thread};

/// Which frames of the stacks a view has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Frames {
    #[default]
    All,
    /// See [`CallTree::without_library_frames`].
    Program,
}

impl Frames {
    /// The thread's [shown tree](Thread::shown_tree), with these frames.
    pub fn of(self, thread: &Thread) -> Cow<'_, CallTree> {
        match (self, thread.shown_stacks()) {
            (Self::Program, Some(stacks)) => Cow::Owned(stacks.tree.without_library_frames(None)),
            _ => Cow::Borrowed(thread.shown_tree()),
        }
    }
}

/// From the program's own code down to the kernel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Program,
    /// A language's standard library.
    Library,
    /// libc, allocators, interpreters and their like.
    System,
}

// These are the starts of names, with spaces between them.
const SYSTEM_OBJECTS: &str = "libc.so libc-2 libc.musl ld-linux ld-2 ld-musl libpthread libm.so \
    libm-2 libdl. librt. libgcc_s libstdc++ libc++ libgfortran libgomp libomp. libjemalloc \
    libtcmalloc libmimalloc [vdso] linux-vdso python2 python3 libpython libjvm. libnode. libktau \
    libmpi libopen-pal libopen-rte libpmix mca_ libucp libuct libucs libfabric";
/// Go's runtime, and glibc in a static program.
const SYSTEM_NAMES: &str = "runtime. runtime/ syscall. internal/ __libc_ __GI_ _IO_ _int_ \
    __pthread_ ___pthread_ __futex_ __lll_ __mem __str __syscall_cancel __internal_syscall";
const LIBRARY_NAMES: &str = "std:: core:: alloc:: <std:: <core:: <alloc:: __gnu_cxx:: os. net. \
    net/ time. sync. sync/ io. bufio. fmt. log. strconv. reflect. java. jdk. sun.";
const LIBRARY_FILES: &str = "/rustc/ /usr/include/ <frozen";
/// Whole names: libc's common entries, which a static program has in its own file.
const LIBC_FUNCTIONS: &str = "read write readv writev pread pwrite pread64 pwrite64 open open64 \
    openat close fsync fdatasync send sendto sendmsg recv recvfrom recvmsg accept accept4 poll \
    ppoll select epoll_wait epoll_pwait nanosleep clock_nanosleep usleep sleep mmap mmap64 munmap \
    syscall malloc calloc realloc free memcpy memmove memset";

fn layer_of(function: &Function) -> Layer {
    let starts = |text: &str, list: &str| list.split(' ').any(|start| text.starts_with(start));
    let (name, file, object) = (&*function.name, &*function.file, function.object_name());
    if !function.is_frame() || starts(name, "MPI_ PMPI_") {
        Layer::Program
    } else if starts(file, LIBRARY_FILES) {
        Layer::Library
    } else if file.ends_with(".py") || file == "<string>" {
        let is_standard = file.contains("/lib/python3") && !file.contains("-packages/");
        if is_standard { Layer::Library } else { Layer::Program }
    } else if starts(object, SYSTEM_OBJECTS)
        || function.object.contains("/lib-dynload/")
        || starts(name, SYSTEM_NAMES)
        || LIBC_FUNCTIONS.split(' ').any(|known| known == name.trim_start_matches('_'))
        // Such as `[unknown]`, which must not take its callees' cost.
        || name.starts_with('[')
    {
        Layer::System
    } else if starts(name, LIBRARY_NAMES) {
        Layer::Library
    } else {
        Layer::Program
    }
}

/// The indices of the program's own frames in one stack or, if it has none, of those that are
/// nearest to being that.
pub fn own_frames(stack: &[Function]) -> Vec<usize> {
    let layers: Vec<Layer> = stack.iter().map(layer_of).collect();
    let nearest = layers.iter().min();
    (0..stack.len()).filter(|&index| Some(&layers[index]) == nearest).collect()
}

impl CallTree {
    /// The tree without the frames that have a caller of a higher layer, which gets their cost.
    /// What they call back stays, and so does a stack that is in libraries alone.
    ///
    /// Functions keep their indices. `kept` is one that counts as the program's own.
    pub fn without_library_frames(&self, kept: Option<usize>) -> Self {
        let mut layers: Vec<Layer> = self.functions.iter().map(layer_of).collect();
        layers[0] = Layer::System;
        if let Some(kept) = kept {
            layers[kept] = Layer::Program;
        }
        let mut nodes = vec![self.nodes[0].clone()];
        let mut children: HashMap<(u32, u32), u32> = HashMap::new();
        // For each node so far, the new node that has its cost.
        let mut holders = vec![0_u32];
        for node in &self.nodes[1..] {
            let (parent, function) = (holders[node.parent as usize], node.function);
            let parent_layer = layers[nodes[parent as usize].function as usize];
            let holder = match layers[function as usize] > parent_layer {
                true => parent,
                false => *children.entry((parent, function)).or_insert_with(|| {
                    nodes.push(Node { parent, function, own: Default::default(), ..*node });
                    nodes.len() as u32 - 1
                }),
            };
            nodes[holder as usize].own += &node.own;
            holders.push(holder);
        }
        Self { functions: self.functions.clone(), nodes }
    }
}
