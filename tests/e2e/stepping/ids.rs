//! The ids of waves.

use hsatrace_test_waves::Recipe;
use hsatrace_waves::Ids;

use super::image::{Image, TTMP, control};
use super::*;

#[test]
fn a_wave_keeps_its_id_while_it_moves_about_in_the_save_area() {
    for places_waves in ["0", "1"] {
        let mut program = numbered(once("gated").env("HSA_ENABLE_DEBUG", places_waves));
        step(&program, "--wave 5 --count 1");
        let mut orders = Vec::new();
        for _ in 0..2 {
            let core = core(&mut program, 8);
            // Its workgroup, and its first work-item.
            let text = inspect(&core, "--wave 5 --lane 0");
            assert_has_line(&text, &["s8         00000002"]);
            assert_has_line(&text, &["v0         00000040"]);
            let listing = inspect(&core, "--waves");
            let ids = listing.lines().filter_map(|line| line.strip_prefix("  wave ")?.get(..1));
            orders.push(String::from_iter(ids));
        }
        assert_ne!(orders[0], orders[1]);
    }
}

#[test]
fn an_id_that_nothing_has_shown_names_no_wave() {
    let program = launched(once("gated"));
    assert_fails(begin_step(&program, "--wave 0 --end"), "there is no wave 0");
    assert_eq!(results(program).0, of_gated());
}

#[test]
fn a_tag_that_another_wave_may_have_inherited_is_not_believed() {
    let size = hsatrace_test_waves::Size::Tiny;
    let first = Recipe { queues: 1, size, places_waves: false, ..Recipe::small(90010) }.snapshot(1);
    let (image, waves, mut ids) = (Image::of(&first), first.decode().waves, Ids::default());
    let mut assign = || {
        let snapshot = image.snapshot();
        let assigned = ids.assign(&snapshot.decode().waves);
        let writes = assigned.iter().flat_map(|(_, edit)| edit.as_ref().unwrap().writes());
        writes.for_each(|(address, word)| image.put(address, word));
        Vec::from_iter(assigned.iter().map(|(id, _)| *id))
    };
    let count = waves.len() as u32;
    assert_eq!([assign(), assign()], [(); 2].map(|()| Vec::from_iter(0..count)));

    image.put(control(&waves[1], TTMP + 4), 0);
    assert_eq!(assign()[..3], [count, count + 1, 2], "two waves had one tag");

    let queue = &first.queues[0];
    let end = image.get(queue.write_pointer);
    image.put(queue.read_pointer, end);
    image.put(queue.write_pointer, end + 1);
    assert!(assign().iter().all(|id| *id > count + 1), "their packets were finished");
}
