//! What tracing adds, on the simulated GPU. `docs/performance.md` explains the method.

mod rows;
mod sample;

use clap::Parser;
use hsatrace_tests::{Runtime, newest_runtime};
use rows::Row;
use sample::{Peer, Tool};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Measure only the rows whose names contain one of these
    filters: Vec<String>,
    /// Add the rows for unusual shapes of work
    #[arg(long)]
    wide: bool,
    /// Runs of each tool for each row
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Multiply each row's amount of work
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Another tracer: its name, its variables as 'A=1 B=2', and a shell command that prints how many
    /// dispatches it recorded, run in the folder that the program ran in
    #[arg(long, num_args = 3, value_names = ["NAME", "VARIABLES", "COUNT"])]
    peer: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// The median, and half the distance between the quartiles.
fn summarise(mut values: Vec<f64>) -> (f64, f64) {
    values.sort_by(f64::total_cmp);
    let quartile = |n: usize| values[n * (values.len() - 1) / 4];
    (quartile(2), (quartile(3) - quartile(1)) / 2.0)
}

fn measure(row: &Row, tools: &[Tool], runtime: Runtime, options: &Options) -> Vec<String> {
    // A run this short is noisy and cheap.
    let runs = usize::from(options.runs) * if row.count == 1 { 10 } else { 1 };
    let mut figures = vec![Vec::new(); tools.len()];
    let mut recorded = vec![1f64; tools.len()];
    // In turns, so that a change in the machine's speed hits all alike.
    for _ in 0..runs {
        for (index, tool) in tools.iter().enumerate() {
            let sample = tool.sample(row, runtime, options.scale);
            figures[index].push((row.figure.of)(&sample));
            recorded[index] = recorded[index].min(sample.recorded);
        }
    }
    let text = |(median, spread): (f64, f64)| {
        let digits = if median.abs() < 10.0 { 2 } else { 0 };
        format!("{median:.digits$} ± {spread:.digits$} {}", row.figure.unit).trim().to_owned()
    };
    let mut cells = vec![row.name.to_owned(), text(summarise(figures[0].clone())), row.goal.into()];
    for (traced, recorded) in figures.iter().zip(recorded).skip(1) {
        let added = traced.iter().zip(&figures[0]).map(|(traced, untraced)| traced - untraced);
        let warning = (recorded < 1.0)
            .then(|| format!(" (recorded {:.1}%)", (1000.0 * recorded).floor() / 10.0));
        cells.push(text(summarise(added.collect())) + &warning.unwrap_or_default());
    }
    cells
}

fn main() {
    let options = Options::parse();
    let runtime = if Runtime::V6_3.is_installed() { Runtime::V6_3 } else { newest_runtime() };
    let mut header = ["Figure", "Untraced", "Goal", "hsatrace adds"].map(String::from).to_vec();
    let mut tools = vec![Tool::None, Tool::Ours];
    for [name, variables, count] in options.peer.as_chunks().0 {
        let pair =
            |text: &str| text.split_once('=').map(|(name, value)| (name.into(), value.into()));
        let variables =
            variables.split_whitespace().map(|text| pair(text).expect("variables are NAME=VALUE"));
        header.push(format!("{name} adds"));
        tools.push(Tool::Peer(Peer { variables: variables.collect(), count: count.clone() }));
    }

    println!(
        "ROCm {runtime} on the simulated GPU; medians of {} runs ± half the quartile range\n",
        options.runs
    );
    println!("| {} |\n{}|", header.join(" | "), "|---".repeat(header.len()));
    let is_wanted = |row: &&Row| {
        options.filters.is_empty() || options.filters.iter().any(|f| row.name.contains(f))
    };
    let wide = if options.wide || !options.filters.is_empty() { rows::WIDE } else { &[] };
    for row in rows::MAIN.iter().chain(wide).filter(is_wanted) {
        println!("| {} |", measure(row, &tools, runtime, &options).join(" | "));
    }
}
