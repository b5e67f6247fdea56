//! Man pages and shell completions, made from the definition of a command line.

use std::env;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;

/// Not one of clap's arguments, since completions offer even the hidden ones.
const REQUEST: &str = "--write-manual";

/// Each shell, and the folder in which it looks for completions.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::Zsh, "zsh/site-functions"),
];

/// Serves `PROGRAM --write-manual PREFIX/share`, which is for those who make packages.
pub fn write_if_asked<Program: CommandFactory>() -> Option<ExitCode> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [request, share] = &arguments[..] else { return None };
    (request == REQUEST).then(|| match write(Program::command(), Path::new(share)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    })
}

fn write(mut command: Command, share: &Path) -> Result<()> {
    let failure = |folder: &Path| format!("cannot write to {}", folder.display());
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)
        .and_then(|()| clap_mangen::generate_to(command.clone(), &pages))
        .with_context(|| failure(&pages))?;

    let name = command.get_name().to_owned();
    for (shell, folder) in COMPLETIONS {
        let folder = share.join(folder);
        fs::create_dir_all(&folder)
            .and_then(|()| clap_complete::generate_to(shell, &mut command, &name, &folder))
            .with_context(|| failure(&folder))?;
    }
    Ok(())
}
