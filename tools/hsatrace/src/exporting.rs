//! Seals and exports captures, and gathers what the summary says of them.

use crate::report::{self, Report, common_path};
use crate::symbols::Symbols;
use hsatrace_analysis::KernelTimes;
use hsatrace_capture::Capture;
use hsatrace_capture::event::Event;
use hsatrace_config::{Format, Ranks, Settings};
use hsatrace_output::{
    Export, Exported, Filter, Lineup, Member, Merged, Selection, is_deferred, is_timeline, summary,
};
use indicatif::{ProgressBar, ProgressStyle};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{io, panic, thread};

/// These stay as the run had them, unless they are chosen anew.
const KEPT_FROM_THE_RUN: [&str; 4] =
    ["kernel_names", "kernel_rename", "agent_index", "group_by_queue"];
/// Each holds a few dozen files open, and more would only wait for the disk.
const MOST_WORKERS: usize = 16;

pub struct Exporting<'a> {
    pub settings: &'a Settings,
    /// `None` puts the files beside each capture.
    pub folder: Option<&'a Path>,
    /// Whether a large capture is left for the user to export.
    pub may_defer: bool,
    /// Whether several captures share their timelines and databases.
    pub merges: bool,
    pub selection: Selection,
    pub ranks: Option<&'a Ranks>,
    pub stop: &'a AtomicBool,
}

/// What the workers of one export share.
struct Batch<'a> {
    lineup: &'a Lineup,
    merged: Option<&'a Merged>,
    next: AtomicUsize,
    /// A merged file would lack a process.
    has_gap: AtomicBool,
    progress: ProgressBar,
}

impl<'a> Exporting<'a> {
    /// Everything, beside each capture.
    pub fn new(settings: &'a Settings, stop: &'a AtomicBool) -> Self {
        let selection = Selection::default();
        Self {
            settings,
            folder: None,
            may_defer: false,
            merges: false,
            selection,
            ranks: None,
            stop,
        }
    }

    /// A capture that fails gives an error in the report, and the others go on.
    pub fn export(&self, paths: &[PathBuf], report: &mut Report) {
        // First, since it is quick and a scheduler may soon kill us. It fails for a capture that
        // is not ours to change, which can be read all the same.
        paths.iter().for_each(|path| _ = hsatrace_capture::seal(path));
        // SAFETY: installs no handler. A write past `ulimit -f` then fails, and does not kill us.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        report.formats = self.settings.format.iter().map(Format::to_string).collect();
        let (lineup, records) = self.line_up(paths, report);
        let merged = match self.open_merged(&lineup) {
            Ok(merged) => merged,
            Err(error) => return report.errors.push(error.to_string()),
        };

        let (next, has_gap) = Default::default();
        let batch = Batch {
            lineup: &lineup,
            merged: merged.as_ref(),
            next,
            has_gap,
            progress: bar(records),
        };
        self.share_out(&batch).into_iter().for_each(|own| report.merge(own));
        batch.progress.finish_and_clear();

        if self.stop.load(Relaxed) {
            report.errors.push("the export was interrupted; the captures are whole".into());
        } else if let Some(merged) = batch.merged.filter(|_| !batch.has_gap.load(Relaxed)) {
            match merged.publish() {
                Ok(files) => add_files(&files, report),
                Err(error) => report.errors.push(error.to_string()),
            }
            lineup.alignment().into_iter().for_each(|remark| report.remark(remark));
        }
    }

    /// The captures that can be read and are selected, and how many records they have.
    fn line_up(&self, paths: &[PathBuf], report: &mut Report) -> (Lineup, u64) {
        let (mut captures, mut records) = (Vec::new(), 0);
        let is_chosen =
            |rank: Option<u32>| self.ranks.is_none_or(|it| it.contains(rank.unwrap_or(0)));
        for path in paths {
            match Capture::open(path) {
                Ok(capture) => {
                    let process = capture.catalog().process.clone();
                    records += if is_chosen(process.rank) { capture.record_count() } else { 0 };
                    captures.push((path.clone(), process));
                }
                Err(error) => report.errors.push(error.to_string()),
            }
        }
        let (is_empty, mut lineup) = (captures.is_empty(), Lineup::new(captures));
        lineup.retain(|process| is_chosen(process.rank));
        if lineup.members.is_empty() && !is_empty {
            report.errors.push("no process has one of the ranks in --ranks".into());
        }
        (lineup, records)
    }

    fn open_merged(&self, lineup: &Lineup) -> io::Result<Option<Merged>> {
        let Self { settings, selection, .. } = self;
        if !self.merges || lineup.members.len() < 2 || !settings.format.iter().any(|it| it.merges())
        {
            return Ok(None);
        }
        let homes = lineup.members.iter().map(|member| folder_of(&member.path));
        let folder = self.folder.map_or_else(|| common_path(homes), Path::to_owned);
        Merged::open(lineup, &folder, settings, selection, hsatrace_tables::open).map(Some)
    }

