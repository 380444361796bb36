//! A launch's arguments, split up as its code object's metadata says.

use super::observe::read_memory;
use hsatrace_capture::catalog::Kernel;
use hsatrace_incident::evidence::Argument;
use object::LittleEndian;
use object::elf::{FileHeader64, NoteType};
use object::read::elf::{FileHeader, ProgramHeader};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::ops::Range;

const NT_AMDGPU_METADATA: NoteType = NoteType(32);
/// The metadata comes first in a code object, ahead of the code.
const MOST_CODE_BYTES: u64 = 64 << 20;
const MOST_ARGUMENT_BYTES: usize = 64 << 10;

#[derive(Default, Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Layout>,
}

#[derive(Deserialize)]
struct Layout {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args", default)]
    parameters: Vec<Parameter>,
}

#[derive(Clone, Deserialize)]
struct Parameter {
    #[serde(rename = ".name")]
    name: Option<String>,
    #[serde(rename = ".offset")]
    offset: usize,
    #[serde(rename = ".size")]
    bytes: usize,
    #[serde(rename = ".value_kind")]
    kind: String,
}

fn metadata_in(image: &[u8]) -> Option<Metadata> {
    let segments = FileHeader64::parse(image).ok()?.program_headers(LittleEndian, image).ok()?;
    let notes = segments.iter().filter_map(|segment| segment.notes(LittleEndian, image).ok()?);
    let note =
        notes.flatten().flatten().find(|it| it.n_type(LittleEndian) == NT_AMDGPU_METADATA)?;
    rmp_serde::from_slice(note.desc()).ok()
}

/// By the address of their code object.
#[derive(Default)]
pub struct Layouts(FxHashMap<u64, Metadata>);

impl Layouts {
    /// `code` is where the kernel's code object can be read. Without metadata, each word is an argument.
    pub fn read(
        &mut self,
        kernel: &Kernel,
        code: &Range<u64>,
        address: u64,
    ) -> Option<Vec<Argument>> {
        let metadata = self.0.entry(code.start).or_insert_with(|| {
            let image =
                read_memory(code.start, (code.end - code.start).min(MOST_CODE_BYTES) as usize);
            image.and_then(|image| metadata_in(&image)).unwrap_or_default()
        });
        let mut parameters = match metadata.kernels.iter().find(|it| it.symbol == kernel.symbol) {
            Some(layout) => layout.parameters.clone(),
            None => {
                let offsets =
                    (0..MOST_ARGUMENT_BYTES.min(kernel.kernarg_bytes as usize)).step_by(8);
                offsets
                    .map(|offset| Parameter { name: None, offset, bytes: 8, kind: String::new() })
                    .collect()
            }
        };
        parameters.retain(|parameter| !parameter.kind.starts_with("hidden_"));
        let Some(end) = parameters.iter().map(|it| it.offset.saturating_add(it.bytes)).max() else {
            return Some(Vec::new());
        };
        let values = read_memory(address, end.min(MOST_ARGUMENT_BYTES))?;
        let argument = |Parameter { name, offset, bytes, kind }| {
            let bytes = values.get(offset..)?.get(..bytes)?.to_vec();
            Some(Argument { name, offset, is_pointer: kind == "global_buffer", bytes })
        };
        Some(parameters.into_iter().map_while(argument).collect())
    }
}
