//! `ktau top`: a live view of a running `ktaud` or `ktau run`.

mod rows;
mod view;

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ktau_core::model::profile::Profile;
use ktau_launch::live::Collector;
use ktau_launch::{options, signals};
use ratatui::Terminal;
use ratatui::backend::TermionBackend;
use ratatui::termion::event::Key;
use ratatui::termion::input::TermRead;
use ratatui::termion::raw::IntoRawMode;
use ratatui::termion::screen::IntoAlternateScreen;

use self::view::View;
use crate::output;

/// How soon a signal or a new size of the terminal is noticed.
const TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// The pid of the ktaud or `ktau run` to watch, if you have several
    pid: Option<u32>,
    /// How often to refresh
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = options::duration)]
    interval: Duration,
}

enum Event {
    Key(Key),
    Profile(Box<Result<Profile>>),
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let collector = choose(options.pid)?;
    let first = collector.profile().with_context(|| format!("cannot watch {}", collector.pid))?;
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "`ktau top` needs a terminal. In a script, send the collector SIGUSR1 and use `ktau report`"
    );
    // So that the terminal is put back as it was.
    let signals = signals::block()?;
    let screen = io::stdout().into_raw_mode()?.into_alternate_screen()?;
    let mut terminal = Terminal::new(TermionBackend::new(screen))?;
    let mut view = View::new(first, output::style(None).color);

    let ((keys, events), interval) = (mpsc::channel(), options.interval);
    let profiles = keys.clone();
    std::thread::Builder::new().spawn(move || fetch(&collector, interval, &profiles))?;
    std::thread::Builder::new().spawn(move || {
        let pressed = io::stdin().keys().filter_map(|key| match key {
            Err(error) if error.raw_os_error().is_some() => Some(Key::Char('q')),
            key => key.ok(),
        });
        pressed.chain([Key::Char('q')]).try_for_each(|key| keys.send(Event::Key(key)))
    })?;
    while !is_told_to_stop(&signals) {
        terminal.draw(|frame| view.draw(frame))?;
        match events.recv_timeout(TICK) {
            Ok(Event::Key(Key::Char('q') | Key::Ctrl('c'))) => break,
            Ok(Event::Key(key)) => view.press(key),
            Ok(Event::Profile(profile)) => match *profile {
                Ok(profile) => view.update(profile),
                Err(error) => view.ending = Some(error.to_string()),
            },
            Err(_) => {}
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn is_told_to_stop(signals: &OwnedFd) -> bool {
    signals::read(signals).is_ok_and(|signal| signal.number != libc::SIGUSR1)
}

fn fetch(collector: &Collector, interval: Duration, events: &Sender<Event>) {
    loop {
        std::thread::sleep(interval);
        let profile = collector.profile();
        let is_last = profile.is_err();
        if events.send(Event::Profile(Box::new(profile))).is_err() || is_last {
            return;
        }
    }
}

fn choose(pid: Option<u32>) -> Result<Collector> {
    let uid = rustix::process::geteuid().as_raw();
    let mut found = Collector::all()?;
    found.retain(|one| pid.map_or(uid == 0 || one.owner == uid, |pid| one.pid == pid));
    // Anybody can make a socket's name claim a pid.
    found.sort_by_key(|one| (one.owner != uid, one.owner));
    match (&found[..], pid) {
        ([one], _) | ([one, ..], Some(_)) => Ok(one.clone()),
        ([], Some(pid)) => bail!("{pid} is no ktaud or `ktau run`: `ktau top` alone lists yours"),
        ([], None) => bail!(
            "you have no run to watch: start one with `sudo ktaud -- COMMAND` or `ktau run -- COMMAND`"
        ),
        (several, None) => {
            let pids: Vec<_> = several.iter().map(|one| one.pid.to_string()).collect();
            bail!("several runs are going: choose with `ktau top PID` among {}", pids.join(", "))
        }
    }
}
