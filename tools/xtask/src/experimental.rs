//! Unpacks packages of Debian experimental into a folder, and leaves the system's apt alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hsatrace_test_runtimes::Runtime;

use crate::shell::{Run, command, files_ending};

/// Unpacks the first packages with all that they depend on, down to the C library, and the others alone.
pub fn unpack(with_dependencies: &str, alone: &str, folder: &Path) -> Result<()> {
    // Readable by all, because apt downloads as a user of its own.
    let state = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir()?;
    let configuration = private_apt(state.path())?;
    let archives = state.path().join("cache/archives");
    // `download` writes to the current folder, and this one belongs to that user.
    let downloads = archives.join("partial");
    let apt = |line: &str| {
        let line = format!("apt-get -qq {line}");
        command(&line).arg("-c").arg(&configuration).current_dir(&downloads).run()
    };
    apt("update")?;
    apt(&format!(
        "install --download-only --no-install-recommends -t experimental {with_dependencies}"
    ))?;
    apt(&format!("download -t experimental {alone}"))?;

    let packages = [files_ending(&archives, "deb")?, files_ending(&downloads, "deb")?].concat();
    let wanted = format!("_{}", Runtime::V7_2);
    let found = packages.iter().any(|path| path.to_string_lossy().contains(&wanted));
    ensure!(found, "Debian experimental now has another version");
    for package in packages {
        command("dpkg -x").arg(package).arg(folder).run()?;
    }
    Ok(())
}

/// Sets apt up for sid and experimental on the machine's own mirror, with all its state in
/// `folder`, and returns the configuration file.
fn private_apt(folder: &Path) -> Result<PathBuf> {
    let mirrors = command("apt-get indextargets --no-release-info --format $(REPO_URI)")
        .args(["Release: bookworm", "Component: main"])
        .read()?;
    let mirror = mirrors.lines().next().context("apt's sources name no mirror of Debian 12")?;
    let source = |suite| {
        format!(
            "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} {suite} main\n"
        )
    };
    for name in ["lists/partial", "cache/archives/partial", "empty"] {
        fs::create_dir_all(folder.join(name))?;
    }
    fs::write(folder.join("sources.list"), source("sid") + &source("experimental"))?;
    fs::write(folder.join("status"), "")?;

    let (configuration, folder) = (folder.join("apt.conf"), folder.display());
    let text = format!(
        r#"Dir::State "{folder}";
        Dir::State::status "{folder}/status";
        Dir::Cache "{folder}/cache";
        Dir::Etc::SourceList "{folder}/sources.list";
        Dir::Etc::SourceParts "{folder}/empty";
        Acquire::Languages "none";
        #clear Acquire::IndexTargets::deb::DEP-11;
        #clear APT::Update::Post-Invoke;
        #clear APT::Update::Post-Invoke-Success;
        "#
    );
    fs::write(&configuration, text)?;
    Ok(configuration)
}
