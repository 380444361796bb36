//! Names a run so that all its ranks agree without talking, and the next run differs.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, RandomState};
use std::time::SystemTime;

use super::keys::file_name;
use super::process::Process;
use crate::Variables;

/// Holds the run's id for every process under a launcher.
pub const RUN_VARIABLE: &str = "HSATRACE_RUN";

/// The id that a launcher puts in [`RUN_VARIABLE`]. It keeps an inherited one, or the job's, since
/// under `mpirun hsatrace run` every rank has its own launcher.
pub fn new_run_id() -> String {
    shared(&Variables::from_env()).unwrap_or_else(unique)
}

/// The time in UTC and a tail, as in `20270131-140509.123-5f3a9c`. A pid would not do, because
/// containers repeat them.
fn dated(time: SystemTime, tail: u64) -> String {
    let time = humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string();
    format!("{}-{:06x}", time.replace(['-', ':', 'Z'], "").replace('T', "-"), tail & 0xff_ffff)
}

fn unique() -> String {
    dated(SystemTime::now(), RandomState::new().hash_one(std::process::id()))
}

/// The id of a process that no launcher has named: that of the program's first process.
pub(super) fn of_program(variables: &Variables) -> String {
    first_process(variables)
        .map_or_else(unique, |first| dated(first.started(), digest(first.identity())))
}

/// Workers, as Python's `multiprocessing` starts them, run their parent's executable in its process
/// group. A shell, a notebook server or a script that turns tracing on for its children starts one
/// run after another, so it must not count.
fn first_process(variables: &Variables) -> Option<Process> {
    let mut lineage = Process::lineage();
    let own = lineage.next()?;
    let (Some(library), Some(executable)) = (variables.text("HSA_TOOLS_LIB"), own.executable())
    else {
        return Some(own);
    };
    let tracing = format!("HSA_TOOLS_LIB={library}");
    let first = lineage
        .take_while(|p| p.group == own.group && p.executable().as_ref() == Some(&executable))
        // One in between may have overwritten its environment to change its title.
        .filter(|ancestor| ancestor.started_with(&tracing))
        .last();
    first.or(Some(own))
}

fn digest(identity: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(identity)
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
    let job = slurm_job(variables).map(|job| job + "-").unwrap_or_default();
    format!("{job}{launcher}-{:012x}", digest(identity) >> 16)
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
        None => hashed("torchrun", (id, Process::lineage().nth(1)?.identity()), variables),
    })
}

/// The process of MPICH's or Intel MPI's launcher on this host. It exports no job id.
fn hydra_proxy(variables: &Variables) -> Option<String> {
    variables.number("MPI_LOCALNRANKS")?;
    let proxy = Process::lineage().find(|process| process.name.starts_with("hydra_pmi_proxy"))?;
    Some(hashed("mpi", proxy.identity(), variables))
}
