//! The export that libtrace.so runs when there is no launcher.

use crate::{Export, Exported, is_deferred, summary};
use hsatrace_capture::Capture;
use hsatrace_capture::event::Counts;
use hsatrace_config::{CAPTURE_SUFFIX, Format, Settings};
use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

/// Exports a closed capture as the settings ask, and returns the line that says where the files
/// are and what they hold, or what went wrong. The line has no `hsatrace: ` and no line end.
/// `known` counts spare a reading when there is nothing to export.
pub fn export_at_exit(capture: &Path, settings: &Settings, known: Option<Counts>) -> String {
    let line = match panic::catch_unwind(AssertUnwindSafe(|| export(capture, settings, known))) {
        Ok(Ok(line)) => line,
        Ok(Err(error)) => error.to_string(),
        Err(_) => {
            format!(
                "the export failed; try {}",
                summary::export_command_for(capture, &settings.format)
            )
        }
    };
    summary::printable(&line)
}

fn export(
    path: &Path,
    settings: &Settings,
    known: Option<Counts>,
) -> Result<String, Box<dyn Error>> {
    let capture = Capture::open(path)?;
    let write = |formats: &[Format], settings: &Settings| match known {
        Some(counts) if formats.is_empty() && !settings.wants_statistics() => {
            Ok(Exported { files: Vec::new(), counts })
        }
        _ => Export {
            disk_reserve: settings.disk_reserve,
            settings: Some(settings),
            ..Export::new(formats, settings.kernel_names)
        }
        .write(&capture),
    };
    let (mut left, mut formats): (Vec<_>, Vec<_>) =
        settings.format.iter().partition(|format| format.needs_executable());
    let mut obstacle = (!left.is_empty()).then(|| "the library writes no SQLite or Parquet".into());
    if is_deferred(&capture, settings) {
        obstacle = Some(summary::why_deferred());
        left.append(&mut formats);
    }
    let exported = write(&formats, settings).or_else(|error| {
        (obstacle, left) = (Some(error.to_string()), settings.format.clone());
        write(&[], &Settings::default())
    });
    let exported = exported.map_err(|error| format!("{}: {error}", path.display()))?;

    let shown = path.to_string_lossy();
    let place = match shown.strip_suffix(CAPTURE_SUFFIX) {
        Some(prefix) if !exported.files.is_empty() => format!("{prefix}_*"),
        _ => shown.into_owned(),
    };
    let mut parts = vec![format!("wrote {place}: {}", summary::counts_line(&exported.counts))];
    parts.extend(summary::remarks(&capture, &exported.counts));
    parts.extend(
        obstacle.map(|why| {
            format!("{why}; to export, run: {}", summary::export_command_for(path, &left))
        }),
    );
    Ok(parts.join("; "))
}
