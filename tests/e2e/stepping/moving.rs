//! Steps and breakpoints.

use hsatrace_tests::on_every_runtime;

use super::*;

on_every_runtime! {
    fn steps_show_what_a_wave_polls(runtime) {
        let mut program = launched(workload(runtime, "once gated"));
        if runtime == Runtime::V5_2 {
            assert_fails(begin_step(&program, "--wave 3"), "has not enabled debugging");
        } else {
            snapshot(&mut program, 8);
            let text = step(&program, "--wave 3 --count 40");
            assert!(text.starts_with("Stopped wave 3 at gated+0x") && text.ends_with("Wave 3 runs on\n"), "{text}");
            assert_eq!(steps(&text).len(), 40);
            assert_has_line(&text, &["global_load_dword v2, v1, s[10:11]", &line_of("// the gate")]);
            assert_has_line(&text, &["s_mov_b64 s[4:5], -1", "s4=0xffffffff s5=0xffffffff"]);
        }
        let (values, run) = results(program);
        assert_eq!(values, of_gated());
        run.assert_trace_matches_log();
    }
}

/// Up to the end of `gated`, whose gate is open, with the instructions of `mix` three times.
#[track_caller]
fn assert_is_the_whole_kernel(text: &str) {
    assert!(text.contains("at gated+0x0\n") && text.ends_with(" has ended\n"), "{text}");
    let all = steps(text);
    assert!(all.len() == 58 && all[57].contains("s_endpgm"), "{}\n{text}", all.len());
    assert_eq!(all.iter().filter(|step| step.contains("s_setpc_b64")).count(), 3);
    assert_has_line(text, &["v_mad_u64_u32", &line_of("the called function"), "v0[0]="]);
    assert_has_line(text, &["In mix(unsigned int, unsigned int)"]);
    assert_has_line(text, &["s_swappc_b64", "s30=0x"]);
    assert_has_line(text, &["v_cmp_eq_u32", "vcc=0xffffffffffffffff"]);
    assert_has_line(text, &["v_add_u32", " v3=0x2"]);
}

#[test]
fn a_wave_is_stepped_through_calls_to_its_end_and_others_pass_each_kind_of_instruction() {
    let program = launched(workload(newest_runtime(), "repeatedly gated"));
    let text = step(&program, "--break gated --count 1000");
    assert_is_the_whole_kernel(&text);
    let displaced = ["s_load_dwordx2", "s_addc_u32 s9", "v_add_u32", "global_store_dword"];
    let simulated = ["s_branch", "s_cbranch_vccz 655", "s_getpc_b64", "s_swappc_b64", "s_endpgm"];
    for instruction in displaced.into_iter().chain(simulated) {
        let line = steps(&text).into_iter().find(|step| step.contains(instruction)).unwrap();
        let offset = line.split_whitespace().next().unwrap();
        let text = step(&program, &format!("--break gated{offset} --skip 30 --count 1"));
        assert_has_line(&text, &[&format!("at gated{offset}, after 30 passes")]);
        assert_has_line(&text, &[offset, instruction]);
    }
    program.finish().assert_success();
}

#[test]
fn a_step_that_does_not_advance_is_taken_again() {
    let workload = workload(newest_runtime(), "repeatedly gated");
    let program = launched(workload.sim(|options| options.debug_fault = "stutter".parse().ok()));
    assert_is_the_whole_kernel(&step(&program, "--break gated --count 1000"));
    let text = step(&program, &format!("--break {} --skip 30", line_of("the called function")));
    assert_has_line(&text, &["after 30 passes"]);
    program.finish().assert_success();
}

#[test]
fn a_breakpoint_at_a_line_waits_for_one_wave_and_saves_all() {
    let mut program = numbered(once("gated"));
    let line = line_of("the called function");
    let command = await_break(&program, &format!("--break {line} --wave 6 --skip 2 --snapshot"));
    program.send("");
    let text = command.finish().assert_success().stdout;
    assert!(steps(&text).is_empty() && text.ends_with("Wave 6 runs on\n"), "{text}");
    let core = text.lines().find_map(|line| line.strip_prefix("Saved all waves in ")).unwrap();
    let text = inspect(core.as_ref(), "--wave 6 --lane 1");
    assert_has_line(&text, &["wave 6: breakpoint"]);
    assert_has_line(&text, &["=>", &line]);
    // In its third round.
    assert_has_line(&text, &[&format!("v0         {:08x} 00000002", 9 * 385 + 1)]);
    assert_eq!(results(program).0, of_gated());
}

