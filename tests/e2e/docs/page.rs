//! Finds the code in a page of Markdown.

use std::fs;
use std::path::Path;

use ktau_tests::CHECKOUT;

pub struct Page {
    pub name: String,
    blocks: Vec<Block>,
    /// Code within sentences and tables, by line.
    spans: Vec<(usize, String)>,
}

pub struct Block {
    pub line: usize,
    is_shell: bool,
    pub mark: Option<Mark>,
    pub text: String,
    /// Without prompts and output, and with continued lines joined.
    pub commands: Vec<String>,
}

/// A comment on the line before a block. CONTRIBUTING.md says what each means.
#[derive(PartialEq)]
pub enum Mark {
    NotRun,
    Exits(i32),
    SavedAs(String),
    RunsOnAfter(String),
    AfterCtrlC,
}

impl Page {
    pub fn all() -> impl Iterator<Item = Self> {
        let files = ["", "docs"].into_iter().flat_map(|folder| {
            let entries = fs::read_dir(Path::new(CHECKOUT).join(folder)).unwrap();
            entries.map(move |entry| Path::new(folder).join(entry.unwrap().file_name()))
        });
        let names = files.map(|file| file.display().to_string());
        names.filter(|name| name.ends_with(".md")).map(|name| Self::read(&name))
    }

    pub fn read(name: &str) -> Self {
        Self::parse(name, &fs::read_to_string(Path::new(CHECKOUT).join(name)).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.to_owned(), blocks: vec![], spans: vec![] };
        let mut lines = (1..).zip(text.lines());
        let mut mark = None;
        while let Some((number, line)) = lines.next() {
            let line = line.trim();
            if let Some(language) = line.strip_prefix("```") {
                let body = lines.by_ref().map(|(_, line)| line);
                let body =
                    body.take_while(|line| line.trim() != "```").flat_map(|line| [line, "\n"]);
                page.blocks.push(Block::new(number, language, mark.take(), body.collect()));
                continue;
            }
            assert!(mark.is_none(), "{name}:{number}: a block must follow the mark");
            mark = line.strip_prefix("<!--").map(|comment| {
                let known = Mark::parse(comment.trim_end_matches("-->").trim());
                known.unwrap_or_else(|| panic!("{name}:{number}: CONTRIBUTING.md has no such mark"))
            });
            let spans = line.split('`').skip(1).step_by(2);
            page.spans.extend(spans.map(|span| (number, span.to_owned())));
        }
        page
    }

    /// All that may be a command: its line or its block's, its text, and whether it surely is one.
    pub fn commands(&self) -> impl Iterator<Item = (usize, &str, bool)> {
        let fenced = self.blocks.iter().flat_map(|block| {
            block.commands.iter().map(|command| (block.line, command.as_str(), block.is_shell))
        });
        fenced.chain(self.spans.iter().map(|(line, span)| (*line, span.as_str(), false)))
    }

    /// The blocks that a reader runs or saves.
    pub fn steps(&self) -> impl Iterator<Item = &Block> {
        let is_step = |block: &&Block| match &block.mark {
            None => block.is_shell,
            Some(mark) => *mark != Mark::NotRun,
        };
        self.blocks.iter().filter(is_step)
    }
}

impl Mark {
    fn parse(comment: &str) -> Option<Self> {
        Some(match comment.split_once(": ") {
            Some(("not run", _reason)) => Self::NotRun,
            Some(("exits", status)) => Self::Exits(status.parse().ok()?),
            Some(("saved as", file)) => Self::SavedAs(file.to_owned()),
            Some(("runs on after", words)) => Self::RunsOnAfter(words.to_owned()),
            None if comment == "after Ctrl-C" => Self::AfterCtrlC,
            _ => return None,
        })
    }
}

impl Block {
    fn new(line: usize, language: &str, mark: Option<Mark>, text: String) -> Self {
        let prompt = if language == "console" { "$ " } else { "" };
        let joined = text.replace("\\\n", " ");
        let commands = joined.lines().filter_map(|line| line.trim().strip_prefix(prompt));
        let commands = commands.filter(|command| !command.is_empty() && !command.starts_with('#'));
        let commands = commands.map(String::from).collect();
        let is_shell = matches!(language, "sh" | "bash" | "shell" | "console");
        Self { line, is_shell, mark, text, commands }
    }
}
