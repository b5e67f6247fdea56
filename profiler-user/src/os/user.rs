//! The user whom a run is for.

use std::ffi::CString;
use std::io;

use rustix::process::{Gid, Uid};
use rustix::thread;
use uzers::os::unix::UserExt;

#[derive(Clone, Debug)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    groups: Vec<Gid>,
    /// The name and home directory, if the user database has them.
    pub account: Option<(String, String)>,
}

impl User {
    /// The user who ran `sudo ktaud`, unless that was root.
    pub fn invoking() -> Option<Self> {
        let number =
            |name: &str| std::env::var(name).ok()?.parse().ok().filter(|&id: &u32| id != u32::MAX);
        let uid =
            number("SUDO_UID").filter(|&uid| uid != 0 && rustix::process::geteuid().is_root())?;
        let mut user = Self::with_ids(uid, number("SUDO_GID")?);
        user.look_up();
        Some(user)
    }

    /// With no further groups.
    pub fn with_ids(uid: u32, gid: u32) -> Self {
        Self { uid, gid, groups: vec![Gid::from_raw(gid)], account: None }
    }

    /// Becomes the user, in a child that is about to execute `command`.
    pub fn hand_over(&self, command: &mut std::process::Command) -> io::Result<()> {
        if let Some((name, home)) = &self.account {
            command.envs([("USER", name), ("LOGNAME", name), ("HOME", home)]);
        }
        self.become_for_good()
    }

    fn look_up(&mut self) {
        let Some(entry) = uzers::get_user_by_uid(self.uid) else { return };
        let name = CString::new(entry.name().as_encoded_bytes()).unwrap_or_default();
        // The library's own list would lack the groups that have no name.
        let mut groups: Vec<libc::gid_t> = vec![0; 1 << 16];
        let mut count = groups.len() as libc::c_int;
        // SAFETY: `count` is the room in `groups`.
        if unsafe {
            libc::getgrouplist(name.as_ptr(), self.gid, groups.as_mut_ptr(), &raw mut count)
        } >= 0
        {
            self.groups = groups[..count as usize].iter().map(|&gid| Gid::from_raw(gid)).collect();
        }
        self.account = Some((
            name.to_string_lossy().into_owned(),
            entry.home_dir().to_string_lossy().into_owned(),
        ));
    }

    /// Makes the calling thread, alone, act as the user. The real id stays root's, so that the
    /// user cannot signal or trace it.
    pub fn act_as(&self) -> io::Result<()> {
        thread::set_thread_groups(&self.groups)?;
        thread::set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
        Ok(thread::set_thread_res_uid(None, Uid::from_raw(self.uid), None)?)
    }

    /// Gives up root for good, in a process with one thread.
    fn become_for_good(&self) -> io::Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        thread::set_thread_groups(&self.groups)?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        Ok(thread::set_thread_res_uid(uid, uid, uid)?)
    }
}
