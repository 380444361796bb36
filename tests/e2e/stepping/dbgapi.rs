//! Our edits to a save area against those of AMD's dbgapi, each on its own copy of random waves.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, ChildStdout, Command, Stdio};

use hsatrace_test_waves::Recipe;
use hsatrace_tests::compile;
use hsatrace_waves::Wave;
use hsatrace_waves::edit::{BREAKPOINT, Edit};

use super::image::{CODE, Image, PARKING, PC, TTMP, control};

const BUFFER_BYTES: u64 = 4096;

/// `v_mov_b32 v1, 0` and `global_load_dword v2, v1, s[10:11]`.
const ORDINARY: [&[u32]; 2] = [&[0x7e02_0280], &[0xdc51_8000, 0x020a_0001]];
/// `s_branch`, each `s_cbranch`, `s_call_b64`, `s_getpc_b64`, `s_setpc_b64` and `s_swappc_b64`.
const DEPENDENT: [u32; 15] = [
    0xbf82_fffe,
    0xbf84_0005,
    0xbf85_fff0,
    0xbf86_0007,
    0xbf87_0007,
    0xbf88_0009,
    0xbf89_0009,
    0xbf97_0003,
    0xbf98_0003,
    0xbf99_0003,
    0xbf9a_0003,
    0xba84_0010,
    0xbe86_1c00,
    0xbe80_1d02,
    0xbe88_1e02,
];
const TO_ITSELF: u32 = 0xbf82_ffff;
const END: u32 = 0xbf81_0000;

struct Duel<'a> {
    ours: Image<'a>,
    theirs: Image<'a>,
    waves: Vec<Wave<'a>>,
    position: usize,
    buffers: Range<u64>,
    client: Child,
    answers: BufReader<ChildStdout>,
}

impl Duel<'_> {
    fn tell(&mut self, command: &str) {
        writeln!(self.client.stdin.as_ref().unwrap(), "{command}").unwrap();
        assert_ne!(
            self.answers.read_line(&mut String::new()).unwrap(),
            0,
            "dbgapi failed at {command}"
        );
    }

    fn both(&mut self, command: &str, change: impl FnOnce(&mut Edit)) {
        self.tell(command);
        self.ours.edit(self.position, change);
        self.compare(command);
    }

    /// A PC in a buffer stands for the instruction there, and one that was there counts for nothing.
    fn comparable(&self, image: &Image) -> Vec<u8> {
        let mut bytes = fs::read(&image.file).unwrap();
        bytes[image.offset(self.buffers.start) as usize..][..BUFFER_BYTES as usize].fill(0);
        let mut replace = |address, word: u32| {
            bytes[image.offset(address) as usize..][..4].copy_from_slice(&word.to_le_bytes());
        };
        for wave in &self.waves {
            let pc = image.pair(control(wave, PC));
            if self.buffers.contains(&pc) || pc == PARKING {
                replace(control(wave, PC), image.get(pc));
                replace(control(wave, PC + 1), 0);
            }
            let parked = u64::from(image.get(control(wave, TTMP + 7)));
            if self.buffers.contains(&(self.buffers.start >> 32 << 32 | parked)) {
                replace(control(wave, TTMP + 7), 0);
            }
        }
        bytes
    }

    fn compare(&self, what: &str) {
        let [ours, theirs] = [&self.ours, &self.theirs].map(|image| self.comparable(image));
        if ours != theirs {
            let start = self.ours.offset(control(&self.waves[self.position], 0)) as i64;
            let bytes = (-start..).zip(ours.into_iter().zip(theirs));
            let differences = Vec::from_iter(bytes.filter(|(_, (a, b))| a != b).take(16));
            panic!(
                "after {what}, by offset from the control words, ours and AMD's: {differences:?}"
            );
        }
    }

    fn set(&mut self, name: &str, lane: Option<u64>, address: Option<u64>, value: u64) {
        let command = format!("set {name} {} {} {value}", lane.unwrap_or(0), address.unwrap_or(0));
        let lane = lane.map(|lane| format!("[{lane}]")).unwrap_or_default();
        let address = address.map(|address| format!(":{address}")).unwrap_or_default();
        let change = format!("{name}{lane}{address}={value}").parse().unwrap();
        self.both(&command, |edit| edit.change(&change).unwrap());
    }

    /// Moves the stopped wave to these words.
    fn put_code(&mut self, code: &[u32]) {
        for (address, word) in (CODE + 0x100..).step_by(4).zip(code) {
            [&self.ours, &self.theirs].iter().for_each(|image| image.put(address, *word));
        }
        self.set("pc", None, None, CODE + 0x100);
    }

    fn trap(&mut self, advance: usize, id: u32) {
        let wave = &self.waves[self.position];
        [&self.ours, &self.theirs].iter().for_each(|image| image.trap(wave, advance as u64, id));
        self.tell("trapped");
    }

    fn write_registers(&mut self, random: &mut fastrand::Rng) {
        let wave = self.waves[self.position];
        for name in ["exec", "vcc", "flat_scratch"] {
            let old = wave.specials().into_iter().find(|it| it.0 == name).unwrap().1;
            [0, random.u64(..), old]
                .into_iter()
                .for_each(|value| self.set(name, None, None, value));
        }
        for name in ["s0", "s9", "m0", "mode", "trapsts"] {
            self.set(name, None, None, random.u32(..).into());
        }
        // No exception must be left for dbgapi to find, and a jump needs an address.
        for (name, value) in
            [("trapsts", 0), ("s2", (CODE + 0x40) as u32), ("s3", (CODE >> 32) as u32)]
        {
            self.set(name, None, None, value.into());
        }
        self.set("pc", None, None, CODE + 3);
        self.set("v3", Some(41), None, 77);
        if wave.accumulators().count() > 0 {
            self.set("a1", Some(63), None, 78);
        }
        self.set("lds", None, Some(0x44), 79);
        self.set("private", Some(37), Some(12), 80);
    }

    fn step_and_pass(&mut self) {
        for code in ORDINARY {
            self.put_code(code);
            self.both("step", |edit| edit.step());
            self.trap(4 * code.len(), 0);
            self.compare("a step's trap");

            self.put_code(&[&[BREAKPOINT], &code[1..]].concat());
            self.both("resume", |edit| edit.resume());
            self.trap(4, 1);
            self.set("pc", None, None, CODE + 0x100);
            self.both(&format!("displace {}", code[0]), |edit| edit.displace(0, code));
            self.both("step", |edit| edit.step());
            self.trap(4 * code.len(), 0);
            self.both("put_back", |edit| edit.put_back(0, CODE + 0x100));
        }
        for word in DEPENDENT {
            self.put_code(&[word]);
            self.both("step", |edit| assert!(edit.simulate(word)));

            self.put_code(&[BREAKPOINT]);
            self.tell(&format!("displace {word}"));
            self.both("step", |edit| assert!(edit.simulate(word)));
            self.both("put_back", |_| {});
        }
        self.put_code(&[TO_ITSELF]);
        self.both("step", |edit| assert!(edit.simulate(TO_ITSELF)));
        self.both("resume", |edit| edit.resume());
        self.both("stop", |edit| edit.stop());
        self.put_code(&[END]);
        self.both("step", |edit| assert!(edit.simulate(END)));
    }
}

