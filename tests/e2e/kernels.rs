//! Names, sizes and resources of kernels.

use hsatrace_tests::{Workload, newest_runtime, on_every_runtime};

on_every_runtime! {
    fn sizes_registers_lds_and_scratch(runtime) {
        Workload::new(runtime, "kernels.cpp shapes").verify(4, |run| {
            let kernels = run.trace().kernels();
            let named = |name| kernels.iter().find(|row| row.text("Kernel_Name") == name).unwrap();

            let advance = named("void physics::advance<float, 3>(float*, int)");
            assert_eq!(advance.xyz("Grid_Size"), [4096, 70_000, 6]);
            assert_eq!(advance.xyz("Workgroup_Size"), [64, 4, 2]);

            let counts = ["VGPR_Count", "Accum_VGPR_Count", "SGPR_Count"];
            assert_eq!(counts.map(|column| named("registers").number(column)), [40, 8, 80]);

            assert_eq!(named("lds_3000").number("LDS_Block_Size"), 3072);
            assert_eq!(named("lds_3000").number("Group_Segment_Size"), 4000);

            let scratch = run.reports("scratch")[0].number("bytes");
            assert!(scratch >= 256);
            assert_eq!(named("scratch").number("Scratch_Size"), scratch);
        });
    }

    fn names_stay_right_when_an_address_is_reused(runtime) {
        Workload::new(runtime, "kernels.cpp reloaded").verify(20, |run| {
            let loads = run.reports("loaded");
            assert!(loads.windows(2).any(|pair| pair[0] == pair[1]), "no address was reused");
        });
    }

    fn code_is_loaded_and_unloaded_while_another_thread_launches(runtime) {
        Workload::new(runtime, "kernels.cpp loaded_meanwhile").verify(520, |_| ());
    }

    fn a_kernel_without_a_symbol_is_named_by_its_address(runtime) {
        let run = Workload::new(runtime, "kernels.cpp no_symbol").run();
        let (kernels, address) = (run.trace().kernels(), run.reports("kernel")[0].number("address"));
        assert_eq!(kernels.len(), 1);
        assert!(kernels[0].text("Kernel_Name").contains(&format!("{address:x}")), "{kernels:?}");
    }
}

#[test]
fn an_awkward_name_passes_strict_parsers() {
    let run = Workload::new(newest_runtime(), "kernels.cpp awkward_name").run();
    let name = "a\"b,c\nd\u{fffd}z";
    assert_eq!(run.trace().kernels()[0].text("Kernel_Name"), name);
    let timeline = std::fs::read(run.trace().file("trace.json")).unwrap();
    let timeline: serde_json::Value = serde_json::from_slice(&timeline).unwrap();
    assert!(timeline["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == name));
}
