//! Draws the arena over time as SVG.

use super::table::printable;
use super::{Action, Buffer, Plan};

/// The plot's size, and the margins to its left, above it and on the other two sides.
const WIDTH: f64 = 1100.0;
const HEIGHT: f64 = 560.0;
const LEFT: f64 = 90.0;
const TOP: f64 = 64.0;
const MARGIN: f64 = 44.0;

/// About how wide a character of a label is.
const CHARACTER: f64 = 6.7;

/// The kinds of buffer, each with its colour.
const PLAIN: (&str, &str) = ("one tensor", "#a9cbe8");
const SHARED: (&str, &str) = ("a concat and its inputs", "#a6d9b1");
const CONVERTED: (&str, &str) = ("converted", "#f5c184");
const INTERFACE: (&str, &str) = ("input or output", "#d3c3e8");

impl Plan {
    /// An SVG drawing of the arena: steps run to the right, offsets upwards, and each buffer is a box.
    pub fn to_svg(&self) -> String {
        let (width, height) = (LEFT + WIDTH + MARGIN, TOP + HEIGHT + MARGIN);
        let mut lines = vec![
            format!(
                r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="monospace" font-size="11">"#
            ),
            r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
            format!(
                r#"<text x="{LEFT}" y="24" font-size="14">{}</text>"#,
                escaped(&self.summary())
            ),
        ];
        lines.extend(legend());
        lines.extend(self.axes());
        lines.extend(
            self.buffers
                .iter()
                .zip(self.colours())
                .map(|(buffer, colour)| self.boxed(buffer, colour)),
        );
        let corner = |(step, live): (usize, usize)| {
            format!(
                "{:.1},{y:.1} {:.1},{y:.1}",
                self.x(step),
                self.x(step + 1),
                y = self.y(live)
            )
        };
        let points: Vec<_> = self
            .live_bytes()
            .into_iter()
            .enumerate()
            .map(corner)
            .collect();
        lines.push(format!(
            r##"<polyline points="{}" fill="none" stroke="#c0392b" pointer-events="none"/>"##,
            points.join(" ")
        ));
        lines.join("\n") + "\n</svg>\n"
    }

    fn x(&self, step: usize) -> f64 {
        LEFT + WIDTH * step as f64 / self.steps.len().max(1) as f64
    }

    fn y(&self, offset: usize) -> f64 {
        TOP + HEIGHT * (1.0 - offset as f64 / self.arena_bytes.max(1) as f64)
    }

    fn axes(&self) -> Vec<String> {
        let (right, bottom) = (LEFT + WIDTH, TOP + HEIGHT);
        let offsets = ticks(self.arena_bytes).map(|offset| {
            let y = self.y(offset);
            format!(
                r##"<path d="M{LEFT} {y:.1}H{right}" stroke="#ddd"/><text x="{}" y="{y:.1}" dy="4" text-anchor="end">{offset}</text>"##,
                LEFT - 6.0
            )
        });
        let centred = |x: f64, y: f64, text: &str| {
            format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{text}</text>"#)
        };
        let middle = |step| self.x(step).midpoint(self.x(step + 1));
        let steps = ticks(self.steps.len().saturating_sub(1))
            .map(|step| centred(middle(step), bottom + 16.0, &step.to_string()));
        let titles = [
            centred(LEFT + WIDTH / 2.0, bottom + 34.0, "step"),
            centred(LEFT / 2.0 + 20.0, TOP - 14.0, "bytes"),
        ];
        offsets.chain(steps).chain(titles).collect()
    }

    fn colours(&self) -> Vec<&'static str> {
        let mut colours = vec![PLAIN.1; self.buffers.len()];
        let written = self.steps.iter().filter_map(|step| match step.action {
            Action::Convert { .. } => Some((step.writes[0], CONVERTED.1)),
            Action::Concat { .. } => Some((step.writes[0], SHARED.1)),
            _ => None,
        });
        let interface = self
            .inputs
            .iter()
            .chain(&self.outputs)
            .map(|&tensor| (tensor, INTERFACE.1));
        for (tensor, colour) in interface.chain(written) {
            if let Some(buffer) = self.tensors[tensor].buffer {
                colours[buffer] = colour;
            }
        }
        colours
    }

    /// A buffer's box, with its name inside if that fits, and its details as a tooltip.
    fn boxed(
        &self,
        &Buffer {
            tensor,
            offset,
            bytes,
            first,
            last,
        }: &Buffer,
        colour: &str,
    ) -> String {
        let (tensor, x, y) = (&self.tensors[tensor], self.x(first), self.y(offset + bytes));
        let (width, height, name) = (
            self.x(last + 1) - x,
            self.y(offset) - y,
            escaped(&tensor.name),
        );
        let label = match height > 13.0
            && width > CHARACTER * printable(&tensor.name).chars().count() as f64 + 6.0
        {
            true => format!(
                r#"<text x="{:.1}" y="{:.1}">{name}</text>"#,
                x + 3.0,
                y + height / 2.0 + 4.0
            ),
            false => String::new(),
        };
        let details = format!(
            "{name}: {}{:?} {}, {bytes} bytes at {offset}, steps {first} to {last}",
            tensor.dtype, tensor.shape, tensor.layout
        );
        format!(
            r##"<g><title>{details}</title><rect x="{x:.1}" y="{y:.1}" width="{width:.2}" height="{height:.2}" fill="{colour}" stroke="#345" stroke-width="0.4"/>{label}</g>"##
        )
    }
}

fn legend() -> impl Iterator<Item = String> {
    let boxes = [PLAIN, SHARED, CONVERTED, INTERFACE].map(|(label, colour)| (label, colour, 10.0));
    boxes.into_iter().chain([("live bytes", "#c0392b", 2.0)]).scan(LEFT, |next, (label, colour, height)| {
        let (x, y) = (*next, 42.0 - height / 2.0);
        *next += CHARACTER * label.len() as f64 + 40.0;
        Some(format!(
            r#"<rect x="{x:.1}" y="{y}" width="14" height="{height}" fill="{colour}"/><text x="{:.1}" y="46">{label}</text>"#,
            x + 18.0
        ))
    })
}

/// Up to a dozen round numbers, from 0 to `most`.
fn ticks(most: usize) -> impl Iterator<Item = usize> {
    let power = 10usize.pow((most / 10).max(1).ilog10());
    let gap = [1, 2, 5]
        .map(|digit| digit * power)
        .into_iter()
        .find(|gap| most / gap < 12);
    (0..=most).step_by(gap.unwrap_or(10 * power))
}

/// Text for the content of an element.
fn escaped(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