#[test]
fn a_wave_at_a_barrier_waits_for_its_workgroup() {
    let mut program = numbered(once("meet"));
    await_barrier(&mut program);
    assert_fails(begin_step(&program, "--wave 1 --timeout 100ms"), "it waits at a barrier");

    let mut command = begin_step(&program, "--wave 1 --count 100");
    command.wait_for("Stopped");
    program.send("");
    let text = command.finish().assert_success().stdout;
    assert_has_line(&text, &["ds_read_b32", "v2[0]=0x3f v2[1]=0x3e v2[2]=0x3d (+60 more)"]);
    assert!(text.ends_with("Wave 1 has ended\n"), "{text}");
    assert_eq!(results(program).0, of_meet());
}

#[test]
fn waves_pass_and_step_over_a_barrier() {
    let program = launched(workload(newest_runtime(), "repeatedly meet"));
    let text = step(&program, "--break meet --count 100");
    let barrier = steps(&text).into_iter().find(|step| step.contains("s_barrier")).unwrap();
    let offset = barrier.split_whitespace().next().unwrap();
    let text = step(&program, &format!("--break meet{offset} --skip 11 --count 3"));
    assert!(steps(&text)[0].contains("s_barrier") && steps(&text)[2].contains("ds_read"), "{text}");
    program.finish().assert_success();
}

#[test]
fn a_hip_kernel_is_found_by_its_short_name() {
    let workload =
        Workload::new(newest_runtime(), "waves.hip overrun").kernel_time("*scale*=never");
    let mut program = workload.spawn();
    let folder = program.output();
    let has_control = |path: std::fs::DirEntry| path.path().extension() == Some("control".as_ref());
    program.wait_until("tracing", || {
        folder.read_dir().is_ok_and(|all| all.flatten().any(has_control))
    });
    let pid = program.pid().to_string();
    program.wait_until("the waves", || {
        hsatrace_tests::hsatrace(&[&"snapshot", &pid]).stdout.contains("at scale")
    });
    let text = step(&program, "--break scale --skip 5 --count 2");
    assert_has_line(&text, &["at scale(float*)+0x0, after 5 passes"]);
    assert_has_line(&text, &["+0x0", "s_load_dword"]);
}

#[test]
fn waves_of_other_queues_pass_and_run_on() {
    let workload = Workload::new(newest_runtime(), "waves.cpp launch poll poll poll");
    let mut program = launched(workload.kernel_time("*=never"));
    snapshot(&mut program, 24);
    let text = step(&program, "--break poll --wave 12 --skip 3 --count 5");
    assert!(text.contains("Stopped wave 12 at poll+0x0") && steps(&text).len() == 5, "{text}");
    let listing = inspect(&core(&mut program, 24), "--waves");
    assert_eq!(listing.matches(": spinning, at poll+").count(), 24, "{listing}");
}

#[test]
fn a_breakpoint_is_on_every_gpu() {
    let mut program = launched(once("gated").sim(|options| options.gpus = 2));
    snapshot(&mut program, 16);
    // Waves 0 to 7 are on the first GPU.
    for wave in [3, 12] {
        let text = step(&program, &format!("--break gated+0x38 --wave {wave} --skip 3 --count 2"));
        assert_has_line(&text, &[&format!("Stopped wave {wave} at gated+0x38, after")]);
        assert_has_line(&text, &["+0x38", "global_load_dword", &line_of("// the gate")]);
    }
    let command =
        await_break(&program, &format!("--break {} --wave 9 --end", line_of("the rounds")));
    program.send("");
    command.finish().assert_success();
    let (values, mut expected) = (results(program).0, of_gated().repeat(2));
    let ended = values.iter().position(|value| *value == 0).filter(|item| *item >= 512).unwrap();
    expected[ended..][..64].fill(0);
    assert_eq!(values, expected);
}
