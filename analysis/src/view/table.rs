//! A table whose cells are ready to show, and its form on the terminal.

use super::units;
use hsatrace_output::summary::printable;
use serde::Serialize;

const LEAST_NAME_WIDTH: usize = 32;

#[derive(Serialize)]
pub struct Cell {
    pub text: String,
    /// What a figure sorts by. Figures are set flush right.
    pub value: Option<f64>,
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self { text: text.to_string(), value: None }
    }

    pub fn figure(text: String, value: f64) -> Self {
        Self { text, value: Some(value) }
    }

    pub fn count(count: u64) -> Self {
        Self::figure(count.to_string(), count as f64)
    }

    pub fn time(ns: u64) -> Self {
        Self::figure(units::time(ns), ns as f64)
    }

    pub fn bytes(count: u64) -> Self {
        Self::figure(units::bytes(count), count as f64)
    }

    pub fn percent(share: f64) -> Self {
        Self::figure(units::percent(share), share)
    }

    /// Marks the figure with `~` if it is approximate.
    pub fn roughly(self, is_approximate: bool) -> Self {
        Self { text: if is_approximate { format!("~{}", self.text) } else { self.text }, ..self }
    }
}

/// The last column holds the names, which can be of any length.
#[derive(Serialize)]
pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    /// `columns` are separated by `|`.
    pub fn new(title: &str, columns: &str, rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        let columns = columns.split('|').map(String::from).collect();
        Self { title: title.into(), columns, rows: rows.into_iter().collect() }
    }

    /// With at most `most_rows`, and with names cut so that lines fit `width` if that leaves enough.
    pub fn render(&self, most_rows: usize, width: usize) -> String {
        let rows = &self.rows[..self.rows.len().min(most_rows)];
        let heads = Vec::from_iter(self.columns.iter().map(Cell::text));
        let lines = || std::iter::once(&heads).chain(rows);
        let widest = |at: usize| lines().map(|row| row[at].text.chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..self.columns.len() - 1).map(widest));
        let is_figure = |at: usize| rows.iter().any(|row| row[at].value.is_some());
        let are_figures = Vec::from_iter((0..widths.len()).map(is_figure));
        let room = width.saturating_sub(widths.iter().map(|width| width + 2).sum());

        let mut out =
            if self.title.is_empty() { String::new() } else { format!("{}\n", self.title) };
        for row in lines() {
            for ((cell, &width), is_figure) in row.iter().zip(&widths).zip(&are_figures) {
                let text = printable(&cell.text);
                // A format string pads to 65,535 at most.
                let padding = " ".repeat(width - text.chars().count());
                out.extend(if *is_figure {
                    [&padding, &text, "  "]
                } else {
                    [&text, &padding, "  "]
                });
            }
            let name = &row[widths.len()].text;
            out += &if width == usize::MAX {
                printable(name)
            } else {
                units::fitted(name, room.max(LEAST_NAME_WIDTH))
            };
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
        }
        if let more @ 1.. = self.rows.len() - rows.len() {
            out += &format!("({more} more)\n");
        }
        out
    }
}
