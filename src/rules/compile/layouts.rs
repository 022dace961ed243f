//! Checks the right side of a target's `layout` line.

use crate::error::{Result, Source};
use crate::ir::{Layout, Order, Stride};
use crate::syntax::rules as ast;

const LARGEST_ALIGNMENT: usize = 4096;

pub fn compile(written: &ast::Layout, source: &Source) -> Result<Layout> {
    let mut layout = Layout::default();
    if written.order.text != "any" {
        let order = Order::parse(&written.order.text);
        layout.order = Some(order.map_err(|error| error.at(source, &written.order.span))?);
    }
    let dimensions = layout
        .order
        .as_ref()
        .map_or("NCDHW".into(), Order::to_string);
    for constraint in &written.strides {
        let stride = stride(constraint, source)?;
        let Some(ast::Name { text, span }) = &constraint.dimension else {
            if layout.others.replace(stride).is_some() {
                return Err(source.error(
                    &constraint.kind.span,
                    "the other dimensions already have a constraint",
                ));
            }
            continue;
        };
        let Some(name) = text
            .parse()
            .ok()
            .filter(|&name: &char| dimensions.contains(name))
        else {
            return Err(source.error(
                span,
                format!("`{text}` is not one of the dimensions {dimensions}"),
            ));
        };
        if layout.named.iter().any(|(other, _)| *other == name) {
            return Err(source.error(span, format!("`{text}` already has a constraint")));
        }
        layout.named.push((name, stride));
    }
    Ok(layout)
}

fn stride(ast::Stride { kind, bytes, .. }: &ast::Stride, source: &Source) -> Result<Stride> {
    match (&*kind.text, bytes) {
        ("any", None) => Ok(Stride::Any),
        ("compact", None) => Ok(Stride::Compact),
        ("aligned", Some(bytes)) => match bytes.text.parse::<usize>() {
            Ok(number @ ..=LARGEST_ALIGNMENT) if number.is_power_of_two() => {
                Ok(Stride::Aligned(number))
            }
            _ => Err(source.error(
                &bytes.span,
                format!("an alignment is a power of two, up to {LARGEST_ALIGNMENT}"),
            )),
        },
        _ => Err(source.error(
            &kind.span,
            "a stride is `any`, `compact` or `aligned(BYTES)`",
        )),
    }
}
