//! A plan as a table, with a row for each tensor that is written.

use std::fmt;

use super::{Action, Plan};
use crate::formats::text::printable;

const HEADINGS: [&str; 9] = [
    "step", "action", "tensor", "type", "layout", "strides", "scale", "offset", "note",
];

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(
            self.inputs
                .iter()
                .map(|&input| self.row("", "input", input, None)),
        );
        for (at, step) in self.steps.iter().enumerate() {
            let (action, note) = match &step.action {
                Action::Run { operator, .. } => (operator.as_str(), None),
                Action::Concat {
                    dimension: Some(name),
                    ..
                } => ("concat", Some(format!("along {name}"))),
                Action::Concat { axis, .. } => ("concat", Some(format!("along axis {axis}"))),
                Action::Copy { reason } => ("copy", Some(reason.clone())),
                Action::Convert { reason } => ("convert", Some(reason.clone())),
            };
            let rescaled = step.reads.iter().filter(|&&read| {
                self.tensors[read].constant.is_some() && self.tensors[read].scale != 1.0
            });
            rows.extend(
                rescaled.map(|&constant| {
                    self.row("", "constant", constant, Some("rescaled beforehand"))
                }),
            );
            rows.extend(
                step.writes
                    .iter()
                    .map(|&tensor| self.row(&at.to_string(), action, tensor, note.as_deref())),
            );
        }
        let widths: [_; HEADINGS.len()] = std::array::from_fn(|column| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        });
        for row in rows {
            let cells = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()));
            writeln!(f, "{}", cells.collect::<String>().trim_end())?;
        }
        write!(f, "\n{}", self.summary())
    }
}

impl Plan {
    pub(super) fn summary(&self) -> String {
        let Self {
            target,
            arena_bytes,
            peak_live_bytes,
            copied_bytes,
            converted_bytes,
            ..
        } = self;
        format!(
            "{target}: an arena of {arena_bytes} bytes for at most {peak_live_bytes} live; \
             {copied_bytes} copied for concats, {converted_bytes} converted"
        )
    }

    fn row(
        &self,
        step: &str,
        action: &str,
        index: usize,
        note: Option<&str>,
    ) -> [String; HEADINGS.len()] {
        let tensor = &self.tensors[index];
        let root = tensor
            .buffer
            .map(|buffer| self.buffers[buffer].tensor)
            .filter(|&root| root != index);
        let notes = [
            note.map(String::from),
            root.map(|root| format!("in `{}`", self.tensors[root].name)),
            self.outputs.contains(&index).then(|| "output".into()),
        ];
        let cells = [
            step.into(),
            action.into(),
            tensor.name.clone(),
            format!("{}{:?}", tensor.dtype, tensor.shape),
            tensor.layout.to_string(),
            format!("{:?}", tensor.strides),
            tensor.scale.to_string(),
            tensor
                .offset
                .map_or("-".into(), |offset| offset.to_string()),
            notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ];
        cells.map(|cell: String| printable(&cell))
    }
}
