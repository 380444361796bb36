//! This process's place in a job: its run, rank and host.

pub(crate) mod keys;
mod process;
mod run_id;
mod sighting;

use std::sync::OnceLock;
use std::time::SystemTime;

use crate::Variables;
pub use run_id::{RUN_VARIABLE, new_run_id};

/// Set by `hsatrace run`, which then exports and reports in place of the library.
pub const LAUNCHER_VARIABLE: &str = "HSATRACE_LAUNCHER";
pub use sighting::{Lookout, Sighting};

/// Rank and size variables, innermost launcher first: the processes that `mpirun` or `torchrun`
/// starts in a Slurm allocation inherit a `SLURM_PROCID` that is not theirs.
const RANK_VARIABLES: [(&str, &str); 11] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
    ("PALS_RANKID", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("MPI_RANKID", "MPI_NRANKS"),
    ("MPI_RANK", "MPI_SIZE"),
    TORCH_VARIABLES,
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
];
const TORCH_VARIABLES: (&str, &str) = ("RANK", "WORLD_SIZE");

#[derive(Clone, Debug)]
pub struct Job {
    /// The value of `%run%`. A launcher hands it on in [`RUN_VARIABLE`].
    pub run: String,
    pub rank: Option<u32>,
    /// The number of ranks.
    pub size: Option<u32>,
    pub host: String,
    pub pid: u32,
    pub(crate) started: SystemTime,
    pub(crate) variables: Variables,
}

impl Job {
    /// Later calls, also in a forked child, give the same run.
    pub fn from_env() -> Self {
        Self::from_variables(Variables::from_env())
    }

    /// As [`Self::from_env`], for a given environment.
    pub fn from_variables(variables: Variables) -> Self {
        static OWN_RUN: OnceLock<String> = OnceLock::new();
        let run = run_id::shared(&variables)
            .unwrap_or_else(|| OWN_RUN.get_or_init(|| run_id::of_program(&variables)).clone());
        let (rank, size) = rank_and_size(&variables).unzip();
        Self {
            run,
            rank,
            size: size.flatten(),
            host: host_name(),
            pid: std::process::id(),
            started: SystemTime::now(),
            variables,
        }
    }

    /// Tells this process from the others of its job: the default file prefix.
    pub fn label(&self) -> String {
        let rank = self.rank.map(|rank| format!("rank{rank}_")).unwrap_or_default();
        format!("{rank}{}_{}", keys::file_name(&self.host), self.pid)
    }
}

fn rank_and_size(variables: &Variables) -> Option<(u32, Option<u32>)> {
    // torchrun may itself be started by mpirun. `RANK` alone is too common a name to outrank MPI.
    let torchrun = variables.number("LOCAL_RANK").map(|_| TORCH_VARIABLES);
    torchrun.into_iter().chain(RANK_VARIABLES).find_map(|(rank, size)| {
        let rank = variables.number(rank)?;
        // Under `srun --mpi=pmix` only Slurm gives the size.
        let same_as_slurm = variables.number("SLURM_PROCID") == Some(rank);
        let slurm_size = || variables.number("SLURM_NTASKS").filter(|_| same_as_slurm);
        Some((rank, variables.number(size).or_else(slurm_size)))
    })
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