/// Does nothing unless dbgapi is installed.
fn edits_agree(gpu: u32) {
    let Some(client) = compile::dbgapi_client("dbgapi_live") else { return };
    let is_fit =
        |wave: &Wave| !wave.is_halted() && wave.saved.lds.len() > 0x44 && wave.scratch().is_some();
    let seeds = std::env::var("HSA_TEST_WAVE_SEEDS").map_or(2, |text| text.parse().unwrap());
    for seed in 0..seeds {
        let (places_waves, mut random) = (seed % 2 == 0, fastrand::Rng::with_seed(seed));
        let recipe = Recipe { queues: 1, workgroups: 1, places_waves, ..Recipe::small(gpu) };
        let mut all = std::iter::repeat_with(|| recipe.snapshot(random.u64(..)));
        let mut first = all.find(|it| it.decode().waves.iter().any(is_fit)).unwrap();
        // As with the firmware that does not need HSA_ENABLE_DEBUG.
        first.devices[0].debug_properties = u32::from(gpu >= 90400 && places_waves) << 10;

        let area = first.queues[0].save_area;
        let mut bytes = first.memory.from(area).unwrap().to_vec();
        let buffers = area + bytes.len() as u64..area + bytes.len() as u64 + BUFFER_BYTES;
        bytes.resize(bytes.len() + BUFFER_BYTES as usize, 0);
        first.memory.insert(area, bytes);
        first.memory.insert(CODE, 0xbf92_0002u32.to_le_bytes().repeat(1024));

        let (ours, theirs, waves) = (Image::of(&first), Image::of(&first), first.decode().waves);
        for wave in waves.iter().filter(|wave| wave.is_halted() && gpu < 90400) {
            for image in [&ours, &theirs] {
                image.put(control(wave, PC), PARKING as u32);
                image.put(control(wave, PC + 1), (PARKING >> 32) as u32);
            }
        }
        let mut command = Command::new(&client);
        command.arg(theirs.file.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut client = command.spawn().unwrap();
        let (answers, position) =
            (BufReader::new(client.stdout.take().unwrap()), waves.iter().position(is_fit).unwrap());
        let mut duel = Duel { ours, theirs, waves, position, buffers, client, answers };

        duel.tell("list");
        let ids =
            Vec::from_iter(duel.waves.iter().map(|wave| duel.theirs.pair(control(wave, TTMP + 4))));
        ids.iter()
            .enumerate()
            .for_each(|(position, id)| duel.ours.edit(position, |edit| edit.adopt(*id)));
        duel.both(&format!("choose {}", ids[position]), |_| {});
        duel.both("stop", |edit| edit.stop());
        duel.write_registers(&mut random);
        duel.step_and_pass();
        assert!(duel.client.wait().unwrap().success());
    }
}

#[test]
fn gfx90a() {
    edits_agree(90010);
}

#[test]
fn gfx942() {
    edits_agree(90402);
}

#[test]
fn the_rest_of_gfx9() {
    [90000, 90006, 90008, 90500].into_iter().for_each(edits_agree);
}
