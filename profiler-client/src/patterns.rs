//! Which regions are recorded: include and exclude patterns, and TAU's select file.

use ktau_core::engine::Site;
use ktau_core::engine::site::flag;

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

/// `?` matches one byte.
#[derive(Debug)]
pub struct Pattern {
    text: Vec<u8>,
    /// The byte that matches any run. In TAU's function patterns, `*` is a pointer.
    any: u8,
}

impl Pattern {
    pub fn glob(text: &[u8]) -> Self {
        Self { text: text.to_vec(), any: b'*' }
    }

    fn matches(&self, name: &[u8]) -> bool {
        let (mut at, mut read) = (0, 0);
        // Where to go on from if the last wildcard has to take one more byte.
        let mut retry = None;
        while read < name.len() {
            match self.text.get(at) {
                Some(&byte) if byte == self.any => {
                    at += 1;
                    retry = Some((at, read + 1));
                }
                Some(&byte) if byte == b'?' || byte == name[read] => {
                    (at, read) = (at + 1, read + 1)
                }
                _ => {
                    let Some(place) = retry else { return false };
                    (at, read) = place;
                    retry = Some((at, read + 1));
                }
            }
        }
        self.text[at..].iter().all(|&byte| byte == self.any)
    }
}

impl Lists {
    fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    fn admit(&self, spellings: &[&[u8]]) -> bool {
        let any = |list: &[Pattern]| {
            list.iter().any(|pattern| spellings.iter().any(|name| pattern.matches(name)))
        };
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.files.is_empty()
    }

    /// What is not known of a site, its file or a hooked function's name, does not count against it.
    pub fn admits(&self, site: &Site) -> bool {
        let base_name = site.file.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        (site.flags & flag::ADDRESS != 0 || self.names.admit(&[site.name]))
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
                    if let Some((list, any)) = self.list(name) {
                        list.push(Pattern { text: unquoted.unwrap_or(line).to_vec(), any });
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

    fn list(&mut self, section: &[u8]) -> Option<(&mut Vec<Pattern>, u8)> {
        match section {
            b"INCLUDE_LIST" => Some((&mut self.names.include, b'#')),
            b"EXCLUDE_LIST" => Some((&mut self.names.exclude, b'#')),
            b"FILE_INCLUDE_LIST" => Some((&mut self.files.include, b'*')),
            b"FILE_EXCLUDE_LIST" => Some((&mut self.files.exclude, b'*')),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_runs_and_single_bytes() {
        let matches =
            |pattern: &str, name: &str| Pattern::glob(pattern.as_bytes()).matches(name.as_bytes());
        assert!(matches("a*c", "abcbc") && matches("*", "") && matches("a?c*", "abc"));
        assert!(!matches("a*c", "abcb") && !matches("a?", "a") && !matches("", "a"));
    }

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
