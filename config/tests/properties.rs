//! No input makes a parser panic, and whatever is accepted survives being written out.

mod common;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use common::*;
use hsatrace_config::{Job, Settings, Variables};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Runs of the pieces that the parsers look for, and of any others.
fn text() -> impl Strategy<Value = String> {
    const PIECES: &str = "%|{|}|$|env|x|arg|pid|cwd|/|..|~|,| |\n|\\|<|>|(|)|[|]|::|*|?|-|.|0|1|\
        18446744073709551615|e|ms|s|years|MiB|EB|off|all|csv|kernel|@wait|hsa_init|é|#|=|'|\"|\
        <trace name='HSA'>|</trace>|<parameters api='|'/>|<!--|name = |ranks = ";
    let known = select(PIECES.split('|').collect::<Vec<_>>()).prop_map(str::to_owned);
    vec(prop_oneof![9 => known, 1 => any::<char>().prop_map(String::from)], 0..9)
        .prop_map(|pieces| pieces.concat())
}

proptest! {
    #[test]
    fn an_accepted_value_is_stored_exactly(text in text()) {
        for key in Settings::default().stored().keys() {
            let mut settings = Settings::default();
            match settings.set(key, &text) {
                Ok(()) => {
                    let mut again = Settings::default();
                    prop_assert_eq!(again.set(key, &settings.stored()[key]), Ok(()));
                    prop_assert_eq!(again, settings);
                }
                Err(message) => prop_assert!(!message.contains('\n'), "{message}"),
            }
        }
    }

    #[test]
    fn any_file_is_read_or_refused_by_name(
        content in prop_oneof![4 => text().prop_map(Vec::from), 1 => vec(any::<u8>(), 0..40)],
    ) {
        for flag in ["--config", "--api-filter-file"] {
            if let Err(messages) = load_file(flag, &content) {
                prop_assert!(messages.lines().all(|line| line.starts_with("file:")), "{messages}");
            }
        }
    }

    #[test]
    fn a_star_matches_any_kernel_name(name in text()) {
        prop_assert!(with(&[("kernel_include", "*")]).records_kernel(&name));
        prop_assert!(!with(&[("kernel_exclude", "*")]).records_kernel(&name));
    }

    #[test]
    fn a_variable_adds_no_folder_to_a_prefix(value in text()) {
        let prefix = with(&[("name", "%env{V}%")]).prefix(&job(&[("V", &value)]));
        let parts: Vec<_> = Path::new(&prefix).components().collect();
        prop_assert!(matches!(parts[..], [Component::Normal(_)]), "{prefix}");
    }

    #[test]
    fn any_starting_folder_survives_the_hand_over(text in text(), byte in 1_u8..) {
        let start = [b"/", text.replace('\0', "\u{fffd}").as_bytes(), &[byte]].concat();
        let start = Path::new(OsStr::from_bytes(&start));
        let handed = load(start, &[], &["-d", "out"]).unwrap().to_env();
        let variables = Variables::new(handed, "/elsewhere");
        let (settings, errors) = Settings::from_variables(&variables);
        prop_assert_eq!(errors, []);
        prop_assert_eq!(settings.folder(&Job::from_variables(variables)), start.join("out"));
    }
}
