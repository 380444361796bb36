//! Every option, defined once for the command line and the environment.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::values::{self, DebugFault, Doorbell, KernelRule, OddStamps, Text};

/// Defines the struct, its flags and its variables from one list. Each row's parser takes one
/// value; `$shape` says whether the field holds one, at most one or a list of them.
macro_rules! options {
    ($($(#[doc = $doc:literal])+ $field:ident: [$($type:tt)+] = $default:expr,
       $shape:ident($parser:expr), $variable:literal, ($($arg:tt)*);)+) => {
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(feature = "clap", derive(clap::Args))]
        pub struct SimOptions {
            $($(#[doc = $doc])+
            #[cfg_attr(feature = "clap", arg(long, env = $variable, value_parser = $parser, $($arg)*))]
            pub $field: $($type)+,)+
        }

        impl Default for SimOptions {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl SimOptions {
            /// The variables that pass these options to the simulator.
            pub fn to_env(&self) -> Vec<(&'static str, OsString)> {
                let all = [$(($variable, self.$field.text()),)+];
                all.into_iter().filter(|(_, text)| !text.is_empty()).collect()
            }

            fn from_lookup(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, String> {
                let mut options = Self::default();
                $(if let Some(text) = lookup($variable).filter(|text| !text.is_empty()) {
                    options.$field = text
                        .to_str()
                        .ok_or_else(|| "not valid UTF-8".to_owned())
                        .and_then(|text| $shape(text, $parser))
                        .map_err(|cause| format!("{}={}: {cause}", $variable, text.display()))?;
                })+
                Ok(options)
            }
        }
    };
}

options! {
    /// How many GPUs to simulate
    gpus: [u32] = 1, one(values::node_count), "HSATRACE_SIM_GPUS", (value_name = "N", default_value = "1");
    /// How many CPU nodes to simulate
    cpu_nodes: [u32] = 1, one(values::node_count), "HSATRACE_SIM_CPU_NODES", (value_name = "N", default_value = "1");
    /// How fast each GPU's clock runs, in parts per million; a GPU not listed gets a small drift of its own
    drift_ppm: [Vec<f64>] = Vec::new(), list(values::drift), "HSATRACE_SIM_DRIFT_PPM",
        (value_name = "PPM", value_delimiter = ',', allow_hyphen_values = true);
    /// How long kernels take, by a glob on the mangled name: '*gemm*=20us', '*=1ms~10%', '*=0', 'spin=never' or
    /// 'bad=fault'. The first match wins; without one, the time depends on the grid
    kernel_time: [Vec<KernelRule>] = Vec::new(), list(str::parse::<KernelRule>), "HSATRACE_SIM_KERNEL_TIME",
        (value_name = "GLOB=TIME", value_delimiter = ',');
    /// The least time that a DMA copy takes
    copy_time: [Option<Duration>] = None, optional(values::duration), "HSATRACE_SIM_COPY_TIME", (value_name = "TIME");
    /// 'strict' runs only packets whose doorbell was rung; 'eager' runs any valid packet below the write index
    doorbell: [Doorbell] = Doorbell::Strict, one(str::parse::<Doorbell>), "HSATRACE_SIM_DOORBELL",
        (value_name = "MODE", default_value = "strict");
    /// Advance a queue's read index well after its packets complete
    late_read_index: [bool] = false, one(values::switch), "HSATRACE_SIM_LATE_READ_INDEX", ();
    /// Run kernels without the barrier bit side by side, so that they complete out of order
    out_of_order: [bool] = false, one(values::switch), "HSATRACE_SIM_OUT_OF_ORDER", ();
    /// Break an assumption about hardware: run any valid packet, even beyond the write index
    ignore_write_index: [bool] = false, one(values::switch), "HSATRACE_SIM_IGNORE_WRITE_INDEX", ();
    /// Break an assumption about hardware: write time stamps only to signals that raise an interrupt
    stamps_need_interrupt: [bool] = false, one(values::switch), "HSATRACE_SIM_STAMPS_NEED_INTERRUPT", ();
    /// Spoil the time stamps of every Nth kernel of a queue: 'overlap:N', 'inverted:N' or 'missing:N'
    odd_stamps: [Vec<OddStamps>] = Vec::new(), list(str::parse::<OddStamps>), "HSATRACE_SIM_ODD_STAMPS",
        (value_name = "KIND:N", value_delimiter = ',');
    /// Put the driver's system clock this far ahead of CLOCK_BOOTTIME
    system_clock_offset: [Option<Duration>] = None, optional(values::duration), "HSATRACE_SIM_SYSTEM_CLOCK_OFFSET",
        (value_name = "TIME");
    /// Restart each GPU's clock from 0 at these times on CLOCK_BOOTTIME, as a suspend does
    clock_restarts: [Vec<Duration>] = Vec::new(), list(values::duration), "HSATRACE_SIM_CLOCK_RESTARTS",
        (value_name = "TIME", value_delimiter = ',');
    /// Make the debug calls fail: 'attached', 'busy', 'refuse', 'partial', 'block', 'truncate', 'stutter', 'stall', 'rdna', 'late', 'hiccup' or 'broken'
    debug_fault: [Option<DebugFault>] = None, optional(str::parse::<DebugFault>), "HSATRACE_SIM_DEBUG_FAULT",
        (value_name = "KIND");
    /// Log what ran and when to this file; %pid% stands for the process id
    log: [Option<PathBuf>] = None, optional(values::path), "HSATRACE_SIM_LOG", (value_name = "FILE");
    /// Write only the log's closing totals to this file; %pid% stands for the process id
    totals: [Option<PathBuf>] = None, optional(values::path), "HSATRACE_SIM_TOTALS", (value_name = "FILE");
    /// Pin the simulator's thread to this CPU
    pin: [Option<u32>] = None, optional(values::cpu), "HSATRACE_SIM_PIN", (value_name = "CPU");
}

impl SimOptions {
    /// Reads the `HSATRACE_SIM_*` variables. An error names the variable and the cause.
    pub fn from_env() -> Result<Self, String> {
        Self::from_lookup(|name| std::env::var_os(name))
    }
}

type Parser<T> = fn(&str) -> Result<T, String>;

fn one<T>(text: &str, parse: Parser<T>) -> Result<T, String> {
    parse(text)
}

fn optional<T>(text: &str, parse: Parser<T>) -> Result<Option<T>, String> {
    parse(text).map(Some)
}

fn list<T>(text: &str, parse: Parser<T>) -> Result<Vec<T>, String> {
    text.split(',').filter(|item| !item.trim().is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, OsString)]) -> Result<SimOptions, String> {
        SimOptions::from_lookup(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, text)| text.clone())
        })
    }

    #[test]
    fn options_survive_the_environment() {
        let options = SimOptions {
            gpus: 3,
            cpu_nodes: 2,
            drift_ppm: vec![-12.5, 80.0],
            kernel_time: list(
                "a*=1500us~10%, b=never,c=fault,D=ecc,e=access:1:4,f=run,*=0,",
                str::parse,
            )
            .unwrap(),
            copy_time: Some(Duration::from_micros(1500)),
            doorbell: Doorbell::Eager,
            late_read_index: true,
            out_of_order: true,
            ignore_write_index: true,
            stamps_need_interrupt: true,
            odd_stamps: vec!["missing:7".parse().unwrap()],
            system_clock_offset: Some(Duration::from_secs(3600)),
            clock_restarts: vec![Duration::from_secs(7200)],
            debug_fault: Some(DebugFault::Partial),
            log: Some("a b/%pid%.jsonl".into()),
            totals: Some("totals".into()),
            pin: Some(1),
        };
        assert_eq!(read(&options.to_env()), Ok(options));
        assert_eq!(read(&SimOptions::default().to_env()), Ok(SimOptions::default()));
    }

    #[test]
    fn a_bad_value_names_its_variable_and_cause() {
        for (variable, text, cause) in [
            ("HSATRACE_SIM_GPUS", "0", "from 1 to 16"),
            ("HSATRACE_SIM_DRIFT_PPM", "nan", "from -10000 to 10000"),
            ("HSATRACE_SIM_KERNEL_TIME", "20us", "GLOB=TIME"),
            ("HSATRACE_SIM_KERNEL_TIME", "*=20", "such as 20us"),
            ("HSATRACE_SIM_KERNEL_TIME", "*=1ms~200%", "from 0 to 100"),
            ("HSATRACE_SIM_COPY_TIME", "900years", "at most a year"),
            ("HSATRACE_SIM_DOORBELL", "lazy", "strict or eager"),
            ("HSATRACE_SIM_ODD_STAMPS", "overlap:0", "from 1 to"),
        ] {
            let message = read(&[(variable, text.into())]).unwrap_err();
            assert!(message.starts_with(variable) && message.contains(cause), "{message}");
        }
    }

    #[cfg(feature = "clap")]
    #[test]
    fn flags_have_the_same_defaults_and_syntax() {
        use clap::{Args, FromArgMatches};
        let parse = |line: &str| {
            let matches = SimOptions::augment_args(clap::Command::new("sim"))
                .get_matches_from(line.split(' '));
            SimOptions::from_arg_matches(&matches).unwrap()
        };
        assert_eq!(parse("sim"), SimOptions::default());
        assert_eq!(
            parse("sim --drift-ppm -5,6 --out-of-order --pin 1"),
            SimOptions {
                drift_ppm: vec![-5.0, 6.0],
                out_of_order: true,
                pin: Some(1),
                ..SimOptions::default()
            }
        );
    }
}
