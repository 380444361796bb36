//! Adds source lines and instructions to the waves of a report. The library leaves that to us, and
//! so needs no code for DWARF.

use crate::line;
use crate::waves::{self, View};
use anyhow::Result;
use hsatrace_analysis::stored_faults;
use hsatrace_incident::Waves;
use hsatrace_waves::Snapshot;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, io, thread};

const CHILD_LIMIT: Duration = Duration::from_secs(20);

/// A snapshot that cannot be read gives a note.
pub fn add_to(waves: &mut Waves) {
    if let Err(cause) = try_add_to(waves) {
        waves.notes.insert(0, format!("their snapshot cannot be read: {cause:#}"));
    }
}

fn try_add_to(waves: &mut Waves) -> Result<()> {
    let Some(path) = &waves.snapshot else { return Ok(()) };
    let file = waves::map(path.as_ref())?;
    let snapshot = Snapshot::parse(&file)?;
    let mut view = View::new(&snapshot);
    for group in waves.groups.iter_mut().take(Waves::GROUPS_SHOWN) {
        group.code = view.site(view.position(group.first_wave as u32)?);
    }
    Ok(())
}

/// The waves of the first fault in the capture's process that has a snapshot.
fn first_waves(capture: &Path) -> Option<Waves> {
    let faults = stored_faults(capture).into_iter().flatten();
    faults.filter_map(|fault| fault.waves).find(|it| it.snapshot.is_some() && it.count > 0)
}

/// What the program's own report of its fault lacked.
pub fn of_fault(capture: &Path) -> Option<String> {
    let mut waves = first_waves(capture)?;
    add_to(&mut waves);
    Some(line("the waves of the fault, with their code:") + &waves::text(&waves.lines()[1..]))
}

/// [`of_fault`], for the launcher. The disassembler holds all of LLVM, and a crash in it must not
/// become the program's exit status; then there is only the first source line.
pub fn from_a_child(capture: &Path) -> Option<String> {
    first_waves(capture)?;
    ask_a_child(capture).or_else(|| waves::fault_site(capture))
}

fn ask_a_child(capture: &Path) -> Option<String> {
    let mut command = Command::new(env::current_exe().ok()?);
    command.args(["report", "--wave-code", "--"]).arg(capture);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (stdout, (sender, answer)) = (child.stdout.take()?, mpsc::channel());
    let _ = thread::Builder::new().spawn(move || sender.send(io::read_to_string(stdout)));
    let text = answer.recv_timeout(CHILD_LIMIT);
    let _ = (child.kill(), child.wait());
    text.ok()?.ok().filter(|text| !text.is_empty())
}
