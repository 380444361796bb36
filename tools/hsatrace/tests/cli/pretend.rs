//! Makes this test binary a traced program: `pretend STEP…` writes a capture as the library would.

use crate::synthetic::{builder_of, call, function, launch, span};
use hsatrace_capture::catalog::Process;
use hsatrace_capture::event::Event;
use hsatrace_config::{Job, Settings};
use std::time::UNIX_EPOCH;
use std::{env, fs, io, process};

pub const SYMBOLS: [&str; 2] = ["_ZN2ns3addIfEEvPT_.kd", "scale.kd"];

#[ctor::ctor(unsafe)]
fn pretend() {
    let line = fs::read_to_string("/proc/self/cmdline").unwrap();
    let words: Vec<_> = line.split_terminator('\0').collect();
    let [_, "pretend", steps @ ..] = &words[..] else { return };

    let ((settings, errors), job) = (Settings::from_env(), Job::from_env());
    assert!(errors.is_empty(), "{errors:?}");
    let mut stored = settings.stored();
    stored.extend(
        env::var(hsatrace_config::job::LAUNCHER_VARIABLE).map(|id| ("launcher".into(), id)),
    );
    let process = Process {
        run: job.run.clone(),
        pid: job.pid,
        rank: job.rank,
        start_unix_ns: UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64,
        settings: stored,
        ..Process::default()
    };
    let mut builder = builder_of(&settings.claim_capture(&job).unwrap().path, process, &SYMBOLS);
    let mut code = 0;
    for step in steps {
        let (verb, number) = step.split_once('=').unwrap_or((step, "0"));
        let (number, store) = (number.parse().unwrap(), function("hsa_signal_store_screlease"));
        match verb {
            "kernels" => (1..=number).for_each(|n| launch(&mut builder, store, n, 2)),
            "calls" => {
                let call = call(store, 0, span(0, 1), &[0, 0]);
                (0..number).for_each(|_| builder.add(Event::Call(&call)));
            }
            "wait" => {
                println!("waiting");
                io::stdin().read_line(&mut String::new()).unwrap();
            }
            // SAFETY: takes no pointer.
            "raise" => _ = unsafe { libc::raise(number as i32) },
            "exit" => code = number as i32,
            _ => panic!("no step {step}"),
        }
    }
    builder.finish().unwrap();
    process::exit(code);
}
