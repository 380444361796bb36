//! Names a run so that all its ranks agree without talking, and the next run differs.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::os::unix::process::parent_id;
use std::time::SystemTime;

use super::keys::file_name;
use crate::Variables;

/// Holds the run's id for every process under a launcher.
pub const RUN_VARIABLE: &str = "HSATRACE_RUN";

/// The id that a launcher puts in [`RUN_VARIABLE`]. It keeps an inherited one, or the job's, since
/// under `mpirun hsatrace run` every rank has its own launcher.
pub fn new_run_id() -> String {
    shared(&Variables::from_env()).unwrap_or_else(unique)
}

/// The time in UTC and a random tail, as in `20270131-140509.123-5f3a9c`. A pid would not do,
/// because containers repeat them.
pub(super) fn unique() -> String {
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    let time = humantime::format_rfc3339_millis(now).to_string();
    let random = RandomState::new().hash_one((now, std::process::id())) & 0xff_ffff;
    format!("{}-{random:06x}", time.replace(['-', ':', 'Z'], "").replace('T', "-"))
}

/// The id that this process shares with others, from the innermost launcher that gives one.
pub(super) fn shared(variables: &Variables) -> Option<String> {
    let inherited = variables.text(RUN_VARIABLE).map(file_name).filter(|id| !id.is_empty());
    let one_host =
        |local, all| variables.number(local).is_some_and(|n| variables.number(all) == Some(n));
    let torchrun_here = one_host("LOCAL_WORLD_SIZE", "WORLD_SIZE");
    let hydra_here = one_host("MPI_LOCALNRANKS", "PMI_SIZE");
    inherited
        .or_else(|| torchrun_here.then(|| torchrun_agent(variables))?)
        .or_else(|| hydra_here.then(|| hydra_proxy(variables))?)
        .or_else(|| mpi_job(variables))
        .or_else(|| slurm_step(variables))
        .or_else(|| torchrun_rendezvous(variables))
        // Nothing spans the hosts, but at least each host's ranks can agree.
        .or_else(|| torchrun_agent(variables))
        .or_else(|| hydra_proxy(variables))
}

/// `launcher` and a hash of `identity`, after the Slurm job if there is one.
fn hashed(launcher: &str, identity: impl Hash, variables: &Variables) -> String {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    let job = slurm_job(variables).map(|job| job + "-").unwrap_or_default();
    format!("{job}{launcher}-{:012x}", hasher.finish() >> 16)
}

fn slurm_job(variables: &Variables) -> Option<String> {
    let job = file_name(variables.text("SLURM_JOB_ID")?);
    // A requeued job keeps its id and numbers its steps afresh.
    Some(match variables.number("SLURM_RESTART_COUNT") {
        Some(restarts @ 1..) => format!("slurm-{job}r{restarts}"),
        _ => format!("slurm-{job}"),
    })
}

/// A batch script or an interactive shell is not a run: it starts one program after another.
fn slurm_step(variables: &Variables) -> Option<String> {
    const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
    let step = variables.number("SLURM_STEP_ID").or_else(|| variables.number("SLURM_STEPID"))?;
    let is_shell = variables.text("SLURM_PTY_PORT").is_some()
        && variables.number("SLURM_STEP_NUM_TASKS").is_none_or(|tasks| tasks == 1);
    let job = slurm_job(variables).filter(|_| step < FIRST_SPECIAL_STEP && !is_shell)?;
    Some(format!("{job}.{step}"))
}

/// Comes before the Slurm step, which the ranks on `mpirun`'s own host are not part of.
fn mpi_job(variables: &Variables) -> Option<String> {
    const JOB_IDS: [&str; 5] =
        ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PALS_APID", "MPIRUN_ID", "FLUX_JOB_ID"];
    let id = JOB_IDS.iter().find_map(|name| variables.text(name))?;
    if id.starts_with("slurm.pmix.") {
        return None;
    }
    // Open MPI's id comes from a host name and a pid, which containers repeat; this is random.
    let salt = variables.text("OMPI_MCA_orte_precondition_transports");
    Some(hashed("mpi", (id, salt), variables))
}

fn torchrun_rendezvous(variables: &Variables) -> Option<String> {
    let id = variables.text("TORCHELASTIC_RUN_ID").filter(|&id| id != "none")?;
    let master = (variables.text("MASTER_ADDR"), variables.text("MASTER_PORT"));
    Some(hashed("torchrun", (id, master), variables))
}

/// The `torchrun` process on this host. Its run id is often `none`, or the same for every job.
fn torchrun_agent(variables: &Variables) -> Option<String> {
    let id = variables.text("TORCHELASTIC_RUN_ID")?;
    // <fresh temporary folder>/attempt_<n>/<local rank>/error.json
    let logs = variables.path("TORCHELASTIC_ERROR_FILE").and_then(|file| file.ancestors().nth(3));
    Some(match logs {
        Some(folder) => hashed("torchrun", folder, variables),
        None => hashed("torchrun", (id, Process::read(parent_id())?.identity()), variables),
    })
}

/// The process of MPICH's or Intel MPI's launcher on this host. It exports no job id.
fn hydra_proxy(variables: &Variables) -> Option<String> {
    variables.number("MPI_LOCALNRANKS")?;
    let mut ancestors =
        std::iter::successors(Process::read(parent_id()), |child| Process::read(child.parent));
    let proxy = ancestors.find(|process| process.name.starts_with("hydra_pmi_proxy"))?;
    Some(hashed("mpi", proxy.identity(), variables))
}

struct Process {
    pid: u32,
    name: String,
    parent: u32,
    start_ticks: u64,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        // proc_pid_stat(5) numbers the fields from 1; the name is the second.
        let field = |number: usize| fields.split_whitespace().nth(number - 3);
        let (parent, start_ticks) = (field(4)?.parse().ok()?, field(22)?.parse().ok()?);
        Some(Self { pid, name: name.to_owned(), parent, start_ticks })
    }

    fn identity(&self) -> impl Hash + use<> {
        (super::host_name(), self.pid, self.start_ticks)
    }
}
