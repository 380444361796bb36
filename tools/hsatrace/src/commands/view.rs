//! `hsatrace view`.

use crate::exporting::Exporting;
use crate::report::Report;
use crate::selecting::SelectionFlags;
use crate::{captures, say, show, signals};
use anyhow::{Context, Result, anyhow};
use hsatrace_config::{Flags, Format, Settings};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tiny_http::{Header, Method, Response, Server};

const UI: &str = "https://ui.perfetto.dev";

#[derive(clap::Args)]
pub struct View {
    /// A timeline, a capture, or a folder to take the latest run from [default: the output folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only print the address, as when the browser is on another machine
    #[arg(long)]
    no_open: bool,
    /// The port on 127.0.0.1. Perfetto's page may fetch from no other
    #[arg(long, default_value_t = 9001)]
    port: u16,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl View {
    pub fn run(self) -> Result<ExitCode> {
        let selection = self.selection.selection()?;
        let server = Server::http((Ipv4Addr::LOCALHOST, self.port)).map_err(|cause| {
            anyhow!("cannot listen on 127.0.0.1:{}: {cause}; is another viewer open?", self.port)
        })?;
        let stop = signals::stop_on_interrupt(Duration::ZERO);
        let is_ready = |path: &PathBuf| {
            path.is_file() && path.extension().is_some_and(|it| it == "pftrace" || it == "json")
        };
        if !self.paths.is_empty() && self.paths.iter().all(is_ready) {
            let is_whole = selection == Default::default() && self.selection.ranks.is_none();
            anyhow::ensure!(is_whole, "a selection needs the capture, not its timeline");
            return self.serve(&server, &self.paths, stop);
        }

        let mut settings = Settings::load(&Flags::default())?;
        (settings.format, settings.stats) = (vec![Format::Perfetto], false);
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        // A trace may be private, and the temporary folder is everyone's.
        rustix::fs::chmod(folder.path(), rustix::fs::Mode::RWXU)?;
        let mut report = Report::default();
        let captures = captures::select(&self.paths, &settings, &mut report)?;
        let (folder, ranks) = (Some(folder.path()), self.selection.ranks.as_ref());
        Exporting { folder, merges: true, selection, ranks, ..Exporting::new(&settings, stop) }
            .export(&captures, &mut report);
        let timelines =
            Vec::from_iter(std::mem::take(&mut report.timelines).iter().map(PathBuf::from));
        report.folders.clear();
        show(&report.render());
        if timelines.is_empty() {
            Ok(ExitCode::FAILURE)
        } else {
            self.serve(&server, &timelines, stop)
        }
    }

    /// Until each file has been fetched, or we are interrupted.
    fn serve(&self, server: &Server, files: &[PathBuf], stop: &AtomicBool) -> Result<ExitCode> {
        // Every user of this machine can reach the port, so only who has the address gets the file.
        let mut secret = [0; 16];
        File::open("/dev/urandom").and_then(|mut it| it.read_exact(&mut secret))?;
        let secret = u128::from_le_bytes(secret);
        let routes = files
            .iter()
            .enumerate()
            .map(|(at, file)| format!("/{secret:032x}/{at}/{}", url_name(file)));
        let routes = Vec::from_iter(routes);

        let page = |route: &String| format!("{UI}/#!/?url=http://{}{route}", server.server_addr());
        routes.iter().for_each(|route| say(format_args!("open {}", page(route))));
        if !self.no_open
            && let Err(cause) = open_browser(&page(&routes[0]))
        {
            say(format_args!("cannot start a browser with xdg-open: {cause}"));
        }
        say("serving until all is fetched; Ctrl-C ends it");

        let allowed = Header::from_bytes("Access-Control-Allow-Origin", UI).expect("it is ASCII");
        let mut waiting = BTreeSet::from_iter(0..files.len());
        while !waiting.is_empty() && !stop.load(Relaxed) {
            let Some(request) = server.recv_timeout(Duration::from_millis(100))? else { continue };
            let Some(at) = routes.iter().position(|route| route == request.url()) else {
                _ = request.respond(Response::empty(404));
                continue;
            };
            let file = File::open(&files[at]).with_context(|| files[at].display().to_string())?;
            // With its length, the page can show progress.
            let response = Response::from_file(file).with_chunked_threshold(usize::MAX);
            let is_fetch = *request.method() == Method::Get;
            if request.respond(response.with_header(allowed.clone())).is_ok() && is_fetch {
                waiting.remove(&at);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The page shows it as the trace's title.
fn url_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_")
}

fn open_browser(address: &str) -> std::io::Result<()> {
    let mut command = Command::new("xdg-open");
    command.arg(address).stdin(Stdio::null()).stdout(Stdio::null()).spawn().map(drop)
}
