//! A wave's registers and memory as text.

use anyhow::{Result, ensure};
use hsatrace_waves::Wave;
use std::ops::Range;

const WORDS_PER_LINE: usize = 8;

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// `label` gets the position of each line's first word.
fn rows(words: &[u32], label: impl Fn(usize) -> String) -> Vec<String> {
    let rows = words.chunks(WORDS_PER_LINE).enumerate().map(|(row, words)| {
        let words: String = words.iter().map(|word| format!(" {word:08x}")).collect();
        format!("  {:<10}{words}", label(row * WORDS_PER_LINE))
    });
    rows.collect()
}

pub fn specials(wave: &Wave) -> impl Iterator<Item = String> {
    let specials = wave.specials().into_iter();
    specials.map(|(name, value, bits)| format!("  {name:<15}{value:0digits$x}", digits = bits / 4))
}

pub fn registers(wave: &Wave, lane: Option<usize>) -> Vec<String> {
    let mut lines = vec![String::new(), "Scalar registers".into()];
    lines.extend(rows(&Vec::from_iter(wave.scalars()), |first| format!("s{first}")));
    lines.extend(rows(&Vec::from_iter(wave.trap_temporaries()), |first| format!("ttmp{first}")));
    let of_lane = lane.map(|lane| format!(" of lane {lane}")).unwrap_or_default();
    lines.extend([String::new(), format!("Vector registers{of_lane}")]);
    let files = [('v', Vec::from_iter(wave.vectors())), ('a', wave.accumulators().collect())];
    for (letter, file) in files {
        let file = file.into_iter().map(words);
        if let Some(lane) = lane {
            // A shared register has 32 lanes, for both halves of the wave.
            let values: Vec<_> = file.map(|lanes| lanes[lane % lanes.len()]).collect();
            lines.extend(rows(&values, |first| format!("{letter}{first}")));
            continue;
        }
        for (number, lanes) in file.enumerate() {
            if lanes.iter().all(|value| *value == lanes[0]) {
                lines.extend(rows(&lanes[..1], |_| format!("{letter}{number}[all]")));
            } else {
                lines.extend(rows(&lanes, |first| format!("{letter}{number}[{first}]")));
            }
        }
    }
    lines
}

/// In whole words.
pub fn dump(what: &str, bytes: &[u8], part: Option<Range<usize>>) -> Result<Vec<String>> {
    let Range { start, end } = part.unwrap_or(0..bytes.len());
    ensure!(end <= bytes.len(), "{what} has only {} bytes", bytes.len());
    let (start, end) = (start / 4 * 4, end.next_multiple_of(4).min(bytes.len()));
    let mut lines = vec![String::new(), format!("{what}, {} bytes", bytes.len())];
    lines.extend(rows(&words(&bytes[start..end]), |first| format!("{:#06x}", start + 4 * first)));
    Ok(lines)
}
