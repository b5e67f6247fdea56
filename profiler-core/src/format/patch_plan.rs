//! How to patch one program or library for `--instrument`.
//!
//! A collector makes the plan, and `libktau_instrument.so` carries it out. An *address* is as the
//! file states it, and an *offset* counts from the start of the trampolines, so one plan serves
//! wherever both are loaded.
//!
//! The library finds the collector by [`Planner`]. It sends the token with the open file, and reads
//! the plan up to the end of the stream. An empty answer means that there is nothing to do.

use std::fmt;

use crate::engine::site;

const VERSION: u64 = 1;

/// The environment variable that holds a [`Planner`].
pub const PLANNER_VARIABLE: &str = "KTAU_PLANNER";

/// The trampolines begin with the address of each, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Hook {
    Enter,
    Leave,
    /// The function goes on after an exception or a `longjmp`.
    Resume,
}

impl Hook {
    pub const COUNT: usize = 3;
    /// A trampoline steps over this much of the stack, pushes a key and calls the hook, which
    /// removes both as it returns.
    pub const RED_ZONE: u8 = 128;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PatchPlan {
    /// [`hash_code`] of the executable segments. Nothing is patched unless memory has the same.
    pub code_hash: u64,
    pub trampolines: Vec<u8>,
    /// The 32-bit displacements in the trampolines, from an offset to an address.
    pub to_code: Vec<Displacement>,
    /// Those in the code, from an address to an offset.
    pub to_trampolines: Vec<Displacement>,
    /// The other bytes of the code that change, by address.
    pub bytes: Vec<(u64, u8)>,
    pub functions: Vec<PatchedFunction>,
    /// For the reader of the profile.
    pub warnings: Vec<String>,
}

/// Four bytes that hold the distance from their own end to `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Displacement {
    pub place: u64,
    pub target: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PatchedFunction {
    pub name: String,
    /// Empty unless it takes this to tell the function from another.
    pub file: String,
}

impl PatchedFunction {
    pub fn site(&self) -> site::Site<'_> {
        let flags = if self.file.is_empty() { 0 } else { site::flag::SEPARATE };
        let site = site::Site::new(self.name.as_bytes(), self.file.as_bytes(), 0);
        // A marked region of the same name is another region.
        site::Site { key: site::hash(site.key, b"patched").max(1), flags, ..site }
    }
}

pub fn hash_code<'a>(segments: impl Iterator<Item = &'a [u8]>) -> u64 {
    segments.fold(0, site::hash)
}

impl PatchPlan {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer(Vec::new());
        out.words([VERSION, self.code_hash]);
        out.bytes(&self.trampolines);
        for list in [&self.to_code, &self.to_trampolines] {
            out.list(list, |out, it| out.words([it.place, it.target]));
        }
        out.list(&self.bytes, |out, &(address, byte)| out.words([address, byte.into()]));
        out.list(&self.functions, |out, function| {
            out.bytes(function.name.as_bytes());
            out.bytes(function.file.as_bytes());
        });
        out.list(&self.warnings, |out, warning| out.bytes(warning.as_bytes()));
        out.0
    }

    /// `None` if it is cut short, or of another version.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut input = Reader(bytes);
        input.word().filter(|&version| version == VERSION)?;
        let displacement =
            |input: &mut Reader| Some(Displacement { place: input.word()?, target: input.word()? });
        Some(Self {
            code_hash: input.word()?,
            trampolines: input.bytes()?.to_vec(),
            to_code: input.list(displacement)?,
            to_trampolines: input.list(displacement)?,
            bytes: input.list(|input| Some((input.word()?, input.word()? as u8)))?,
            functions: input
                .list(|input| Some(PatchedFunction { name: input.text()?, file: input.text()? }))?,
            warnings: input.list(Reader::text)?,
        })
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn words<const N: usize>(&mut self, words: [u64; N]) {
        self.0.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.words([bytes.len() as u64]);
        self.0.extend_from_slice(bytes);
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.words([items.len() as u64]);
        items.iter().for_each(|item| write(self, item));
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    fn bytes(&mut self) -> Option<&[u8]> {
        let len = self.word()? as usize;
        self.0.split_off(..len)
    }

    fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(str::to_owned)
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.word()?).map(|_| read(self)).collect()
    }
}

/// Where a launched program gets its plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Planner {
    /// The number in the name of its socket, which anybody can see.
    pub socket: u64,
    /// Shows the planner that a request comes from its command.
    pub token: u64,
    /// Whoever else holds the socket must not be able to send code.
    pub uid: u32,
    /// How many the launcher had itself. A program that has more may be killed for connecting.
    pub seccomp_filters: u32,
    /// Whether a pattern names a library.
    pub wants_libraries: bool,
}

impl Planner {
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(':').map(|number| u64::from_str_radix(number, 16).ok());
        let mut next = || numbers.next().flatten();
        let (socket, token, uid, filters) = (next()?, next()?, next()?, next()?);
        let (uid, seccomp_filters, wants_libraries) = (uid as u32, filters as u32, next()? != 0);
        Some(Self { socket, token, uid, seccomp_filters, wants_libraries })
    }

    /// In the abstract namespace.
    pub fn socket_name(&self) -> String {
        format!("ktau-planner-{:x}", self.socket)
    }

    /// What comes with the file.
    pub fn request(&self, is_program: bool) -> [u8; 9] {
        let mut request = [is_program.into(); 9];
        request[..8].copy_from_slice(&self.token.to_le_bytes());
        request
    }
}

impl fmt::Display for Planner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { socket, token, uid, seccomp_filters, wants_libraries } = *self;
        write!(f, "{socket:x}:{token:x}:{uid:x}:{seccomp_filters:x}:{}", u8::from(wants_libraries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_plan_is_read_only_if_whole() {
        let plan = PatchPlan {
            code_hash: 7,
            trampolines: vec![1, 2, 3],
            to_code: vec![Displacement { place: 1, target: 2 }],
            to_trampolines: vec![Displacement { place: 3, target: 4 }],
            bytes: vec![(5, 0xe9)],
            functions: vec![PatchedFunction { name: "f".into(), file: "a.c".into() }],
            warnings: vec!["g is left alone".into()],
        };
        let bytes = plan.encode();
        assert_eq!(PatchPlan::decode(&bytes), Some(plan));
        assert!((0..bytes.len()).all(|len| PatchPlan::decode(&bytes[..len]).is_none()));
    }
}
