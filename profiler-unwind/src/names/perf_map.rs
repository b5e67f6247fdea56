//! The file `/tmp/perf-PID.map`, in which a runtime lists the code that it has generated.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use ktau_core::text;

use super::name::Name;

/// The rest of a longer file is not read.
const MAX_BYTES: u64 = 128 << 20;

/// A runtime that writes a perf map when it is asked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// Node.js.
    Node,
    /// HotSpot.
    Java,
}

impl Runtime {
    /// The runtime that a program or library is.
    pub fn of(path: &Path) -> Option<Self> {
        match path.file_name()?.to_str()?.split('.').next()? {
            "node" | "nodejs" | "libnode" => Some(Self::Node),
            "libjvm" => Some(Self::Java),
            _ => None,
        }
    }

    /// What to tell a user whose process has no perf map.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Node => {
                "JavaScript functions have no names, because Node wrote no perf map. Run node with \
                 --perf-basic-prof --interpreted-frames-native-stack"
            }
            Self::Java => {
                "Java methods have no names, because the JVM wrote no perf map. Run java with \
                 -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, \
                 or with the first alone and run `jcmd PID Compiler.perfmap` before ktaud ends"
            }
        }
    }
}

/// The names of a process's generated code. Where code was replaced, the latest name holds.
#[derive(Debug, Default)]
pub struct PerfMap {
    /// By their start, each with its end. None overlap.
    functions: BTreeMap<u64, (u64, Arc<Name>)>,
}

impl PerfMap {
    /// Skips the lines that are not `START SIZE NAME`.
    pub fn read(file: impl Read) -> Self {
        let mut map = Self::default();
        for line in BufReader::new(file.take(MAX_BYTES)).split(b'\n').map_while(Result::ok) {
            map.add(text::from_bytes(line.trim_ascii()).as_str());
        }
        map
    }

    /// The function at an address of the process.
    pub fn name(&self, address: u64) -> Option<&Arc<Name>> {
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let (start, rest) = line.split_once(' ')?;
        let (size, description) = rest.trim_start().split_once(' ')?;
        let (start, size) = (hex(start)?, hex(size).filter(|&size| size != 0)?);
        let end = start.checked_add(size)?;
        while let Some((&old, _)) =
            self.functions.range(..end).next_back().filter(|(_, (end, _))| *end > start)
        {
            self.functions.remove(&old);
        }
        let description = description.trim_start();
        let other = || Name { name: description.to_owned(), ..Name::default() };
        let name = javascript(description).or_else(|| java(description)).unwrap_or_else(other);
        self.functions.insert(start, (end, Arc::new(name)));
        Some(())
    }
}

/// `JS:*parse /app/a.js:3:14`, where the sign tells the compiler that made this copy.
fn javascript(description: &str) -> Option<Name> {
    let (kind, rest) = description.split_once(':')?;
    ["JS", "LazyCompile", "Function", "Script", "Eval"].contains(&kind).then_some(())?;
    let rest = rest.trim_start_matches(['*', '~', '^', '+', '\'']);
    let (name, mut file) = rest.split_at(rest.find(" /").or_else(|| rest.rfind(' '))?);
    let mut line = 0;
    while let Some((before, number)) = file.rsplit_once(':')
        && let Ok(number) = number.parse()
    {
        (file, line) = (before, number);
    }
    let file = file.trim_start().to_owned();
    let name = match name {
        "" => format!("(anonymous {}:{line})", file.rsplit('/').next()?),
        name => name.to_owned(),
    };
    Some(Name { name, file, line, object: String::new() })
}

/// `int app.Parser.parse(java.lang.String, int)`
fn java(description: &str) -> Option<Name> {
    let (before, _) = description.strip_suffix(')')?.split_once('(')?;
    let (_, name) =
        before.split_once(' ').filter(|(_, it)| it.contains('.') && !it.contains(' '))?;
    Some(Name { name: name.to_owned(), ..Name::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_lines_give_bare_names_and_the_latest_holds() {
        let map = PerfMap::read(
            &b"1000 100 JS:~old /a.js:1:1\r\n\
               1080 20 JS:*get size /my app/a.js:3:14\n\
               not a line\n\
               2000 10 LazyCompile:~ node:internal/main:7\n\
               0x0000000000003000 0x0000000000000010 int app.Parser.parse(java.lang.String, int)\n\
               4000 10 StubRoutines (1)\n\
               ffffffffffffffff 10 wraps"[..],
        );
        let at = |address| map.name(address).map(|it| (&it.name[..], &it.file[..], it.line));
        assert_eq!(at(0x1000), None);
        assert_eq!(at(0x109f), Some(("get size", "/my app/a.js", 3)));
        assert_eq!(at(0x10a0), None);
        assert_eq!(at(0x2000), Some(("(anonymous main:7)", "node:internal/main", 7)));
        assert_eq!(at(0x3008), Some(("app.Parser.parse", "", 0)));
        assert_eq!(at(0x4000), Some(("StubRoutines (1)", "", 0)));
        assert_eq!(at(u64::MAX), None);
    }
}
