//! Draws the arena over time as SVG.

use maud::{Markup, html};

use super::{Action, Buffer, Plan};
use crate::formats::picture::{round, width};
use crate::formats::text::printable;

/// The plot's size, and the margins to its left, above it and on the other two sides.
const WIDTH: f64 = 1100.0;
const HEIGHT: f64 = 560.0;
const LEFT: f64 = 90.0;
const TOP: f64 = 64.0;
const MARGIN: f64 = 44.0;

/// The kinds of buffer, each with its colour.
const PLAIN: (&str, &str) = ("one tensor", "#a9cbe8");
const SHARED: (&str, &str) = ("a concat and its inputs", "#a6d9b1");
const CONVERTED: (&str, &str) = ("converted", "#f5c184");
const INTERFACE: (&str, &str) = ("input or output", "#d3c3e8");
const LIVE: (&str, &str) = ("live bytes", "#c0392b");

impl Plan {
    /// An SVG drawing of the arena: steps run to the right, offsets upwards, and each buffer is a box.
    pub fn to_svg(&self) -> String {
        let (width, height) = (LEFT + WIDTH + MARGIN, TOP + HEIGHT + MARGIN);
        let drawing = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 "(width)" "(height)}
                font-family="monospace" font-size="11" {
                rect width="100%" height="100%" fill="white" {}
                text x=(LEFT) y="24" font-size="14" { (printable(&self.summary())) }
                (legend())
                (self.axes())
                @for (buffer, colour) in self.buffers.iter().zip(self.colours()) { (self.boxed(buffer, colour)) }
                polyline fill="none" stroke=(LIVE.1) pointer-events="none" points={
                    @for (step, live) in self.live_bytes().into_iter().enumerate() {
                        (self.x(step))","(self.y(live))" "(self.x(step + 1))","(self.y(live))" "
                    }
                } {}
            }
        };
        drawing.into_string() + "\n"
    }

    fn x(&self, step: usize) -> f64 {
        round(LEFT + WIDTH * step as f64 / self.steps.len().max(1) as f64)
    }

    fn y(&self, offset: usize) -> f64 {
        round(TOP + HEIGHT * (1.0 - offset as f64 / self.arena_bytes.max(1) as f64))
    }

    fn axes(&self) -> Markup {
        let (right, bottom) = (LEFT + WIDTH, TOP + HEIGHT);
        html! {
            @for offset in ticks(self.arena_bytes) {
                path d={"M"(LEFT)" "(self.y(offset))"H"(right)} stroke="#ddd" {}
                text x=(LEFT - 6.0) y=(self.y(offset)) dy="4" text-anchor="end" { (offset) }
            }
            g text-anchor="middle" {
                @for step in ticks(self.steps.len().saturating_sub(1)) {
                    text x=(round(self.x(step).midpoint(self.x(step + 1)))) y=(bottom + 16.0) { (step) }
                }
                text x=(LEFT + WIDTH / 2.0) y=(bottom + 34.0) { "step" }
                text x=(LEFT / 2.0 + 20.0) y=(TOP - 14.0) { "bytes" }
            }
        }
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
    fn boxed(&self, buffer: &Buffer, colour: &str) -> Markup {
        let tensor = &self.tensors[buffer.tensor];
        let name = printable(&tensor.name);
        let (x, y) = (self.x(buffer.first), self.y(buffer.offset + buffer.bytes));
        let size = (
            round(self.x(buffer.last + 1) - x),
            round(self.y(buffer.offset) - y),
        );
        html! {
            "\n"
            g {
                title {
                    (name)": "(tensor.dtype)(format!("{:?}", tensor.shape))" "(tensor.layout)", "
                    (buffer.bytes)" bytes at "(buffer.offset)", steps "(buffer.first)" to "(buffer.last)
                }
                rect x=(x) y=(y) width=(size.0) height=(size.1) fill=(colour) stroke="#345" stroke-width="0.4" {}
                @if size.1 > 13.0 && size.0 > width(&name) + 6.0 {
                    text x=(x) y=(round(y + size.1 / 2.0)) dx="3" dy="4" { (name) }
                }
            }
        }
    }
}

fn legend() -> Markup {
    let keys = [PLAIN, SHARED, CONVERTED, INTERFACE].map(|kind| (kind, 10));
    let keys = keys.into_iter().chain([(LIVE, 2)]);
    let placed = keys.scan(LEFT, |next, ((label, colour), height)| {
        let x = std::mem::replace(next, round(*next + width(label) + 40.0));
        Some(html! {
            rect x=(x) y=(42 - height / 2) width="14" height=(height) fill=(colour) {}
            text x=(x) y="46" dx="18" { (label) }
        })
    });
    html! { @for key in placed { (key) } }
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
