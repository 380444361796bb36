//! Writes the log and the totals.

use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::{Path, PathBuf};

use hsatrace_sim_options::{Entry, Line, SimOptions, Totals};

use crate::{complain, descriptor};

pub struct Journal {
    pub totals: Totals,
    log: Option<Output>,
    totals_only: Option<Output>,
}

impl Journal {
    pub fn create(options: &SimOptions) -> Result<Self, String> {
        let create = |path: &Option<PathBuf>| {
            let output = path.as_deref().map(|path| {
                Output::create(path).map_err(|error| format!("{}: {error}", path.display()))
            });
            output.transpose()
        };
        let (log, totals_only) = (create(&options.log)?, create(&options.totals)?);
        Ok(Self { totals: Totals::default(), log, totals_only })
    }

    /// The entry is in the file when this returns. Without a log it is never built.
    pub fn record(&mut self, entry: impl FnOnce() -> Entry) {
        if self.log.is_some() {
            append(&mut self.log, &Line::Ran(entry()));
        }
    }

    pub fn write_totals(&mut self) {
        for output in [&mut self.log, &mut self.totals_only] {
            append(output, &Line::Totals(self.totals));
        }
    }
}

fn append(slot: &mut Option<Output>, line: &Line) {
    if let Some(output) = slot
        && let Err(error) = output.append(line)
    {
        complain(format_args!("{} ends here: {error}", output.path.display()));
        *slot = None;
    }
}

struct Output {
    path: PathBuf,
    /// Never closed: the program may have closed it already, and reused its number.
    file: ManuallyDrop<File>,
    identity: Option<(u64, u64)>,
}

impl Output {
    fn create(pattern: &Path) -> io::Result<Self> {
        let pid = std::process::id().to_string();
        let mut path = std::path::absolute(pattern.to_string_lossy().replace("%pid%", &pid))?;
        let mut file = open(&path)?;
        if file.metadata()?.is_file() {
            if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
                path.add_extension(pid);
                complain(format_args!("another process has the log; using {}", path.display()));
                file = open(&path)?;
            }
            file.set_len(0)?;
        }
        Ok(Self::new(path, file))
    }

    fn new(path: PathBuf, file: File) -> Self {
        Self { path, identity: identity(&file), file: ManuallyDrop::new(file) }
    }

    fn append(&mut self, line: &Line) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(512);
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
        if identity(&self.file) != self.identity {
            *self = Self::new(self.path.clone(), open(&self.path)?);
        }
        self.file.write_all(&bytes)
    }
}

fn identity(file: &File) -> Option<(u64, u64)> {
    descriptor::status(file.as_raw_fd()).map(|status| (status.st_dev, status.st_ino))
}

/// Takes a high number, which a program that closes everything will not get back from `open`
/// between our check and our write.
fn open(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(path)?;
    // SAFETY: the descriptor is open.
    Ok(match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 900) } {
        -1 => file,
        // SAFETY: the copy is ours.
        high => unsafe { File::from_raw_fd(high) },
    })
}
