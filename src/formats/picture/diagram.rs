//! Labelled boxes and the arrows between them, not yet placed.

use crate::formats::text::printable;

/// A line with more characters loses its middle. The tooltip has them all.
const LONGEST_LINE: usize = 44;
/// An arrow that would cross more rows starts from a label near its end instead. An attention
/// mask would otherwise run the length of the model once for each layer.
const LONGEST_ARROW: usize = 24;

#[derive(Default)]
pub struct Diagram {
    pub title: String,
    pub shapes: Vec<Shape>,
    /// From an earlier shape to a later one, or from a label.
    pub arrows: Vec<(usize, usize)>,
}

pub struct Shape {
    pub role: Role,
    /// The heading, then the details.
    pub lines: Vec<String>,
    pub tooltip: String,
    /// The length of the longest path that leads here.
    row: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// An input or an output.
    Interface,
    /// Stands for a value that is computed far away, or outside the diagram.
    Label,
    Operator,
    /// An operator that reads a large constant.
    Weighted,
    Removed,
    Added,
}

impl Role {
    pub fn colour(self) -> &'static str {
        match self {
            Self::Interface => "#d3c3e8",
            Self::Label => "#ffffff",
            Self::Operator => "#eef1f4",
            Self::Weighted => "#bcd8f0",
            Self::Removed => "#f8cfcb",
            Self::Added => "#bfe6c7",
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Interface | Self::Label)
    }
}

impl Diagram {
    pub fn titled(title: &str) -> Self {
        Self {
            title: printable(title),
            ..Self::default()
        }
    }

    /// Adds a shape that reads some named values. Each comes from an earlier shape, or else
    /// gets a label. Gives the shape's index.
    pub fn add<'n>(
        &mut self,
        role: Role,
        lines: &[String],
        name: &str,
        reads: impl IntoIterator<Item = (Option<usize>, &'n str)>,
    ) -> usize {
        let reads: indexmap::IndexSet<_> = reads.into_iter().collect();
        let sources = reads.iter().filter_map(|(source, _)| *source);
        let row = sources.map(|source| self.shapes[source].row + 1).max();
        let row = row.unwrap_or(0);
        let mut sources = indexmap::IndexSet::new();
        for (source, value) in reads {
            let near = source.filter(|&source| row - self.shapes[source].row <= LONGEST_ARROW);
            if let Some(far) = source.filter(|_| near.is_none()) {
                self.shapes[far].announce(value);
            }
            sources.insert(near.unwrap_or_else(|| self.push(Role::Label, &[value.into()], "", 0)));
        }
        let shape = self.push(role, lines, name, row);
        self.arrows
            .extend(sources.into_iter().map(|source| (source, shape)));
        shape
    }

    fn push(&mut self, role: Role, lines: &[String], name: &str, row: usize) -> usize {
        let whole = lines.iter().map(String::as_str);
        let named = Some(name).filter(|name| !name.is_empty());
        self.shapes.push(Shape {
            role,
            lines: lines.iter().map(|line| shortened(line)).collect(),
            tooltip: Vec::from_iter(named.into_iter().chain(whole).map(printable)).join("\n"),
            row,
        });
        self.shapes.len() - 1
    }
}

impl Shape {
    /// Shows the name under which labels refer to a result of this shape.
    fn announce(&mut self, value: &str) {
        let line = shortened(&format!("→ {value}"));
        if !self.role.is_value() && !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }
}

fn shortened(line: &str) -> String {
    let characters: Vec<_> = printable(line).chars().collect();
    match characters.len() {
        ..=LONGEST_LINE => String::from_iter(characters),
        length => {
            let (start, end) = (LONGEST_LINE / 2 - 1, length - LONGEST_LINE / 2);
            String::from_iter([&characters[..start], &['…'], &characters[end..]].concat())
        }
    }
}
