//! Between offsets in a text and the protocol's positions, which count lines and UTF-16 units.

use ls_types::{Position, Range};

use crate::error::{Source, Span};

/// A text as [`Source`] has it. Only a byte-order mark moves a position, and no ending of lines does.
pub struct Text {
    source: Source,
    line_starts: Vec<usize>,
    has_mark: bool,
}

impl Text {
    pub fn new(text: &str) -> Self {
        let source = Source::new("", text);
        let ends = source.text().match_indices('\n');
        Self {
            line_starts: [0]
                .into_iter()
                .chain(ends.map(|(end, _)| end + 1))
                .collect(),
            has_mark: text.starts_with('\u{feff}'),
            source,
        }
    }

    pub fn as_str(&self) -> &str {
        self.source.text()
    }

    /// A position beyond the end of a line or of the text means that end.
    pub fn offset(&self, position: Position) -> usize {
        let (text, line) = (self.as_str(), position.line as usize);
        let Some(&start) = self.line_starts.get(line) else {
            return text.len();
        };
        let mut units = self.hidden_units(line);
        let end = text[start..].find(|letter: char| {
            units += letter.len_utf16();
            letter == '\n' || units > position.character as usize
        });
        end.map_or(text.len(), |end| start + end)
    }

    pub fn range(&self, span: &Span) -> Range {
        Range::new(self.position(span.start), self.position(span.end))
    }

    fn position(&self, offset: usize) -> Position {
        let offset = self.as_str().floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset) - 1;
        let units = self.as_str()[self.line_starts[line]..offset].encode_utf16();
        Position::new(
            line as u32,
            (self.hidden_units(line) + units.count()) as u32,
        )
    }

    fn hidden_units(&self, line: usize) -> usize {
        usize::from(self.has_mark && line == 0)
    }
}
