//! The formatters and linters of each language in the repository.

use anyhow::{Context, Result};
use hsatrace_test_runtimes::{Runtime, cache, workspace};

use crate::shell::{Run, command};
use crate::{debian, generate, runtimes};

pub fn run() -> Result<()> {
    command("cargo fmt --all --check").run()?;
    command("cargo clippy --workspace --all-targets --locked -- -D warnings").run()?;
    generate::run(&generate::Options { check: true })?;
    cpp()?;
    javascript()?;
    python()?;
    sql()?;
    debian::install_programs(&[("shellcheck", "shellcheck")])?;
    command("shellcheck").args(files(".ci/run *.sh")?).run()
}

fn cpp() -> Result<()> {
    debian::install(&[debian::ROCM, &["clang-format-15", "clang-tidy-15"]].concat())?;
    let formatted =
        command("clang-format-15 --dry-run --Werror").args(files("*.cpp *.h *.hip")?).run();
    formatted.context("run `clang-format-15 -i` on the files named above")?;
    let tidy = |patterns, flags: &str| -> Result<_> {
        let mut tidy = command("clang-tidy-15 --quiet");
        tidy.args(files(patterns)?).args(["--", "-std=c++17", "-Itests/workloads"]);
        // Without carets it also stops counting the warnings that it hid in system headers.
        tidy.arg("-fno-caret-diagnostics").args(flags.split_whitespace());
        Ok(tidy)
    };
    // The newest headers, so that no code is left out for want of a function.
    tidy("*.cpp", "-isystem")?.arg(Runtime::V7_2.include_dir()).run()?;
    tidy("*.hip", "-xhip --cuda-host-only -nogpulib --rocm-path=/usr")?.run()
}

fn javascript() -> Result<()> {
    let folder = cache().join("eslint-9");
    debian::install_programs(&[("npm", "npm")])?;
    runtimes::once("ESLint 9 from npm", &folder, |folder| {
        command("npm install --silent eslint@9 @eslint/js@9 globals@16 --prefix").arg(folder).run()
    })?;
    let modules = folder.join("node_modules");
    command("node")
        .arg(modules.join(".bin/eslint"))
        .args(["--max-warnings=0", "--config=.ci/eslint.config.cjs"])
        .args(files("*.js *.mjs *.cjs")?)
        .env("NODE_PATH", modules)
        .run()
}

fn python() -> Result<()> {
    let folder = cache().join("ruff-0.17");
    runtimes::python_packages("ruff==0.17.8", &folder)?;
    for check in ["check --extend-select=ANN,I", "format --check"] {
        let mut ruff = std::process::Command::new(folder.join("bin/ruff"));
        ruff.args(check.split(' ')).args(["--no-cache", "--line-length=100"]);
        ruff.args(files("*.py")?).current_dir(workspace()).run()?;
    }
    Ok(())
}

fn sql() -> Result<()> {
    let folder = cache().join("sqlfluff-4.6");
    runtimes::python_packages("sqlfluff==4.6.1", &folder)?;
    let mut lint = std::process::Command::new(folder.join("bin/sqlfluff"));
    lint.args(["lint", "--config=.ci/sqlfluff.cfg"]).args(files("*.sql")?);
    lint.env("PYTHONPATH", folder).current_dir(workspace()).run()
}

fn files(patterns: &str) -> Result<Vec<String>> {
    let mut list = command("git ls-files -z --cached --others --exclude-standard");
    let names = list.args(patterns.split(' ')).read()?;
    Ok(names.split_terminator('\0').map(String::from).collect())
}