    /// Returns each process's report, in order of rank.
    fn share_out(&self, batch: &Batch) -> Vec<Report> {
        // A database takes one row at a time, and this way has them in order of rank.
        let is_database = |format: &Format| format.merges() && format.needs_executable();
        let workers = match batch.merged.is_some() && self.settings.format.iter().any(is_database) {
            true => 1,
            false => thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS),
        };
        let work = || {
            let (mut symbols, mut reports) = (Symbols::default(), Vec::new());
            while let Some(member) = batch.lineup.members.get(batch.next.fetch_add(1, Relaxed)) {
                let mut report = Report::default();
                self.export_one(batch, member, &mut symbols, &mut report);
                symbols.problems.drain(..).for_each(|problem| report.remark(problem));
                reports.push((member.seat.index, report));
            }
            reports
        };
        let mut reports = thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers =
                Vec::from_iter((1..workers.min(batch.lineup.members.len())).map_while(spawn));
            let mut reports = work();
            for helper in helpers {
                reports.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
            }
            reports
        });
        reports.sort_by_key(|&(index, _)| index);
        reports.into_iter().map(|(_, report)| report).collect()
    }

    fn export_one(
        &self,
        batch: &Batch,
        member: &Member,
        symbols: &mut Symbols,
        report: &mut Report,
    ) {
        let (capture, filter) = &match batch.lineup.open(member, &self.selection) {
            Ok(opened) => opened,
            Err(error) => {
                batch.has_gap.store(true, Relaxed);
                return report.errors.push(error.to_string());
            }
        };
        let (path, catalog) = (capture.path(), capture.catalog());
        let recorded_with = Settings::from_stored(&catalog.process.settings).0;
        let mut settings = self.settings.clone();
        let stored = recorded_with.stored();
        for key in KEPT_FROM_THE_RUN.into_iter().filter(|key| self.settings.is_default(key)) {
            settings.set(key, &stored[key]).expect("a setting can read what it shows");
        }
        let is_deferred = self.may_defer && is_deferred(capture, self.settings);
        if is_deferred {
            settings.format.clear();
        }

        let mut written = self.write(batch, member, (capture, filter), &settings, symbols);
        let is_left = is_deferred || written.is_err();
        batch.has_gap.fetch_or(is_left, Relaxed);
        if let Err(error) = &written
            && !self.stop.load(Relaxed)
        {
            report.errors.push(format!("{}: {error}", path.display()));
            // The summary needs no room on the disk.
            (settings.format, settings.stats, settings.summaries) = Default::default();
            written = self.write(batch, member, (capture, filter), &settings, symbols);
        }
        if is_left && self.may_defer {
            report.unexported.push(path.to_string_lossy().into());
        }
        let Ok((Exported { files, counts }, times)) = written else { return };

        if is_deferred {
            report.remark(summary::why_deferred());
        }
        report.add_process(catalog, &counts, &times, settings.kernel_names);
        report.errors.extend(
            summary::damage(capture, &counts).map(|it| format!("{}: {it}", path.display())),
        );
        let is_whole = self.selection == Selection::default();
        let remarks = summary::notes(catalog, &counts).into_iter();
        remarks
            .chain(report::why_no_records(&recorded_with, &counts).filter(|_| is_whole))
            .for_each(|it| report.remark(it));
        add_files(&files, report);
        if files.is_empty() && batch.merged.is_none() {
            report.folders.insert(folder_of(path).to_string_lossy().into());
        }
    }

    fn write(
        &self,
        batch: &Batch,
        member: &Member,
        (capture, filter): (&Capture, &Filter),
        settings: &Settings,
        symbols: &mut Symbols,
    ) -> io::Result<(Exported, KernelTimes)> {
        let mut times = KernelTimes::default();
        let exported = Export {
            folder: self.folder,
            resolve: Some(&mut |module, address| symbols.resolve(module, address)),
            observer: Some(&mut |event: Event| times.add(event)),
            stop: Some(self.stop),
            disk_reserve: if self.may_defer { settings.disk_reserve } else { 0 },
            settings: Some(settings),
            filter: Some(filter),
            merged: batch.merged.map(|merged| (merged, member.seat)),
            open_table: Some(hsatrace_tables::open),
            progress: Some(&|records| batch.progress.inc(records)),
            ..Export::new(&settings.format, settings.kernel_names)
        }
        .write(capture)?;
        Ok((exported, times))
    }
}

/// It shows only on a terminal, and only for an export that takes a moment.
fn bar(records: u64) -> ProgressBar {
    const RECORDS_WORTH_A_BAR: u64 = 500_000;
    if records < RECORDS_WORTH_A_BAR {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("hsatrace: exporting {wide_bar} {percent}%, {eta} left");
    ProgressBar::new(records).with_style(style.expect("the template is valid"))
}

/// Absolute.
fn folder_of(file: &Path) -> PathBuf {
    std::path::absolute(file.with_file_name(".")).unwrap_or_default()
}

fn add_files(files: &[PathBuf], report: &mut Report) {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    report.timelines.extend(files.iter().filter(|it| is_timeline(it)).map(|it| text(it)));
    report.folders.extend(files.iter().map(|file| text(&folder_of(file))));
}
