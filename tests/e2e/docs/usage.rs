//! Holds command lines against what `--help` says.

use std::collections::HashMap;
use std::process::Command;

use ktau_tests::{Process, built, defined_options};

/// Programs that take a command after some arguments of their own.
const LAUNCHERS: [&str; 7] = ["env", "mpiexec", "mpirun", "srun", "taskset", "time", "timeout"];

#[derive(Default)]
pub struct Usage {
    /// By program and subcommand. `None` if there is no such subcommand.
    helps: HashMap<Vec<String>, Option<String>>,
    pub checked: usize,
}

impl Usage {
    /// What is wrong with the commands of ktau on a line. Unless it `is_shell`, it may be a
    /// sentence that starts with a program's name.
    pub fn mistakes(&mut self, line: &str, is_shell: bool) -> Vec<String> {
        let words = words(line);
        let commands = words.split(|word| matches!(word.as_str(), "|" | "||" | "&" | "&&" | ";"));
        commands.filter_map(of_ktau).filter_map(|words| self.mistake(words, is_shell)).collect()
    }

    fn mistake(&mut self, words: &[String], is_shell: bool) -> Option<String> {
        let has_subcommand = words.get(1).is_some_and(|word| !word.starts_with('-'));
        let (name, arguments) = words.split_at(1 + usize::from(has_subcommand));
        let help = self.helps.entry(name.to_vec()).or_insert_with(|| help(name));
        let Some(help) = help else {
            return is_shell.then(|| format!("there is no `{}`", name.join(" ")));
        };
        self.checked += 1;
        let known: Vec<_> = help.lines().flat_map(defined_options).collect();
        let own = arguments.iter().take_while(|word| *word != "--");
        let mut options = own.filter_map(|word| word.trim_matches(['[', ']']).split('=').next());
        let is_option = |word: &str| word.len() > 1 && word.starts_with('-');
        let unknown = options.find(|word| is_option(word) && !known.contains(word))?;
        Some(format!("`{}` has no {unknown}", name.join(" ")))
    }
}

fn help(name: &[String]) -> Option<String> {
    let mut command = Command::new(built(file_name(&name[0])));
    let ended = Process::run(command.args(&name[1..]).arg("--help"));
    (ended.status == 0).then_some(ended.stdout)
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The words of a command from `ktau` or `ktaud` on, if that is what it runs.
fn of_ktau(command: &[String]) -> Option<&[String]> {
    let start = command.iter().position(|word| matches!(file_name(word), "ktau" | "ktaud"))?;
    let is_setting = |word: &str| matches!(word, "$" | "sudo" | "-E") || word.contains('=');
    let launcher = command[..start].iter().find(|word| !is_setting(word));
    launcher.is_none_or(|word| LAUNCHERS.contains(&word.as_str())).then(|| &command[start..])
}

/// Splits a line at the spaces outside quotes and parentheses, up to its comment.
fn words(line: &str) -> Vec<String> {
    let mut closing = None;
    let words = line.split(|letter| {
        closing = match (closing, letter) {
            (None, '\'' | '"') => Some(letter),
            (None, '(') => Some(')'),
            _ => closing.filter(|&closing| closing != letter),
        };
        closing.is_none() && letter == ' '
    });
    let words = words.filter(|word| !word.is_empty()).take_while(|word| !word.starts_with('#'));
    let separated = words.flat_map(|word| match word.strip_suffix(';') {
        Some(word) => vec![word, ";"],
        None => vec![word],
    });
    separated.map(String::from).collect()
}
