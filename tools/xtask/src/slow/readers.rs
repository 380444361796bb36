//! The readers of our formats that take long to install.

use std::path::Path;

use anyhow::Result;
use hsatrace_test_runtimes::cache;

use crate::debian;
use crate::runtimes::{self, once};
use crate::shell::{Run, command};

/// The variable that names its checkout, its repository, a commit, and the files that are needed.
const TOOLS: [[&str; 4]; 2] = [
    [
        "HSA_TEST_RPD",
        "ROCm/rocmProfileData",
        "e943e7a5e87850cdf8b2223e0afa785849e6bbc0",
        "tools/*.py",
    ],
    [
        "HSA_TEST_TRACELENS",
        "AMD-AGI/TraceLens",
        "171dd74721ca1ec45709e5805b68ae1f65e27811",
        "TraceLens/*.py",
    ],
];
const PACKAGES: &str = "pyspark==4.3.0 tqdm openpyxl tabulate orjson PyYAML matplotlib";

pub fn run() -> Result<()> {
    runtimes::install()?;
    debian::install(debian::ROCM)?;
    debian::install_programs(&[("java", "default-jre-headless")])?;
    let packages = cache().join("slow-readers-1");
    runtimes::python_packages(PACKAGES, &packages)?;

    let mut test =
        command("cargo test --locked -p hsatrace-tests --test e2e formats::named_readers");
    test.env("HSA_TEST_READERS", "rpd2tracing tracelens spark").env("PYTHONPATH", packages);
    for [variable, repository, commit, files] in TOOLS {
        // Someone without access to GitHub can bring a checkout.
        if std::env::var_os(variable).is_none() {
            let folder = cache().join(commit);
            once(repository, &folder, |folder| check_out(repository, commit, files, folder))?;
            test.env(variable, folder);
        }
    }
    test.run()
}

fn check_out(repository: &str, commit: &str, files: &str, folder: &Path) -> Result<()> {
    let clone = format!(
        "git clone --quiet --no-checkout --filter=blob:none https://github.com/{repository}"
    );
    command(&clone).arg(folder).run()?;
    command("git checkout --quiet").args([commit, "--", files]).current_dir(folder).run()
}
