//! What the CLI can ask of a running process. The writer's thread carries it out.

use crate::beside::{create_beside, file_name};
use crate::tracer::Tracer;
use crate::{faults, gate};
use hsatrace_capture::Writer;
use hsatrace_capture::control::{Command, Reply};
use std::io;

pub fn carry_out(command: Command, tracer: &'static Tracer, writer: &mut Writer) -> Reply {
    let mut reply = Reply::default();
    match command {
        Command::Pause => tracer.schedule.set_paused(true),
        Command::Resume => tracer.schedule.set_paused(false),
        Command::Status => {
            // Once the tracer is abandoned, queues vanish without notice.
            crate::tracer::tracer().inspect(|tracer| tracer.queues.audit(tracer));
            crate::libraries::look_around(tracer);
            writer.flush();
            reply.progress = Some(writer.progress());
            reply.error = writer.failure().map(|cause| format!("records were lost: {cause}"))
        }
        Command::Snapshot => match faults::begin_snapshot(tracer, writer.path()) {
            Ok(path) => reply.snapshot = Some(file_name(&path)),
            Err(cause) => reply.error = Some(format!("cannot write the snapshot: {cause}")),
        },
        Command::Step { wants_all_code } => {
            match faults::stepping::begin(tracer, writer.path(), wants_all_code) {
                Ok(path) => reply.transcript = Some(file_name(&path)),
                Err(cause) => {
                    reply.error = Some(format!("cannot write beside the capture: {cause}"))
                }
            }
        }
        Command::Dump => {
            tracer.catch_up();
            match dump(writer) {
                Ok(name) => reply.dump = Some(name),
                Err(cause) => reply.error = Some(format!("cannot write the dump: {cause}")),
            }
        }
    }
    Reply { is_paused: gate::is_paused(), ..reply }
}

pub fn dump(writer: &mut Writer) -> io::Result<String> {
    let (file, path) = create_beside(writer.path(), 0o666, |number| format!("dump{number}.htr"))?;
    writer.dump(file, path.clone()).inspect_err(|_| _ = std::fs::remove_file(&path))?;
    Ok(file_name(&path))
}
