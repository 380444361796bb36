//! Completions and man pages.

use crate::sandbox::Sandbox;
use std::fs;

#[test]
fn bash_completes_commands_and_settings() {
    let script = r#"eval "$($HSATRACE completions bash)"
        try() { COMP_WORDS=(hsatrace "$@") COMP_CWORD=$#; _hsatrace hsatrace "${@: -1}" ""; echo "${COMPREPLY[@]}"; }
        try doc; try run --api-inc; try run --pm; try doctor --pro"#;

    assert_eq!(Sandbox::new().shell(script).expect(0, "").stdout, "doctor\n--api-include\n\n\n");
}

#[test]
fn each_command_has_a_man_page() {
    let sandbox = Sandbox::new();

    let main = sandbox.hsatrace("man").expect(0, "").stdout;
    sandbox.hsatrace("man pages").expect(0, "");

    let page = |name| fs::read_to_string(sandbox.path(format!("pages/{name}.1"))).unwrap();
    assert!(main.contains(r"hsatrace\-doctor(1)") && main == page("hsatrace"));
    assert!(page("hsatrace-run").contains(r"\-\-kernel\-include"));
    assert!(!page("hsatrace-doctor").contains("probe"));
}
