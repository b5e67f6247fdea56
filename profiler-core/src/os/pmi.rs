//! Names the job of a launcher that gives its ranks a PMI connection and no id, as MPICH's does.

use std::fs;

/// The process that has started this one's rank, through however many wrappers.
pub(super) struct Launcher {
    pid: u32,
    start_time: String,
}

impl Launcher {
    /// It is the nearest ancestor that lacks the rank's connection.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        variable("PMI_FD").or_else(|| variable("PMI_PORT"))?;
        let pair = |name| Some(format!("{name}={}", variable(name)?));
        let own: Vec<_> = ["PMI_FD", "PMI_RANK", "PMI_PORT", "PMI_ID"].map(pair).into();
        let mut pid = std::os::unix::process::parent_id();
        loop {
            let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
            let environment = words(pid, "environ");
            if !own.iter().flatten().all(|pair| environment.contains(pair)) || is_hydra(pid) {
                return Some(Self { pid, start_time: (*fields.get(19)?).to_owned() });
            }
            pid = fields.get(1)?.parse().ok()?;
        }
    }

    /// On every host, Hydra's proxy has the address of `mpiexec` on its command line.
    pub fn hydra_id(&self, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
        let command = words(self.pid, "cmdline");
        let value = |option| command.iter().skip_while(|&word| word != option).nth(1);
        let address = value("--control-port").filter(|_| is_hydra(self.pid))?;
        // A port is used again sooner or later, and a process that all ranks share is not.
        let size = variable("PMI_SIZE");
        let is_on_one_host = size.is_some() && size == variable("MPI_LOCALNRANKS");
        let process = is_on_one_host.then(|| format!("-{}-{}", self.pid, self.start_time));
        let group = value("--pgid").map_or("0", String::as_str);
        Some(format!("hydra-{address}.{group}{}", process.unwrap_or_default()))
    }

    pub fn id_on_this_host(&self) -> Option<String> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        Some(format!("pmi-{}-{}-{}", boot.trim(), self.pid, self.start_time))
    }
}

fn is_hydra(pid: u32) -> bool {
    words(pid, "cmdline").first().is_some_and(|program| program.ends_with("hydra_pmi_proxy"))
}

/// Of a file in which each ends in a NUL. None if it cannot be read.
fn words(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    bytes.split(|&byte| byte == 0).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}
