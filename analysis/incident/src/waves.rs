//! The part of a report that comes from the waves' saved state.

use crate::model::Hex;
use hsatrace_output::summary::{counted, quoted};
use serde::{Deserialize, Serialize};

const NOTES_SHOWN: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Waves {
    /// Completes "waves are missing because".
    pub missing: Option<String>,
    pub count: usize,
    /// The likeliest culprits first.
    pub groups: Vec<WaveGroup>,
    /// The file for `hsatrace inspect`.
    pub snapshot: Option<String>,
    /// Why some waves are missing or may be wrong.
    pub notes: Vec<String>,
}

/// The waves of one kernel that are at one PC for one reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaveGroup {
    pub count: usize,
    pub state: String,
    pub kernel: Option<String>,
    pub pc: Hex,
    /// The kernel and the PC's offset in it, as far as they are known.
    pub location: String,
    /// Its id in the snapshot.
    pub first_wave: usize,
    /// Its source lines and instructions, as text. The CLI adds them from the snapshot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<String>,
}

impl Waves {
    pub const GROUPS_SHOWN: usize = 4;

    pub fn missing(because: impl Into<String>) -> Self {
        Self { missing: Some(because.into()), ..Self::default() }
    }

    pub fn lines(&self) -> Vec<String> {
        if let Some(cause) = &self.missing {
            return vec![format!("Waves are missing because {cause}.")];
        }
        let waves = |count: usize| counted(count as u64, "wave", "waves");
        let (mut lines, mut rest) = (vec![format!("Found {}", waves(self.count))], self.count);
        for WaveGroup { count, state, location, code, first_wave, .. } in
            self.groups.iter().take(Self::GROUPS_SHOWN)
        {
            let group = format!("{}, {state}, at {location}", waves(*count));
            lines.push(format!("  {group} (first: wave {first_wave})"));
            lines.extend(code.iter().map(|line| format!("  {}", line.trim_end())));
            rest = rest.saturating_sub(*count);
        }
        lines.extend((rest > 0).then(|| format!("  and {rest} more")));
        lines.extend(self.notes.iter().take(NOTES_SHOWN).map(|note| format!("  Note: {note}")));
        let has_code = self.groups.iter().any(|group| !group.code.is_empty());
        let more = if has_code { "registers and memory" } else { "source lines and registers" };
        let command = |path| format!("  For {more}: hsatrace inspect {}", quoted(path));
        lines.extend(self.snapshot.as_deref().map(command));
        lines
    }
}
