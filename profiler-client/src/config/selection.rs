//! Which regions are recorded: include and exclude patterns, and TAU's select file.

use ktau_core::engine::Site;
use ktau_core::engine::site::flag;
use ktau_core::glob::Glob;

type Pattern = Glob<u8>;
/// Reads a pattern of one kind of list.
type Syntax = fn(&[u8]) -> Pattern;

#[derive(Debug, Default)]
pub struct Selection {
    pub names: Lists,
    files: Lists,
}

#[derive(Debug, Default)]
pub struct Lists {
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
}

impl Lists {
    fn admit(&self, spellings: &[&[u8]]) -> bool {
        let any = |list: &[Pattern]| {
            list.iter().any(|pattern| spellings.iter().any(|name| pattern.matches(name)))
        };
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }
}

impl Selection {
    pub fn has_name_patterns(&self) -> bool {
        !(self.names.include.is_empty() && self.names.exclude.is_empty())
    }

    /// For a function that goes by all of these names.
    pub fn admits_names(&self, spellings: &[&[u8]]) -> bool {
        self.names.admit(spellings)
    }

    /// A hooked function's name has been judged before. An unknown file does not count against it.
    pub fn admits(&self, site: &Site) -> bool {
        let base_name = site.file.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        site.flags & flag::EXCLUDED == 0
            && (site.flags & flag::ADDRESS != 0 || self.names.admit(&[site.name]))
            && (site.file.is_empty() || self.files.admit(&[site.file, base_name]))
    }

    /// Adds the lists of a select file, and returns the first thing that is wrong with it.
    pub fn add_select_file(&mut self, text: &[u8]) -> Option<String> {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
        let (mut section, mut fault): (Option<&[u8]>, _) = (None, None);
        for (number, line) in
            (1..).zip(text.split(|&byte| byte == line_end).map(<[u8]>::trim_ascii))
        {
            let mut complain = |why: &str| _ = fault.get_or_insert(format!("line {number} {why}"));
            match section {
                _ if line.is_empty() || line.starts_with(b"#") => {}
                Some(_) if line.strip_prefix(b"END_") == section => section = None,
                Some(name) => {
                    let unquoted =
                        line.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
                    if let Some((list, pattern)) = self.list(name) {
                        list.push(pattern(unquoted.unwrap_or(line)));
                    }
                }
                None => {
                    section = line.strip_prefix(b"BEGIN_");
                    match section {
                        Some(name) if self.list(name).is_some() => {}
                        Some(_) => complain("begins a section that is not known, and is ignored"),
                        None => complain("lies outside every list, and is ignored"),
                    }
                }
            }
        }
        let unended = section.map(|_| "its last list has no END line");
        let empty = text.trim_ascii().is_empty().then_some("it is empty, and leaves nothing out");
        fault.or(unended.or(empty).map(str::to_owned))
    }

    fn list(&mut self, section: &[u8]) -> Option<(&mut Vec<Pattern>, Syntax)> {
        match section {
            b"INCLUDE_LIST" => Some((&mut self.names.include, Glob::tau)),
            b"EXCLUDE_LIST" => Some((&mut self.names.exclude, Glob::tau)),
            b"FILE_INCLUDE_LIST" => Some((&mut self.files.include, Glob::bytes)),
            b"FILE_EXCLUDE_LIST" => Some((&mut self.files.exclude, Glob::bytes)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_select_file_may_come_from_any_editor() {
        let file = "# comment\nBEGIN_EXCLUDE_LIST\n  \"#sort(int *)\"\t\nf?\nEND_EXCLUDE_LIST\n\n\
                    BEGIN_FILE_EXCLUDE_LIST\n*.h\nEND_FILE_EXCLUDE_LIST";
        for text in [
            file.to_owned(),
            file.replace('\n', "\r"),
            format!("\u{feff}{}\r\n", file.replace('\n', "\r\n")),
        ] {
            let mut selection = Selection::default();
            assert_eq!(selection.add_select_file(text.as_bytes()), None);
            let admits = |name: &str, file: &str| {
                selection.admits(&Site::new(name.as_bytes(), file.as_bytes(), 1))
            };
            assert!(!admits("void sort(int *)", "a.c") && admits("void sort(int x)", "a.c"));
            assert!(!admits("f1", "") && admits("f12", "") && !admits("f12", "src/a.h"));
        }
    }

    #[test]
    fn faults_of_a_select_file_are_named() {
        let fault = |text: &str| Selection::default().add_select_file(text.as_bytes());
        assert!(fault("\nmain\n").is_some_and(|fault| fault.starts_with("line 2 ")));
        assert!(fault("BEGIN_EXCLUDE_LIST\nmain\n").is_some_and(|fault| fault.contains("END")));
        assert!(fault(" \n").is_some_and(|fault| fault.contains("empty")));
        assert!(fault("BEGIN_LOOPS\nEND_LOOPS").is_some_and(|fault| fault.contains("not known")));
    }
}
