//! Sends a command to running processes, and waits for their answers.

use hsatrace_capture::catalog::Process;
use hsatrace_capture::control::{self, Command, Reply, Request, SLOWEST_POLL};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

const QUICKEST_POLL: Duration = Duration::from_micros(200);

enum Exchange {
    Waiting(Request),
    Over(io::Result<Reply>),
}

/// Asks all before it waits for any. A request that gets no answer is withdrawn.
pub fn ask(
    captures: &[&Path],
    command: Command,
    timeout: Duration,
    stop: &AtomicBool,
) -> Vec<io::Result<Reply>> {
    let send = |capture: &&Path| match Request::send(capture, command) {
        Ok(request) => Exchange::Waiting(request),
        Err(error) => Exchange::Over(Err(error)),
    };
    let (mut exchanges, start) = (Vec::from_iter(captures.iter().map(send)), Instant::now());
    let is_waiting = |exchange: &Exchange| matches!(exchange, Exchange::Waiting(_));
    while exchanges.iter().any(is_waiting) && start.elapsed() < timeout && !stop.load(Relaxed) {
        thread::sleep((start.elapsed() / 8).clamp(QUICKEST_POLL, SLOWEST_POLL));
        for (exchange, capture) in exchanges.iter_mut().zip(captures) {
            let Exchange::Waiting(request) = exchange else { continue };
            if let Some(answer) = request.reply().transpose() {
                *exchange = Exchange::Over(answer);
            } else if !control::is_listening(capture) {
                *exchange = Exchange::Over(Err(ErrorKind::NotFound.into()));
            }
        }
    }
    let silence = if stop.load(Relaxed) { ErrorKind::Interrupted } else { ErrorKind::TimedOut };
    let answer = |exchange| match exchange {
        Exchange::Over(answer) => answer,
        Exchange::Waiting(_) => Err(silence.into()),
    };
    exchanges.into_iter().map(answer).collect()
}

pub fn name_of(Process { rank, pid, host, .. }: &Process) -> String {
    let rank = rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    format!("{rank}process {pid} on {host}")
}

pub fn explain(error: &io::Error, capture: &Path, timeout: Duration) -> String {
    match error.kind() {
        ErrorKind::NotFound => "it ended before it answered".into(),
        ErrorKind::PermissionDenied => "it belongs to another user".into(),
        ErrorKind::Interrupted => "interrupted before it answered".into(),
        ErrorKind::TimedOut => format!(
            "no answer within {timeout:?}; it is stopped, its disk is slow, or it was killed on \
             another host. To wait longer, give --timeout"
        ),
        _ => format!("{}: {error}", control::path_of(capture).display()),
    }
}
