//! Seals and exports captures, and gathers what the summary says of them.

use crate::report::{self, Report};
use crate::symbols::Symbols;
use hsatrace_analysis::KernelTimes;
use hsatrace_capture::Capture;
use hsatrace_capture::event::Event;
use hsatrace_config::{Format, KernelNames, Settings};
use hsatrace_output::{Export, Exported, TIMELINE_SUFFIX, is_deferred, summary};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Exporting<'a> {
    pub settings: &'a Settings,
    /// `None` puts the files beside each capture.
    pub folder: Option<&'a Path>,
    /// Whether a large capture is left for the user to export.
    pub may_defer: bool,
    pub stop: &'a AtomicBool,
}

impl Exporting<'_> {
    /// A capture that fails gives an error in the report, and the others go on.
    pub fn export(&self, paths: &[PathBuf], report: &mut Report) {
        // First, since it is quick and a scheduler may soon kill us. It fails for a capture that
        // is not ours to change, which can be read all the same.
        paths.iter().for_each(|path| _ = hsatrace_capture::seal(path));
        let mut symbols = Symbols::default();
        for path in paths {
            match Capture::open(path) {
                Ok(capture) => self.export_one(&capture, &mut symbols, report),
                Err(error) => report.errors.push(error.to_string()),
            }
        }
        if self.stop.load(Relaxed) {
            report.errors.push("the export was interrupted; the captures are whole".into());
        }
        symbols.problems.into_iter().for_each(|problem| report.remark(problem));
    }

    fn export_one(&self, capture: &Capture, symbols: &mut Symbols, report: &mut Report) {
        let (path, catalog) = (capture.path(), capture.catalog());
        let recorded_with = Settings::from_stored(&catalog.process.settings).0;
        let is_chosen = !self.settings.is_default("kernel_names");
        let names = if is_chosen { self.settings } else { &recorded_with }.kernel_names;
        let is_deferred = self.may_defer && is_deferred(capture, self.settings);
        let formats = if is_deferred { &[] } else { &self.settings.format[..] };

        let mut written = self.write(capture, formats, names, symbols);
        let is_left = is_deferred || written.is_err();
        if let Err(error) = &written
            && !self.stop.load(Relaxed)
        {
            report.errors.push(format!("{}: {error}", path.display()));
            // The summary needs no room on the disk.
            written = self.write(capture, &[], names, symbols);
        }
        if is_left && self.may_defer {
            report.unexported.push(path.to_string_lossy().into());
        }
        let Ok((Exported { files, counts }, times)) = written else { return };

        if is_deferred {
            report.remark(summary::why_deferred());
        }
        report.add_process(catalog, &counts, &times, names);
        report.errors.extend(
            summary::damage(capture, &counts).map(|it| format!("{}: {it}", path.display())),
        );
        let remarks = summary::notes(catalog, &counts).into_iter();
        remarks
            .chain(report::why_no_records(&recorded_with, &counts))
            .for_each(|it| report.remark(it));
        let is_timeline =
            |file: &&PathBuf| file.as_os_str().as_bytes().ends_with(TIMELINE_SUFFIX.as_bytes());
        report
            .timelines
            .extend(files.iter().filter(is_timeline).map(|it| it.to_string_lossy().into()));
        let place = files.first().map_or(path, |file| file).parent().unwrap_or(path);
        report.folders.insert(
            std::path::absolute(place.join(".")).unwrap_or_default().to_string_lossy().into(),
        );
    }

    fn write(
        &self,
        capture: &Capture,
        formats: &[Format],
        names: KernelNames,
        symbols: &mut Symbols,
    ) -> io::Result<(Exported, KernelTimes)> {
        let mut times = KernelTimes::default();
        let exported = Export {
            folder: self.folder,
            resolve: Some(&mut |module, address| symbols.resolve(module, address)),
            observer: Some(&mut |event: Event| times.add(event)),
            stop: Some(self.stop),
            disk_reserve: if self.may_defer { self.settings.disk_reserve } else { 0 },
            ..Export::new(formats, names)
        }
        .write(capture)?;
        Ok((exported, times))
    }
}
