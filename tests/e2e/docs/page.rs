//! Finds the code in a page of Markdown.

use std::fs;
use std::path::Path;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub struct Page {
    pub name: String,
    blocks: Vec<Block>,
    /// Code within sentences and tables, by line.
    spans: Vec<(usize, String)>,
}

pub struct Block {
    pub line: usize,
    is_shell: bool,
    /// The status that it must end with, if it is marked as tested.
    status: Option<i32>,
    /// Without prompts and output, and with continued lines joined.
    commands: Vec<String>,
}

impl Page {
    pub fn all() -> impl Iterator<Item = Self> {
        let files = ["", "docs"].into_iter().flat_map(|folder| {
            let entries = fs::read_dir(Path::new(CHECKOUT).join(folder)).unwrap();
            entries.map(move |entry| Path::new(folder).join(entry.unwrap().file_name()))
        });
        files.filter(|file| file.extension() == Some("md".as_ref())).map(|file| Self::read(&file))
    }

    fn read(file: &Path) -> Self {
        let text = fs::read_to_string(Path::new(CHECKOUT).join(file)).unwrap();
        let mut page = Self { name: file.display().to_string(), blocks: vec![], spans: vec![] };
        let mut lines = (1..).zip(text.lines().map(str::trim_start));
        let mut status = None;
        while let Some((number, line)) = lines.next() {
            if let Some(language) = line.strip_prefix("```") {
                let body = lines.by_ref().map(|(_, line)| line).take_while(|line| *line != "```");
                page.blocks.push(Block::new(number, language, status.take(), body));
            } else {
                assert!(status.is_none(), "{}:{number}: a block must follow the mark", page.name);
                status = marked_status(line);
                let spans = line.split('`').skip(1).step_by(2);
                page.spans.extend(spans.map(|span| (number, span.to_owned())));
            }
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

    pub fn tested(&self) -> impl Iterator<Item = (&Block, i32)> {
        self.blocks.iter().filter_map(|block| Some((block, block.status?)))
    }
}

fn marked_status(line: &str) -> Option<i32> {
    let detail = line.strip_prefix("<!-- tested")?.trim_end_matches("-->").trim();
    let status = if detail.is_empty() { "0" } else { detail.trim_start_matches(": exits ") };
    Some(status.parse().unwrap_or_else(|_| panic!("`{line}` is no mark that the test knows")))
}

impl Block {
    fn new<'a>(
        line: usize,
        language: &str,
        status: Option<i32>,
        body: impl Iterator<Item = &'a str>,
    ) -> Self {
        let body = body.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
        let prompt = if language == "console" { "$ " } else { "" };
        let commands = body.lines().filter_map(|line| line.strip_prefix(prompt)).map(String::from);
        let is_shell = matches!(language, "sh" | "bash" | "console");
        Self { line, is_shell, status, commands: commands.collect() }
    }

    pub fn script(&self) -> String {
        self.commands.join("\n")
    }
}
