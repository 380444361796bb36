//! Snapshots as each version wrote them, with what that version read. They are never made anew.

use hsatrace_waves::Snapshot;

#[test]
fn a_snapshot_of_format_version_1_opens_whole() {
    let file = std::fs::read("tests/stored/version_1.core").unwrap();

    let snapshot = Snapshot::parse(&file).unwrap();

    let decoded = snapshot.decode();
    let [wave] = &decoded.waves[..] else { panic!("it has one wave") };
    assert_eq!((wave.pc(), wave.exec()), (0x3544_2cda_e68c, 0xd34c_59f6_7972_b8fd));
    assert_eq!(wave.place().unwrap().workgroup, [3_802_340_853, 1_642_046_250, 3_439_786_033]);
    assert_eq!(wave.scalars().fold(0, u32::wrapping_add), 2_700_531_867);
    assert_eq!(wave.vectors().flatten().map(|&byte| u32::from(byte)).sum::<u32>(), 128_562);
    assert_eq!(snapshot.code_objects.len(), 1);
}
